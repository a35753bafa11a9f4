"""Finding the victims that make room for an ask, and none that it can do without."""

from collections.abc import Iterable, Iterator

from dibs_core.placement.census import Census
from dibs_core.placement.node import Allocation, Node
from dibs_core.placement.packing import Places, repack, usable
from dibs_core.placement.topology import find_places
from dibs_core.planning.backfill import Guard
from dibs_core.planning.victims import Candidates, Toll, Victim
from dibs_core.queues.quota import Account
from dibs_core.shortage import shortage
from dibs_core.state import State
from dibs_core.work.ask import Ask

_REPACKED_PLACES = 10_000
"""Up to so many victims times members, the ask is packed anew for each victim, to see if it can be spared."""


class VictimSearch:
    def __init__(self, state: State, ask: Ask, full: Account | None) -> None:
        self._state, self._ask = state, ask
        self._guard = Guard(state, ask, ())
        self.trial = self._guard.trial(state)
        short = full.excess(ask.charge, full.used) if full else shortage(state, ask).short
        self._toll = Toll(state, self.trial, ask, list(short or ask.total))

    def run(self, candidates: Candidates) -> tuple[Places, list[Victim], list[Allocation]] | None:
        state, ask = self._state, self._ask
        ask.step_out(self.trial)
        leaving = list(filter(state.ends.on_its_way, state.ends.leaving))
        for allocation in leaving:
            self.trial.vacate(allocation)
        if places := self._fits():
            return places, [], leaving
        victims = candidates.for_ask(ask)
        anywhere = ask.particular or not self._within_quota()
        for steps in (self._in_order, self._node_by_node, self._gangs_first, self._domain_by_domain):
            census = Census(self.trial, ask)
            census.count(usable(self.trial, ask.needs))
            useful = (v for v in victims if anywhere or any(self._suits(room.node) for room in v.rooms))
            for _ in steps(useful, census):
                if census.worth_packing() and (places := self._fits()):
                    break
            if places or (census.enough and (places := self._fits())):
                return self._spare_the_needless(places), self._chosen(), leaving
            for victim in reversed(list(self._toll.taken)):
                self._toll.spare(victim)
        return None

    def _suits(self, node: Node) -> bool:
        spec, refusal = node.spec, self._state.nodes.refusal
        return spec is not None and any(
            shape.size.fits(spec.allocatable) and refusal(shape, node) is None
            for shape, _ in self._ask.counts
        )

    def _within_quota(self) -> bool:
        charge = self._ask.charge
        return self._ask.app.within_quota(charge) and self._guard.allows_quota(charge)

    def _fits(self) -> Places | None:
        return find_places(self.trial, self._ask) if self._within_quota() else None

    def _in_order(self, victims: Iterable[Victim], census: Census) -> Iterator[None]:
        for victim in victims:
            if self._toll.take(victim):
                census.count(room.node for room in victim.rooms)
                yield None

    def _gangs_first(self, victims: Iterable[Victim], census: Census) -> Iterator[None]:
        """Single pods can use up what a queue may give, where one gang alone would have done."""
        return self._in_order(sorted(victims, key=lambda victim: victim.task is not None), census)

    def _domain_by_domain(self, victims: Iterable[Victim], census: Census) -> Iterator[None]:
        """A gang that must stay in one rack gains nothing from victims in several."""
        gang = self._ask.app.gang
        label = gang.spec.topology if gang else None
        by_domain: dict[str | None, list[Victim]] = {}
        for victim in victims if label else ():
            for value in dict.fromkeys(room.node.label(label or "") for room in victim.rooms):
                by_domain.setdefault(value, []).append(victim)
        for here in by_domain.values():
            for _ in self._in_order(here, census):
                pass
            census.forgive()
            yield None
            for victim in reversed(list(self._toll.taken)):
                self._toll.spare(victim)
                census.count(room.node for room in victim.rooms)

    def _node_by_node(self, victims: Iterable[Victim], census: Census) -> Iterator[None]:
        """Where few may go, victims scattered over the nodes use that up without making room for anything."""
        by_node: dict[Node, list[Victim]] = {}
        for victim in victims:
            for node in dict.fromkeys(room.node for room in victim.rooms):
                by_node.setdefault(node, []).append(victim)
        for node, here in by_node.items():
            idle: list[Victim] = []
            for victim in here:
                before = census.nodes.get(node)
                if self._toll.take(victim):
                    idle.append(victim)
                    census.count(room.node for room in victim.rooms)
                    if census.nodes.get(node) != before:
                        idle.clear()
                        yield None
            for victim in reversed(idle):
                self._toll.spare(victim)
                census.count(room.node for room in victim.rooms)

    def _spare_the_needless(self, places: Places) -> Places:
        toll = self._toll
        thorough = len(toll.taken) * len(places) <= _REPACKED_PLACES
        used = {node for _, node in places}
        for victim in reversed(list(toll.taken)):
            # A pod beyond a gang's minimum cannot stay when its gang goes.
            if victim.task and any(not other.task and other.app is victim.app for other in toll.taken):
                continue
            rooms = toll.taken[victim][1]
            for room in rooms:
                self.trial.restore(room)
            apart = not self._ask.particular and used.isdisjoint(room.node for room in rooms)
            if self._within_quota() and (apart or (thorough and repack(self.trial, places))):
                toll.spare(victim)
            elif thorough and (others := self._fits()):
                toll.spare(victim)
                places, used = others, {node for _, node in others}
            else:
                for room in rooms:
                    self.trial.vacate(room)
        return places

    def _chosen(self) -> list[Victim]:
        gangs = {victim.app for victim in self._toll.taken if not victim.task}
        return [victim for victim in self._toll.taken if not victim.task or victim.app not in gangs]
