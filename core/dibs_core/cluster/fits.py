"""Where each shape fits: caches that follow a log of the nodes that have changed."""

from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from dibs_core.cluster.eligible import FEW, MOST_SELECTORS, Eligible, InPool
from dibs_core.cluster.frontier import Frontier
from dibs_core.cluster.meter import Meter
from dibs_core.cluster.node import UNRANKED, Node
from dibs_core.cluster.ranking import Ranking
from dibs_core.records import Shape

Counts = tuple[tuple[Shape, int], ...]

_MOST_SHAPES = 4096


@dataclass(slots=True)
class _Fit:
    """What is known of one shape, as of `position` in the log of changed nodes."""

    position: int
    cursor: int = -UNRANKED
    """The shape fits on no node that ranks before this."""
    copies: dict[Node, int] | None = None
    """Every node that it fits on. Kept only for shapes that have run short of room."""
    total: int = 0


class Fits:
    def __init__(
        self,
        ranking: Ranking,
        eligible: Eligible,
        meter: Meter,
        touched: Collection[Node],
        refresh: Callable[[], None],
    ) -> None:
        """`refresh` ranks and logs the nodes that are in `touched`."""
        self._ranking, self._eligible, self._meter = ranking, eligible, meter
        self._refusal = eligible.refusal
        self._touched, self._refresh = touched, refresh
        self._log: list[Node] = []
        self._log_start = 0
        self._followed = 0
        self._fits: OrderedDict[Shape, _Fit] = OrderedDict()
        self._frontiers: dict[Hashable, Frontier] = {}
        self._after_finite: dict[Shape, tuple[int, bool]] = {}
        self._after_finite_frontiers: dict[Hashable, Frontier] = {}

    def log(self, nodes: Iterable[Node], keep: int) -> None:
        """The latest `keep` entries stay at least. What is known from before them is worked out anew."""
        for node in nodes:
            # A trial that has rolled back has changed nothing.
            free = tuple(node.free.values())
            if free != node.logged:
                node.logged = free
                self._log.append(node)
        if len(self._log) > 2 * keep:
            self._log_start += len(self._log) - keep
            del self._log[:-keep]

    def follow(self, other: "Fits", unlogged: Iterable[Node]) -> None:
        """Takes note of what the other has logged since the last time, and of these nodes."""
        if self._followed < other._log_start:
            self._fits.clear()
            self._frontiers.clear()
        elif self._fits or self._frontiers:
            self._log += [*other._log[self._followed - other._log_start :], *unlogged]
        self._followed = other._log_start + len(other._log)
        self.long_running_changed()

    def long_running_changed(self) -> None:
        if self._after_finite:
            self._after_finite.clear()
            self._after_finite_frontiers.clear()

    def fitting(self, shape: Shape) -> Iterator[Node]:
        """The nodes that have room for the shape and pass the static rules, best first."""
        fit = self._fit(shape)
        if fit.copies is not None and len(fit.copies) <= FEW:
            yield from sorted(fit.copies, key=attrgetter("rank"))
            return
        fits, refusal, found = shape.size.fits, self._refusal, False
        for node in self._by_rank(shape, fit):
            if fits(node.free) and refusal(shape, node) is None:
                if not found:
                    fit.cursor, found = node.rank, True
                yield node
        if not found:
            fit.cursor, fit.copies, fit.total = UNRANKED, {}, 0
            self._learn(shape, 0)

    def may_fit(self, counts: Counts) -> bool:
        """False if some shape is known to lack room. Cheap, and never wrongly False."""
        for shape, count in counts:
            fit = self._fits.get(shape)
            if fit and fit.copies is not None and self._fit(shape).copies is not None:
                if fit.total < count:
                    return False
            elif fit is None and self._eligible.few(shape.selector) is not None:
                if self._fit(shape).total < count:
                    return False
            elif self._frontiers and self._ruled_out(shape):
                return False
        return True

    def count(self, shape: Shape) -> int:
        """How many of the shape fit now. From here on, `may_fit` knows."""
        fit = self._fit(shape)
        if fit.copies is None:
            fit.copies, fit.total = {}, 0
            self._recount(shape, fit, self._eligible.nodes(shape.selector))
            if len(fit.copies) <= FEW:
                self._learn(shape, fit.total)
        return fit.total

    def could_hold(self, shape: Shape, count: int) -> bool:
        """Whether that many would fit once all finite work had left."""
        found, complete = self._after_finite.get(shape, (0, False))
        frontier = self._after_finite_frontiers.get(shape.selector)
        if found < count and not complete and (frontier is None or frontier.admits(shape.size)):
            found, complete = 0, True
            suited = self._eligible.nodes(shape.selector)
            for node in suited:
                self._meter.steps += 1
                if (found := found + shape.size.copies(node.free_after_finite)) >= count:
                    complete = False
                    break
            if len(self._after_finite) >= _MOST_SHAPES:
                self._after_finite.clear()
            self._after_finite[shape] = (found, complete)
            if not (found or frontier):
                self._after_finite_frontiers[shape.selector] = Frontier(n.free_after_finite for n in suited)
        return found >= count

    def _by_rank(self, shape: Shape, fit: _Fit) -> Iterator[Node]:
        """From the cursor on. Once the scan has grown long, only those that may suit, if they are few."""
        ranks, by_rank, meter = self._ranking.ranks, self._ranking.by_rank, self._meter
        least, beyond = max(fit.cursor, self._ranking.floor(shape)), UNRANKED
        if isinstance(shape.selector, InPool):
            beyond = self._ranking.span(shape.selector.pool)[1]
        patience = FEW + (len(ranks) // 32 if fit.copies is None else len(fit.copies) // 4)
        for at in range(bisect_left(ranks, least), bisect_left(ranks, beyond)):
            rank = ranks[at]
            meter.steps += 1
            patience -= 1
            if patience == 0:
                few = self._eligible.nodes(shape.selector) if fit.copies is None else fit.copies
                if 2 * len(few) < len(ranks):
                    meter.steps += len(few)
                    yield from sorted((node for node in few if node.rank >= rank), key=attrgetter("rank"))
                    return
            yield by_rank[rank]

    def _learn(self, shape: Shape, found: int) -> None:
        """A scan has found little or no room for the shape, so others of its selector may not need one."""
        end, known = self._log_start + len(self._log), self._frontiers.get(shape.selector)
        smallest = (
            known.smallest if known and known.smallest and not shape.size.fits(known.smallest.size) else shape
        )
        if known is None or (not found and known.admits(shape.size)):
            if len(self._frontiers) >= MOST_SELECTORS:
                self._frontiers.clear()
            suited = self._eligible.nodes(shape.selector)
            self._frontiers[shape.selector] = Frontier((node.free for node in suited), end)
            self._meter.steps += 2 * len(suited)
        self._frontiers[shape.selector].smallest = smallest

    def _ruled_out(self, shape: Shape) -> bool:
        if (frontier := self._frontiers.get(shape.selector)) is None:
            return False
        if self._touched:
            self._refresh()
        if frontier.position < self._log_start:
            del self._frontiers[shape.selector]
            return False
        if frontier.position < (end := self._log_start + len(self._log)):
            changed, frontier.position = self._changed(frontier.position), end
            frontier.add(node.free for node in changed if self._refusal(shape, node) is None)
        return not frontier.admits(shape.size)

    def _fit(self, shape: Shape) -> _Fit:
        if self._touched:
            self._refresh()
        end = self._log_start + len(self._log)
        fit = self._fits.get(shape)
        if fit is None and (few := self._eligible.few(shape.selector)) is not None:
            fit = _Fit(end, copies={})
            self._recount(shape, fit, few)
            return fit
        if fit is None and len(self._fits) >= _MOST_SHAPES:
            self._fits.popitem(last=False)
        if fit is None or fit.position < self._log_start:
            fit = self._fits[shape] = self._first_fit(shape, end)
        elif fit.position < end:
            changed, floor = self._changed(fit.position), self._ranking.floor(shape)
            for node in changed:
                if (
                    floor <= node.rank < fit.cursor
                    and shape.size.fits(node.free)
                    and self._refusal(shape, node) is None
                ):
                    fit.cursor = node.rank
            if fit.copies is not None:
                self._recount(shape, fit, changed)
        fit.position = end
        return fit

    def _changed(self, position: int) -> Collection[Node]:
        """The nodes that have changed since then. Trials log the same ones over and over."""
        changed = dict.fromkeys(self._log[position - self._log_start :])
        self._meter.steps += len(changed)
        return changed

    def _first_fit(self, shape: Shape, position: int) -> _Fit:
        """Where room is short, what is known of other sizes spares this one a scan."""
        if not self._frontiers:
            return _Fit(position)
        if self._ruled_out(shape):
            return _Fit(position, UNRANKED, {})
        fit, frontier = _Fit(position), self._frontiers.get(shape.selector)
        smaller = frontier.smallest if frontier else None
        if smaller and smaller is not shape and smaller.size.fits(shape.size):
            known = self._fit(smaller).copies
            if known is not None and len(known) <= FEW:
                fit.copies = {}
                self._recount(shape, fit, known)
        return fit

    def _recount(self, shape: Shape, fit: _Fit, nodes: Iterable[Node]) -> None:
        if fit.copies is None:
            return
        for node in nodes:
            self._meter.steps += 1
            copies = shape.size.copies(node.free)
            if copies and self._refusal(shape, node) is None:
                fit.total += copies - fit.copies.get(node, 0)
                fit.copies[node] = copies
            else:
                fit.total -= fit.copies.pop(node, 0)
