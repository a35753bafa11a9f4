"""A gang's way from waiting, through the barrier, to running, and back where it must give up."""

from collections.abc import Iterable, Sequence
from itertools import islice

from dibs_core.decisions import Fail, Notice
from dibs_core.ledger.predictor import likeness_of
from dibs_core.lifecycle import (
    asks,
    autoscaling,
    binding,
    checkpoints,
    losses,
    members,
    namespace_quota,
    placeholders,
    pods,
    resizing,
    restarts,
    slots,
    story,
)
from dibs_core.lifecycle.agenda import News
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import REPAIR, Application, Batch, Gang, Step, Task
from dibs_core.model.ask import Ask, Kind
from dibs_core.model.states import SlotState, Stage, Status
from dibs_core.planning.verdict import Cause
from dibs_core.records import GangSpec, GroupSpec, Style

TIMEOUT_REASON = "ResourceReservationTimeout"
_MOST_AT_ONCE = 2000
_NOMINATED_PAUSE = 5.0


def form(ctx: Context, app: Application, spec: GangSpec | None, keep: Sequence[GroupSpec] = ()) -> None:
    """Gives the application a new gang, or none. Its stage follows from its pods, as after a restart."""
    gangs = ctx.registry.gangs
    if old := app.gang:
        _disband(ctx, old, keep)
        old.dismantle()
        del gangs[app.key[0]][old]
        if not gangs[app.key[0]]:
            del gangs[app.key[0]]
    gang = app.gang = Gang(app, spec, ctx.now) if spec else None
    app.likeness = likeness_of(app)
    if not app.tasks:
        return
    if app.running and not app.has_bound_pod:
        ctx.ledger.stop(app)
    ctx.agenda.mark_dirty(app, app.tasks)
    if gang is None:
        return
    gangs.setdefault(app.key[0], {})[gang] = None
    for group in gang.groups.values():
        placeholders.set_member_template(ctx, group)
    if not old and app.checkpoint.dissolved:
        gang.move(Stage.DISSOLVED)
        return
    if app.checkpoint.admitted and not gang.declared and app.has_bound_pod:
        checkpoints.restore_counts(gang)
    if old and old.stage is Stage.WAITING and old.admitted_at is None and gang.spec.size <= old.spec.size:
        gang.restarts_by = old.restarts_by
    elif not old:
        gang.turn_at = app.checkpoint.turn_at
    placeholders.adopt(ctx, gang)
    members.count_succeeded(ctx, gang)


def advance(ctx: Context, gang: Gang, news: News) -> None:
    app = gang.app
    if gang.stage is Stage.EVICTED and not any(task.removed_at is not None for task in app.tasks):
        _start_afresh(ctx, gang)
        return
    if gang.stage in (Stage.EVICTED, Stage.DISSOLVED):
        return
    lost = [members.follow(ctx, gang, task) for task in news.tasks]
    if any(lost) and not any(task.group and task.step >= Step.BINDING for task in app.tasks):
        app.tell(ctx.now, "No member runs any more, so the gang waits to start whole again.")
        members_before, restarted = gang.members, restarts.expected(ctx, gang)
        _start_afresh(ctx, gang)
        if restarted and app.gang:
            restarts.go_first(ctx, app.gang, members_before)
        return
    placeholders.adopt(ctx, gang)
    recovered = not gang.running and _recover(ctx, gang, news.tasks)
    resizing.absorb(gang, news)
    for group in gang.groups.values():
        members.assign(ctx, group)
        members.resize(ctx, group)
    if recovered:
        checkpoints.restore_slots(gang)
    if _held_up(ctx, gang):
        _give_up(ctx, gang)
        asks.withdraw(ctx, gang)
        gang.turn_at = None
        autoscaling.show(ctx, gang)
    elif gang.stage is Stage.WAITING:
        _wait(ctx, gang, news)
    else:
        _reconcile_slots(ctx, gang, news)


def admit(ctx: Context, gang: Gang) -> None:
    """The gang's ask has found its places."""
    if gang.stage is Stage.RECOVERING:
        gang.move(Stage.RUNNING)
    elif gang.stage is Stage.WAITING:
        gang.move(Stage.RESERVING)
        gang.admitted_at = ctx.now
        autoscaling.stop_showing(ctx, gang)
        story.admitted(ctx, gang)
        gang.newly_admitted = True
        story.fragile(ctx, gang)
    elif gang.running and ctx.backlog.asks[gang].kind is Kind.ADDITION:
        resizing.admit_addition(ctx, gang)


