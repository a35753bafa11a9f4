"""The states of gangs, slots, placeholders and asks, and every move that is legal."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import Protocol, TypeVar

from dibs_core.mentions import in_full


class Stage(StrEnum):
    """Of a gang."""

    WAITING = auto()  # It holds nothing.
    RESERVING = auto()  # Every slot has room, and the barrier waits for placeholders and volumes.
    RECOVERING = auto()  # Found running at a start. The slots that lack room are tried together, once.
    RUNNING = auto()
    EVICTED = auto()  # Until its members have left, nothing of it moves.
    DISSOLVED = auto()  # A timeout has made its pods ordinary ones, or failed them.


GANG_MOVES = {
    Stage.WAITING: (Stage.RESERVING, Stage.RECOVERING, Stage.DISSOLVED),
    Stage.RESERVING: (Stage.RUNNING, Stage.RECOVERING, Stage.WAITING),
    Stage.RECOVERING: (Stage.RUNNING, Stage.EVICTED, Stage.WAITING),
    Stage.RUNNING: (Stage.EVICTED, Stage.WAITING),
    Stage.EVICTED: (Stage.WAITING,),
    Stage.DISSOLVED: (),
}


class SlotState(StrEnum):
    HELD = auto()  # Its member has the room, or will get it with the gang.
    REPLACING = auto()  # Its member was lost, and room is kept for the next.
    EXPIRED = auto()  # It keeps no room: a member that comes now is an ordinary pod.
    FORFEITED = auto()  # Its member was lost, and no room is kept.
    DONE = auto()  # Its member has succeeded.


SLOT_MOVES = {
    SlotState.HELD: (SlotState.REPLACING, SlotState.EXPIRED, SlotState.FORFEITED, SlotState.DONE),
    SlotState.REPLACING: (SlotState.HELD, SlotState.EXPIRED, SlotState.FORFEITED),
    SlotState.EXPIRED: (SlotState.HELD,),
    SlotState.FORFEITED: (SlotState.HELD, SlotState.EXPIRED),
    SlotState.DONE: (),
}


class Backing(StrEnum):
    """Of a slot's placeholder."""

    NONE = auto()
    REQUESTED = auto()
    OVERDUE = auto()  # It has not shown up, so the gang goes on without it.
    PRESENT = auto()
    SKIPPED = auto()  # The room is kept in the books alone.


PLACEHOLDER_MOVES = {
    Backing.NONE: (Backing.REQUESTED, Backing.PRESENT, Backing.SKIPPED),
    Backing.REQUESTED: (Backing.PRESENT, Backing.OVERDUE, Backing.NONE),
    Backing.OVERDUE: (Backing.PRESENT, Backing.SKIPPED, Backing.NONE),
    Backing.PRESENT: (Backing.NONE,),
    Backing.SKIPPED: (Backing.NONE,),
}


class Status(StrEnum):
    """Of an ask."""

    IDLE = auto()  # Out of line. It keeps its seniority, in case it comes back.
    QUEUED = auto()
    HEAD = auto()
    NOMINATED = auto()  # Preemption is freeing its room.


ASK_MOVES = {
    Status.IDLE: (Status.QUEUED,),
    Status.QUEUED: (Status.HEAD, Status.NOMINATED, Status.IDLE),
    Status.HEAD: (Status.QUEUED,),
    Status.NOMINATED: (Status.QUEUED, Status.IDLE),
}

_State = TypeVar("_State", bound=StrEnum)


class _Application(Protocol):
    story: tuple[tuple[float, str], ...]


class IllegalMove(Exception):
    """A fault in dibs."""


def moved(moves: Mapping[_State, tuple[_State, ...]], old: _State, new: _State, app: _Application) -> _State:
    if new is not old and new not in moves[old]:
        story = "".join(f"\n  {time:.3f} {line}" for time, line in app.story)
        raise IllegalMove(in_full(f"{type(old).__name__} {old} cannot become {new} in {app}.{story}"))
    return new
