"""Why a pod waits. An explanation is a query: it is worked out on demand and changes no decision."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import inf
from shlex import quote

from dibs_core.backlog.line import Lane
from dibs_core.controls import Control, SpentBudget
from dibs_core.decisions import Ground
from dibs_core.ledger.ends import USUAL_GRACE
from dibs_core.lifecycle.losses import stranded
from dibs_core.lifecycle.registry import Registry
from dibs_core.mentions import in_full, mention
from dibs_core.model.application import Application, Gang, Step, Task
from dibs_core.model.ask import Ask, Kind
from dibs_core.model.states import Stage
from dibs_core.planning.credit import Credit
from dibs_core.planning.earmarks.backfill import Earmark
from dibs_core.planning.earmarks.earliest import tallies
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.nominees import lowest_priority
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.planning.preemption.grounds import may_preempt
from dibs_core.planning.preemption.moves import may_move
from dibs_core.planning.shortage import Shortage, holders, shortage
from dibs_core.planning.verdict import Cause, Verdict, assess, could_start
from dibs_core.planning.world import World
from dibs_core.queues.guarantee import within_guarantee
from dibs_core.queues.match import matches, mismatch_message
from dibs_core.queues.policy import Discipline
from dibs_core.queues.quota import APPLICATIONS, ONE_APPLICATION, Account
from dibs_core.records import Pod, Problem, Reason
from dibs_core.report import advice, losses, phrases, pools, reservations
from dibs_core.report.forecast import Forecast, Start
from dibs_core.report.fragmentation import Fragmentation, fragmentation
from dibs_core.report.outlook import Outlook, beyond_guarantee, outlook
from dibs_core.report.playout import Playout, Playouts
from dibs_core.report.precedence import precedence
from dibs_core.resources import NOTHING, Resources, describe
from dibs_core.words import counted, listing

_HOLDERS = 10
_MOST_HELD = 20_000
_FRESH = 10.0
_LATE = 60.0
_WITH_ROOM = ("volumes", "barrier", "preempting", "occupied")
_STRANDED = "stranded"
_OWN_ID = "Give the pod an application id of its own, or ask for access to that queue."
_FIXES = {
    Reason.INVALID_TASK_GROUPS: "Correct the annotation on the pod. It need not be created again.",
    Reason.QUEUE_REJECTED: "Name another queue on the pod, or change the placement rules.",
}


@dataclass(frozen=True, slots=True)
class Wait:
    reason: Reason
    message: str
    cause: str
    """Changes only when the kind of wait does, unlike the figures in the message."""
    short: Resources = NOTHING
    holders: tuple[tuple[str, Resources], ...] = ()
    """Who has the most of what is short."""
    ahead: str | None = None
    """The application that it must not delay."""
    fixes: tuple[str, ...] = ()
    until: float = inf
    """When the start that the message names has passed, with or without a new fact."""
    node: str | None = None
    """Where room is kept for the pod."""


@dataclass(frozen=True, slots=True)
class _Finding:
    """What holds for all asks of a lane."""

    verdict: Verdict
    possible: bool
    lack: Shortage | None
    short: Resources
    holders: tuple[tuple[str, Resources], ...]
    elsewhere: str
    outlook: Outlook | None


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
        self._findings: dict[Lane, _Finding] = {}
        self._fragmented: dict[Ask, Fragmentation | None] = {}
        self._waits: dict[Ask, Wait | None] = {}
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
        if may_move(self._world, ask) and (pieces := self._fragmentation(ask)) and pieces.start:
            when = phrases.clock(pieces.start, self._world.now)
            return Start(pieces.start, False, f"estimated to start about {when}, by consolidation")
        preempts = may_preempt(ask) or self._world.reserved_now(ask.queue)
        if preempts and (prospect := self._outlook(ask)) and prospect.victims:
            time = max(ask.preempts_at, self._world.now) + USUAL_GRACE
            return Start(
                time, False, f"estimated to start about {phrases.clock(time, self._world.now)}, by preemption"
            )
        world = self._world
        if ask in world.backlog.heads or ask.nominated:
            return self._expected(ask)
        # Where sums tell enough, they do better than earmarks, which go by deadlines and keep to the order.
        exact = self._expected(ask) if world.windows or ask.stateful or ask.topological else None
        return exact or self._playout.start(ask, world.now)

    @cached_property
    def _playout(self) -> Playout:
        return self._playouts.of(self._world)

    def _expected(self, ask: Ask) -> Start | None:
        starts = self._forecast.start(ask), self._reserved.start(ask)
        return min(filter(None, starts), key=lambda start: start.time, default=None)

    def _outlook(self, ask: Ask) -> Outlook | None:
        """That of its lane, unless those before it use up the guarantee, or its room comes sooner anyway."""
        lane = self._world.backlog.lane_of.get(ask)
        if lane is None or ask.nominated or not (prospect := self._finding(lane).outlook):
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
        if lane is None or lane.first is not ask or not (lack := (found := self._finding(lane)).lack):
            return None
        if ask not in self._fragmented:
            self._fragmented[ask] = fragmentation(
                self._world, self._plan, self._candidates, ask, found.verdict, lack
            )
        return self._fragmented[ask]

    def _finding(self, lane: Lane) -> _Finding:
        if lane not in self._findings:
            self._findings[lane] = self._find(lane.first)
        return self._findings[lane]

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
        self._world.credit = Credit()
        with self._world.nodes.scratch():
            yield

    def ask_of(self, task: Task) -> Ask | None:
        """What is in line on the pod's behalf."""
        gang = task.app.gang if task.app else None
        asks = (self._world.backlog.in_line(subject) for subject in (task, task.slot, gang) if subject)
        return next(filter(None, asks), None)

    def pod(self, task: Task) -> Wait | None:
        with self._question():
            wait = self._of_pod(task)
            if wait and task.app:
                wait = self._with_losses(task.app, task, wait)
            if wait and task.pod.ends_by is not None:
                wait = self._against_deadline(task, wait, task.pod.ends_by - task.pod.grace)
        if wait is None or wait.cause not in _WITH_ROOM or task.pod.placeholder:
            return wait
        room = task.allocation or (task.slot and task.slot.allocation)
        return replace(wait, node=self._nominated.get(task) or (room.node.name if room else None))

    def _of_pod(self, task: Task) -> Wait | None:
        app = task.app
        if app is None or task not in self._registry.unbound:
            return None
        if app.hold and app.is_held(task) and not self._world.backlog.in_line(task):
            return _of_hold(app.hold)
        if (
            problem := task.pod.problem
            or app.rejection
            or self._refusal(task)
            or app.hindrance(self._world.now)
        ):
            return _of_problem(problem, task.guest is not None)
        gang = app.gang
        unseated = gang and gang.declared and task.group and task.group.missing and not task.slot
        if unseated and task.group and not matches(task.pod, task.group.spec):
            return self._mismatch(task)
        if task.step is Step.PREPARING and self._world.rules.awaits_devices(task.pod.traits):
            message = "It has its room, and waits for its devices to meet their binding conditions."
            return Wait(Reason.WAITING_FOR_DEVICES, message, "volumes")
        if task.step is Step.PREPARING and self._world.rules.needs_preparing(task.pod.traits, False):
            return Wait(Reason.WAITING_FOR_VOLUMES, "It has its room, and waits for its volumes.", "volumes")
        if gang and (wait := self._of_gang(gang, task)):
            return wait
        ask = self.ask_of(task)
        if ask is None:
            return None
        wait = self._cached(ask)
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
            if wait.cause == _STRANDED:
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
            found = self._findings.get(self._world.backlog.lane_of[ask])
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

    def _cached(self, ask: Ask) -> Wait | None:
        if ask not in self._waits:
            self._waits[ask] = self._of_ask(ask, self._world.backlog.lane_of[ask])
        return self._waits[ask]

    def _refusal(self, task: Task) -> Problem | None:
        """It stands while the bind is tried again, or the condition would flap."""
        refusal = task.refusal
        return (
            refusal.problem
            if refusal and (refusal.pending(self._world.now) or not self.ask_of(task))
            else None
        )

    def _mismatch(self, task: Task) -> Wait:
        assert task.group
        assert task.app
        assert task.app.queue
        message = mismatch_message(task.pod, task.group.spec, task.app.queue.policy.mismatch)
        fixes = (
            "Make minResource equal the pod's requests.",
            "Set dibs.gang.mismatch to adjust on the queue.",
        )
        return Wait(Reason.PLACEHOLDER_MISMATCH, message, "mismatch", fixes=fixes)

    def _of_gang(self, gang: Gang, task: Task) -> Wait | None:
        name = gang.app.name
        if gang.stage is Stage.EVICTED:
            message = f"Gang {name} is being evicted. It starts again whole, when its members have left."
            return Wait(Reason.WAITING_IN_QUEUE, message, "evicted")
        if gang.stage in (Stage.WAITING, Stage.RESERVING):
            if (other := gang.obstacle) and other is not task and (wait := self._of_pod(other)):
                message = f"Gang {name} holds nothing while pod {other.pod.name} cannot run. {wait.message}"
                return replace(wait, message=message)
            if gang.refusal and (gang.stage is Stage.RESERVING or gang.refusal.pending(self._world.now)):
                return _of_problem(gang.refusal.problem)
        if gang.pod_group and (wait := _lacking_members(gang, gang.pod_group.name, task)):
            return wait
        if gang.stage is Stage.WAITING and gang.missing and stranded(self._registry, gang):
            message = f"Gang {name} holds nothing until its owner has made all its members."
            return Wait(Reason.WAITING_FOR_MEMBERS, message, _STRANDED)
        if gang.stage is Stage.RESERVING and not task.pod.placeholder:
            members = (slot.member for slot in gang.unready if slot.member)
            if other := next(
                (m for m in members if self._world.rules.needs_preparing(m.pod.traits, False)), None
            ):
                devices = self._world.rules.awaits_devices(other.pod.traits)
                what = "devices" if devices else "volumes"
                message = f"Gang {name} has its room, and waits for the {what} of pod {other.pod.name}."
                return Wait(
                    Reason.WAITING_FOR_DEVICES if devices else Reason.WAITING_FOR_VOLUMES, message, "volumes"
                )
            if self._world.now > (gang.admitted_at or 0) + _FRESH / 2:
                members = (slot.member for slot in gang.unready if slot.member)
                if other := next(
                    (m for m in members if self._world.rules.needs_allocating(m.pod.traits)), None
                ):
                    message = f"Gang {name} has its room, and waits for the devices of pod {other.pod.name}."
                    return Wait(Reason.WAITING_FOR_DEVICES, message, "barrier")
                if pods := sum(slot.member is not None and not slot.placeholder for slot in gang.unready):
                    awaited = f"{counted(pods, 'member')} to be made ready"
                else:
                    awaited = f"{counted(len(gang.unready), 'placeholder')} to be bound"
                message = f"Gang {name} has its room, and waits for {awaited}."
                return Wait(Reason.WAITING_IN_QUEUE, message, "barrier")
        return None

    def _of_ask(self, ask: Ask, lane: Lane) -> Wait | None:
        need = phrases.demand(ask)
        if ask.nominated:
            message = f"{need}, and waits for the pods that are being evicted for it to leave."
            return Wait(Reason.WAITING_IN_QUEUE, message, "preempting")
        if ask.room_coming and (slot := ask.first.slot) and slot.allocation and slot.allocation.task:
            occupant, node = slot.allocation.task.pod.name, slot.allocation.node.name
            return Wait(
                Reason.WAITING_IN_QUEUE, f"{need}, and waits for {occupant} to leave {node}.", "occupied"
            )
        found = self._finding(lane)
        verdict = found.verdict
        if verdict.cause is None:
            return None
        if verdict.cause is Cause.OBSTACLE:
            return Wait(Reason.WAITING_FOR_VOLUMES, verdict.obstacle, "obstacle")
        head = self._world.backlog.head_before(ask) if found.possible else None
        if verdict.account:
            reason, (what, fixes) = Reason.QUOTA_EXCEEDED, self._quota(ask, verdict.account, found)
        elif verdict.cause is Cause.TOTAL:
            reason, what = Reason.UNSCHEDULABLE, f"; all nodes together are short by {found.short}."
            fixes = (f"Add nodes with {found.short}.", "Lower the PodGroup's minResources.")
        elif found.lack:
            # Autoscalers are shown a gang only when its turn has come.
            shown = ask.kind.urgent or not (head and ask.kind.whole)
            reason = Reason.UNSCHEDULABLE if shown else Reason.WAITING_IN_QUEUE
            what, fixes = self._room(ask, found.lack, found)
            if shown and (
                full := _filled_before(ask, lane, ask.total if verdict.others else verdict.choice.charge(ask))
            ):
                reason, what = Reason.QUOTA_EXCEEDED, f"{what} The pods before it will also fill {full}."
        else:
            reason, (what, fixes) = Reason.WAITING_IN_QUEUE, self._order(ask, verdict)
        first = verdict.earmark.ask if verdict.earmark and verdict.cause is Cause.EARMARK else head
        pieces = self._fragmentation(ask)
        moving = pieces is not None and pieces.start is not None
        prospect = None if moving else self._outlook(ask)
        evicting = moving or (prospect and prospect.victims)
        parts = (
            need + what,
            pieces.text if pieces else "",
            str(ask.app.control) if ask.boosted else "",
            str(ask.queue.demoted_by or ""),
            self._held_by(found),
            found.elsewhere,
            reservations.remark(self._world, ask),
            precedence(self._world, ask, head) if found.possible else "",
            prospect.text(ask, self._world.now)
            if prospect
            else beyond_guarantee(self._world, ask, verdict, found.short),
            None if evicting else self._place_in_line(ask, head, found.possible),
        )
        cause = f"{reason} {verdict.cause.name} {found.possible} {head is None} {prospect and prospect.kind}"
        cause += " demoted" * bool(ask.queue.demoted_by)
        message = " ".join(filter(None, parts))
        start = self._forecast.start(head or ask) if (head or ask) in self._world.backlog.heads else None
        ahead, until = str(first.app) if first else None, start.time + _LATE if start else inf
        if pieces:
            cause += f" fragmented {moving}"
            until = min(until, (pieces.start or inf) + _LATE)
            fixes = () if moving else (*pieces.fixes, *fixes)
        if prospect:
            until = min(until, ask.preempts_at + _LATE if prospect.victims else prospect.until)
            fixes = () if prospect.victims else (*prospect.fixes, *fixes)
        return Wait(reason, message, cause, found.short, found.holders, ahead, fixes, until)

    def _find(self, ask: Ask) -> _Finding:
        world = self._world
        verdict, waits = assess(world, self._plan, ask), world.backlog.waits
        held_back = verdict.cause is None and waits.blocker_of.get(world.backlog.lane_of[ask]) in waits.held
        if held_back and (ahead := self._plan.ahead_of(ask)):
            # Among equally good places, the plan that decides has earmarked others than this one.
            verdict = Verdict(Cause.EARMARK, earmark=ahead[-1], choice=verdict.choice)
        is_head = ask in world.backlog.heads
        possible = (
            verdict.cause is None or could_start(world, ask, verdict, thorough=not is_head) is not False
        )
        lack, short, allocations = None, NOTHING, []
        charge = verdict.choice.charge(ask)
        if (account := verdict.account) and not account.allows(ask.total | charge, {}):
            short = account.excess(ask.total | charge, {})
        elif account:
            short = account.excess(charge, account.used)
            short = Resources({name: n for name, n in short.pairs if name != APPLICATIONS}) or short
            rooms = (held for app in world.ledger.charged_to(account) for held in app.allocations)
            allocations = [held for held in islice(rooms, _MOST_HELD) if account in held.limited]
        elif verdict.cause is Cause.TOTAL:
            short = ask.min_resources.beyond(world.nodes.summed_free())
            allocations = list(
                islice((a for node in world.nodes for a in world.ledger.on_node(node)), _MOST_HELD)
            )
        elif verdict.cause is Cause.ROOM:
            lack = shortage(world, ask, verdict.choice)
            short = lack.short if lack else NOTHING
            allocations = [
                allocation
                for node in (lack.nodes[: _HOLDERS * 10] if lack else ())
                for allocation in world.ledger.on_node(node)
            ]
        held = tuple(holders(allocations, short)[:_HOLDERS])
        if lack and not held:
            held = tuple(world.rules.device_holders(ask.sample_traits())[:_HOLDERS])
        prospect = outlook(world, self._plan, self._candidates, ask, verdict, allocations)
        return _Finding(verdict, possible, lack, short, held, pools.elsewhere(world, ask, verdict), prospect)

    def _quota(self, ask: Ask, account: Account, found: _Finding) -> tuple[str, tuple[str, ...]]:
        limit = describe({name: account.limit[name] for name in found.short})
        used = describe({name: account.used.get(name, 0) for name in found.short})
        charge = found.verdict.choice.charge(ask)
        fix = advice.raise_quotas(ask, charge)
        if list(found.short) == [APPLICATIONS]:
            return f", but {account} already runs its maxapplications of {account.limit[APPLICATIONS]}.", (
                fix,
            )
        if not account.allows(ask.total | charge, {}):
            return f", more than {account} allows ({limit}).", (fix, "Ask for less, or use another queue.")
        if account.holder:
            use = f"{account.holder} uses {used} of its limit of {limit} in {account.path}"
        else:
            use = f"{account} uses {used} of its maximum {limit}"
        return f", but {use}: short by {found.short}.", (fix,)

    def _room(self, ask: Ask, lack: Shortage, found: _Finding) -> tuple[str, tuple[str, ...]]:
        label = ask.app.gang.spec.topology if ask.app.gang else None
        pool = pools.where(self._world, ask, found.verdict)
        text = pool + (f" within one {label}" if label else "") + phrases.slices(ask)
        if ask.kind.whole:
            text += f"; {lack.fitting} fit{'s' * (lack.fitting == 1)} now"
        text += f", short by {lack.short}." if lack.short else "."
        if lack.refusals or not self._world.nodes.capacity:
            text += f" {phrases.refusals(lack.refusals)}" if lack.refusals else " The cluster has no nodes."
        return text, advice.find_room(self._world, ask, lack, found.possible, pool)

    def _order(self, ask: Ask, verdict: Verdict) -> tuple[str, tuple[str, ...]]:
        if verdict.cause is Cause.STRICT:
            fix = f"Set dibs.order to backfill on {ask.queue.path}."
            return f", and {ask.queue.path} is served in strict order (dibs.order).", (fix,)
        if verdict.cause is not Cause.EARMARK:
            return ". Whether that fits is not known yet: the search for places is long, and goes on.", ()
        mark = verdict.earmark
        if mark is None and (nominee := self._nominee_in_the_way(ask)):
            pod = mention(f"{nominee.namespace}/{nominee.name}", "pod", nominee.namespace)
            text = f", but another scheduler keeps the free room on {nominee.node} for {pod}"
            return f"{text}, which has priority {nominee.priority}.", ()
        if mark is None:
            return ", but the free room is kept for work that is preempting.", ()
        if mark.joining:
            return f", but the nodes that have just joined are kept for {mark.ask.app}.", ()
        text = f". It fits now, but would delay {mark.ask.app}, for which that room is earmarked."
        if mark.closes < inf or ask.worker:
            text += " That has waited longer than expected, and later work may not push it back any further."
        return text, advice.backfill(self._world, ask, self._plan.ahead_of(ask))

    def _nominee_in_the_way(self, ask: Ask) -> Pod | None:
        world, priority = self._world, lowest_priority(ask)
        for node in filter(None, map(world.nodes.by_name.get, world.nominees.by_node)):
            suited = (shape for shape, _ in ask.counts if world.nodes.refusal(shape, node) is None)
            has_room = any(shape.size.fits(node.free) for shape in suited)
            nominees = world.nominees.against(priority, node)
            if nominees and (has_room or any(room.node is node for room in ask.replaces)):
                return nominees[0]
        return None

    def _held_by(self, found: _Finding) -> str:
        names = [name for name, _ in found.holders]
        shown = [*names[:3], "others"] if len(names) > 3 else names
        return f"Held by {listing(shown)}." if names else ""

    def _place_in_line(self, ask: Ask, head: Ask | None, possible: bool) -> str:
        path = ask.queue.path
        if not possible and any(mark.ask is ask for mark in self._plan.joining()):
            return f"It waits in {path} for more nodes, and those that have just joined are kept for it."
        if not possible and (start := self._reserved.start(ask)):
            return f"It is {start.text}."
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


