"""Every "what if": place and vacate on the real nodes, look, and roll back."""

from collections.abc import Callable, Iterable, Mapping
from math import inf
from typing import Self, TypeVar

from dibs_core.cluster.index import Nodes
from dibs_core.cluster.meter import GaveUp
from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation, Application
from dibs_core.model.ask import Ask
from dibs_core.model.choices import ANYWHERE, Choice
from dibs_core.queues.quota import ONE_APPLICATION, Account
from dibs_core.records import Shape, Traits
from dibs_core.resources import NOTHING, Resources, with_pool
from dibs_core.rules import NodeFilter

_Found = TypeVar("_Found")
Limit = Callable[[Node], Mapping[str, int] | None]
"""The room on a node that may be used, where that is less than what is free."""


_MOVE = 20
"""The steps of putting a pod on a node or taking it off, and of undoing that."""


class Trial:
    """Leaves no trace when its `with` block ends. What it found is then charged through the books."""

    def __init__(self, nodes: Nodes, limit: Limit | None = None, choice: Choice = ANYWHERE) -> None:
        self.nodes = nodes
        self.rules = nodes.rules
        self.limit = limit
        self.choice = choice
        self.affords: Callable[[Resources], bool] | None = None
        """Where pods may go to any pool, whether the quotas allow this much in the pools."""
        self.accounts: set[Account] | None = None
        """If set, the only ones whose use it must follow."""
        self._spent = [NOTHING]
        self._afforded: dict[tuple[Resources, Shape, str], bool] = {}
        self.refused_by_rule = False
        """Whether a stateful rule has refused a node that had room."""
        self.meter = nodes.meter
        self._undo: list[Allocation | tuple[Resources, Traits, Node]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.rollback()

    def mark(self) -> int:
        return len(self._undo)

    def rollback(self, mark: int = 0) -> None:
        while len(self._undo) > mark:
            step = self._undo.pop()
            if isinstance(step, Allocation):
                self._toggle(step)
                step.node.tried -= 1
            else:
                self._give(*step)
                step[2].tried -= 1
                if self.affords:
                    self._spent.pop()

    def attempt(self, steps: float, search: Callable[[], _Found]) -> _Found | None:
        """What the search finds within so many steps. If it gives up, the trial is left as it was."""
        mark, limit = self.mark(), self.limit
        try:
            with self.meter.at_most(steps):
                return search()
        except GaveUp:
            self.rollback(mark)
            self.limit = limit
            return None

    def place(self, shape: Shape, traits: Traits, node: Node) -> None:
        self.meter.spend(_MOVE)
        self._take(shape.size, traits, node)
        self._undo.append((shape.size, traits, node))
        node.tried += 1
        if self.affords:
            self._spent.append(self._spending(shape, node))

    def vacate(self, allocation: Allocation) -> None:
        """Takes an allocation off its node and out of its queues if they have a quota or a guarantee."""
        if not allocation.vacated:
            self.meter.spend(_MOVE)
            self._toggle(allocation)
            self._undo.append(allocation)
            allocation.node.tried += 1

    def step_out(self, ask: Ask) -> None:
        """Lets slots that move or grow use the room that they have."""
        for room in ask.replaces:
            if not (room.task and room.task.leaving):
                self.vacate(room)

    def restore(self, allocation: Allocation) -> None:
        if allocation.vacated:
            self.meter.steps += _MOVE
            self._toggle(allocation)
            self._undo.append(allocation)
            allocation.node.tried += 1

    def confine(self, shape: Shape) -> Shape:
        """The shape as the node index must be asked about it."""
        return self.choice.shapes.get(shape, shape)

    def copies(self, shape: Shape, node: Node) -> int:
        """How many fit by room and static rules. The stateful ones may allow fewer."""
        self.meter.spend(1)
        copies = shape.size.copies(node.free)
        if not copies or self.nodes.refusal(self.choice.shapes.get(shape, shape), node) is not None:
            return 0
        if self.limit and (room := self.limit(node)) is not None:
            return shape.size.copies(room, copies)
        return copies

    def usable(self, shapes: Iterable[Shape]) -> list[Node]:
        shapes = dict.fromkeys(map(self.confine, shapes))
        return list({node: None for shape in shapes for node in self.nodes.fits.fitting(shape)})

    def accepts(self, shape: Shape, node_filter: NodeFilter | None, node: Node) -> bool:
        self.meter.spend(2)
        return (
            shape.size.fits(node.free)
            and self.nodes.refusal(self.confine(shape), node) is None
            and self._allows(shape, node_filter, node)
        )

    def choose(
        self, shape: Shape, traits: Traits, among: Iterable[Node] | None = None, most: float = inf
    ) -> Node | None:
        """The node that the pod prefers among the first `most`, and of those the first by the sort policy."""
        node_filter, penalty = self.rules.filter(shape, traits), self.rules.penalty(shape, traits)
        self.meter.spend(15 if node_filter or penalty else 3)
        here = self.choice.shapes.get(shape, shape)
        if among is None and not (node_filter or penalty or self.limit or self.affords):
            return self.nodes.best(here)
        allows = self._allows if among is None else self.accepts
        best, least = None, inf
        for floor, tier in self.nodes.tiers(here) if penalty and among is None else ((0, here),):
            for node in (self.nodes.fits.fitting(tier) if among is None else among) if floor < least else ():
                cost = penalty(node.spec) if penalty and node.spec else 0
                if cost < least and allows(shape, node_filter, node):
                    best, least = node, cost
                if best and (least <= floor or (most := most - 1) <= 0):
                    return best
                self.meter.spend(2)
        return best

    def _allows(self, shape: Shape, node_filter: NodeFilter | None, node: Node) -> bool:
        if node_filter and node.spec and node_filter(node.spec) is not None:
            self.refused_by_rule = True
            return False
        if self.affords and node.pool:
            if (key := (self._spent[-1], shape, node.pool)) not in self._afforded:
                self._afforded[key] = self.affords(self._spending(shape, node))
            if not self._afforded[key]:
                return False
        return not self.limit or (room := self.limit(node)) is None or shape.size.fits(room)

    def _spending(self, shape: Shape, node: Node) -> Resources:
        """What the pods that span pools would be charged in them, with one more on this node."""
        self.meter.steps += _MOVE
        more = NOTHING if shape in self.choice.pools else with_pool(shape.size, node.pool).beyond(shape.size)
        return self._spent[-1] + more

    def _toggle(self, allocation: Allocation) -> None:
        allocation.vacated = not allocation.vacated
        size, app = allocation.shape.size, allocation.app
        (self._give if allocation.vacated else self._take)(size, allocation.traits, allocation.node)
        if app is None or (self.accounts is not None and self.accounts.isdisjoint(app.limited)):
            return
        if app.limited or (app.queue and app.queue.guarantor):
            _discount(app, allocation)
            self._afforded.clear()

    def _take(self, size: Resources, traits: Traits, node: Node) -> None:
        node.free.subtract(size)
        self.nodes.touched[node] = None
        self.rules.add(traits, node.name)

    def _give(self, size: Resources, traits: Traits, node: Node) -> None:
        node.free.add(size)
        self.nodes.touched[node] = None
        self.rules.remove(traits, node.name)


def _discount(app: Application, allocation: Allocation) -> None:
    """Takes one of the allocations out of the quotas, or puts it back."""
    vacated = allocation.vacated
    was_empty = app.vacated == len(app.allocations)
    app.vacated += 1 if vacated else -1
    flips = app.running and was_empty != (app.vacated == len(app.allocations))
    for account in app.accounts if app.queue and app.queue.guarantor else app.limited:
        change = account.used.subtract if vacated else account.used.add
        change(allocation.charge)
        if allocation.shares:
            account.share(allocation.shares, -1 if vacated else 1)
        if flips:
            change(ONE_APPLICATION)