def keep_waiting(ctx: Context, gang: Gang, ask: Ask, turn: bool, cause: Cause | None) -> None:
    """The gang's ask has been tried in vain. Its timeout runs from its turn, while it fits its quotas."""
    asks.set_needs_nodes(ctx, ask, turn and cause is Cause.ROOM and not ask.nominated)
    if lane := ctx.backlog.lane_of.get(ask):
        # Only a lane's first ask is tried, so one that it has come in ahead of would keep new nodes for ever.
        needy, lane_of = ctx.world.needs_nodes, ctx.backlog.lane_of
        for other in list(needy) if len(needy) < len(lane.asks) else [other for _, other in lane.asks]:
            if other is not ask and lane_of.get(other) is lane:
                asks.set_needs_nodes(ctx, other, False)
    if gang.running:
        return
    if turn and gang.turn_at is None and cause in (Cause.ROOM, Cause.TOTAL, Cause.EARMARK):
        gang.turn_at = ctx.now
        ctx.agenda.mark_dirty(gang.app)
    elif cause is Cause.QUOTA:
        gang.turn_at = None
    if not gang.tried:
        gang.tried = True
        if gang.turn_at is not None:
            ctx.agenda.mark_dirty(gang.app)


def tries_once(ctx: Context, gang: Gang) -> bool:
    """Whether the slots that it asks for together have one try. Only in lockstep is a part of no use."""
    if gang.mending:
        return not losses.lockstep(ctx.registry, gang)
    return gang.stage in (Stage.RESERVING, Stage.RECOVERING)


def cannot_complete(ctx: Context, gang: Gang) -> None:
    """The slots that an admitted gang lacks do not all fit."""
    if gang.mending:
        _mend_singly(ctx, gang)
        asks.withdraw(ctx, gang)
        ctx.agenda.mark_dirty(gang.app)
    _give_up(ctx, gang)
    if gang.stage is Stage.RECOVERING:
        gang.move(Stage.RUNNING)
        asks.withdraw(ctx, gang)
        unsettled = (slot for slot in gang.slots if not (slot.member and slot.member.step is Step.BOUND))
        gang.dirty.update(dict.fromkeys(unsettled))
        ctx.agenda.mark_dirty(gang.app)


def evict(ctx: Context, gang: Gang) -> None:
    _disband(ctx, gang)
    gang.move(Stage.EVICTED)
    ctx.agenda.mark_dirty(gang.app, gang.app.tasks)


def wind_up(ctx: Context, gang: Gang, news: News) -> None:
    """Its application has ended."""
    restarting, key = ctx.registry.restarting, gang.app.key
    kept = restarting.get(key) is gang
    for task in news.tasks if key in ctx.registry.workloads and gang.admitted and not kept else ():
        members.follow(ctx, gang, task)
    if not restarts.expected(ctx, gang) or (ctx.now >= gang.restarts_by if kept else key in restarting):
        if kept:
            del restarting[key]
        form(ctx, gang.app, None)
    elif not kept:
        restarts.keep_room(ctx, gang)


def succeed(ctx: Context, app: Application) -> None:
    """It takes over from the application of the same id whose room was kept."""
    old = ctx.registry.restarting.pop(app.key)
    if app.gang and app.queue is old.app.queue:
        restarts.go_first(ctx, app.gang, old.members)
    form(ctx, old.app, None)
    ctx.agenda.mark_dirty(old.app)


def _start_afresh(ctx: Context, gang: Gang) -> None:
    gang.move(Stage.WAITING)
    app = gang.app
    form(ctx, app, gang.spec)
    if app.gang:
        app.gang.pod_group = gang.pod_group
    if app.declarer and app.declarer.live:
        # Its pods may be of an earlier stage, and what changed during an eviction was put off.
        ctx.agenda.mark_dirty(app).redeclared = True


def _disband(ctx: Context, gang: Gang, keep: Sequence[GroupSpec] = ()) -> None:
    """Gives up every slot. Bound pods keep their room, and so do the placeholders of the groups to keep."""
    asks.forget(ctx, gang)
    autoscaling.stop_showing(ctx, gang)
    ctx.agenda.timers.cancel(gang)
    for group in gang.groups.values():
        for slot in group.slots:
            slots.dismiss(ctx, slot)
            if (task := slot.placeholder) and (group.spec in keep or (keep and not gang.declared)):
                placeholders.detach(task)
                ctx.agenda.orphans.setdefault(gang.app.key, {})[task] = None
            slots.drop_room(ctx, slot)
        members.dismiss(group)
    gang.dirty.clear()
    gang.troubled.clear()


def _give_up(ctx: Context, gang: Gang) -> None:
    """Before the barrier has opened, a gang that cannot be whole hands back all that it holds."""
    if gang.stage is not Stage.RESERVING:
        return
    gang.move(Stage.WAITING)
    gang.admitted_at = None
    gang.app.tell(ctx.now, "Gave its room back, and waits to be admitted whole.")
    asks.withdraw(ctx, gang)
    gang.unready.clear()
    for slot in gang.slots:
        slots.drop_room(ctx, slot)
        placeholders.reset(ctx, slot)
    if not gang.app.has_bound_pod:
        ctx.ledger.stop(gang.app)
    ctx.agenda.mark_dirty(gang.app)


