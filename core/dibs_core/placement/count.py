"""A running count of how many of an ask's pods would fit, while a trial vacates room."""

from collections import Counter
from collections.abc import Callable, Iterable

from dibs_core.cluster.fits import Counts
from dibs_core.cluster.node import Node
from dibs_core.model.ask import Ask
from dibs_core.placement.trial import Trial
from dibs_core.records import Exclusion, Shape

_FREE_FAILURES = 12


class FitCount:
    """Counting is cheap and packing is not, so the count says when a packing is worth trying."""

    def __init__(
        self, trial: Trial, counts: Counts, exclusion: Exclusion | None, within: str | None = None
    ) -> None:
        self._trial = trial
        self._copies: Callable[[Shape, Node], int] = trial.copies
        self._within = within
        """The node label in one value of which all must fit."""
        self._short_in: dict[str, list[int]] = {}
        self._roomy: set[str] = set()
        self._counts = counts
        self._exclusion = exclusion
        self._domains: Counter[str | None] = Counter()
        """How many nodes with room each domain has, where it takes only one pod."""
        self._short = [count for _, count in counts]
        self._none = [0] * len(counts)
        self.nodes: dict[Node, list[int]] = {}
        """The nodes that have room for some of it."""
        self._failures = 0
        self._rest = 0

    def count(self, nodes: Iterable[Node]) -> None:
        label = self._exclusion and self._exclusion[0]
        for node in nodes:
            before = self.nodes.pop(node, self._none)
            now = [self._copies(shape, node) for shape, _ in self._counts]
            if self._exclusion and (domain := node.label(label) if label else node.name) is not None:
                now, taken = [min(1, now[0])], self._domains[domain] > 0
                self._domains[domain] += now[0] - before[0]
                self._short[0] += taken - (self._domains[domain] > 0)
            else:
                for at, copies in enumerate(now):
                    self._short[at] += before[at] - copies
            if self._within and now != before and (value := node.label(self._within)) is not None:
                short = self._short_in.get(value) or [count for _, count in self._counts]
                short = self._short_in[value] = [
                    n + old - new for n, old, new in zip(short, before, now, strict=True)
                ]
                (self._roomy.add if max(short) <= 0 else self._roomy.discard)(value)
                self._trial.meter.steps += 3
            if now != self._none:
                self.nodes[node] = now
            self._trial.meter.steps += 2

    @classmethod
    def of(cls, trial: Trial, ask: Ask, counted: bool = True) -> "FitCount":
        count = cls(trial, ask.counts, ask.exclusion, ask.app.gang.spec.topology if ask.app.gang else None)
        count.count(trial.usable(shape for shape, _ in ask.counts) if counted else ())
        return count

    @classmethod
    def enough_when_empty(cls, trial: Trial, ask: Ask) -> bool:
        count = cls.of(trial, ask, counted=False)
        count._copies = lambda shape, node: shape.size.copies(node.spec.allocatable) if node.spec else 0
        for shape, _ in trial.choice.counts(ask):
            for node in trial.nodes.eligible.nodes(shape.selector):
                count.count((node,))
                if count.enough:
                    return True
        return False

    @property
    def enough(self) -> bool:
        return max(self._short) <= 0 and (self._within is None or bool(self._roomy))

    def lacking(self, at: int, near: Node | None) -> int:
        """How many places the shape at that index lacks. With a node, in that one's domain."""
        value = near.label(self._within) if near and self._within else None
        if value is None:
            return self._short[at]
        return self._short_in[value][at] if value in self._short_in else self._counts[at][1]

    def rest_for(self, steps: int) -> None:
        self._rest = max(self._rest, steps)

    def forgive(self) -> None:
        self._failures = self._rest = 0

    def worth_packing(self) -> bool:
        """After a dozen failed packings, each further try waits for twice as many steps as the last."""
        if not self.enough:
            return False
        if self._rest:
            self._rest -= 1
            return False
        self._failures += 1
        self._rest = 2 ** (self._failures - _FREE_FAILURES) if self._failures > _FREE_FAILURES else 0
        return True
