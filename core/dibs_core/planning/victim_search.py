"""Finding the victims that make room for an ask, and none that it can do without."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask, Places
from dibs_core.model.choices import ANYWHERE
from dibs_core.placement.count import FitCount
from dibs_core.placement.packing import repack
from dibs_core.placement.topology import find_places
from dibs_core.planning.backfill import BackfillFilter
from dibs_core.planning.plan import search_steps
from dibs_core.planning.shortage import shortage
from dibs_core.planning.victims import Candidates, Terms, Victim, VictimSet
from dibs_core.planning.world import World
from dibs_core.queues.quota import Account
from dibs_core.queues.tree import Queue
from dibs_core.resources import NOTHING

_REPACKED_PLACES = 10_000
"""Up to so many victims times members, the ask is packed anew for each victim, to see if it can be spared."""
_STEPS = 20_000
"""For each way of choosing victims."""
_MOST_USEFUL_STEPS = 1_500_000
"""Steps that have made room are not counted, up to so many: a large gang needs many victims."""
_STEPS_PER_MEMBER = 150
_NODES_PER_SEARCH = 37


class Found(NamedTuple):
    places: Places
    victims: list[Victim]
    leaving: list[Allocation]


class VictimSearch:
    def __init__(self, world: World, ask: Ask, full: Account | None, candidates: Candidates) -> None:
        self._world, self._ask, self._full, self._candidates = world, ask, full, candidates
        self._backfill = BackfillFilter(world, ask, ())
        self._trial = self._backfill.trial()
        self._terms: dict[Queue, Terms] = {}
        self._victims: VictimSet
        self.gave_up = False

    def run(self) -> Found | None:
        world, ask, trial = self._world, self._ask, self._trial
        with trial:
            terms = trial.attempt(2 * _STEPS, partial(self._candidates.terms, ask))
            self.gave_up = terms is None
            leaving = list(filter(world.ends.on_its_way, world.ends.leaving))
            if terms is None or not (terms or leaving):
                return None
            short = self._short()
            trial.step_out(ask)
            for allocation in leaving:
                trial.vacate(allocation)
            if places := trial.attempt(search_steps(ask), self._fits):
                return Found(places, [], leaving)
            self._victims = VictimSet(world, trial, ask, short)
            self._terms = {
                leaf: t for leaf, t in terms.items() if self._victims.can_give(t.guarantees, NOTHING)
            }
            ways = (self._in_order, self._node_by_node, self._gangs_first, self._domain_by_domain)
            for way in ways if self._terms else ():
                if self.gave_up and way == self._gangs_first:
                    # It would look at every victim, and one look at them all has just proved too long.
                    continue
                mark, self._victims = trial.mark(), VictimSet(world, trial, ask, short)
                places = trial.attempt(
                    _STEPS + 3 * len(world.nodes.by_name) + 60 * ask.size, partial(self._take, way)
                )
                if places:
                    return Found(self._spare_the_needless(places), self._chosen(), leaving)
                self.gave_up |= places is None
                trial.rollback(mark)
        return None

    def _short(self) -> list[str]:
        ask, full = self._ask, self._full
        if full:
            return list(full.excess(ask.charge, full.used))
        lack = shortage(self._world, ask, ANYWHERE)
        return list((lack and lack.short) or ask.total)

    def _take(self, way: Callable[[Iterable[Victim], FitCount], Iterator[None]]) -> Places:
        count = FitCount.of(self._trial, self._ask)
        anywhere = self._ask.stateful or not self._within_quota()
        victims = self._candidates.in_order(self._terms)
        useful = (v for v in victims if anywhere or any(self._suits(room.node) for room in v.rooms))
        trial, size, failures = self._trial, self._ask.size, 0
        for _ in way(useful, count):
            if count.worth_packing():
                if places := trial.attempt(_STEPS // 4 + _STEPS_PER_MEMBER * size, self._fits):
                    return places
                # Each packing of a large gang is costly, and victims that prove needless are spared later.
                count.rest_for(size // 16 << min(failures := failures + 1, 20))
        last = (
            trial.attempt(search_steps(self._ask) + _STEPS_PER_MEMBER * size, self._fits)
            if count.enough
            else None
        )
        return last or []

    def _suits(self, node: Node) -> bool:
        spec, refusal = node.spec, self._world.nodes.refusal
        return spec is not None and any(
            shape.size.fits(spec.allocatable) and refusal(shape, node) is None
            for shape, _ in self._ask.counts
        )

    def _within_quota(self) -> bool:
        charge = self._ask.charge
        return self._ask.app.within_quota(charge) and self._backfill.allows_quota(charge)

    def _fits(self) -> Places | None:
        return find_places(self._trial, self._ask) if self._within_quota() else None

    def _in_order(self, victims: Iterable[Victim], count: FitCount) -> Iterator[None]:
        meter, useful = self._trial.meter, _MOST_USEFUL_STEPS
        for victim in victims:
            began, frees_quota = meter.steps, self._full is not None and not self._within_quota()
            if self._victims.take(victim):
                count.count(room.node for room in victim.rooms)
                if (frees_quota or not victim.task) and (useful := useful - (meter.steps - began)) > 0:
                    meter.extend(meter.steps - began)
                yield None

    def _gangs_first(self, victims: Iterable[Victim], count: FitCount) -> Iterator[None]:
        """Single pods can use up what a queue may give, where one gang alone would have done."""
        return self._in_order(sorted(victims, key=lambda victim: victim.task is not None), count)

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
        nodes = self._world.nodes
        skipped = self._ask.give_ups * _NODES_PER_SEARCH % max(1, len(nodes.by_name))
        first = (room.node for victim in (() if skipped else victims) for room in victim.rooms)
        seen = set()
        for node in chain(first, islice(nodes, skipped, None), islice(nodes, skipped)):
            if node not in seen and self._suits(node):
                seen.add(node)
                yield node

    def _empty(self, nodes: Iterable[Node], count: FitCount) -> Iterator[None]:
        meter, useful = self._trial.meter, _MOST_USEFUL_STEPS
        for node in nodes:
            idle: list[Victim] = []
            began = meter.steps
            for victim in self._candidates.on_node(node, self._terms):
                before = count.nodes.get(node)
                if self._victims.take(victim):
                    idle.append(victim)
                    count.count(room.node for room in victim.rooms)
                    if count.nodes.get(node) != before:
                        idle.clear()
                        if (useful := useful - (meter.steps - began)) > 0:
                            meter.extend(meter.steps - began)
                        began = meter.steps
                        yield None
            self._spare(idle, count)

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
        for victim in reversed(list(chosen.taken)):
            # A pod beyond a gang's minimum cannot stay when its gang goes.
            if victim.task and victim.app in gangs:
                continue
            rooms, steps = chosen.taken[victim][1], thorough_until - trial.meter.steps
            for room in rooms:
                trial.restore(room)
            apart = not self._ask.stateful and used.isdisjoint(room.node for room in rooms)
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

    def _chosen(self) -> list[Victim]:
        gangs = {victim.app for victim in self._victims.taken if not victim.task}
        return [victim for victim in self._victims.taken if not victim.task or victim.app not in gangs]