def _recover(ctx: Context, gang: Gang, tasks: Iterable[Task]) -> bool:
    """Takes up a gang that was admitted before this start, and tells whether it was running."""
    for task in tasks:
        if task.live and task.allocation and task.group and task.bound_in_gang and task.step >= Step.BINDING:
            admitted_at = task.pod.admitted_at
            if admitted_at is not None and not gang.declared:
                # What its owner has added was admitted later.
                admitted_at = max(other.pod.admitted_at or 0 for other in gang.app.tasks)
            gang.admitted_at = task.allocation.since if admitted_at is None else admitted_at
            autoscaling.stop_showing(ctx, gang)
            for name, group in gang.groups.items():
                group.complete = name not in gang.app.checkpoint.incomplete
            _run(ctx, gang, Stage.RECOVERING)
            for slot in gang.slots:
                if slot.state is SlotState.HELD and slot.group.complete:
                    slot.move(SlotState.REPLACING)
            return True
    if gang.stage is Stage.WAITING and any(slot.allocation for slot in gang.dirty):
        admit(ctx, gang)
        ctx.ledger.start(gang.app, ctx.now)
        gang.dirty.update(dict.fromkeys(gang.slots))
    return False


def _held_up(ctx: Context, gang: Gang) -> bool:
    """Whether a hold, a refusal or one of its pods keeps a gang that has not started out of line."""
    if problem := namespace_quota.problem(ctx, gang):
        pods.refuse(ctx, gang, problem)
    if refusal := gang.refusal:
        gang.refusal, retry_at = refusal.timed(ctx.now)
        if refusal.retry_at is None:
            problem = refusal.problem
            gang.app.tell(ctx.now, problem.message)
            placeholders.retry_later(ctx, gang, retry_at)
            if gang.running:
                ctx.outbox.append(Notice(gang.app.first_pod, problem.reason, problem.message, warning=True))
        if retry_at > ctx.now:
            ctx.agenda.timers.at(retry_at, gang)
    if gang.running:
        return False
    gang.obstacle = members.obstacle(ctx, gang)
    refused = gang.refusal and gang.refusal.pending(ctx.now)
    lacks_members = gang.missing and (gang.pod_group or losses.stranded(ctx.registry, gang))
    return bool(gang.app.hold or gang.obstacle or lacks_members or refused)


def _wait(ctx: Context, gang: Gang, news: News) -> None:
    # After a restart the clock goes on, but the gang is tried once more before it runs out.
    ask = ctx.backlog.asks.get(gang)
    if gang.turn_at is not None and gang.spec.style and ask and gang.tried:
        if ctx.now < (due := gang.turn_at + gang.spec.timeout):
            ctx.agenda.timers.at(due, gang)
        elif ask.nominated:
            # Else its victims would have gone in vain.
            ctx.agenda.timers.at(ctx.now + _NOMINATED_PAUSE, gang)
        elif ask.status is not Status.IDLE and not ask.within_quota(ask.charge):
            # Others have filled its quota since, so its turn is yet to come.
            gang.turn_at = None
            ctx.backlog.wake(ctx.backlog.lane_of[ask])
        else:
            _time_out(ctx, gang)
            return
    if batches := gang.batches():
        revision = gang.revision
        _ask(ctx, gang, batches, news)
        autoscaling.show(ctx, gang)
        if gang.revision != revision:
            _ask(ctx, gang, gang.batches(), News())
    else:
        admit(ctx, gang)
        _run(ctx, gang, Stage.RUNNING)


def _ask(ctx: Context, gang: Gang, batches: list[Batch], news: News, kind: Kind | None = None) -> None:
    if gang.admitted or ctx.now >= gang.gathered_at:
        for group in gang.groups.values():
            placeholders.preview(ctx, group)
    elif gang.missing:
        ctx.agenda.timers.at(gang.gathered_at, gang)
    if restarting := ctx.now < gang.restarts_by:
        ctx.agenda.timers.at(gang.restarts_by, gang)
    kind = kind or (Kind.REST_OF_GANG if gang.admitted or restarting else Kind.GANG)
    replaces = slots.to_give_up(need.slot for need, _, _ in batches)
    if news.rerouted:
        ctx.backlog.put(gang, gang.app, next(ctx.registry.serial), kind, batches, replaces)
    else:
        ctx.backlog.update(gang, next(ctx.registry.serial), kind, batches, replaces)


