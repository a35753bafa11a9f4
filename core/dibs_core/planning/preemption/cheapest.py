"""Making room place by place, each time on the node where that costs least."""

from collections.abc import Collection, Sequence
from heapq import heappop, heappush
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation, Application, Need, Task
from dibs_core.planning.preemption.harm import Loss, Price, price
from dibs_core.planning.preemption.selection import Selection
from dibs_core.planning.preemption.victims import Victim
from dibs_core.resources import NOTHING, Resources, Tally

_FIRST_LOOK = 15_000
"""Steps for comparing nodes before the first place is made."""
_FURTHER_LOOK = 200
"""And before each later one."""


class _Option(NamedTuple):
    """A victim, as far as one node is concerned."""

    loss: Loss
    victim: Victim
    rooms: list[Allocation]
    size: Resources
    nodes: int
    """On how many it makes room."""


class _Offer(NamedTuple):
    price: Price
    options: list[_Option]
    unblocks: bool
    """Whether it removes pods that a rule keeps the need from."""


class Offers:
    """For one kind of need. With a domain, only on those nodes."""

    def __init__(self, selection: Selection, need: Need, domain: Collection[Node] | None) -> None:
        self._selection, self._need, self._domain = selection, need, domain
        self._trial, self._meter = selection.goal.trial, selection.meter
        self._nodes = selection.nodes(selection.listed())
        if domain is not None:
            self._nodes = ((node, None) for node in domain)
        self._look = _FIRST_LOOK
        self._heap: list[tuple[Price, int, Node]] = []
        self._serial = count()
        self._options: dict[Node, list[_Option]] = {}
        self._wholes: dict[Application, tuple[Loss, dict[Node, list[Allocation]]] | None] = {}
        self._worse: dict[Task | Application, Loss | None] = {}
        """What victims have proved to cost after the others of their offer. None if they could not go."""

    def take_best(self, lacking: int) -> bool:
        """Makes one more place or several, and tells whether it could. Only so many are of use."""
        while True:
            self._look_further(lacking)
            if not self._heap:
                return False
            _, _, node = heappop(self._heap)
            if (offer := self._offer(node, lacking)) is None:
                continue
            if self._heap and offer.price > self._heap[0][0]:
                heappush(self._heap, (offer.price, next(self._serial), node))
            elif self._take(node, offer, lacking):
                return True

    def _look_further(self, lacking: int) -> None:
        last_step, self._look = self._meter.steps + self._look, _FURTHER_LOOK
        for node, least in self._nodes:
            self._enter(node, lacking)
            # Nodes come by their first victim, so no later one can be cheaper than this.
            unbeaten = least and self._heap and self._heap[0][0] <= price([least], lacking)
            if unbeaten or (self._heap and self._meter.steps > last_step):
                return

    def _enter(self, node: Node, lacking: int) -> None:
        if offer := self._offer(node, lacking):
            heappush(self._heap, (offer.price, next(self._serial), node))

    def _take(self, node: Node, offer: _Offer, lacking: int) -> bool:
        selection, taken = self._selection, list[Victim]()
        before = selection.count.nodes.get(node)
        for loss, victim, *_ in offer.options:
            judged = selection.judge(victim)
            if judged is None or judged.loss.rank > loss.rank:
                selection.in_vain += taken
                selection.give_back(taken)
                self._worse[victim.task or victim.app] = judged.loss if judged else None
                del self._options[node]
                self._enter(node, lacking)
                return False
            selection.take(victim, judged)
            taken.append(victim)
        if not offer.unblocks and selection.count.nodes.get(node) == before:
            selection.give_back(taken)
            return False
        for changed in {room.node: None for victim in taken for room in victim.rooms}:
            if self._domain is None or changed in self._domain:
                self._enter(changed, max(1, lacking - 1))
        return True

    def _offer(self, node: Node, lacking: int) -> _Offer | None:
        trial, size = self._trial, self._need.shape.size
        if trial.nodes.refusal(trial.confine(self._need.shape), node) is not None:
            return None
        options = [option for option in self._options_on(node) if _remains(option)]
        self._meter.spend(10 + 2 * len(options))
        if not options or (rivals := self._rivals(node, options)) is None:
            return None
        room = self._selection.goal.room(node)
        had = 0 if rivals else size.copies(room)
        if had and self._need.traits.exclusion:
            return None
        for option in rivals:
            room.add(option.size)
        others = [_shared(option, lacking) for option in options if option not in rivals]

        def offer(cover: list[_Option]) -> _Offer:
            after = Tally(room)
            for option in cover:
                after.add(option.size)
            places = 1 if self._need.traits.exclusion else min(lacking, size.copies(after) - had)
            chosen = sorted([*rivals, *cover], key=_loss)
            return _Offer(price(map(_loss, chosen), places), chosen, bool(rivals))

        covers = self._covers(others, (size * (had + 1)).beyond(room))
        return min(map(offer, covers), key=attrgetter("price"), default=None)

    def _options_on(self, node: Node) -> list[_Option]:
        if node not in self._options:
            options = (self._option(victim, node) for victim in self._selection.on_node(node))
            self._options[node] = sorted(filter(None, options), key=_loss)
        return self._options[node]

    def _option(self, victim: Victim, node: Node) -> _Option | None:
        if victim.task:
            judged = self._judge(victim)
        elif victim.app in self._wholes:
            judged = self._wholes[victim.app]
        else:
            judged = self._wholes[victim.app] = self._judge(victim)
        if judged is None or node not in judged[1]:
            return None
        loss, rooms = self._worse.get(victim.task or victim.app, judged[0]), judged[1][node]
        size = sum((room.shape.size for room in rooms[1:]), rooms[0].shape.size)
        return _Option(loss, victim, rooms, size, len(judged[1])) if loss else None

    def _judge(self, victim: Victim) -> tuple[Loss, dict[Node, list[Allocation]]] | None:
        if (judged := self._selection.judge(victim)) is None:
            return None
        rooms: dict[Node, list[Allocation]] = {}
        for room in judged.rooms:
            rooms.setdefault(room.node, []).append(room)
        return judged.loss, rooms

    def _rivals(self, node: Node, options: list[_Option]) -> list[_Option] | None:
        """Those that must go before the rules accept the node. None if they would refuse it anyway."""
        if not self._refused(node):
            return []
        trial, mark, rivals = self._trial, self._trial.mark(), list[_Option]()
        for option in options:
            if any(trial.rules.interacts(self._need.traits, room.traits) for room in option.rooms):
                rivals.append(option)
                for room in option.rooms:
                    trial.vacate(room)
                if not self._refused(node):
                    trial.rollback(mark)
                    return rivals
        trial.rollback(mark)
        return None

    def _refused(self, node: Node) -> bool:
        node_filter = self._trial.rules.filter(self._need.shape, self._need.traits)
        if node_filter is None or node.spec is None:
            return False
        self._meter.spend(15)
        return node_filter(node.spec) is not None

    def _covers(self, options: list[_Option], short: Resources) -> list[list[_Option]]:
        """Cheap sets that free so much: by least loss, and led by the cheapest of each size."""
        if short == NOTHING:
            return [[]]
        if (first := _enough(options, short)) is None:
            return []
        leads = {option.size: option for option in reversed(options)}
        if len(leads) == 1:
            return [first]
        self._meter.spend(4 * len(options) * len(leads))
        by_value = sorted(options, key=lambda o: (o.loss.rank, o.loss.work / _part(o.size, short)))
        orders = ([lead, *(o for o in by_value if o is not lead)] for lead in leads.values())
        return [first, *filter(None, (_enough(order, short) for order in orders))]


