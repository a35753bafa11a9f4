"""The times on objects, as the clock would tell them now.

One that was written before the clock was set moves with the step, so it stays as long ago as it is. One that
lies ahead was written by another clock, and counts from when it is first seen. Windows and owners' deadlines
are dates, which Kubernetes too holds against the clock, so they stay.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from math import inf
from typing import Any

from dibs_core.facts import ControlsChanged, Fact, NodeChanged, NodeGone, PodChanged, PodGone, WorkloadChanged
from dibs_core.records import Pod

TOLERANCE = 5
"""Clocks that differ by no more seconds are taken to agree."""

_PAST = ("created", "admitted_at", "started", "finished")
_FUTURE = "leaves_by"
_CONTROLS = ("controls",)

_Corrections = dict[Hashable, dict[Hashable, tuple[float, float]]]
"""By object and field, the time that is written and the one that is meant, where they differ."""
_Restamp = Callable[[Hashable, Hashable, float], float]
"""From an object, one of its fields and the time written there, to the time that is meant."""


class Stamps:
    def __init__(self) -> None:
        self._meant: _Corrections = {}

    def correct(self, fact: Fact, now: float) -> Fact:
        def meant(subject: Hashable, field: Hashable, written: float) -> float:
            known = _known(self._meant, subject, field, written)
            if known is not None:
                return known
            if written <= now + TOLERANCE or field == _FUTURE:
                return written
            self._meant.setdefault(subject, {})[field] = written, now
            return now

        match fact:
            case PodChanged(pod) if pod.uid not in self._meant and _latest(pod) <= now + TOLERANCE:
                return fact
            case PodGone(uid):
                self._meant.pop(uid, None)
            case NodeGone(name):
                self._meant.pop(("node", name), None)
            case WorkloadChanged(namespace, application, None):
                self._meant.pop(("workload", namespace, application), None)
        return _restamped(fact, meant)

    def step(self, facts: Iterable[Fact], seconds: float, now: float, unnoticed: float) -> None:
        """`facts` are all that hold. Those of the last `unnoticed` seconds have the new time already.

        If that is for ever, only the clock of dibs was wrong.
        """
        before, self._meant = self._meant, {}
        if unnoticed == inf:
            return

        def move(subject: Hashable, field: Hashable, written: float) -> float:
            known = _known(before, subject, field, written)
            latest = inf if field == _FUTURE and seconds > 0 else now + min(1, unnoticed)
            if not now - unnoticed < written <= latest:
                moved = (written if known is None else known) + seconds
                self._meant.setdefault(subject, {})[field] = written, moved
            return written

        for fact in facts:
            _restamped(fact, move)


def _known(corrections: _Corrections, subject: Hashable, field: Hashable, written: float) -> float | None:
    entry = corrections.get(subject, {}).get(field)
    return entry[1] if entry and entry[0] == written else None


def _latest(pod: Pod) -> float:
    times = pod.admitted_at, pod.started, pod.finished, pod.checkpoint.turn_at, pod.checkpoint.moved_at
    return max(pod.created, 0, *filter(None, times))


def _restamped(fact: Fact, restamp: _Restamp) -> Fact:
    def times(subject: Hashable, record: object, *fields: str) -> dict[str, Any]:
        written = {field: getattr(record, field) for field in fields}
        return {field: restamp(subject, field, time) for field, time in written.items() if time}

    match fact:
        case PodChanged(pod):
            checkpoint = replace(pod.checkpoint, **times(pod.uid, pod.checkpoint, "turn_at", "moved_at"))
            return PodChanged(replace(pod, checkpoint=checkpoint, **times(pod.uid, pod, *_PAST, _FUTURE)))
        case NodeChanged(node):
            return NodeChanged(replace(node, **times(("node", node.name), node, "created")))
        case WorkloadChanged(namespace, application, workload) if workload and workload.created:
            subject = "workload", namespace, application
            return replace(fact, workload=replace(workload, **times(subject, workload, "created")))
        case ControlsChanged(controls):
            moved = (replace(each, since=restamp(_CONTROLS, each.key, each.since)) for each in controls)
            return ControlsChanged(tuple(moved))
    return fact
