"""A reader has two halves: what a pod says of its workload, and what the workload's own object says.

The first is a function that returns a `Member`. It sees only the pod, so an application's id never depends
on which objects have been seen. The second is the `read` of the kind's model, which returns a `Reading`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from sys import intern
from typing import NamedTuple

from msgspec import field

from dibs_core.records import Fate, GroupSpec, Revision, Role
from dibs_core.resources import NOTHING, Resources
from dibs_shim.objects.gangs import role_template
from dibs_shim.objects.kinds import Kind
from dibs_shim.objects.models.base import ApiObject, Metadata, Model, Owner
from dibs_shim.objects.models.pods import PodSpec
from dibs_shim.objects.quantity import LONGEST_SECONDS
from dibs_shim.objects.topology import ANYWHERE, Topology

Path = tuple[str | int, ...]

_FAILED = ("Failed", "FailureTarget")
_SUCCEEDED = ("Complete", "Completed", "Succeeded", "SuccessCriteriaMet")


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class WorkloadKind(Kind):
    model: type["WorkloadObject"]
    advisory: bool = True
    singular: str
    inferable: bool = False
    """Whether its pods are known to need each other."""
    lockstep: bool = False
    """Whether a gang of its pods is useless while it is short."""

    @property
    def api_version(self) -> str:
        return self.api.removeprefix("/apis/")

    def ref(self, owner: Owner | None) -> "Ref | None":
        """If the owner is of this kind. Other projects have a Job or a StatefulSet too."""
        if not owner or owner.kind != self.singular:
            return None
        ours = owner.api_version.partition("/")[0] in ("", self.api_version.partition("/")[0])
        return Ref(self, owner.name, owner.uid) if ours else None

    def application(self, name: str) -> str:
        """The id for a workload whose uid not all its pods know."""
        return intern(f"{name}~{self.singular.lower()}")


class Ref(NamedTuple):
    """An object in the pod's namespace."""

    kind: WorkloadKind
    name: str
    uid: str = ""
    """Empty if any of that name will do."""

    def __str__(self) -> str:
        return f"{self.kind.singular} {self.name}"


class Member(NamedTuple):
    application: str
    owner: Ref | None = None
    role: str | None = None
    roles: tuple[Role, ...] | None = None
    """Where the pod knows their counts better than its owner does."""
    topology: Topology = ANYWHERE
    """That which its operator enforces."""
    replica: int = 0
    """Which of its owner's applications it is in."""
    revision: Revision | None = None
    number: int | None = None
    """For `Pod.index`, where the usual labels do not give it."""


MemberReader = Callable[[Metadata, Owner | None], Member | None]
"""Takes a pod's metadata and its controller. None if the pod is of another kind of workload."""


class Reading(NamedTuple):
    roles: tuple[Role, ...] | None = None
    remaining: bool = False
    """Whether the counts leave out the pods that have succeeded."""
    spent: int = 0
    """By how many that has lowered them."""
    finished: int = 0
    """How many of the pods that the counts include belong to Jobs that have succeeded."""
    replaces: bool = True
    """Whether it still makes a new pod for one that is lost."""
    started: float | None = None
    """When it began, if it has been at the same work since."""
    deadline: float | None = None
    restarts: int = 0
    """How many applications it has, if it restarts one by making all its pods anew."""
    queue: str = ""
    min_member: int | None = None
    min_resources: Resources = NOTHING
    topology: str = ""
    indivisible: bool = False
    """Both as in `Workload`."""
    priority: int = 0
    """That of a PodGroup, which its pods must have too."""
    fragility: str = ""
    retries: int | None = None
    """How many more pods it can lose and go on, if that is fewer than it runs."""
    fault: str = ""
    """What is wrong with it."""
    newest: str | None = None
    """As in `Workload`. A Deployment leaves that to its ReplicaSets."""
    rollout: int = 0
    """Of a Deployment's ReplicaSets, the newest has the highest."""


class Ending(NamedTuple):
    fate: Fate
    reason: str = ""

    def cause(self, owner: Ref) -> str:
        return f"{owner} {self.fate.lower()}{': ' * bool(self.reason)}{self.reason[:200]}."


class WorkloadObject(ApiObject):
    def idle(self) -> bool:
        """Whether it has ended, is suspended or is scaled to nothing. Most are, and they are not kept."""
        return False

    def ending(self) -> Ending | None:
        """How its work has ended, by its own word."""
        return None

    def read(self) -> Reading:
        """Never raises."""
        raise NotImplementedError

    def templates(self) -> dict[str, Path]:
        """For each role, where below `spec` its pod template is."""
        return {}


class TemplateMetadata(Model):
    labels: dict[str, str] = field(default_factory=dict)
    annotations: dict[str, str] = field(default_factory=dict)


class Template(Model):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: PodSpec | None = None

    def group(self, namespace: str) -> GroupSpec | None:
        return role_template(self.spec, namespace, self.metadata.labels) if self.spec else None


class Condition(Model):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: datetime | None = None


class RunStatus(Model):
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] | None = None

    @property
    def started(self) -> float | None:
        return self.start_time.timestamp() if self.start_time else None

    def says(self, *types: str) -> bool:
        return any(each.type in types and each.status == "True" for each in self.conditions or ())


class RunObject(WorkloadObject):
    """One whose conditions say how it has ended."""

    status: RunStatus = field(default_factory=RunStatus)

    def ending(self) -> Ending | None:
        for each in self.status.conditions or ():
            if each.status == "True" and each.type in _FAILED:
                return Ending(Fate.FAILED, each.reason)
        return Ending(Fate.SUCCEEDED) if self.status.says(*_SUCCEEDED) else None


def deadline(start: datetime | None, seconds: int | None) -> float | None:
    if start is None or seconds is None or not 0 <= seconds <= LONGEST_SECONDS:
        return None
    return start.timestamp() + seconds
