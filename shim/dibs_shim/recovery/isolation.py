"""Which applications are set aside after an error, and how little of their pods the core is then told."""

import time
from dataclasses import replace
from enum import IntEnum
from typing import NamedTuple

from dibs_core.facts import Fact, PodChanged, PodGone, WorkloadChanged
from dibs_core.records import Pod, Problem, Reason, Shape

Key = tuple[str, str]

NAMESPACE_FAULTS = 4
"""With so many in a row, a namespace is set aside as if it were one application."""
CALM_SECONDS = 600
"""So long after its last fault, a namespace's count starts again."""

_OF_APPLICATION = Problem(
    Reason.SET_ASIDE,
    "dibs met an error of its own while handling this application, and starts no more of its pods. "
    "Delete the workload with all its pods, and submit it again. "
    "If that ends the same way, ask the cluster's operator to report the error in the log of dibs.",
)
_OF_NAMESPACE = Problem(
    Reason.SET_ASIDE,
    "dibs met one error after another while handling applications of this namespace, and starts none of its "
    f"pods until {CALM_SECONDS // 60} minutes after the last. "
    "Stop submitting the workloads that the log of dibs names. This pod needs no change.",
)


class Level(IntEnum):
    """Each fault takes an application one level down."""

    TRUSTED = 0
    PLAIN = 1
    """Its pods form no gang. The bound ones count in their queue, and the others wait."""
    ROOM_ONLY = 2
    """The core knows no more than the node and the size of its bound pods."""


class _Streak(NamedTuple):
    faults: int
    until: float

    @property
    def level(self) -> Level:
        return Level(max(0, self.faults - NAMESPACE_FAULTS + 1))


_CALM = _Streak(0, 0)


class Isolation:
    def __init__(self) -> None:
        self.applications: dict[Key, Level] = {}
        self._streaks: dict[str, _Streak] = {}
        self._pods: dict[Key, set[str]] = {}
        self._key_of: dict[str, Key] = {}

    @property
    def namespaces(self) -> list[str]:
        return [name for name, streak in self._streaks.items() if streak.level]

    def level(self, key: Key) -> Level:
        return max(self.applications.get(key, Level.TRUSTED), self._streaks.get(key[0], _CALM).level)

    def blame(self, key: Key) -> bool:
        """False if there is nothing left to strip, so that the application cannot be the cause."""
        if (level := self.level(key)) is Level.ROOM_ONLY:
            return False
        self.applications[key] = Level(level + 1)
        faults = self._streaks.get(key[0], _CALM).faults + 1
        self._streaks[key[0]] = _Streak(faults, time.monotonic() + CALM_SECONDS)
        return True

    def calm_in(self) -> float | None:
        """Seconds until `pardon` has something to do."""
        return min((streak.until - time.monotonic() for streak in self._streaks.values()), default=None)

    def pardon(self) -> bool:
        """Tells whether a namespace is no longer set aside, which takes a new core."""
        before, now = self.namespaces, time.monotonic()
        self._streaks = {name: streak for name, streak in self._streaks.items() if streak.until > now}
        return self.namespaces != before

    def problem(self, pod: Pod) -> Problem | None:
        """Why the pod is not started, if it is set aside."""
        if pod.key in self.applications:
            return _OF_APPLICATION
        return _OF_NAMESPACE if self._streaks.get(pod.namespace, _CALM).level else None

    def screen(self, fact: Fact) -> Fact:
        """The fact as the core may hear it."""
        if not (self.applications or self._streaks):
            return fact
        if isinstance(fact, PodGone):
            self._leave(fact.uid)
        elif isinstance(fact, WorkloadChanged) and self.level((fact.namespace, fact.application)):
            return replace(fact, workload=None)
        elif isinstance(fact, PodChanged):
            pod, key = fact.pod, fact.pod.key
            if self._key_of.get(pod.uid) != key:
                self._leave(pod.uid)
            if key in self.applications:
                self._key_of[pod.uid] = key
                self._pods.setdefault(key, set()).add(pod.uid)
            if problem := self.problem(pod):
                return PodChanged(_plain(pod, problem)) if self.level(key) is Level.PLAIN else _room_only(pod)
        return fact

    def recount(self) -> None:
        """Before every pod is screened again."""
        self._pods, self._key_of = {}, {}

    def drop_ended(self) -> None:
        """After every pod has been screened again."""
        self.applications = {key: level for key, level in self.applications.items() if key in self._pods}

    def _leave(self, uid: str) -> None:
        if key := self._key_of.pop(uid, None):
            self._pods[key].remove(uid)
            if not self._pods[key]:
                del self._pods[key], self.applications[key]


def _plain(pod: Pod, problem: Problem) -> Pod:
    """A bound pod keeps its traits, since its ports and volumes are as taken as its room."""
    bare = replace(
        pod,
        shape=Shape.of(pod.shape.size),
        gang=None,
        group=pod.group if pod.placeholder else None,
        runs_at_most=None,
        admitted_at=None,
    )
    return bare if pod.node else replace(bare, problem=problem)


def _room_only(pod: Pod) -> Fact:
    if pod.outcome or not pod.node:
        return PodGone(pod.uid)
    shape = Shape.of(pod.shape.size)
    return PodChanged(Pod(pod.uid, pod.namespace, pod.name, shape, node=pod.node, problem=pod.problem))
