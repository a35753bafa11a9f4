"""Why a pod waits. An explanation is a query: it is worked out on demand and changes no decision."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import islice
from math import inf

from dibs_core.backlog.line import Lane
from dibs_core.decisions import Ground
from dibs_core.ledger.ends import USUAL_GRACE
from dibs_core.lifecycle.registry import Registry
from dibs_core.mentions import in_full
from dibs_core.model.application import Application, Gang, Task
from dibs_core.model.ask import Ask, Kind
from dibs_core.model.states import Stage
from dibs_core.planning.credit import FIRST_HEAD, Credit
from dibs_core.planning.earmarks.backfill import Earmark
from dibs_core.planning.earmarks.earliest import tallies
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.planning.preemption.grounds import may_preempt
from dibs_core.planning.preemption.moves import may_move, meets_movable_pods
from dibs_core.planning.verdict import Cause
from dibs_core.planning.world import World
from dibs_core.queues.guarantee import within_guarantee
from dibs_core.queues.policy import Discipline
from dibs_core.queues.quota import ONE_APPLICATION, Account
from dibs_core.records import Reason
from dibs_core.report import losses, phrases, reservations
from dibs_core.report.advice import advice
from dibs_core.report.causes import opening
from dibs_core.report.deadlock import Deadlock, Deadlocks
from dibs_core.report.finding import Finding, Findings
from dibs_core.report.forecast import Forecast, Start
from dibs_core.report.fragmentation import Fragmentation, fragmentation
from dibs_core.report.growth import Growth, growth
from dibs_core.report.hindrances import STRANDED, ask_of, hindrance
from dibs_core.report.outlook import Outlook, beyond_guarantee
from dibs_core.report.playout import Playout, Playouts
from dibs_core.report.precedence import precedence
from dibs_core.report.wait import Wait
from dibs_core.resources import Resources
from dibs_core.words import listing

_FRESH = 10.0
_LATE = 60.0
_WITH_ROOM = ("volumes", "barrier", "preempting", "occupied")


class Explainer:
    def __init__(
        self, world: World, registry: Registry, candidates: Candidates, playouts: Playouts, now: float
    ) -> None:
        self._playouts = playouts
        self._candidates = candidates
        self._registry = registry
        self._asked_at = now
        self._world = world = world.at(max(now, world.now))
        self._plan = Plan(world)
        self._forecast = Forecast(world, self._plan)
        self._reserved = reservations.ReservedStarts(world)
        self._deadlocks = Deadlocks(world, registry)
        self._growth: dict[tuple[Application, Lane, int], Growth] = {}
        self._findings = Findings(world, self._plan, candidates)
        self._fragmented: dict[Ask, Fragmentation | None] = {}
        self._waits: dict[tuple[Ask, int], Wait | None] = {}
        places = (place for kept in world.nominations.by_ask.values() for place in kept.places)
        self._starts: dict[Ask, float] = {}
        self._repairs: dict[Gang, tuple[str, str]] = {}
        self._added: dict[Ask, set[Task]] = {}
        self._nominated = {need.task: node.name for need, node in places}

    def aged(self, now: float) -> bool:
        return abs(now - self._asked_at) > _FRESH

    def start(self, ask: Ask) -> Start | None:
        with self._question():
            start = self._start(ask)
        return replace(start, text=in_full(start.text)) if start else None

    def _start(self, ask: Ask) -> Start | None:
        moves = may_move(self._world, ask) and meets_movable_pods(self._world, self._candidates, ask)
        if moves and (pieces := self._fragmentation(ask)) and pieces.start:
            when = phrases.clock(pieces.start, self._world.now)
            return Start(pieces.start, False, f"estimated to start about {when}, by consolidation")
        preempts = may_preempt(ask) or self._world.reserved_now(ask.queue)
        if preempts and (prospect := self._outlook(ask)) and prospect.victims:
            time = max(ask.preempts_at, self._world.now) + USUAL_GRACE
            return Start(
                time, False, f"estimated to start about {phrases.clock(time, self._world.now)}, by preemption"
            )
        world = self._world
        if self._deadlocks.of(ask):
            start = self._expected(ask) if ask in world.backlog.heads else None
            return start if start and start.promised else None
        if ask in world.backlog.heads or ask.nominated:
            return self._expected(ask)
        # Where sums tell enough, they do better than earmarks, which go by deadlines and keep to the order.
        ruled = ask.stateful or ask.topological
        if (world.windows or ruled) and (exact := self._expected(ask)):
            return exact
        lane = world.backlog.lane_of.get(ask)
        if lane and ruled and not self._findings.of(lane).possible:
            return None
        return self._playout.start(ask, world.now)

    @cached_property
    def _playout(self) -> Playout:
        return self._playouts.of(self._world)

    def _expected(self, ask: Ask) -> Start | None:
        starts = self._forecast.start(ask), self._reserved.start(ask)
        return min(filter(None, starts), key=lambda start: start.time, default=None)

    def _outlook(self, ask: Ask) -> Outlook | None:
        """That of its lane, unless those before it use up the guarantee, or its room comes sooner anyway."""
        lane = self._world.backlog.lane_of.get(ask)
        if lane is None or ask.nominated or not (prospect := self._findings.of(lane).outlook):
            return None
        entitlement = prospect.entitlement
        demand = entitlement.choice.charge(ask) * (bisect_left(lane.asks, (ask.order,)) + 1)
        if entitlement.ground is Ground.GUARANTEE and not within_guarantee(entitlement.above[0], demand):
            return None
        if entitlement.claim and not entitlement.claim.covers(self._world, demand):
            return None
        start = self._forecast.start(ask) if prospect.victims and ask in self._world.backlog.heads else None
        return None if start and start.promised and start.time <= ask.preempts_at else prospect

    def _fragmentation(self, ask: Ask) -> Fragmentation | None:
        """Only for the first of a lane: the free room may not be enough for the others too."""
        lane = self._world.backlog.lane_of.get(ask)
        if lane is None or lane.first is not ask or not (lack := (found := self._findings.of(lane)).lack):
            return None
        if ask not in self._fragmented:
            self._fragmented[ask] = fragmentation(
                self._world, self._plan, self._candidates, ask, found.verdict, lack
            )
        return self._fragmented[ask]

    def earmarks(self) -> list[Earmark]:
        """The places that are kept for waiting work, the first in rank first."""
        firsts = self._world.backlog.heads.firsts()
        with self._question():
            marks = [*self._plan.joining(), *filter(None, map(self._plan.earmark, firsts))]
        for ask, nomination in self._world.nominations.by_ask.items():
            marks.append(Earmark(ask, self._world.now, inf, tallies(nomination.places)))
        return marks

    @contextmanager
    def _question(self) -> Iterator[None]:
        """Each gets the same credit, beyond which it makes do with rough answers or none."""
        self._world.credit = Credit(most_overdraft=FIRST_HEAD)
        with self._world.nodes.question():
            yield

    def ask_of(self, task: Task) -> Ask | None:
        return ask_of(self._world, task)

    def pod(self, task: Task, steps: int) -> Wait | None:
        """Advice on its place in line may take so many steps. With none, there is no such advice."""
        with self._question():
            wait = self._of_pod(task, steps)
            if wait and task.app:
                wait = self._with_losses(task.app, task, wait)
            if wait and task.pod.ends_by is not None:
                wait = self._against_deadline(task, wait, task.pod.ends_by - task.pod.grace)
        if wait is None or wait.cause not in _WITH_ROOM or task.pod.placeholder:
            return wait
        room = task.allocation or (task.slot and task.slot.allocation)
        return replace(wait, node=self._nominated.get(task) or (room.node.name if room else None))

    def _of_pod(self, task: Task, steps: int) -> Wait | None:
        if task.app is None or task not in self._registry.unbound:
            return None
        if wait := hindrance(self._world, self._registry, task.app, task):
            return wait
        ask = self.ask_of(task)
        if ask is None:
            return None
        if (ask, steps) not in self._waits:
            self._waits[ask, steps] = self._of_ask(ask, self._world.backlog.lane_of[ask], steps)
        wait = self._waits[ask, steps]
        if wait and ask.kind.whole and not self._is_part_of(ask, task):
            # It has no slot, so to an autoscaler it must not look like one more.
            message = f"This pod follows when its gang has started. {wait.message}"
            return replace(wait, reason=Reason.WAITING_IN_QUEUE, message=message)
        if wait and wait.reason is Reason.UNSCHEDULABLE and self._mirrored(task):
            message = f"{wait.message} A placeholder asks autoscalers for this pod's node."
            return replace(wait, reason=Reason.WAITING_IN_QUEUE, message=message)
        return wait

    def _with_losses(self, app: Application, task: Task, wait: Wait) -> Wait:
        if stuck := losses.stuck_pods(self._registry, app):
            wait = replace(wait, message=f"{wait.message} {stuck[0]}")
            if wait.cause == STRANDED:
                wait = replace(wait, fixes=(stuck[1],))
        if app.gang and task.slot in app.gang.short:
            if app.gang not in self._repairs:
                self._repairs[app.gang] = losses.repair(self._registry, app.gang, self._world.now)
            text, kind = self._repairs[app.gang]
            cause = wait.cause if wait.cause in _WITH_ROOM else f"{wait.cause} {kind}"
            wait = replace(wait, message=f"{wait.message} {text}", cause=cause)
        return wait

    def _is_part_of(self, ask: Ask, task: Task) -> bool:
        if ask.kind is not Kind.ADDITION or task.pod.placeholder:
            return task.slot is not None and task.slot.keeps_room
        if ask not in self._added:
            groups = ask.app.gang.groups.values() if ask.app.gang else ()
            self._added[ask] = {task for group in groups for task in islice(group.unassigned, group.extra)}
        return task in self._added[ask]

    def _against_deadline(self, task: Task, wait: Wait, deadline: float) -> Wait:
        """An owner's deadline runs while its pods wait."""
        ask, when = self.ask_of(task), phrases.clock(deadline, self._world.now)
        if ask is None or self._not_before(ask) < deadline:
            return replace(
                wait, message=f"{wait.message} Its owner's activeDeadlineSeconds runs out by {when}."
            )
        return replace(
            wait,
            message=f"{wait.message} As things stand, this wait outlasts its owner's activeDeadlineSeconds, "
            f"which counts waiting time and runs out by {when}.",
            cause=wait.cause if wait.cause in _WITH_ROOM else f"{wait.cause} outlasts",
            fixes=(
                *wait.fixes,
                "To keep it from failing meanwhile, move activeDeadlineSeconds to the pod template.",
            ),
        )

    def _not_before(self, ask: Ask) -> float:
        """Its expected start or, for want of one, that of the head which it is behind."""
        if ask not in self._starts:
            head = self._world.backlog.head_before(ask)
            start = self._forecast.start(ask) or (self._forecast.start(head) if head else None)
            found = self._findings.known.get(self._world.backlog.lane_of[ask])
            time = inf if found and not found.possible else start.time if start else -inf
            reserved = self._reserved.start(ask)
            self._starts[ask] = min(time, reserved.time) if reserved else time
        return self._starts[ask]

    def _mirrored(self, task: Task) -> bool:
        slot = task.slot
        if slot is None or slot.member is not task:
            return False
        gang = slot.group.gang
        shown = slot.placeholder or slot.requested or self._world.now < gang.gathered_at
        return gang.mirrored and gang.stage is Stage.WAITING and bool(shown)

    def _of_ask(self, ask: Ask, lane: Lane, steps: int) -> Wait | None:
        need = phrases.demand(ask)
        if ask.nominated:
            message = f"It waits for the pods that are being evicted for it to leave. {need}."
            return Wait(Reason.WAITING_IN_QUEUE, message, "preempting")
        if ask.room_coming and (slot := ask.first.slot) and slot.allocation and slot.allocation.task:
            occupant, node = slot.allocation.task.pod.name, slot.allocation.node.name
            message = f"It waits for {occupant} to leave {node}. {need}."
            return Wait(Reason.WAITING_IN_QUEUE, message, "occupied")
        found = self._findings.of(lane)
        if found.verdict.cause is None:
            return None
        if found.verdict.cause is Cause.OBSTACLE:
            return Wait(Reason.WAITING_FOR_VOLUMES, found.verdict.obstacle, "obstacle")
        return self._in_line(ask, lane, found, steps)

    def _in_line(self, ask: Ask, lane: Lane, found: Finding, steps: int) -> Wait:
        world, verdict = self._world, found.verdict
        head = world.backlog.head_before(ask) if found.possible else None
        reason, filled = _reason(ask, lane, found, head)
        lead, figures = opening(world, ask, found)
        pieces = self._fragmentation(ask)
        moving = pieces is not None and pieces.start is not None
        prospect = None if moving else self._outlook(ask)
        evicting = moving or bool(prospect and prospect.victims)
        deadlock = None if evicting else self._deadlocks.of(ask)
        # A right to evict would not help where nobody has what it lacks.
        unentitled = beyond_guarantee(world, ask, verdict, found.short) if found.holders else ""
        parts = (
            deadlock.cause if deadlock else pieces.text if pieces else lead,
            figures,
            f"The pods before it will also fill {filled}." if filled else "",
            str(ask.app.control) if ask.boosted else "",
            str(ask.queue.demoted_by or ""),
            _in_use_by(found),
            found.elsewhere,
            reservations.remark(world, ask),
            precedence(world, ask, head) if found.possible and not deadlock else "",
            prospect.text(ask, world.now) if prospect else unentitled,
            None if evicting or deadlock else self._place_in_line(ask, head, found),
        )
        cause = f"{reason} {verdict.cause} {found.possible} {head is None} {prospect and prospect.kind}"
        cause += " demoted" * bool(ask.queue.demoted_by) + " deadlock" * bool(deadlock)
        start = self._forecast.start(head or ask) if (head or ask) in world.backlog.heads else None
        until = start.time + _LATE if start else inf
        if pieces:
            cause += f" fragmented {moving}"
            until = min(until, (pieces.start or inf) + _LATE)
        if prospect:
            until = min(until, ask.preempts_at + _LATE if prospect.victims else prospect.until)
        first = verdict.earmark.ask if verdict.earmark and verdict.cause is Cause.EARMARK else head
        fixes = self._fixes(ask, lane, prospect, deadlock, steps) if steps and not evicting else ()
        message, ahead = " ".join(filter(None, parts)), str(first.app) if first else None
        return Wait(reason, message, cause, found.short, found.holders, ahead, fixes, until)

    def _fixes(
        self, ask: Ask, lane: Lane, prospect: Outlook | None, deadlock: Deadlock | None, steps: int
    ) -> tuple[str, ...]:
        found, pieces, key = self._findings.of(lane), self._fragmentation(ask), (ask.app, lane, steps)
        if key not in self._growth:
            self._growth[key] = growth(self._world, ask, found, steps)
        usual = advice(self._world, self._plan, ask, found, self._growth[key])
        if deadlock:
            return deadlock.stop, *usual, deadlock.prevention
        # The victims that were found are enough only for the first of the lane.
        evictions = prospect.fixes if prospect and ask.app is lane.first.app else ()
        return *evictions, *(pieces.fixes if pieces else ()), *usual

    def _place_in_line(self, ask: Ask, head: Ask | None, found: Finding) -> str:
        path, possible = ask.queue.path, found.possible
        if not possible and any(mark.ask is ask for mark in self._plan.joining()):
            return f"It waits in {path} for more nodes, and those that have just joined are kept for it."
        if not possible and (start := self._reserved.start(ask)):
            return f"It is {start.text}."
        if not possible and not found.holders:
            return f"It blocks no one in {path}."
        if not possible:
            return f"It could not start even if all finite work ended, so it blocks no one in {path}."
        if head:
            start = self._start(head)
            whom = "an earlier pod of its application" if head.app is ask.app else head.app
            return f"In {path} behind {whom}" + (f", which {_verb(start)}." if start else ".")
        if ask not in self._world.backlog.heads or ask.queue.policy.order is Discipline.SKIP:
            return f"In {path}, where it starts as soon as it fits."
        start = self._expected(ask)
        return f"First in {path}" + (f"; {start.text}." if start else ".")


