"""A queue file, parsed and valid. Queue names are lower case, and `vcore` has become `cpu`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from dibs_core.budgets import Budget
from dibs_core.equivalents import USUAL, Equivalents
from dibs_core.records import User
from dibs_core.resources import CPU, MEMORY


@dataclass(frozen=True, slots=True)
class Acl:
    everyone: bool = False
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()

    def allows(self, user: User) -> bool:
        return self.everyone or user.name in self.users or not self.groups.isdisjoint(user.groups)


@dataclass(frozen=True, slots=True)
class Limit:
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    max: Mapping[str, int] = field(default_factory=dict)
    max_applications: int = 0
    description: str = ""


@dataclass(frozen=True, slots=True)
class Template:
    guaranteed: Mapping[str, int] = field(default_factory=dict)
    max: Mapping[str, int] = field(default_factory=dict)
    max_applications: int = 0
    properties: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class QueueConfig:
    name: str
    parent: bool = False
    """True whenever there are children."""
    children: tuple["QueueConfig", ...] = ()
    guaranteed: Mapping[str, int] = field(default_factory=dict)
    max: Mapping[str, int] = field(default_factory=dict)
    """A missing resource has no limit here; zero forbids it."""
    max_applications: int = 0
    properties: Mapping[str, str] = field(default_factory=dict)
    submit_acl: Acl = Acl()
    admin_acl: Acl = Acl()
    template: Template | None = None
    limits: tuple[Limit, ...] = ()
    budget: Budget | None = None


@dataclass(frozen=True, slots=True)
class Filter:
    deny: bool = False
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class PlacementRule:
    name: str
    value: str = ""
    create: bool = False
    parent: "PlacementRule | None" = None
    filter: Filter = Filter()


@dataclass(frozen=True, slots=True)
class NodeSort:
    binpacking: bool
    weights: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Pool:
    name: str
    selector: Mapping[str, str] = field(default_factory=dict)
    sort: NodeSort | None = None
    """None, for the partition's."""


@dataclass(frozen=True)
class Config:
    """The defaults are YuniKorn's: one dynamic queue per namespace, open to all."""

    root: QueueConfig = field(
        default_factory=lambda: QueueConfig("root", parent=True, submit_acl=Acl(everyone=True))
    )
    rules: tuple[PlacementRule, ...] = (PlacementRule("tag", "namespace", create=True),)
    binpacking: bool = False
    weights: Mapping[str, float] = field(default_factory=lambda: {CPU: 1, MEMORY: 1})
    preemption: bool = True
    pools: tuple[Pool, ...] = ()
    equivalents: Equivalents = USUAL
    usage_labels: tuple[str, ...] = ()
    """The pods' labels by which use is also kept."""

    def pool_of(self, labels: Mapping[str, str]) -> str:
        """The first pool that matches a node's labels. Empty if none does."""
        return next((pool.name for pool in self.pools if pool.selector.items() <= labels.items()), "")

    @cached_property
    def consolidates(self) -> bool:
        """Whether any queue may have its pods moved."""
        settings = (each for queue in self.queues.values() for each in (queue, queue.template) if each)
        values = (each.properties.get("dibs.consolidate", "") for each in settings)
        return any(value.strip().lower() == "enabled" for value in values)

    @cached_property
    def queues(self) -> dict[str, QueueConfig]:
        """Every configured queue by its full path, parents first."""
        queues = [("root", self.root)]
        for path, queue in queues:
            queues.extend((f"{path}.{child.name}", child) for child in queue.children)
        return dict(queues)

    @cached_property
    def budgets(self) -> dict[str, Budget]:
        return {path: queue.budget for path, queue in self.queues.items() if queue.budget}
