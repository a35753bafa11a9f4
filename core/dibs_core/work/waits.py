"""Waiting lanes, indexed by what blocks them, so that each is tried only after a change that could help."""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from math import inf
from typing import TypeVar

from dibs_core.books import Changes
from dibs_core.placement.node import Node
from dibs_core.placement.nodes import Counts, Nodes
from dibs_core.queues.quota import Account
from dibs_core.records import Traits
from dibs_core.resources import Resources
from dibs_core.work.ask import Ask
from dibs_core.work.line import Lane

K = TypeVar("K", bound=Hashable)

_WORTH_TESTING = 20_000
"""Beyond this many tests it is quicker to let the lanes try."""


class Blocker:
    __slots__ = ("cleared", "forget", "fronts", "lanes", "screen", "shortest")

    def __init__(self, cleared: Callable[[], bool], forget: Callable[[], object]) -> None:
        self.cleared = cleared
        self.forget = forget
        self.screen: Callable[[Ask, float], bool] | None = None
        """False if the first earmarks keep the room from this ask even for so short a run."""
        self.shortest = inf
        self.lanes: dict[Lane, None] = {}
        self.fronts: dict[Lane, None] = {}
        """The lanes that get the first go. If they use up what was freed, the others never wake."""


class Waits:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._room: dict[tuple[Counts, Hashable], Blocker] = {}
        self._quota: dict[Account, dict[Resources, Blocker]] = {}
        self.anything = Blocker(lambda: True, lambda: None)
        """For waits that no index fits, such as that of a slot which may grow into its own room."""
        self.held: dict[Blocker, None] = {}
        """Blockers with lanes that an earmark holds back."""
        self._neighbours: dict[Lane, list[Traits]] = {}
        self._aside: dict[Lane, None] = {}
        self.opened: dict[Blocker, None] = {}

    def for_room(self, counts: Counts, kind: Hashable = None) -> Blocker:
        return _blocker(self._room, (counts, kind), partial(self._nodes.may_fit, counts))

    def for_quota(self, account: Account, charge: Resources) -> Blocker:
        blockers = self._quota.setdefault(account, {})
        blocker = _blocker(blockers, charge, lambda: account.allows(charge, account.used))
        blocker.forget = lambda: (blockers.pop(charge), blockers or self._quota.pop(account))
        return blocker

    def park(self, lane: Lane, blocker: Blocker | None, front: bool) -> None:
        lane.blocker = blocker
        if blocker:
            blocker.lanes[lane] = None
            if front:
                blocker.fronts[lane] = None
        if lane.first.particular:
            self._neighbours[lane] = lane.first.sample_traits()
        if lane.aside:
            self._aside[lane] = None

    def unpark(self, lane: Lane) -> None:
        self._neighbours.pop(lane, None)
        self._aside.pop(lane, None)
        if blocker := lane.blocker:
            lane.blocker = None
            del blocker.lanes[lane]
            blocker.fronts.pop(lane, None)
            if not blocker.lanes:
                self.opened.pop(blocker, None)
                self.held.pop(blocker, None)
                blocker.forget()

    def unblocked(self, changes: Changes) -> Iterator[Blocker]:
        """The blockers that these changes may have cleared."""
        if changes.freed:
            test = len(changes.freed) * len(self._room) < _WORTH_TESTING
            for (counts, _), blocker in self._room.items():
                if not test or any(shape.size.fits(n.free) for n in changes.freed for shape, _ in counts):
                    yield blocker
        for account in changes.relieved:
            yield from self._quota.get(account, {}).values()

    def disturbed(self, changes: Changes) -> list[Lane]:
        """The lanes that these changes concern for a reason other than free room or quota."""
        lanes = []
        if changes.grown:
            test = len(changes.grown) * len(self._aside) < _WORTH_TESTING
            lanes += [lane for lane in self._aside if not test or self._helped(lane, changes.grown)]
        if self._neighbours and (changes.rules or changes.neighbours):
            others = dict.fromkeys(changes.neighbours)
            test = not changes.rules and len(others) * len(self._neighbours) < _WORTH_TESTING
            interacts = self._nodes.rules.interacts
            lanes += [
                lane
                for lane, samples in self._neighbours.items()
                if not test or any(interacts(traits, other) for traits in samples for other in others)
            ]
        return lanes

    def _helped(self, lane: Lane, grown: dict[Node, None]) -> bool:
        ask = lane.first
        return bool(ask.app.limited) or any(
            shape.size.fits(node.potential) and self._nodes.refusal(shape, node) is None
            for node in grown
            for shape, _ in ask.counts
        )


def _blocker(index: dict[K, Blocker], key: K, cleared: Callable[[], bool]) -> Blocker:
    if key not in index:
        index[key] = Blocker(cleared, partial(index.pop, key))
    return index[key]
