"""What to do. Each is given once: whoever carries it out retries until the answer is definite."""

from dataclasses import dataclass

from dibs_core.records import GroupSpec, Pod


@dataclass(frozen=True, slots=True)
class Prepare:
    """Make ready what the pod needs on the node. Answered by `Prepared` or `BindFailed`."""

    pod: Pod
    node: str


@dataclass(frozen=True, slots=True)
class Unprepare:
    """The room of a `Prepare` was given back: stop waiting for it."""

    uid: str


@dataclass(frozen=True, slots=True)
class Bind:
    """Answered by the pod showing up bound or gone, or by `BindFailed`."""

    pod: Pod
    node: str
    admitted_at: float


@dataclass(frozen=True, slots=True)
class Hold:
    """Create a slot's placeholder, unbound. Answered by its showing up, or by `HoldFailed`."""

    owner: Pod
    group: GroupSpec
    slot: int


@dataclass(frozen=True, slots=True)
class Release:
    """Delete a placeholder."""

    pod: Pod
    swap: bool = False


@dataclass(frozen=True, slots=True)
class Evict:
    """Evict each set of pods whole, one set after the other, and stop with `EvictionRefused` at a refusal.

    A set that has lost a pod is finished whatever the answer: what is left of a gang is of no use.
    """

    victims: tuple[tuple[Pod, ...], ...]
    reason: str
    message: str
    """For the victims' events."""


@dataclass(frozen=True, slots=True)
class Fail:
    """Give an unbound pod the phase Failed."""

    pod: Pod
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Notice:
    """An event on a pod."""

    pod: Pod
    reason: str
    message: str
    warning: bool = False


@dataclass(frozen=True, slots=True)
class WakeAt:
    """Call `decide` again by then, even if nothing happens. Comes last, and replaces any earlier one."""

    time: float


Decision = Prepare | Unprepare | Bind | Hold | Release | Evict | Fail | Notice | WakeAt
