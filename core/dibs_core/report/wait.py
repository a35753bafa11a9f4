"""The answer to why a pod waits."""

from dataclasses import dataclass
from math import inf

from dibs_core.records import Reason
from dibs_core.resources import NOTHING, Resources


@dataclass(frozen=True, slots=True)
class Wait:
    reason: Reason
    message: str
    """It begins with the one cause."""
    cause: str
    """Changes only when the kind of wait does, unlike the figures in the message."""
    short: Resources = NOTHING
    holders: tuple[tuple[str, Resources], ...] = ()
    """Who has the most of what is short."""
    ahead: str | None = None
    """The application that it must not delay."""
    fixes: tuple[str, ...] = ()
    until: float = inf
    """When the start that the message names has passed, with or without a new fact."""
    node: str | None = None
    """Where room is kept for the pod."""
