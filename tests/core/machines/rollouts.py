"""The state machine, with Deployments and StatefulSets that are corrected, moved and undone."""

from dibs_core.records import Problem, Reason, Source
from tests.core.builders import shape
from tests.core.deployments import Deployment, StatefulSet
from tests.core.machines.base import LEAVES, Machine

INVALID = Problem(Reason.INVALID_TASK_GROUPS, "Annotation dibs/min-member is invalid.")


class RolloutsMachine(Machine):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.mode, self.services = "busy" if self.mode == "punctual" else self.mode, []

    def actions(self):
        mine = {self.deploy: 1.5, self.apply: 4, self.undo: 1, self.roll: 12, self.crash: 1.5}
        return super().actions() | mine | {self.submit: 1, self.add_member: 1, self.end_job: 1}

    def change(self, replicas):
        random = self.random
        return random.choice(
            [
                {"queue": random.choice(LEAVES)},
                {"queue": random.choice(LEAVES)},
                {"size": shape(cpu=random.choice([1, 1, 2, 64]))},
                {"source": Source.ALL, "count": 0},
                {"source": random.choice([Source.MIN_MEMBER, Source.TASK_GROUPS]), "count": replicas},
                {"topology": random.choice([None, "rack", "row"])},
                {"problem": random.choice([None, None, INVALID])},
                {"user": random.choice(["ann", "bo"])},
                {"image": next(self.cluster.serial)},
            ]
        )

    def deploy(self):
        kind, replicas = self.random.choice([Deployment, StatefulSet]), self.random.randint(1, 3)
        template = {"size": shape(cpu=1), "queue": self.random.choice(LEAVES)} | self.change(replicas)
        self.services.append(kind(self.cluster, replicas, **template))

    def apply(self):
        for service in self.pick(self.services):
            service.apply(**self.change(service.replicas))

    def undo(self):
        for service in self.pick(self.services):
            service.undo()

    def roll(self):
        for service in self.services:
            service.step()
        self.work()

    def crash(self):
        """A ReplicaSet replaces its own pod, from its own template."""
        for service, pod in self.pick((each, pod) for each in self.services for pod in each.pods):
            self.random.choice([self.cluster.delete, self.cluster.terminate])(pod)
            templates = {name: template for template, name in service.templates.items()}
            service.make(None if service.ordered else templates[pod.revision.hash])

    def check(self):
        super().check()
        views = self.cluster.scheduler.views
        for service in self.services:
            for pod in (pod for pod in service.pods if pod.node):
                assert pod.admitted_to == pod.queue, f"{pod.name} started in another queue than it names"
        for app in views.applications() if self.cluster.at_rest else ():
            running = (row.pod for row in views.pods_of(app.run) if row.bound and row.pod.revision)
            assert not app.queue or all(pod.queue == app.queue.path for pod in running), (
                "a pod is in the wrong queue"
            )

    def finish_what_can(self):
        """Once there is room, each rollout of a good template comes to its end."""
        super().finish_what_can()
        cluster = self.cluster
        if len(cluster.nodes) < 24:
            return
        for service in self.services:
            service.apply(size=shape(cpu=1), topology=None, problem=None)
        cluster.advance(60)
        for service in self.services:
            service.roll(self.check)
            assert (service.placed, service.old) == (service.replicas, []), f"{service.name} is stuck"

    def feasible(self, job):
        return not self.services and super().feasible(job)