def _lacking_members(gang: Gang, pod_group: str, task: Task) -> Wait | None:
    (group,) = gang.groups.values()
    lacking = group.extra - len(group.unassigned) if gang.running else group.missing
    if lacking <= 0 or (gang.running and (task.slot or not task.group)):
        return None
    message = (
        f"{pod_group} needs {counted(gang.spec.size, 'pod')} to start, and has {gang.spec.size - lacking:,}. "
        "Until the others exist, they hold nothing and block no one."
    )
    fix = f"Create the other {counted(lacking, 'pod')}, or lower the group's minimum."
    return Wait(Reason.WAITING_FOR_MEMBERS, message, "members", fixes=(fix,))


def _filled_before(ask: Ask, lane: Lane, charge: Resources) -> Account | None:
    """A quota that the like asks before this one use up, so that more nodes would not help it."""
    if not ask.limited or ask is lane.first:
        return None
    demand = charge.beyond(ONE_APPLICATION) * (bisect_left(lane.asks, (ask.order,)) + 1)
    return next((account for account in ask.limited if not account.allows(demand, account.used)), None)


def _verb(start: Start) -> str:
    return start.text if start.promised else f"is {start.text}"


def _of_hold(hold: Control) -> Wait:
    if isinstance(hold, SpentBudget):
        fix = f"Raise the budget of {hold.name}, or set its exhausted to borrow."
        message = f"{hold} This work blocks no one, and keeps its place in line."
        return Wait(Reason.QUOTA_EXCEEDED, message, f"budget {hold}", fixes=(fix,))
    target = f"{quote(f'app/{hold.name}')} -n {hold.namespace}" if hold.namespace else f"queue/{hold.name}"
    message = f"{hold} It blocks no one, and keeps its place in line."
    return Wait(Reason.HELD, message, f"held {hold}", fixes=(f"An operator can run: dibs release {target}",))


def _of_problem(problem: Problem, guest: bool = False) -> Wait:
    fix = _OWN_ID if guest and problem.reason is Reason.QUEUE_REJECTED else _FIXES.get(problem.reason)
    return Wait(problem.reason, problem.message, problem.reason, fixes=(fix,) if fix else ())