def _reason(ask: Ask, lane: Lane, found: Finding, head: Ask | None) -> tuple[Reason, Account | None]:
    """With the quota that makes a lack of room no reason for an autoscaler to act."""
    verdict = found.verdict
    if verdict.account:
        return Reason.QUOTA_EXCEEDED, None
    if verdict.cause is Cause.TOTAL:
        return Reason.UNSCHEDULABLE, None
    # Autoscalers are shown a gang only when its turn has come.
    if not found.lack or (head and ask.kind.whole and not ask.kind.urgent):
        return Reason.WAITING_IN_QUEUE, None
    filled = _filled_before(ask, lane, ask.total if verdict.others else verdict.choice.charge(ask))
    return Reason.QUOTA_EXCEEDED if filled else Reason.UNSCHEDULABLE, filled


def _in_use_by(found: Finding) -> str:
    names = [name for name, _ in found.holders]
    shown = [*names[:3], "others"] if len(names) > 3 else names
    return f"In use by {listing(shown)}." if names else ""


def _filled_before(ask: Ask, lane: Lane, charge: Resources) -> Account | None:
    """A quota that the like asks before this one use up, so that more nodes would not help it."""
    if not ask.limited or ask is lane.first:
        return None
    demand = charge.beyond(ONE_APPLICATION) * (bisect_left(lane.asks, (ask.order,)) + 1)
    return next((account for account in ask.limited if not account.allows(demand, account.used)), None)


def _verb(start: Start) -> str:
    return start.text if start.promised else f"is {start.text}"
