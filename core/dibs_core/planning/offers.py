"""Whether an ask would fit if it were given some of the room on offer, and which of that it would need."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, tee
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation, Gang
from dibs_core.model.ask import Ask, Places
from dibs_core.model.choices import Choice, choices
from dibs_core.placement.count import FitCount
from dibs_core.placement.packing import repack
from dibs_core.placement.topology import allowed_domains, find_places
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.earmarks.plan import search_steps
from dibs_core.planning.world import World
from dibs_core.resources import NOTHING

_STEPS_PER_ROOM = 70
"""To vacate a room, to see whether it can be spared, and to vacate it again."""


class Offer(NamedTuple):
    """Room that is given up all at once."""

    rooms: Sequence[Allocation]
    gang: Gang | None = None
    """Whose it is. With none, it is being freed anyway."""


class Deal(NamedTuple):
    places: Places
    taken: list[Offer]


def find_deal(world: World, ask: Ask, offers: Iterable[Offer]) -> Deal | None:
    """The first offers are taken first. None also where the search is too long."""
    options = choices(world.nodes, ask)
    steps = search_steps(ask) + _STEPS_PER_ROOM * ask.size
    for choice, useful in zip(options, tee(_of_use(world, ask, offers), len(options)), strict=True):
        search = _Search(world, ask, choice)
        with search.trial as trial:
            if deal := trial.attempt(steps, partial(search.run, useful)):
                return deal
    return None


def _of_use(world: World, ask: Ask, offers: Iterable[Offer]) -> Iterator[Offer]:
    """Those that share a quota with the ask, or a node that it may use."""
    suited = [world.nodes.eligible.large_enough(shape) for shape, _ in ask.counts]
    if ask.topological:
        domains = allowed_domains(ask, list(chain.from_iterable(suited)))
        suited = [frozenset[Node](chain.from_iterable(domains))]
        world.meter.count(len(world.nodes.by_name) // 4)
    quotas = set(ask.limited)
    for offer in offers:
        world.meter.count(3)
        nodes = [room.node for room in offer.rooms]
        near = not all(each.isdisjoint(nodes) for each in suited)
        if near or ask.stateful or not quotas.isdisjoint(offer.rooms[0].limited):
            yield offer


class _Search:
    def __init__(self, world: World, ask: Ask, choice: Choice) -> None:
        self._ask = ask
        self._backfill = BackfillFilter(world, ask, (), choice)
        self.trial = self._backfill.trial()
        self._charge = choice.charge(ask)

    def run(self, offers: Iterator[Offer]) -> Deal | None:
        trial, ask = self.trial, self._ask
        trial.step_out(ask)
        # The ask's charge leaves out the room that it gives up, which the quotas now leave out too.
        self._charge += sum((room.charge for room in ask.replaces if room.vacated), NOTHING)
        count, taken = FitCount.of(trial, ask), list[Offer]()
        while not (places := self._places(count)):
            offer = next(offers, None)
            if offer is None:
                return None
            trial.meter.extend(_STEPS_PER_ROOM * len(offer.rooms))
            self._vacate(offer)
            taken.append(offer)
            count.count(room.node for room in offer.rooms)
        used = {node for _, node in places}
        return Deal(places, [offer for offer in reversed(taken) if self._needs(offer, places, used)])

    def _places(self, count: FitCount) -> Places | None:
        promising = count.enough and self._backfill.within_quota(self._charge) and count.worth_packing()
        return find_places(self.trial, self._ask) if promising else None

    def _vacate(self, offer: Offer) -> None:
        for room in offer.rooms:
            self.trial.vacate(room)

    def _needs(self, offer: Offer, places: Places, used: set[Node]) -> bool:
        """If not, the offer's room is given back in the trial."""
        for room in offer.rooms:
            self.trial.restore(room)
        elsewhere = not self._ask.stateful and used.isdisjoint(room.node for room in offer.rooms)
        if self._backfill.within_quota(self._charge) and (elsewhere or repack(self.trial, places)):
            return False
        self._vacate(offer)
        return True