def _reconcile_slots(ctx: Context, gang: Gang, news: News) -> None:
    left = namespace_quota.for_placeholders(ctx, gang) if gang.missing else None
    short = False
    slots.follow_growth(ctx, gang)
    autoscaling.show_addition(ctx, gang)
    dirty, gang.dirty = (slot for slot in gang.dirty if not slot.prospective), {}
    for slot in islice(dirty, _MOST_AT_ONCE if gang.stage is Stage.RUNNING else None):
        if slots.reconcile(ctx, slot, left):
            slots.stop_asking(ctx, slot)
        elif gang.stage is Stage.RESERVING:
            if slot.allocation:
                slots.drop_room(ctx, slot, moving=True)
            short = True
        elif gang.stage is Stage.RUNNING or slot.allocation or not slot.keeps_room:
            slots.ask_for_room(ctx, slot)
        if gang.running:
            losses.follow(ctx.registry, slot, ctx.now)
    for slot in dirty:
        ctx.agenda.mark_slot(slot)
    unmade = [batch for group in gang.groups.values() for batch in group.unmade_batch()]
    if gang.stage is Stage.RECOVERING:
        unmade = unmade if ctx.now < gang.expires_at else _owed_unmade(ctx, gang)
        lacking = [slot for slot in gang.lacking() if not (slot.member and slot.member.backing_off(ctx.now))]
    elif gang.stage is Stage.RUNNING:
        if len(gang.mending) == 1 and not losses.lockstep(ctx.registry, gang):
            _mend_singly(ctx, gang)
        lacking = list(gang.mending | dict.fromkeys(slots.follow_growth(ctx, gang)))
        unmade = _owed_unmade(ctx, gang) if gang.mending else []
        for group in gang.groups.values():
            slots.top_up(ctx, group)
    else:
        lacking = gang.lacking() if short or unmade or ctx.backlog.in_line(gang) else []
    if lacking or unmade:
        _ask(ctx, gang, [*(Batch(slot.need) for slot in lacking), *unmade], news)
        return
    if not gang.app.hold and resizing.stands(ctx, gang, news):
        return
    if gang.stage is Stage.RUNNING and not gang.app.hold and (added := resizing.addition(ctx, gang)):
        _ask(ctx, gang, added, news, Kind.ADDITION)
        return
    asks.withdraw(ctx, gang)
    if gang.stage is Stage.RECOVERING:
        cannot_complete(ctx, gang)
    elif gang.stage is Stage.RESERVING and not (gang.unready or gang.dirty):
        _open_barrier(ctx, gang)


def _open_barrier(ctx: Context, gang: Gang) -> None:
    """Unless room has gone bad since its slot was ready, as when another scheduler has bound a pod there."""
    for slot in gang.slots:
        if slot.allocation and not slot.allocation.task and not binding.still_good(ctx, slot.allocation):
            ctx.agenda.mark_slot(slot)
    if not gang.dirty:
        _run(ctx, gang, Stage.RUNNING)


def _owed_unmade(ctx: Context, gang: Gang) -> list[Batch]:
    """The members that a gang which was found running had lost before this start."""
    owed = (group for group in gang.groups.values() if group.unmade and losses.owed(ctx.registry, group))
    return [batch for group in owed for batch in group.unmade_batch()]


def _mend_singly(ctx: Context, gang: Gang) -> None:
    for slot in list(gang.mending):
        slots.ask_alone(ctx, slot)


def _run(ctx: Context, gang: Gang, stage: Stage) -> None:
    gang.move(stage)
    gang.obstacle = gang.refusal = None
    asks.withdraw(ctx, gang)
    ctx.agenda.timers.cancel(gang)
    for slot in gang.slots:
        slot.kept_until = gang.expires_at
        if slot.placeholder and slot.placeholder.pod.created > slot.kept_until:
            # Found at a start, and made after the others expired: it stands for a lost member.
            slot.kept_until = slot.placeholder.pod.created + REPAIR
        gang.dirty[slot] = None
    ctx.agenda.mark_dirty(gang.app, (task for task in gang.app.tasks if not (task.slot or task.pod.node)))


def _time_out(ctx: Context, gang: Gang) -> None:
    app = gang.app
    message = f"Gang {app.name} found no room within {gang.spec.timeout:g} s of its turn"
    _disband(ctx, gang)
    gang.move(Stage.DISSOLVED)
    if gang.spec.style is Style.SOFT:
        message += ", so its pods are scheduled singly (gangSchedulingStyle Soft)."
        ctx.outbox.append(Notice(app.first_pod, TIMEOUT_REASON, message, warning=True))
        ctx.agenda.mark_dirty(app, app.tasks)
    else:
        message += " (gangSchedulingStyle Hard)."
        app.failed = True
        story.failing(app, message)
        for task in [task for task in app.tasks if task.step < Step.BINDING]:
            task.removed_at = ctx.now
            ctx.outbox.append(Fail(task.pod, TIMEOUT_REASON, message))
            pods.leave(ctx, task)
    app.tell(ctx.now, message)
