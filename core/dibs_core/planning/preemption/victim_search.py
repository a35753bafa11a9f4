"""Finding the victims that make room for an ask, and none that it can do without."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from enum import IntEnum, auto
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import NamedTuple

from dibs_core.cluster.meter import GaveUp
from dibs_core.cluster.node import Node
from dibs_core.ledger.ends import USUAL_GRACE
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask, Places
from dibs_core.placement.count import FitCount
from dibs_core.placement.packing import repack
from dibs_core.placement.topology import find_places
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.earmarks.departures import Departures
from dibs_core.planning.earmarks.plan import Plan, search_steps
from dibs_core.planning.preemption.candidates import Candidates, Entry, Listing, entries
from dibs_core.planning.preemption.grounds import Entitlement, Ground
from dibs_core.planning.preemption.victims import Harm, Taken, Terms, Victim, VictimSet, terms
from dibs_core.planning.world import World
from dibs_core.queues.tree import Queue

_REPACKED_PLACES = 10_000
"""Up to so many victims times members, the ask is packed anew for each victim, to see if it can be spared."""
_STEPS = 20_000
"""For each way of choosing victims."""
_STEPS_PER_MEMBER = 150
_NODES_PER_SEARCH = 37
_LAST = 1 << 62


class Purpose(NamedTuple):
    harm: Harm
    useful_steps: int
    """Steps that have made room are not counted, up to so many: a large gang needs many victims."""
    doublings: int
    """How often packings get twice the steps after a search has given up."""


TO_EVICT = Purpose(Harm.STRADDLING, 1_500_000, 1)
TO_EXPLAIN = Purpose(Harm.PROTECTED, 2 * _STEPS, 0)


class Found(NamedTuple):
    entitlement: Entitlement
    places: Places
    victims: dict[Victim, Taken]
    leaving: list[Allocation]

    @property
    def protected(self) -> bool:
        return any(taken.protections for taken in self.victims.values())


class Miss(IntEnum):
    NOBODY = auto()
    """No queue has work that the entitlement could be about."""
    IN_VAIN = auto()
    GAVE_UP = auto()
    LISTING = auto()
    """The running work is not all listed yet. The next search goes on with that."""


def find_victims(
    world: World,
    plan: Plan,
    candidates: Candidates,
    ask: Ask,
    entitlements: Sequence[Entitlement],
    purpose: Purpose,
    time: float,
) -> Found | Miss:
    """For the first entitlement with a plan as of that time. Only if none has, one with protected victims."""
    began, miss, protected = world.meter.steps, Miss.NOBODY, None
    first = ask.give_ups % len(entitlements)
    for entitlement in (*entitlements[first:], *entitlements[:first]):
        if world.meter.steps > began + 3 * _STEPS:
            return protected or Miss.GAVE_UP
        # Room that is taken for priority is not owed to the ask, so it must not delay earlier heads.
        ahead = plan.ahead_of(ask) if entitlement.ground is Ground.PRIORITY else ()
        backfill = BackfillFilter(world, ask, ahead, entitlement.choice)
        backfill.delay = time - world.now + USUAL_GRACE
        found = _Search(world, ask, entitlement, backfill, purpose, time).run(candidates)
        if found is Miss.LISTING:
            return found
        if isinstance(found, Miss):
            miss = max(miss, found)
        elif found.protected:
            protected = protected or found
        else:
            return found
    return protected or miss


_Way = Callable[[Iterable[Victim], FitCount], Iterator[None]]


class _Search:
    def __init__(
        self,
        world: World,
        ask: Ask,
        entitlement: Entitlement,
        backfill: BackfillFilter,
        purpose: Purpose,
        time: float,
    ) -> None:
        self._world, self._ask, self._entitlement, self._purpose = world, ask, entitlement, purpose
        self._backfill, self._trial, self._charge = backfill, backfill.trial(), entitlement.choice.charge(ask)
        self._no_victims = partial(VictimSet, world, self._trial, ask, entitlement, time)
        self._terms: dict[Queue, Terms] = {}
        self._harm = Harm.LEAST
        self._passed_over: set[Harm] = set()
        self._useful = 0
        self._effort = 1 << min(ask.give_ups, purpose.doublings)
        self._fruitless = 2 * _STEPS * self._effort
        """The steps that are left for packings that fail. Beyond them, each way ends at its first."""
        self._turns: dict[Victim, int] = {}
        """The order of those that may have been taken out of it. The last is spared first."""
        self._victims: VictimSet
        self._listing: Listing

    def run(self, candidates: Candidates) -> Found | Miss:
        world, ask, trial = self._world, self._ask, self._trial
        nodes = None if ask.stateful or not self._within_quota() else self._suited()
        self._listing = candidates.on(world, nodes)
        if not self._listing.extend(world, 2 * _STEPS):
            return Miss.LISTING
        near = (held for held in world.ends.leaving if nodes is None or held.node in nodes)
        leaving = list(filter(world.ends.on_its_way, near))
        self._terms = terms(world, ask, self._entitlement, self._listing, self._purpose.harm)
        # Room that is being freed anyway comes by itself, unless it is kept for a borrower.
        if not (self._terms or (self._entitlement.ground is Ground.GUARANTEE and leaving)):
            return Miss.NOBODY
        if ask.size > 1 and not FitCount.enough_when_empty(trial, ask):
            return Miss.IN_VAIN
        with trial:
            trial.step_out(ask)
            for allocation in leaving:
                trial.vacate(allocation)
            if places := trial.attempt(search_steps(ask), self._fits):
                return Found(self._entitlement, places, {}, leaving)
            gave_up = False
            for self._harm in Harm:
                wanted = self._harm is Harm.LEAST or self._harm in self._passed_over
                if not (self._terms and wanted and self._harm <= self._purpose.harm):
                    continue
                for way in (self._in_order, self._node_by_node, self._gangs_first, self._domain_by_domain):
                    if gave_up and way in (self._in_order, self._gangs_first):
                        # One look at all the victims has just proved too long.
                        continue
                    mark, self._victims, self._useful = (
                        trial.mark(),
                        self._no_victims(),
                        self._purpose.useful_steps,
                    )
                    take = partial(self._take, way, FitCount.of(trial, ask))
                    if places := trial.attempt(_STEPS + 60 * ask.size, take):
                        return Found(
                            self._entitlement, self._spare_the_needless(places), self._chosen(), leaving
                        )
                    gave_up |= places is None
                    trial.rollback(mark)
        return Miss.GAVE_UP if gave_up else Miss.IN_VAIN

    def _suited(self) -> frozenset[Node]:
        counts = self._entitlement.choice.counts(self._ask)
        first, *others = (self._world.nodes.eligible.large_enough(shape) for shape, _ in counts)
        return first.union(*others) if others else first

    def _take(self, way: _Way, count: FitCount) -> Places:
        size, failures = self._ask.size, 0
        for _ in way(self._listed(), count):
            if count.enough and self._within_quota() and count.worth_packing():
                if places := self._pack(_STEPS // 4 * self._effort):
                    return places
                # Each packing of a large gang is costly, and victims that prove needless are spared later.
                count.rest_for(size // 16 << min(failures := failures + 1, 20))
        if not count.enough:
            return []
        return self._pack(search_steps(self._ask) if self._fruitless > 0 else 0) or []

    def _pack(self, steps: int) -> Places | None:
        trial, began = self._trial, self._trial.meter.steps
        if not (places := trial.attempt(steps + _STEPS_PER_MEMBER * self._ask.size, self._fits)):
            self._fruitless -= trial.meter.steps - began
            if self._fruitless < 0:
                raise GaveUp
        return places

    def _listed(self) -> Iterator[Victim]:
        tops = {leaf: terms.top for leaf, terms in self._terms.items()}
        return self._as_victims(self._listing.in_order(self._world, tops))

    def _as_victims(self, found: Iterable[Entry]) -> Iterator[Victim]:
        for entry in found:
            if (leaf := entry.app.queue) and leaf in self._terms:
                yield Victim(entry.app, entry.task, self._terms[leaf])

    def _within_quota(self) -> bool:
        return self._backfill.within_quota(self._charge)

    def _fits(self) -> Places | None:
        return find_places(self._trial, self._ask) if self._within_quota() else None

    def _taking(self, victims: Iterable[Victim], count: FitCount) -> Iterator[Victim]:
        """Takes those that may go, one by one. Those that do more harm wait until the others are taken."""
        later: list[tuple[Harm, Victim]] = []
        for victim in victims:
            if (harm := self._victims.take(victim, Harm.LEAST)) is Harm.LEAST:
                count.count(room.node for room in victim.rooms)
                yield victim
            elif harm:
                self._passed_over.add(harm)
                self._turns[victim] = _LAST
                later.append((harm, victim))
        for _, victim in sorted(later, key=itemgetter(0)) if self._harm > Harm.LEAST else ():
            if (harm := self._victims.take(victim, self._harm)) and harm <= self._harm:
                count.count(room.node for room in victim.rooms)
                yield victim

    def _forgive(self, since: int) -> int:
        """The steps since then have made room."""
        meter = self._trial.meter
        self._useful -= meter.steps - since
        if self._useful > 0:
            meter.extend(meter.steps - since)
        return meter.steps

    def _in_order(self, victims: Iterable[Victim], count: FitCount) -> Iterator[None]:
        def full() -> set[object]:
            return {a for a in self._ask.app.limited if not a.allows(self._charge, a.used)}

        meter, quotas = self._trial.meter, full()
        # Once there is room, only those who share a full quota can help.
        helpful = (v for v in victims if not (quotas and count.enough and quotas.isdisjoint(v.app.limited)))
        for victim in self._taking(self._ripening(helpful), count):
            if not (victim.task and quotas.isdisjoint(victim.app.limited)):
                self._forgive(meter.steps - 50 * len(victim.rooms))
            quotas = quotas and full()
            yield None

    def _ripening(self, victims: Iterable[Victim]) -> Iterator[Victim]:
        """A pod waits until it makes room together with the earlier ones on its node, or else to the end."""
        departures = Departures(self._world, self._ask, self._ask.counts, self._backfill)
        held: dict[Allocation, Victim] = {}
        for victim in victims:
            self._trial.meter.spend(4)
            self._turns[victim] = len(self._turns)
            # What a guarantee or a budget allows must be used up in order.
            task = None if victim.terms.guarantees else victim.task
            if task and (room := task.allocation) and not self._world.rules.budgets(task.pod.traits):
                held[room] = victim
                yield from map(held.pop, departures.ripe([room]))
            else:
                yield from map(held.pop, departures.ripe((), (room.node for room in victim.rooms)))
                yield victim
        yield from held.values()

    def _gangs_first(self, victims: Iterable[Victim], count: FitCount) -> Iterator[None]:
        """Single pods can use up what a queue may give, where one gang alone would have done."""
        gangs = [victim for victim in victims if victim.task is None]
        pods = (victim for victim in self._listed() if victim.task)
        return chain(self._in_order(gangs, count), self._in_order(pods, count)) if gangs else iter(())

    def _domain_by_domain(self, victims: Iterable[Victim], count: FitCount) -> Iterator[None]:
        """A gang that must stay in one rack gains nothing from victims in several."""
        if (gang := self._ask.app.gang) and (label := gang.spec.topology):
            by_domain: dict[str | None, list[Node]] = {}
            for node in self._nodes(islice(victims, _NODES_PER_SEARCH)):
                by_domain.setdefault(node.label(label), []).append(node)
            for nodes in by_domain.values():
                for _ in self._empty(nodes, count):
                    pass
                count.forgive()
                yield None
                self._spare(self._victims.taken, count)

    def _node_by_node(self, victims: Iterable[Victim], count: FitCount) -> Iterator[None]:
        """Where few may go, victims scattered over the nodes use that up without making room for anything."""
        return self._empty(self._nodes(victims), count)

    def _nodes(self, victims: Iterable[Victim]) -> Iterator[Node]:
        """By their first victim. After a search has given up, the next begins further on."""
        nodes, suited, seen = self._listing.nodes, self._suited(), set()
        skipped = self._ask.give_ups * _NODES_PER_SEARCH % max(1, len(nodes))
        first = (room.node for victim in (() if skipped else victims) for room in victim.rooms)
        for node in chain(first, islice(nodes, skipped, None), islice(nodes, skipped)):
            if node not in seen and node in suited:
                seen.add(node)
                yield node

    def _empty(self, nodes: Iterable[Node], count: FitCount) -> Iterator[None]:
        for node in nodes:
            began = self._trial.meter.steps
            self._trial.meter.spend(3 + 4 * node.allocations)
            left = list(self._as_victims(sorted(entries(self._world.ledger.on_node(node), set()))))
            idle = yield from self._empty_one(node, left, count, began)
            # Small victims can use up what their queue borrows, where a large one alone would have done.
            if any(victim.terms.guarantees for victim in idle) and len(idle) < len(left):
                others = [victim for victim in left if victim not in idle]
                yield from self._empty_one(node, others, count, self._trial.meter.steps)

    def _empty_one(
        self, node: Node, victims: list[Victim], count: FitCount, began: int
    ) -> Generator[None, None, list[Victim]]:
        """Returns those that it took and gave back, as they made no room."""
        idle, before = list[Victim](), count.nodes.get(node)
        # What the ask is short of changes as the node empties, and with it who borrows that.
        for _ in self._ask.total if any(victim.terms.guarantees for victim in victims) else (None,):
            taken = len(self._victims.taken)
            for victim in self._taking(victims, count):
                idle.append(victim)
                if count.nodes.get(node) != before:
                    idle, began, before = [], self._forgive(began), count.nodes.get(node)
                    yield None
            if taken == len(self._victims.taken):
                break
        self._spare(idle, count)
        return idle

    def _spare(self, victims: Iterable[Victim], count: FitCount) -> None:
        for victim in reversed(list(victims)):
            self._victims.spare(victim)
            count.count(room.node for room in victim.rooms)

    def _spare_the_needless(self, places: Places) -> Places:
        trial, chosen = self._trial, self._victims
        thorough_until = trial.meter.steps + 2 * _STEPS * (
            len(chosen.taken) * len(places) <= _REPACKED_PLACES
        )
        used = {node for _, node in places}
        gangs = {victim.app for victim in chosen.taken if not victim.task}
        for victim in sorted(chosen.taken, key=lambda v: self._turns.get(v, _LAST))[::-1]:
            # A pod beyond a gang's minimum cannot stay when its gang goes.
            if victim.task and victim.app in gangs:
                continue
            rooms, steps = chosen.taken[victim].rooms, thorough_until - trial.meter.steps
            for room in rooms:
                trial.restore(room)
            apart = not (self._ask.stateful or trial.affords) and used.isdisjoint(room.node for room in rooms)
            needless = self._within_quota() and (
                apart or trial.attempt(steps, partial(repack, trial, places))
            )
            if not needless and steps > 0 and (others := trial.attempt(steps, self._fits)):
                needless, places, used = True, others, {node for _, node in others}
            if needless:
                chosen.spare(victim)
                gangs.discard(victim.app)
            else:
                for room in rooms:
                    trial.vacate(room)
        return places

    def _chosen(self) -> dict[Victim, Taken]:
        taken = self._victims.taken
        gangs = {victim.app for victim in taken if not victim.task}
        return {victim: taken[victim] for victim in taken if not victim.task or victim.app not in gangs}