def _loss(option: _Option) -> Loss:
    return option.loss


def _remains(option: _Option) -> bool:
    """It may have been taken, or have ended in a pause of the search."""
    held = option.victim.app.allocations
    return all(room in held and not room.vacated for room in option.rooms)


def _shared(option: _Option, lacking: int) -> _Option:
    """A gang's loss is shared among the nodes on which it makes places that are needed."""
    nodes = min(option.nodes, lacking)
    return option if nodes == 1 else option._replace(loss=option.loss._replace(work=option.loss.work / nodes))


def _part(size: Resources, short: Resources) -> float:
    """How much of what is short it frees. Never quite nothing."""
    return 1e-9 + sum(min(1, size.get(name, 0) / amount) for name, amount in short.pairs)


def _enough(options: Sequence[_Option], short: Resources) -> list[_Option] | None:
    """The first that free so much together, less those that the later ones make needless."""
    freed, chosen = Tally(), []
    for option in options:
        freed.add(option.size)
        chosen.append(option)
        if short.fits(freed):
            break
    else:
        return None
    needed = [chosen.pop()]
    for option in sorted(chosen, key=_loss, reverse=True):
        freed.subtract(option.size)
        if not short.fits(freed):
            freed.add(option.size)
            needed.append(option)
    return needed
