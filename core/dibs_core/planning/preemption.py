"""Giving a queue back its guarantee. The whole ask is planned in one trial, or nobody is evicted."""

from collections.abc import Iterator
from functools import partial

from dibs_core.assessment import Cause, Verdict
from dibs_core.decisions import Notice
from dibs_core.placement.census import Census
from dibs_core.placement.node import Allocation, Node
from dibs_core.placement.packing import Places, repack, usable
from dibs_core.placement.topology import find_places
from dibs_core.planning.backfill import Guard
from dibs_core.planning.ends import LEAST_OVERRUN
from dibs_core.planning.plan import head_before
from dibs_core.planning.reservations import Reservation
from dibs_core.planning.victims import Toll, Victim, candidates, entitled
from dibs_core.state import State
from dibs_core.work import eviction
from dibs_core.work.ask import Ask

_RETRY = 15.0
_REPACKED_VICTIMS = 100
"""Up to this many victims, the ask is packed anew for each to see whether it can be spared."""


def consider(state: State, ask: Ask, verdict: Verdict) -> None:
    """Called whenever an ask has had to wait."""
    if ask.preempting:
        _watch(state, ask)
        return
    guarantor = ask.queue.guarantor
    if guarantor is None or not state.tree.config.preemption or ask.spare or not ask.pod.preempts:
        return
    if not (_others_have_its_room(state, ask, verdict) and entitled(state, ask, guarantor)):
        return
    if (head := head_before(ask)) and not ask.exempt and entitled(state, head, guarantor):
        return
    due = max(ask.since + ask.queue.policy.preemption_delay, ask.preempt_at)
    if state.now >= due:
        due = ask.preempt_at = state.now + _RETRY
        _preempt(state, ask)
    _remind(state, ask, due)


def _others_have_its_room(state: State, ask: Ask, verdict: Verdict) -> bool:
    if verdict.account:
        return not verdict.account.holder
    if verdict.cause is Cause.EARMARK and verdict.earmark:
        # Room that was promised to a borrower could be taken back as soon as it started.
        rival, heads = verdict.earmark.ask, state.lines.heads
        theirs = rival.queue.guarantor
        borrows = theirs is None or not (theirs is ask.queue.guarantor or entitled(state, rival, theirs))
        return borrows and verdict.earmark.promised and heads.standing(rival)[:2] >= heads.standing(ask)[:2]
    return verdict.cause is Cause.ROOM


def _remind(state: State, ask: Ask, time: float) -> None:
    state.timers.at(time, ask, partial(_wake, state, ask))


def _wake(state: State, ask: Ask) -> None:
    if ask.lane:
        state.lines.wake(ask.lane)


def _on_its_way(state: State, allocation: Allocation) -> bool:
    return allocation.leaving and state.now < allocation.end + LEAST_OVERRUN


def _watch(state: State, ask: Ask) -> None:
    """A preemptor that has not got its room when the victims are gone, or stuck, plans again."""
    awaited = [a for a in state.reservations.by_ask[ask].awaited if a in a.node.allocations]
    if awaited and all(_on_its_way(state, allocation) for allocation in awaited):
        _remind(state, ask, state.now + _RETRY)
    else:
        state.lines.remove(ask)
        state.end_reservation(ask)
        state.lines.add(ask)


def _preempt(state: State, ask: Ask) -> None:
    search = _Search(state, ask)
    with search.trial:
        found = search.run()
    state.planning_steps += search.trial.steps
    if found is None:
        return
    places, victims, leaving = found
    nodes = {node for _, node in places}
    awaited = [
        *(room for victim in victims for room in victim.rooms),
        *(a for a in leaving if a.node in nodes),
    ]
    state.lines.remove(ask)
    ask.preempting, ask.known_places, ask.promise = True, places, None
    state.reservations.add(ask, Reservation(places, ask.app.accounts, ask.charge, awaited or leaving))
    state.books.changes.replan = True
    state.lines.add(ask)
    if not victims:
        return
    names = list(dict.fromkeys(str(victim.app) for victim in victims))
    count = sum(len(victim.tasks) for victim in victims)
    listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
    message = f"Evicting {count} pod{'s' * (count > 1)} of {listed} to give {ask.queue.path} its guarantee."
    ask.app.tell(state.now, message)
    state.decisions.append(Notice(ask.pod, "Preempting", message))
    state.counters["preemptions"] += 1
    told = f"Preempted by {ask.app}, to give queue {ask.queue.path} its guarantee."
    eviction.evict(state, [victim.tasks for victim in victims], "Preempted", told)


class _Search:
    def __init__(self, state: State, ask: Ask) -> None:
        self._state, self._ask = state, ask
        self._guard = Guard(state, ask, ())
        self.trial = self._guard.trial(state)
        self._toll = Toll(state, self.trial)

    def run(self) -> tuple[Places, list[Victim], list[Allocation]] | None:
        state, ask = self._state, self._ask
        ask.step_out(self.trial)
        leaving = [a for _, _, a in state.ends.upcoming() if _on_its_way(state, a)]
        for allocation in leaving:
            self.trial.vacate(allocation)
        if places := self._fits():
            return places, [], leaving
        victims = candidates(state, ask)
        state.planning_steps += len(victims)
        if self._within_quota() and not ask.particular:
            victims = [victim for victim in victims if any(self._suits(room.node) for room in victim.rooms)]
        for steps in (self._in_order, self._node_by_node):
            census = Census(self.trial, ask)
            census.count(usable(self.trial, ask.needs))
            for _ in steps(victims, census):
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
        return all(a.allows(charge, a.used) for a in self._ask.app.limited) and self._guard.allows_quota(
            charge
        )

    def _fits(self) -> Places | None:
        return find_places(self.trial, self._ask) if self._within_quota() else None

    def _in_order(self, victims: list[Victim], census: Census) -> Iterator[None]:
        for victim in victims:
            if self._toll.take(victim):
                census.count(room.node for room in victim.rooms)
                yield None

    def _node_by_node(self, victims: list[Victim], census: Census) -> Iterator[None]:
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
        thorough = len(toll.taken) * len(places) <= _REPACKED_VICTIMS**2
        used = {node for _, node in places}
        for victim in reversed(list(toll.taken)):
            # A pod beyond a gang's minimum cannot stay when its gang goes.
            if not victim.whole and any(other.whole and other.app is victim.app for other in toll.taken):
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
        gangs = {victim.app for victim in self._toll.taken if victim.whole}
        return [victim for victim in self._toll.taken if victim.whole or victim.app not in gangs]
