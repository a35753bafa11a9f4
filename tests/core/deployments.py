"""A Deployment and a StatefulSet, with as much of their controllers as a rollout needs."""

from dataclasses import dataclass, replace

from dibs_core.records import GangSpec, GroupSpec, Problem, Revision, Role, Shape, Source, User, Workload
from tests.core.builders import Work
from tests.core.cluster import Job


@dataclass(frozen=True)
class Template:
    size: Shape
    queue: str = ""
    source: Source | None = Source.ALL
    count: int = 0
    topology: str | None = None
    user: str = "bo"
    problem: Problem | None = None
    image: int = 0

    def fields(self):
        spec = GroupSpec("members", self.count, self.size)
        declares = self.source is not None and not self.problem
        return {
            "gang": GangSpec((spec,), topology=self.topology, source=self.source) if declares else None,
            "group": "members" if self.source in (Source.MIN_MEMBER, Source.TASK_GROUPS) else None,
            "size": self.size,
            "queue": self.queue,
            "user": User(self.user),
            "problem": self.problem,
        }


class Deployment(Job):
    """It surges by one pod, and lets none be unavailable."""

    ordered = False

    def __init__(self, cluster, replicas, size, **template):
        fields = {"finite": False, "role": "members", "runs_as": "system:serviceaccount:team:default"}
        super().__init__(cluster, f"web{next(cluster.serial)}~deployment", Work([], None, fields))
        self.replicas, self.templates, self.template = replicas, {}, Template(size, **template)
        self.apply()
        while self.step():
            pass

    def apply(self, **changes):
        self.previous, self.template = self.template, replace(self.template, **changes)
        self.newest = self.templates.setdefault(self.template, f"hash{len(self.templates)}")
        like = GroupSpec("members", 0, self.template.size)
        roles = (Role("members", self.replicas, like),)
        self.cluster.describe(
            self.name, Workload("Owner web", roles, newest=self.newest, ordered=self.ordered)
        )

    def undo(self):
        self.apply(**vars(self.previous))

    def make(self, template=None):
        template = template or self.template
        revision = Revision(self.name, self.templates[template])
        controller = self.controller if self.ordered else f"{self.controller}-{revision.hash}"
        return self.add(**template.fields(), revision=revision, controller=controller)

    @property
    def new(self):
        return [pod for pod in self.pods if pod.revision.hash == self.newest]

    @property
    def old(self):
        return [pod for pod in self.pods if pod.revision.hash != self.newest]

    @property
    def queues(self):
        """Where its running pods were admitted."""
        return sorted(pod.admitted_to for pod in self.pods if pod.node)

    def step(self):
        """Does what the controller would do next, and tells whether there was anything."""
        if len(self.new) < self.replicas and len(self.pods) <= self.replicas:
            self.make()
        elif self.old and len(self.old) + sum(bool(pod.node) for pod in self.new) > self.replicas:
            self.cluster.delete(min(self.old, key=lambda pod: bool(pod.node)))
        else:
            return False
        return True

    def roll(self, after_each=lambda: None):
        """Until the rollout is over or stuck."""
        while True:
            self.cluster.settle()
            self.cluster.advance(6)
            after_each()
            if not self.step():
                return


class StatefulSet(Deployment):
    """Under `OrderedReady`: it does nothing while a pod is not ready, but to replace one that has failed."""

    ordered = True

    def step(self):
        self.cluster.delete(
            *(p for p in self.cluster.pods.values() if p.outcome and p.application == self.name)
        )
        if self.pending:
            return False
        if len(self.pods) < self.replicas:
            self.make()
        elif self.old:
            self.cluster.delete(self.old[-1])
        else:
            return False
        return True
