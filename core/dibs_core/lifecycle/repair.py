"""A running gang that is short is made whole, or gives its room back where that helps."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from math import inf

from dibs_core.faults import on_behalf
from dibs_core.lifecycle import asks, eviction, losses, slots
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.timers import Chore
from dibs_core.model.application import Allocation, Batch, Gang, Slot, Step, Task
from dibs_core.model.ask import Ask, Kind, Subject
from dibs_core.model.states import SlotState
from dibs_core.planning.credit import VICTIM_PAUSE_PER_STEP
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.offers import Deal, Offer, find_deal
from dibs_core.planning.preemption.disruptions import Disruptions
from dibs_core.planning.verdict import behind_its_head
from dibs_core.queues.policy import Discipline
from dibs_core.records import Workload
from dibs_core.words import listing

REASON = "GangRepairTimeout"
_LEAST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_STEPS_PER_GANG = 20
_WAITS_TRIED = 200
_FOR_OTHERS = "other work waits for its room"
_NO_HELP = "it could not start whole elsewhere, and no other work waits for its room"


class Repair:
    """Runs a pass whenever something may have changed, with a pause between two that follows their cost."""

    def __init__(self, ctx: Context, plan: Plan) -> None:
        self._ctx, self._plan = ctx, plan
        self._pass: Iterator[bool] | None = None
        self._began_at = self._next_pass = -inf
        self._spent = 0

    def review(self) -> bool:
        """Takes one step of a pass, and tells whether there was one to take."""
        ctx, timers, meter = self._ctx, self._ctx.agenda.timers, self._ctx.world.meter
        if self._pass is None:
            timers.cancel(Chore.REPAIR)
            if not ctx.registry.short:
                return False
            if ctx.now < self._next_pass:
                timers.at(self._next_pass, Chore.REPAIR)
                return False
            self._pass, self._began_at, self._spent = _Pass(ctx, self._plan).steps(), ctx.now, 0
        began = meter.steps
        stepped = next(self._pass, False)
        self._spent += meter.steps - began
        if not stepped:
            pause = min(_LONGEST_PAUSE, max(_LEAST_PAUSE, self._spent * VICTIM_PAUSE_PER_STEP))
            self._pass, self._next_pass = None, ctx.now + pause
            if ctx.now > self._began_at:
                # Its first steps did not see what has happened since.
                timers.at(ctx.now + _LONGEST_PAUSE, Chore.REPAIR)
        return stepped


class _Pass:
    """One look at all short gangs, so that those which do not compete are repaired at the same time.

    Facts may come between two steps, so each step looks again at what it is about.
    """

    def __init__(self, ctx: Context, plan: Plan) -> None:
        self._ctx, self._world, self._plan = ctx, ctx.world, plan
        self._due: dict[Gang, None] = {}
        """Those whose time is up and that may be evicted, the last to be made whole first."""
        self._sparing: dict[Gang, None] = {}
        """Those that keep room for some members, which is of no use while they lack it for others."""
        self._leaving: dict[Allocation, None] = {}

    def steps(self) -> Iterator[bool]:
        ctx, ends = self._ctx, self._world.ends
        short = sorted(ctx.registry.short, key=self._precedence)
        self._world.meter.count(_STEPS_PER_GANG * len(short))
        self._due = {gang: None for gang in reversed(short) if self._may_go(gang)}
        self._sparing = {gang: None for gang in reversed(short) if self._asks(gang) and _idle_rooms(gang)}
        if not (self._due or self._sparing):
            return
        self._leaving = dict.fromkeys(filter(ends.on_its_way, ends.leaving))
        for gang in short:
            for ask in self._asks(gang):
                on_behalf(gang.app.key, self._mend, gang, ask)
                yield True
        for gang in list(self._due):
            on_behalf(gang.app.key, self._start_elsewhere, gang)
            yield True
        for ask in takewhile(lambda _: self._due, self._waiting() if self._due else ()):
            on_behalf(ask.app.key, self._give_way, ask)
            yield True
        for gang in self._due:
            gang.unrepaired = _NO_HELP

    def _precedence(self, gang: Gang) -> tuple[int, float, int]:
        """Those that lack least come first, which makes the most of them whole. Then the oldest."""
        return sum(ask.size for ask in self._asks(gang)), gang.app.created, gang.app.arrival

    def _asks(self, gang: Gang) -> list[Ask]:
        """For the room that it lacks."""
        subjects: list[Subject] = [gang, *gang.short] if gang.mending else [*gang.short]
        found = map(self._ctx.backlog.in_line, subjects)
        return [ask for ask in found if ask and not ask.room_coming]

    def _may_go(self, gang: Gang) -> bool:
        ctx = self._ctx
        gang.unrepaired = ""
        due = losses.repair_due(ctx.registry, gang)
        if ctx.now < due:
            ctx.agenda.timers.at(due, Chore.REPAIR)
            return False
        tasks = gang.app.running_pods()
        spared = max((self._world.eviction_backoff.get(task, 0) for task in tasks), default=0)
        if ctx.now < spared:
            ctx.agenda.timers.at(spared, Chore.REPAIR)
            gang.unrepaired = "the API server has refused to evict one of its pods"
            return False
        return self._awaits_nothing(gang) and not self._nearly_whole(gang) and not self._protected(gang)

    def _awaits_nothing(self, gang: Gang) -> bool:
        return not any(ask.nominated for ask in self._asks(gang))

    def _nearly_whole(self, gang: Gang) -> bool:
        """Whether every lost member is back and has its room, and only its bind is still to come."""
        return all(_ready(slot) and not self._ctx.backlog.in_line(slot) for slot in gang.short)

    def _protected(self, gang: Gang) -> bool:
        """If so, its owner is told."""
        ctx, app = self._ctx, gang.app
        assert app.queue
        tasks, workload = app.running_pods(), ctx.registry.workloads.get(app.key)
        by_default = app.queue.policy.repair_timeout is None
        if by_default and any(task.pod.controller is None for task in tasks):
            gang.unrepaired = "no owner would make its pods again"
        elif by_default and workload and _would_fail(workload, tasks):
            gang.unrepaired = f"its Job would fail. {workload.fragility}".rstrip(". ")
        elif budgets := Disruptions(self._world).take(tasks):
            gang.unrepaired = f"disruption budget {listing(budgets)} forbids it"
        else:
            return False
        eviction.report_blocked(ctx, app, gang.unrepaired)
        return True

    def _mend(self, gang: Gang, ask: Ask) -> None:
        """Finds it room among what is leaving, then what later gangs keep idle, then what those use."""
        if ask.nominated or ask not in self._ctx.backlog.lane_of:
            return
        rank = self._precedence(gang)

        def later(other: Gang) -> bool:
            return self._precedence(other) > rank

        idle = (Offer([room], other) for other in filter(later, self._sparing) for room in _idle_rooms(other))
        if deal := find_deal(self._world, ask, chain(self._coming(), idle)):
            for offer in deal.taken:
                self._hand_over(offer)
        elif not all(slot.member for slot in gang.short):
            # No other gang goes for pods that may never come.
            return
        else:
            # An earlier gang that is still short has had its chance at this one's room.
            others = (
                other for other in self._due if other is not gang and (gang in self._due or later(other))
            )
            deal = find_deal(self._world, ask, chain(self._coming(), self._whole(others)))
            if deal is None or not self._requeue_all(deal, f"its room makes gang {gang.app} whole"):
                return
        self._due.pop(gang, None)
        self._sparing.pop(gang, None)
        if deal.taken:
            asks.nominate(self._ctx, ask, deal.places, [room for offer in deal.taken for room in offer.rooms])
            self._use_up(ask, deal)

    def _start_elsewhere(self, gang: Gang) -> None:
        if not self._asks(gang) or not self._runs(gang):
            return
        if gang.app.hold or self._world.tree.route(gang.app.routing_pod) != gang.app.queue_path:
            # Its new pods would be held, or would not get into this queue.
            return
        assert gang.app.queue
        whole = Ask(gang.app, gang.app.queue, 0)
        whole.set_needs(Kind.GANG, _all_members(gang), tuple(gang.app.allocations), room_coming=False)
        if find_deal(self._world, whole, self._coming()):
            self._requeue(gang, "it can start whole elsewhere")

    def _waiting(self) -> list[Ask]:
        """The first few of each line, and of those that wait aside. Short gangs have had their turn."""
        backlog = self._ctx.backlog
        lines = backlog.by_queue.values()
        most = max(2, _WAITS_TRIED // max(1, len(lines)))
        lanes = (lane for line in lines for lane in (*line.firsts(most), *islice(line.infeasible, most)))
        return [lane.first for lane in lanes if lane.first.app.gang not in self._ctx.registry.short]

    def _give_way(self, ask: Ask) -> None:
        if ask not in self._ctx.backlog.lane_of:
            return
        if ask.queue.policy.order is Discipline.STRICT and behind_its_head(self._world, ask):
            return
        others = (gang for gang in self._due if gang.app is not ask.app)
        if deal := find_deal(self._world, ask, chain(self._coming(), self._whole(others))):
            self._requeue_all(deal, _FOR_OTHERS)
        elif ask in self._ctx.backlog.heads.firsts() and (mark := self._plan.earmark(ask)):
            # It needs the room of other work too, and would wait for this gang's end after that has gone.
            for gang in dict.fromkeys(room.app.gang for room in mark.awaited if room.app):
                if gang and gang in self._due and gang.app is not ask.app and self._runs(gang):
                    self._requeue(gang, _FOR_OTHERS)

    def _coming(self) -> Iterator[Offer]:
        on_node = self._ctx.ledger.on_node
        return (Offer([room]) for room in self._leaving if room.leaving and room in on_node(room.node))

    def _whole(self, gangs: Iterable[Gang]) -> Iterator[Offer]:
        return (Offer(list(gang.app.allocations), gang) for gang in gangs if self._runs(gang))

    def _runs(self, gang: Gang) -> bool:
        """Whether it is still short, with a member to evict."""
        members = (task for task in gang.app.tasks if task.slot and task.step >= Step.BINDING)
        return bool(gang.short) and not self._nearly_whole(gang) and any(not task.leaving for task in members)

    def _hand_over(self, offer: Offer) -> None:
        (room,) = offer.rooms
        if slot := room.slot:
            slots.drop_room(self._ctx, slot)
            self._ctx.agenda.mark_slot(slot)

    def _requeue_all(self, deal: Deal, why: str) -> bool:
        """Tells whether all could go: a budget may allow each of two, and not both."""
        return all(self._requeue(offer.gang, why) for offer in deal.taken if offer.gang)

    def _requeue(self, gang: Gang, why: str) -> bool:
        del self._due[gang]
        if self._protected(gang):
            return False
        rooms = list(gang.app.allocations)
        message = (
            f"Gang {gang.app} is requeued: it was not made whole within dibs.gang.repair.timeout, and {why}."
        )
        eviction.evict(self._ctx, [gang.app.running_pods()], REASON, message)
        self._leaving.update(dict.fromkeys(rooms))
        return True

    def _use_up(self, ask: Ask, deal: Deal) -> None:
        """Later steps need not try what is leaving the nodes that are now spoken for."""
        backfill = BackfillFilter(self._world, ask, ())
        for need, node in deal.places:
            if not need.shape.size.fits(backfill.room(node) or {}):
                for room in self._ctx.ledger.on_node(node):
                    self._leaving.pop(room, None)


def _would_fail(workload: Workload, tasks: list[Task]) -> bool:
    evicted, retries = Counter(task.pod.controller for task in tasks), workload.retries
    return any(count > retries.get(uid, count) for uid, count in evicted.items())


def _ready(slot: Slot) -> bool:
    member, room = slot.member, slot.allocation
    if member is None or room is None or member.refusal:
        return False
    vacant = room.task is None or room.task.pod.placeholder
    return vacant and not slot.group.growing and slot not in slot.group.gang.mending


def _idle_rooms(gang: Gang) -> list[Allocation]:
    """What it keeps for lost members, with no pod but a placeholder on it."""
    rooms = (slot.allocation for slot in gang.short if slot.member is None and slot not in gang.mending)
    return [room for room in rooms if room and (room.task is None or room.task.pod.placeholder)]


def _all_members(gang: Gang) -> list[Batch]:
    """As its owner would make them anew. The pods that wait would stay."""
    batches: list[Batch] = []
    for group in gang.groups.values():
        waiting = [slot for slot in gang.short if slot.group is group and slot.member]
        done = sum(slot.state is SlotState.DONE for slot in group.slots)
        batches += (Batch(slot.need) for slot in waiting)
        if others := group.spec.count - done - len(waiting):
            batches.append(Batch(group.next_slot.need, others))
    return batches
