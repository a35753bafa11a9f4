"""A queue's properties, as values that the scheduler acts on."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto
from math import inf
from typing import Any

from dibs_core.durations import parse_duration


class Discipline(StrEnum):
    BACKFILL = "backfill"
    STRICT = "strict"
    SKIP = "skip"
    SHORTEST = "shortest"


class Mismatch(StrEnum):
    REJECT = "reject"
    ADJUST = "adjust"
    RELEASE = "release"


class Preemption(StrEnum):
    DEFAULT = "default"
    FENCE = "fence"
    DISABLED = "disabled"


class Reach(StrEnum):
    """Where work may evict lower priority."""

    DISABLED = "disabled"
    QUEUE = "queue"
    CLUSTER = "cluster"


class Division(Enum):
    """How a parent's children divide what is beyond their guarantees."""

    IN_TURN = auto()
    BY_GUARANTEE = auto()
    BY_WEIGHT = auto()


WEIGHT, FAIR_SHARE = "dibs.weight", "dibs.preemption.fairshare"
_LEAST_WEIGHT, _MOST_WEIGHT = 0.001, 1_000_000


@dataclass(frozen=True, slots=True)
class Policy:
    fair: bool = False
    priority_first: bool = True
    priority_fence: bool = False
    priority_offset: int = 0
    preemption: Preemption = Preemption.DEFAULT
    preemption_delay: float = 30
    priority_preemption: Reach = Reach.DISABLED
    fair_share: bool = False
    weight: float = 1
    min_runtime: float | None = None
    consolidate: bool = False
    order: Discipline = Discipline.BACKFILL
    mismatch: Mismatch = Mismatch.REJECT
    repair_timeout: float | None = None
    """Infinite for `off`. With none, it depends on the gang."""
    infer_gangs: bool = False
    protect_gangs: bool = True
    history: bool = False
    halflife: float = 7 * 86_400
    patience: float = 86_400
    runtime_max: int | None = None

    def child(self, properties: Mapping[str, str]) -> "Policy":
        """The policy of a child with these properties, whose values the queue file's reader has checked."""
        values: dict[str, Any] = {"priority_fence": False, "priority_offset": 0, "weight": 1}
        if self.preemption is Preemption.FENCE:
            values["preemption"] = Preemption.DEFAULT
        for key, text in properties.items():
            if key in PROPERTIES:
                attribute, parse = PROPERTIES[key]
                values[attribute] = parse(text)
        return replace(self, **values)

    def division(self, children: Collection[Mapping[str, str]]) -> Division:
        """Among children with these properties."""
        if any(WEIGHT in properties for properties in children):
            return Division.BY_WEIGHT
        own = (self.child(properties).fair_share for properties in children if FAIR_SHARE in properties)
        return Division.BY_GUARANTEE if self.fair_share or any(own) else Division.IN_TURN


def _one_of(choices: Mapping[str, object]) -> Callable[[str], object]:
    def parse(text: str) -> object:
        if text.strip().lower() not in choices:
            raise ValueError(f"must be one of {', '.join(choices)}")
        return choices[text.strip().lower()]

    return parse


def _offset(text: str) -> int:
    if not re.fullmatch(r"[+-]?[0-9]{1,10}", text.strip()) or not -(2**31) <= int(text) < 2**31:
        raise ValueError("must be a 32-bit whole number")
    return int(text)


def _weight(text: str) -> float:
    if (
        not re.fullmatch(r"[0-9]+(\.[0-9]+)?", text.strip())
        or not _LEAST_WEIGHT <= float(text) <= _MOST_WEIGHT
    ):
        raise ValueError(f"must be a number from {_LEAST_WEIGHT} to {_MOST_WEIGHT}")
    return float(text)


def _duration(text: str) -> float:
    seconds = parse_duration(text) if len(text) < 64 else None
    if not seconds:
        raise ValueError("must be a positive duration such as 30s or 1m30s")
    return seconds


def _duration_or_off(text: str) -> float | None:
    return None if text.strip().lower() in ("off", "0", "0s") else _duration(text)


def _deadline(text: str) -> int | None:
    """`activeDeadlineSeconds` is a 32-bit whole number."""
    seconds = _duration_or_off(text)
    if seconds is not None and not 1 <= seconds < 2**31:
        raise ValueError("must be off, or a duration from 1s to 24855d")
    return None if seconds is None else int(seconds)


PROPERTIES: Mapping[str, tuple[str, Callable[[str], object]]] = {
    "application.sort.policy": ("fair", _one_of({"fifo": False, "fair": True, "stateaware": False})),
    "application.sort.priority": ("priority_first", _one_of({"enabled": True, "disabled": False})),
    "priority.policy": ("priority_fence", _one_of({"default": False, "fence": True})),
    "priority.offset": ("priority_offset", _offset),
    "preemption.policy": ("preemption", _one_of({choice.value: choice for choice in Preemption})),
    "preemption.delay": ("preemption_delay", _duration),
    "dibs.preemption.priority": ("priority_preemption", _one_of({choice.value: choice for choice in Reach})),
    FAIR_SHARE: ("fair_share", _one_of({"disabled": False, "enabled": True})),
    "dibs.preemption.minruntime": ("min_runtime", _duration_or_off),
    "dibs.consolidate": ("consolidate", _one_of({"disabled": False, "enabled": True})),
    "dibs.order": ("order", _one_of({choice.value: choice for choice in Discipline})),
    "dibs.order.patience": ("patience", _duration),
    WEIGHT: ("weight", _weight),
    "dibs.share": ("history", _one_of({"current": False, "history": True})),
    "dibs.share.halflife": ("halflife", _duration),
    "dibs.runtime.max": ("runtime_max", _deadline),
    "dibs.gang.mismatch": ("mismatch", _one_of({choice.value: choice for choice in Mismatch})),
    "dibs.gang.repair.timeout": ("repair_timeout", lambda text: _duration_or_off(text) or inf),
    "dibs.gang.infer": ("infer_gangs", _one_of({"disabled": False, "enabled": True})),
    "dibs.gang.protect": ("protect_gangs", _one_of({"enabled": True, "disabled": False})),
}
"""Each property that dibs acts on, with its attribute of `Policy` and a parser that raises ValueError."""
