"""An operator's object, with the pods that it makes, as the shim would tell the core of them."""

from dataclasses import replace

from dibs_core.records import GangSpec, GroupSpec, Role, Source, Workload
from tests.core.builders import Work, config, group
from tests.core.cluster import Job

INFERRING = config(properties={"dibs.gang.infer": "enabled"})


def role(name, count, after=(), on=None, **quantities):
    """With no quantities, it has no template."""
    return Role(name, count, group(name, 0, on, **quantities) if quantities else None, tuple(after))


class Owner(Job):
    """With no roles, it is of an unknown kind. `count` is the number in `dibs/min-member`."""

    def __init__(self, cluster, *roles, source=Source.INFERRED, count=0, fields=None, name=None, **said):
        super().__init__(cluster, name or f"owner{next(cluster.serial)}~abc123", Work([], None, fields or {}))
        self.source, self.count, self.policy = source, count, {}
        said = {"inferable": True, "created": cluster.now} | said if source is Source.INFERRED else said
        self.workload = Workload("Owner o", roles or None, **said)
        self.change()

    def change(self, **said):
        self.workload = replace(self.workload, **said)
        self.cluster.describe(self.name, self.workload)

    def set_role(self, new):
        self.change(roles=tuple(new if old.name == new.name else old for old in self.workload.roles))

    def scale(self, name, count):
        self.set_role(replace(self.role(name), count=count))

    def role(self, name):
        return next(role for role in self.workload.roles if role.name == name)

    def make(self, role=None, number=1, size=None, **fields):
        """The pods come together, by default as the role's template says."""
        cluster, size = self.cluster, size or self.role(role).template.shape
        gang = GangSpec((GroupSpec("members", self.count, size),), source=self.source, **self.policy)
        name = "members" if self.source is Source.MIN_MEMBER else None
        manual, cluster.manual = cluster.manual, True
        made = [self.add(name, size, **{"role": role, "gang": gang, **fields}) for _ in range(number)]
        cluster.manual = manual
        if not manual:
            cluster.settle()
        return made

    def of(self, role):
        return [pod for pod in self.pods if pod.role == role]
