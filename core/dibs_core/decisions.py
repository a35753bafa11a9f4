"""What to do. Each is given once: whoever carries it out retries until the answer is definite."""

from collections.abc import Hashable
from enum import StrEnum

from dibs_core.records import NO_RECEIPT, Checkpoint, GroupSpec, Pod, Receipt, record
from dibs_core.resources import Resources


@record
class Prepare:
    """Make ready what the pod needs on the node. Answered by `Prepared` or `BindFailed`."""

    pod: Pod
    node: str
    queue: str
    deadline: int | None = None
    """The `activeDeadlineSeconds` to set now, so that a refusal stops its gang before any member runs."""
    protected: bool = False
    """As its `Bind` will be."""


@record
class Unprepare:
    """The room of a `Prepare` was given back: stop waiting for it."""

    uid: str


@record
class Bind:
    """Answered by the pod showing up bound or gone, or by `BindFailed`."""

    pod: Pod
    node: str
    admitted_at: float
    queue: str
    deadline: int | None = None
    """The `activeDeadlineSeconds` that the pod must be given first."""
    protected: bool = False
    """Whether autoscalers are asked to leave its node alone."""
    receipt: Receipt = NO_RECEIPT


@record
class CreatePlaceholder:
    """Create a slot's placeholder, unbound. Answered by its showing up, or by `PlaceholderRefused`."""

    owner: Pod
    group: GroupSpec
    slot: int
    size: Resources
    """The effective request that it must have when the server has stored it."""
    models: tuple[Pod, ...] = ()
    """For a waiting gang, a typical member of each group that has one. Autoscalers must see their rules."""
    topology: str | None = None
    """For a waiting gang, the node label within one value of which all its placeholders must fit."""


MARKERS = "dibs/markers"
"""The group of the placeholders that only mark a node as in use."""


@record
class CreateMarker:
    """Create a placeholder of no size in that group, unbound. Nothing waits for it, so it may be refused."""

    owner: Pod
    slot: int
    selectors: tuple[Hashable, ...]
    """It must tolerate all that these do."""


@record
class Preview:
    """Find out what the server would make of a placeholder. Answered by `Previewed`, unless refused."""

    placeholder: CreatePlaceholder


@record
class DeletePlaceholder:
    """Delete a placeholder."""

    pod: Pod
    swap: bool = False


class Ground(StrEnum):
    """The value is the reason of the eviction."""

    GUARANTEE = "Preempted"
    FAIR_SHARE = "PreemptedForFairShare"
    PRIORITY = "PreemptedByPriority"
    RESERVATION = "PreemptedByReservation"
    CONSOLIDATION = "Consolidated"


@record
class Evict:
    """Evict each set of pods whole, one set after the other, and stop with `EvictionRefused` at a refusal.

    No pod goes against a disruption budget, even where that leaves a part of its set running.
    """

    victims: tuple[tuple[Pod, ...], ...]
    reason: str
    message: str
    """For the log."""
    told: tuple[str, ...] = ()
    """For each set, the message as its tenant may read it. `Scheduler.decide` fills this in."""


@record
class Fail:
    """Give an unbound pod the phase Failed."""

    pod: Pod
    reason: str
    message: str


@record
class Save:
    """Keep a checkpoint on a pod, in place of any earlier one."""

    pod: Pod
    checkpoint: Checkpoint


@record
class Notice:
    """An event on a pod."""

    pod: Pod
    reason: str
    message: str
    warning: bool = False


@record
class NodeWarning:
    """An event on a node."""

    node: str
    reason: str
    message: str


@record
class WakeAt:
    """Call `decide` again by then, even if nothing happens. Comes last, and replaces any earlier one."""

    time: float


Call = (
    Prepare
    | Unprepare
    | Bind
    | CreatePlaceholder
    | CreateMarker
    | Preview
    | DeletePlaceholder
    | Evict
    | Fail
    | Save
    | Notice
    | NodeWarning
)
Decision = Call | WakeAt
