"""The seeded machine, with tenants who copy a colleague's application id, and relabel held pods."""

from dibs_core.controls import Action
from dibs_core.records import User
from tests.core.builders import shape
from tests.core.cluster import Cluster
from tests.core.machines.base import MODES, Machine

USERS = (User("ann"), User("bo"))


class Stamping(Cluster):
    def submit(self, work, name=None):
        return super().submit(work.having(runs_as="robot"), name)


class TenantsMachine(Machine):
    def __init__(self, seed):
        # A pod that joins a running application is not held back, so the punctual mode is left out.
        super().__init__(seed + (seed % len(MODES) == 0), cluster=Stamping)

    def actions(self):
        return super().actions() | {self.copy_id: 5, self.relabel_held: 1}

    def copy_id(self):
        """The promises count each pod against the limits of its own user."""
        for job in self.pick(self.live_jobs()):
            sender = {"user": self.random.choice(USERS)}
            if missing := self.missing(job):
                job.add(self.random.choice(missing), **sender)
            elif not job.work.spec:
                job.add(None, shape(**self.size()), controller=None, **sender)
            job.odd = True

    def relabel_held(self):
        cluster = self.cluster
        for job in self.pick(job for job in self.live_jobs() if not job.placed):
            cluster.control(job, Action.HOLD)
            cluster.settle()
            waiting = [] if job.placed else [pod for pod in job.pods if pod.controller]
            for pod in self.pick(waiting):
                row = cluster.scheduler.views.application(("team", job.name))
                cluster.change(pod, application="elsewhere", controller=None)
                cluster.settle()
                self.restart()
                cluster.settle()
                assert row.running or not cluster.pods[pod.uid].node, "held work has started"
                cluster.delete(pod)
            cluster.control(job, None)

    def feasible(self, job):
        return len({pod.user for pod in job.pods} | {job.work.fields["user"]}) == 1 and super().feasible(job)
