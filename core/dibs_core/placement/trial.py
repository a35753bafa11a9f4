"""Every "what if": place and vacate on the real nodes, look, and roll back."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from itertools import islice
from math import inf
from typing import Self, TypeVar

from dibs_core.cluster.index import Nodes
from dibs_core.cluster.meter import GaveUp
from dibs_core.cluster.node import Node
from dibs_core.equivalents import counted
from dibs_core.model.application import Allocation, Application
from dibs_core.model.ask import Ask
from dibs_core.model.choices import ANYWHERE, Choice
from dibs_core.queues.quota import ONE_APPLICATION, Account, SharedCharge
from dibs_core.records import Shape, Traits
from dibs_core.resources import NOTHING, Resources, with_pool
from dibs_core.rules import NodeFilter

_Found = TypeVar("_Found")
Limit = Callable[[Node], Mapping[str, int] | None]
"""The room on a node that may be used, where that is less than what is free."""
_Post = tuple[tuple[Account, ...], Resources, tuple[SharedCharge, ...], bool]
"""The accounts, what an allocation costs them, and whether its application stops or resumes with it."""

_MOVE = 20
"""The steps of putting a pod on a node or taking it off, and of undoing that."""
_MOVE_AMONG_MANY = 8
_MANY_CLOSED = 16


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
        self._undo: list[Allocation | list[Allocation] | tuple[Resources, Traits, Node]] = []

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
            elif isinstance(step, list):
                self._toggle_all(step, vacated=False)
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

    def vacate_all(self, allocations: Iterable[Allocation]) -> None:
        """Quicker than one by one where there are many, and it cannot give up."""
        batch = [allocation for allocation in allocations if not allocation.vacated]
        self.meter.count(_MOVE_AMONG_MANY * len(batch))
        self._toggle_all(batch, vacated=True)
        self._undo.append(batch)

    def vacated(self) -> list[Allocation]:
        """Those that it has vacated, and not restored."""
        steps = [
            step if isinstance(step, list) else [step] for step in self._undo if not isinstance(step, tuple)
        ]
        self.meter.count(sum(map(len, steps)))
        return list({room: None for step in steps for room in step if room.vacated})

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
            and self.nodes.refusal(self.choice.shapes.get(shape, shape), node) is None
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
        closed = self.rules.closed_to(traits) if node_filter and among is None else ()
        if len(closed) > _MANY_CLOSED and len(found := self._first_two(shape, node_filter, closed)) < 2:
            return next(iter(found), None)
        allows = self._allows if among is None else self.accepts
        sharing = self.rules.sharing(traits) if node_filter else ()
        if sharing and among is not None:
            among = sorted(among, key=lambda node: node.name not in sharing)
        best, least = None, inf
        for floor, tier in self.nodes.tiers(here) if penalty and among is None else ((0, here),):
            nodes = self.nodes.in_turn(tier, first=sharing) if among is None else among
            for node in nodes if floor < least else ():
                cost = penalty(node.spec) if penalty and node.spec else 0
                if cost < least and allows(shape, node_filter, node):
                    best, least = node, cost
                if best and (least <= floor or (most := most - 1) <= 0):
                    return best
                self.meter.spend(2)
        return best

    def _first_two(self, shape: Shape, node_filter: NodeFilter | None, closed: Collection[str]) -> list[Node]:
        """Of the nodes that accept the pod, in no order. With fewer there is nothing to choose."""
        here = self.confine(shape)
        suited = self.nodes.eligible.nodes(here.selector)
        self.meter.spend(len(suited) // 16)
        others = (node for node in suited if node.name not in closed)
        found = list(islice((node for node in others if self.accepts(shape, node_filter, node)), 2))
        if not self.refused_by_rule:
            self.refused_by_rule = any(n.name in closed and shape.size.fits(n.free) for n in suited)
        return found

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
        size = counted(shape.size, self.nodes.equivalents)
        more = NOTHING if shape in self.choice.pools else with_pool(size, node.pool).beyond(size)
        return self._spent[-1] + more

    def _toggle(self, allocation: Allocation) -> None:
        allocation.vacated = not allocation.vacated
        size = allocation.shape.size
        (self._give if allocation.vacated else self._take)(size, allocation.traits, allocation.node)
        for post in self._posts(allocation):
            _discount(*post, allocation.vacated)
            self._afforded.clear()

    def _toggle_all(self, batch: list[Allocation], vacated: bool) -> None:
        """Each node and each quota is changed once for all that are alike."""
        move, posts = self.rules.remove if vacated else self.rules.add, list[_Post]()
        for allocation in batch:
            allocation.vacated = vacated
            move(allocation.traits, allocation.node.name)
            posts += self._posts(allocation)
        for (node, shape), count in Counter([(a.node, a.shape) for a in batch]).items():
            (node.free.add if vacated else node.free.subtract)(shape.size * count)
            node.tried += count if vacated else -count
            self.nodes.touched[node] = None
        for (accounts, charge, shares, flips), count in Counter(posts).items():
            _discount(accounts, charge * count, shares * count, flips * count, vacated)
        self._afforded.clear()

    def _posts(self, allocation: Allocation) -> tuple[_Post, ...]:
        """What an allocation that was just toggled changes in the quotas that the trial follows."""
        if (app := allocation.app) is None:
            return ()
        guaranteed = app.queue and app.queue.guarantor
        hosts = app.accounts if guaranteed else app.limited
        if allocation.guest:
            guests = allocation.accounts if guaranteed else allocation.limited
            paid = guests, allocation.charge, allocation.shares, False
            return paid, (hosts, NOTHING, (), _flips(app, allocation))
        if not hosts or (self.accounts is not None and self.accounts.isdisjoint(app.limited)):
            return ()
        return ((hosts, allocation.charge, allocation.shares, _flips(app, allocation)),)

    def _take(self, size: Resources, traits: Traits, node: Node) -> None:
        node.free.subtract(size)
        self.nodes.touched[node] = None
        self.rules.add(traits, node.name)

    def _give(self, size: Resources, traits: Traits, node: Node) -> None:
        node.free.add(size)
        self.nodes.touched[node] = None
        self.rules.remove(traits, node.name)


def _flips(app: Application, allocation: Allocation) -> bool:
    """Counts an allocation that was just toggled, and tells whether that stops or resumes the application."""
    was_empty = app.vacated == len(app.allocations)
    app.vacated += 1 if allocation.vacated else -1
    return app.running and was_empty != (app.vacated == len(app.allocations))


def _discount(
    accounts: tuple[Account, ...], charge: Resources, shares: tuple[SharedCharge, ...], apps: int, out: bool
) -> None:
    """Takes so much out of the quotas, or puts it back."""
    for account in accounts:
        change = account.used.subtract if out else account.used.add
        change(charge)
        if shares:
            account.share(shares, -1 if out else 1)
        if apps:
            change(ONE_APPLICATION * apps if apps > 1 else ONE_APPLICATION)
