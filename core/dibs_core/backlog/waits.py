"""Waiting lanes, indexed by what blocks them, so that each is tried only after a change that could help."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from math import floor, inf, log2
from typing import NamedTuple

from dibs_core.backlog.line import Lane, LaneState
from dibs_core.backlog.pinned import ByPin
from dibs_core.cluster.fits import Counts
from dibs_core.cluster.frontier import Frontier
from dibs_core.cluster.index import Nodes
from dibs_core.cluster.node import Node
from dibs_core.ledger.ledger import Changes
from dibs_core.model.choices import reachable
from dibs_core.queues.quota import Account
from dibs_core.records import Traits
from dibs_core.resources import Resources
from dibs_core.rules import Label

_KEPT = 16
_WORTH_TESTING = 20_000
"""Beyond this many tests it is quicker to let the lanes try."""


class ScreenKind(NamedTuple):
    """All that the first earmarks care about in an ask, besides its shapes."""

    priority: int
    bounded: bool
    length: int = -1
    """Its run time, rounded to keep the kinds few."""


class Shortfall(NamedTuple):
    """There is no room for so many pods of this size."""

    size: Resources
    pods: int
    shortest: float | None = None
    """If earmarks keep the room from them, for runs of this length and more."""


@dataclass(slots=True, eq=False, repr=False)
class Blocker:
    """What lanes wait for: room for `counts`, or for an account to allow one of `charges`, or any change."""

    counts: Counts = ()
    kind: ScreenKind | None = None
    """If set, the first earmarks treat all its lanes alike, and one test of the shortest turns them away."""
    shortest: float = inf
    family: Hashable = None
    """Those of one family differ only in size, number and run time."""
    bulk: tuple[tuple[str, int], ...] = (("~", 0),)
    account: Account | None = None
    charges: tuple[Resources, ...] = ()
    total: Resources | None = None
    """What must be free on all nodes together."""
    before_window: bool = False
    """Whether maintenance may keep room from it that shorter work could have."""
    lanes: dict[Lane, None] = field(default_factory=dict)
    fronts: dict[Lane, None] = field(default_factory=dict)
    """The lanes that get the first go. If they use up what was freed, the others never wake."""


class Waits:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._room: dict[tuple[Counts, Hashable], Blocker] = {}
        self._for_room: ByPin[Blocker] = ByPin()
        self._quota: dict[Account, dict[tuple[Resources, ...], Blocker]] = {}
        self._totals: dict[Resources, Blocker] = {}
        self._neighbours: dict[Lane, list[Traits]] = {}
        self._infeasible: ByPin[Lane] = ByPin()
        self._near_volumes: dict[Lane, Counts] = {}
        """The lanes that wait only for the nodes which reach their volumes."""
        self._volume_moves = 0
        self.anything = Blocker()
        """For waits that no index fits, such as that of a slot which may grow into its own room."""
        self.blocker_of: dict[Lane, Blocker] = {}
        self.held: dict[Blocker, None] = {}
        """Blockers with lanes that an earmark holds back."""
        self.opened: dict[Blocker, None] = {}
        self.deferred: dict[Blocker, None] = {}
        self.turned_away: dict[Hashable, list[Shortfall]] = {}
        """By family, the least sizes, numbers and run times that have failed since anything last loosened."""
        self.freed: dict[Node, None] = {}
        self._fronted: dict[Blocker, None] = {}

    def for_room(self, counts: Counts, kind: ScreenKind | None, duration: float, held: bool) -> Blocker:
        kind = kind and ScreenKind(*kind[:2], floor(4 * log2(1 + duration)) if duration < inf else -1)
        if (blocker := self._room.get((counts, kind))) is None:
            blocker = self._room[counts, kind] = Blocker(counts, kind)
            self._for_room.add(blocker, self._pinned_to(counts))
            if kind:
                blocker.family, blocker.bulk = (
                    (*kind[:2], duration < inf, counts[0][0].selector),
                    counts[0][0].size.pairs,
                )
        blocker.shortest = min(blocker.shortest, duration)
        if held:
            self.held[blocker] = None
        return blocker

    def shorten(self, lane: Lane, duration: float) -> Blocker | None:
        """Moves it to lanes that are as short. Among longer ones, it would have them all tried in vain."""
        old = self.blocker_of.get(lane)
        if not (old and old.kind and duration < old.shortest):
            return old
        new = self.for_room(old.counts, old.kind, duration, old in self.held)
        if new is not old:
            new.before_window |= old.before_window
            for marked in (self.opened, self.deferred):
                if old in marked:
                    marked[new] = None
            front = lane in old.fronts
            self._leave(lane)
            self._join(lane, new, front)
        return new

    def for_quota(self, account: Account, charges: tuple[Resources, ...]) -> Blocker:
        blockers = self._quota.setdefault(account, {})
        return blockers.get(charges) or blockers.setdefault(
            charges, Blocker(account=account, charges=charges)
        )

    def for_total(self, total: Resources) -> Blocker:
        return self._totals.setdefault(total, Blocker(total=total))

    def cleared(self, blocker: Blocker) -> bool:
        if not blocker.lanes:
            return False
        if blocker.total:
            return blocker.total.fits(self._nodes.summed_free())
        if account := blocker.account:
            return any(account.allows(charge, account.used) for charge in blocker.charges)
        return self._nodes.fits.may_fit(blocker.counts)

    def turn_away(self, blocker: Blocker, shortfall: Shortfall | None = None) -> None:
        """With no shortfall given, it lacks room whatever the earmarks are."""
        if shortfall and shortfall.shortest is not None:
            self.held[blocker] = None
        if blocker.family and blocker.lanes:
            (shape, count), known = blocker.counts[0], self.turned_away.get(blocker.family, [])
            self.turned_away[blocker.family] = [shortfall or Shortfall(shape.size, count), *known[:_KEPT]]

    def outdone(self, blocker: Blocker) -> bool:
        """Whether less than this has just been turned away. Then it waits as that does."""
        for size, pods, shortest in self.turned_away.get(blocker.family, ()):
            shape, wanted = blocker.counts[0]
            if pods <= wanted and (shortest or 0) <= blocker.shortest and size.fits(shape.size):
                if shortest is not None:
                    self.held[blocker] = None
                return True
        return False

    def park(self, lane: Lane, blocker: Blocker | None, front: bool, by_count: bool) -> None:
        """If counting alone has stopped it, neighbours matter only once it is first."""
        if blocker:
            self._join(lane, blocker, front)
        ask, counts = lane.first, reachable(self._nodes, lane.first)
        if counts != ask.counts:
            self._near_volumes[lane] = counts
        neighbours_matter = front or not by_count
        if lane.state is LaneState.INFEASIBLE:
            needed = self._must_grow(counts)
            self._infeasible.add(lane, needed)
            neighbours_matter |= needed is None
        if ask.stateful and neighbours_matter:
            self._neighbours[lane] = ask.sample_traits()

    def _pinned_to(self, counts: Counts) -> set[Label] | None:
        labels: set[Label] = set()
        for shape, _ in counts:
            if (pin := self._nodes.eligible.pin(shape.selector)) is None:
                return None
            labels |= pin.labels
        return labels

    def _must_grow(self, counts: Counts) -> set[Label] | None:
        """The labels of the nodes that they are pinned to, if no change elsewhere can make room for them."""
        labels = self._pinned_to(counts)
        if labels is None or all(self._nodes.fits.could_hold(shape, count) for shape, count in counts):
            return None
        return labels

    def unpark(self, lane: Lane) -> None:
        self._neighbours.pop(lane, None)
        self._near_volumes.pop(lane, None)
        self._infeasible.discard(lane)
        self._leave(lane)

    def _join(self, lane: Lane, blocker: Blocker, front: bool) -> None:
        self.blocker_of[lane] = blocker
        blocker.lanes[lane] = None
        if front:
            blocker.fronts[lane] = self._fronted[blocker] = None

    def _leave(self, lane: Lane) -> None:
        if blocker := self.blocker_of.pop(lane, None):
            del blocker.lanes[lane]
            blocker.fronts.pop(lane, None)
            if not blocker.fronts:
                self._fronted.pop(blocker, None)
            if not blocker.lanes:
                self._forget(blocker)

    def note(self, changes: Changes) -> None:
        """Marks the blockers that these changes may have cleared. For room, first those with fronts."""
        if self._room:
            self.freed.update(changes.freed)
            self.held.update(dict.fromkeys(self._reached(self._fronted, changes.freed)))
        if changes.freed:
            self.held.update(dict.fromkeys(self._totals.values()))
        for account in changes.relieved:
            self.held.update(dict.fromkeys(self._quota.get(account, {}).values()))

    def take_opened(self) -> list[Blocker]:
        """All that may be cleared. The fronts have had their go, and have mostly used up what was freed."""
        reached = dict.fromkeys(self._reached(self._for_room.near(self.freed), self.freed))
        blockers = self.opened | self.deferred | reached
        self.opened, self.deferred, self.freed = {}, {}, {}
        return list(blockers)

    def _reached(self, blockers: Collection[Blocker], nodes: Collection[Node]) -> list[Blocker]:
        if len(nodes) == 1:
            (node,), refusal = nodes, self._nodes.refusal
            fitting = ((b, shape) for b in blockers for shape, _ in b.counts if shape.size.fits(node.free))
            return [blocker for blocker, shape in fitting if refusal(shape, node) is None]
        rooms = Frontier(node.free for node in nodes).rooms if blockers else ()
        return [b for room in rooms for b in blockers for shape, _ in b.counts if shape.size.fits(room)]

    def disturbed(self, changes: Changes) -> list[Lane]:
        """The lanes that these changes concern for a reason other than free room or quota."""
        lanes = []
        if changes.grown:
            infeasible = self._infeasible.near(changes.grown)
            test = len(changes.grown) * len(infeasible) < _WORTH_TESTING
            lanes += [lane for lane in infeasible if not test or self._helped(lane, changes.grown)]
        if changes.rules and self._volume_moves != self._nodes.rules.volume_moves():
            self._volume_moves = self._nodes.rules.volume_moves()
            waiting = self._near_volumes.items()
            lanes += [lane for lane, counts in waiting if counts != reachable(self._nodes, lane.first)]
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
        return bool(ask.limited) or any(
            shape.size.fits(node.free_after_finite) and self._nodes.refusal(shape, node) is None
            for node in grown
            for shape, _ in ask.counts
        )

    def _forget(self, blocker: Blocker) -> None:
        self.opened.pop(blocker, None)
        self.deferred.pop(blocker, None)
        self.held.pop(blocker, None)
        self._room.pop((blocker.counts, blocker.kind), None)
        self._for_room.discard(blocker)
        if blocker.total:
            del self._totals[blocker.total]
        if account := blocker.account:
            del self._quota[account][blocker.charges]
            if not self._quota[account]:
                del self._quota[account]
