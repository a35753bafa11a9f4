"""Facts about pods. They may come in any order, so they are only booked here, and reconciled in `decide`."""

from collections.abc import Hashable
from dataclasses import replace

from dibs_core.decisions import MARKERS
from dibs_core.lifecycle import asks, binding, markers, outcomes, oversize, placeholders
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application, Gang, Key, Overlay, Step, Task
from dibs_core.model.refusal import Refusal
from dibs_core.model.states import SlotState
from dibs_core.records import GroupSpec, Pod, Problem, Reason, Revision, Source, Workload

_START_SLACK = 2
"""A pod that starts within so many seconds of the decision keeps the end that was planned with."""


def pod_changed(ctx: Context, told: Pod) -> None:
    task = ctx.registry.tasks.get(told.uid)
    pod = _kept_in_place(ctx, task, told)
    relabelled = pod is not told
    if task and (_identity(task.pod) != _identity(pod) or _leaves_unsorted(task, pod)):
        pod_gone(ctx, pod.uid)
        task = None
    if pod.outcome and not pod.placeholder:
        _finished(ctx, task, pod)
        return
    workload = ctx.registry.workloads.get(pod.key) if ctx.registry.workloads else None
    if workload and not pod.placeholder:
        pod = _within(workload, pod)
    if task and task.overlay:
        pod = _overlaid(task.overlay, pod)
    if pod.traits.stateful or pod.uid in ctx.registry.kept:
        pod = _narrowed(ctx, pod)
    if task is None:
        task = _admit(ctx, pod)
        before = replace(pod, node=None, problem=None) if pod.problem and pod.node else pod
    else:
        before, task.pod = task.pod, pod
    task.told = None if told is pod else told
    _count_unreadable(ctx, before, -1)
    _count_unreadable(ctx, pod, 1)
    news = task.step < Step.BINDING or pod.gang != before.gang or pod.group != before.group
    news |= pod.role != before.role or pod.ends_by != before.ends_by or relabelled != task.relabelled
    task.relabelled = relabelled
    if task.live and (pod.leaves_by is not None or pod.outcome):
        leave(ctx, task)
    if pod.outcome:
        binding.vacate(ctx, task)
    elif pod.node:
        news |= _occupy(ctx, task, pod.node)
    if pod.placeholder:
        _placeholder_changed(ctx, task)
        return
    if not task.live and task.allocation and task.allocation.node.lost and not ctx.registry.recovering:
        ctx.agenda.lost_nodes[task.allocation.node] = None
    if (app := task.app) is None or not task.live:
        return
    renamed = pod.node is not None and pod.queue != before.queue
    if app.queue and (renamed or pod.admitted_to not in ("", app.queue.path)) and not app.pinned:
        app.pinned = news = True
    if news:
        if task.revision:
            review_rollout(ctx, task)
        ctx.agenda.mark_dirty(app, (task,)).redeclared |= _redeclares(app, task, before)
        if app.first_pod.uid == pod.uid:
            app.first_pod = pod
            ctx.agenda.unrouted[app] = None


def pod_gone(ctx: Context, uid: str) -> None:
    if key := ctx.registry.finished_keys.pop(uid, None):
        _collected(ctx, key, ctx.registry.finished[key].pop(uid))
        if not ctx.registry.finished[key]:
            del ctx.registry.finished[key]
    if (task := ctx.registry.tasks.pop(uid, None)) is None:
        return
    ctx.registry.kept.pop(uid, None)
    if ctx.registry.stranded:
        _unstrand(ctx, task)
    _count_unreadable(ctx, task.pod, -1)
    if task.live:
        leave(ctx, task)
    ctx.registry.unbound.pop(task, None)
    binding.vacate(ctx, task)
    if task.pod.placeholder:
        _placeholder_gone(ctx, task)
    elif task.app:
        forget_if_unseen(ctx, task.app)


def forget_if_unseen(ctx: Context, app: Application) -> None:
    """A standby never decides, and must not remember every application that it has seen."""
    if app.queue is None and not (app.tasks or app.allocations or app.rejection):
        ctx.agenda.dirty.pop(app, None)
        ctx.agenda.unrouted.pop(app, None)


def prepared(ctx: Context, uid: str, node: str) -> None:
    task = ctx.registry.tasks.get(uid)
    if task and task.app and task.step is Step.PREPARING and _node_of(task) == node:
        task.step = Step.PREPARED
        ctx.agenda.mark_dirty(task.app, (task,))


def bind_failed(ctx: Context, uid: str, node: str, message: str) -> None:
    task = ctx.registry.tasks.get(uid)
    if task is None or task.step in (Step.WAITING, Step.BOUND) or _node_of(task) != node:
        return
    task.step = Step.WAITING
    binding.vacate(ctx, task)
    if task.live and task.app:
        ctx.registry.unbound[task] = None
        problem = Problem(Reason.BIND_REFUSED, f"Pod {task.pod.name} could not be bound to {node}: {message}")
        task.refusal = Refusal(problem, task.refusal.count + 1 if task.refusal else 1)
        if task.pod.placeholder:
            placeholder_refused(ctx, task.app.key, problem.message)
            _placeholder_changed(ctx, task)
        else:
            ctx.agenda.mark_dirty(task.app, (task,))


def placeholder_refused(ctx: Context, key: Key, message: str) -> None:
    gang = ctx.registry.gang(key)
    if gang and not gang.missing:
        placeholders.refused(ctx, gang)
    elif gang:
        message = f"A placeholder of gang {gang.app.name} was refused: {message}"
        refuse(ctx, gang, Problem(Reason.PLACEHOLDER_REFUSED, message))


def refuse(ctx: Context, gang: Gang, problem: Problem) -> None:
    # All placeholders of one attempt are refused together, and count once.
    if not (gang.refusal and gang.refusal.pending(ctx.now)):
        gang.refusal = Refusal(problem, gang.refusal.count + 1 if gang.refusal else 1)
        ctx.agenda.mark_dirty(gang.app)


def previewed(ctx: Context, key: Key, spec: GroupSpec, selector: Hashable) -> None:
    gang = ctx.registry.gang(key)
    if gang and (group := gang.groups.get(spec.name)) and group.spec == spec:
        placeholders.learn(ctx, group, selector, previewed=True)


def leave(ctx: Context, task: Task) -> None:
    """The pod stops being part of its application. Its room stays charged until it is gone."""
    task.live = False
    ctx.registry.unbound.pop(task, None)
    ctx.agenda.timers.cancel(task)
    if (app := task.app) is None or task.pod.placeholder:
        return
    del app.tasks[task]
    if task.revision:
        _leave_revision(ctx, task, task.revision)
    outcomes.pod_left(ctx, app, task)
    asks.forget(ctx, task)
    binding.unprepare(ctx, task)
    if app.gang or declares(task.pod):
        ctx.agenda.mark_dirty(app, (task,)).redeclared |= _redeclares(app, task, task.pod)
    elif app.carriers or app.shared:
        ctx.agenda.mark_dirty(app)
    if not app.gang and app in ctx.agenda.dirty:
        ctx.agenda.dirty[app].tasks.pop(task, None)
    if not app.tasks:
        ctx.registry.strike(app)
        app.cut_short = task.removed_at is not None
        ctx.agenda.mark_dirty(app)
    elif app.first_pod.uid == task.pod.uid and not app.running:
        ctx.agenda.unrouted[app] = None


def review_rollout(ctx: Context, task: Task) -> None:
    if task.revision and rolls_out(ctx, task):
        ctx.agenda.rollouts[task.pod.namespace, task.revision.owner] = None


def rolls_out(ctx: Context, task: Task) -> bool:
    """False if all the pods of its owner are of the newest template, and known to be."""
    assert task.revision
    owner, workload = (task.pod.namespace, task.revision.owner), ctx.registry.workloads.get(task.pod.key)
    outdated = workload and workload.newest and workload.newest != task.revision.hash
    return bool(outdated or task.overlay or len(ctx.registry.revisions[owner]) > 1)


def _leave_revision(ctx: Context, task: Task, revision: Revision) -> None:
    review_rollout(ctx, task)
    owner = task.pod.namespace, revision.owner
    revisions = ctx.registry.revisions[owner]
    del revisions[revision.hash][task]
    if not revisions[revision.hash]:
        del revisions[revision.hash]
    if not revisions:
        del ctx.registry.revisions[owner]
        ctx.agenda.rollouts.pop(owner, None)


def _overlaid(overlay: Overlay, pod: Pod) -> Pod:
    if overlay.problem and not pod.node:
        return replace(pod, gang=None, group=None, role=None, problem=overlay.problem)
    return replace(pod, gang=overlay.gang, group=overlay.group)


def _kept_in_place(ctx: Context, task: Task | None, pod: Pod) -> Pod:
    """New labels move neither a pod that runs nor one that is held. Any other is given back as it is."""
    if task and (task.step >= Step.BINDING or task.pod.placeholder):
        if _identity(task.pod) == _identity(pod):
            return pod
        application, placeholder, group, slot = _identity(task.pod)
        group = group if placeholder else pod.group
        return replace(pod, application=application, placeholder=placeholder, group=group, slot=slot)
    stays_in = pod.checkpoint.application if pod.node or pod.placeholder else ""
    if ctx.registry.holds and pod.application and not (pod.node or stays_in):
        stays_in = _held_in(ctx, task, pod)
    return replace(pod, application=stays_in, placeholder=False, slot=None) if stays_in else pod


def _held_in(ctx: Context, task: Task | None, pod: Pod) -> str:
    """The held application that the pod has tried to leave, by its labels or by dropping its owner."""
    registry = ctx.registry
    if task and task.app and (hold := registry.hold_on(task.app.key)):
        caught = task.app.control is not None or task.pod.controller in hold.uids
        changed = (_identity(pod), pod.controller) != (_identity(task.pod), task.pod.controller)
        if caught and (changed or task.relabelled):
            return hold.name
    if hold := registry.hold_on((pod.namespace, pod.checkpoint.application)):
        return hold.name
    hold = registry.holds.get(pod.uid)
    return hold.name if hold and (hold.name != pod.application or pod.placeholder) else ""


def _leaves_unsorted(task: Task, pod: Pod) -> bool:
    """Whether a rollout's pod begins to terminate before a start has found its queue. It is admitted anew."""
    leaves = task.live and task.revision is not None and pod.leaves_by is not None
    return leaves and task.app is not None and task.app.recovered


def _identity(pod: Pod) -> tuple[str | None, bool, str | None, int | None]:
    return pod.application, pod.placeholder, pod.group if pod.placeholder else None, pod.slot


def declares(pod: Pod) -> bool:
    return pod.gang is not None or (
        pod.problem is not None and pod.problem.reason is Reason.INVALID_TASK_GROUPS
    )


def _redeclares(app: Application, task: Task, before: Pod) -> bool:
    """Whether its coming, changing or going may change the gang. Finding out costs a look at every pod."""
    pod, speaker, gang = task.pod, app.declarer, app.gang
    if gang and gang.spec.by_role and task.live and pod.role and pod.role not in gang.groups:
        return True
    if not (declares(pod) or declares(before)):
        return False
    if pod.gang is None:
        return True
    if (
        pod.gang.source is Source.INFERRED
        and app.queue
        and not (app.queue.policy.infer_gangs or gang or app.awaited)
    ):
        return False
    if speaker is None or not speaker.live:
        return True
    return pod.gang != before.gang if speaker is task else task.precedence < speaker.precedence


def _within(workload: Workload, pod: Pod) -> Pod:
    deadlines = [time for key in (None, pod.controller) if (time := workload.deadlines.get(key)) is not None]
    queue, ends_by = pod.queue or workload.queue, min(deadlines) + pod.grace if deadlines else None
    return pod if (queue, ends_by) == (pod.queue, pod.ends_by) else replace(pod, queue=queue, ends_by=ends_by)


def _narrowed(ctx: Context, pod: Pod) -> Pod:
    rules = ctx.world.rules
    if pod.node or not rules.alternatives(pod.shape, pod.traits):
        ctx.registry.kept.pop(pod.uid, None)
    elif kept := ctx.registry.kept.setdefault(pod.uid, ()):
        return replace(pod, traits=rules.narrowed(pod.shape, pod.traits, kept))
    return pod


def _node_of(task: Task) -> str | None:
    allocation = task.allocation or (task.slot.allocation if task.slot else None)
    return allocation.node.name if allocation else None


def _admit(ctx: Context, pod: Pod) -> Task:
    task = ctx.registry.tasks[pod.uid] = Task(
        pod, next(ctx.registry.serial), oversized=pod.checkpoint.oversized, moved_at=pod.checkpoint.moved_at
    )
    if pod.application is None:
        return task
    ctx.registry.unbound[task] = None
    if pod.placeholder:
        ctx.registry.placeholders[placeholders.name_of(pod)] = task
        return task
    key = (pod.namespace, pod.application)
    app = ctx.registry.apps.get(key)
    # A rollout's pod that is found terminating may be in another queue than the pods that live.
    if app is None or (pod.revision and pod.leaves_by is not None):
        app = Application(key, task.arrival, pod.created, pod.created, pod, pod, ctx.registry.recovering)
        ctx.registry.enter(app)
        ctx.agenda.unrouted[app] = None
    elif pod.created < app.first_pod.created:
        app.created, app.submitted = min(app.created, pod.created), min(app.submitted, pod.created)
        app.first_pod = pod
        ctx.agenda.unrouted[app] = None
    if pod.node and ctx.registry.recovering:
        app.newly_submitted = False
    task.app = app
    app.tasks[task] = None
    if pod.revision:
        task.revision = pod.revision
        revisions = ctx.registry.revisions.setdefault((pod.namespace, pod.revision.owner), {})
        revisions.setdefault(pod.revision.hash, {})[task] = None
    return task


def _finished(ctx: Context, task: Task | None, pod: Pod) -> None:
    if task:
        _count_unreadable(ctx, task.pod, -1)
        task.pod = replace(pod, problem=None) if pod.problem else pod
        pod_gone(ctx, pod.uid)
    if pod.application is not None:
        key = ctx.registry.finished_keys.setdefault(pod.uid, (pod.namespace, pod.application))
        ctx.registry.finished.setdefault(key, {})[pod.uid] = pod


def _unstrand(ctx: Context, task: Task) -> None:
    key, stranded = task.pod.key, ctx.registry.stranded
    if task in stranded.get(key, ()):
        del stranded[key][task]
        if not stranded[key]:
            del stranded[key]
        if key in ctx.registry.apps:
            ctx.agenda.mark_dirty(ctx.registry.apps[key])


def _collected(ctx: Context, key: Key, pod: Pod) -> None:
    gang = ctx.registry.gang(key)
    group = gang.group_of(pod) if gang and pod.completed else None
    if group and group.collected < sum(slot.state is SlotState.DONE for slot in group.slots):
        group.collected += 1
        ctx.agenda.mark_dirty(group.gang.app)


def _occupy(ctx: Context, task: Task, node: str) -> bool:
    """Charges a bound pod at its real size. Tells whether that is news to its application."""
    pod, allocation = task.pod, task.allocation
    expected = allocation is not None and allocation.node.name == node
    if not expected:
        binding.unprepare(ctx, task)
        binding.vacate(ctx, task)
    task.step, task.refusal = Step.BOUND, None
    if task.slot and task.slot.member is task:
        task.slot.move(SlotState.HELD)
    ctx.registry.unbound.pop(task, None)
    if allocation is None or not expected:
        times = (pod.started, pod.admitted_at, pod.created)
        since = next(time for time in times if time is not None)
        ctx.ledger.charge(
            ctx.world.nodes.named(node), pod.shape, pod.traits, task, since, not pod.placeholder
        )
        ctx.ledger.changes.replan = True
        # It may be the work of an earlier leader, or of the scheduler that dibs took over from.
        task.bound_in_gang = not pod.placeholder and (pod.admitted_at is not None or ctx.registry.recovering)
        if task.app and not task.app.running:
            ctx.agenda.unrouted[task.app] = None
        return True
    charged = allocation.charge
    if pod.placeholder and allocation.slot:
        ctx.ledger.reshape_around(allocation, allocation.shape, allocation.traits)
    else:
        ctx.ledger.reshape(allocation, pod.shape, pod.traits)
    late = pod.started is not None and pod.started > allocation.since + _START_SLACK
    ctx.ledger.retime(allocation, pod.started if late else None)
    resized = allocation.charge is not charged and allocation.charge != charged
    return resized and oversize.resized(ctx, task, allocation, charged)


def _count_unreadable(ctx: Context, pod: Pod, step: int) -> None:
    if pod.node and pod.problem:
        node = ctx.world.nodes.named(pod.node)
        node.unreadable += step
        ctx.world.nodes.refilter(node)
        ctx.ledger.changes.freed[node] = ctx.ledger.changes.grown[node] = None


def _placeholder_changed(ctx: Context, task: Task) -> None:
    key = placeholders.name_of(task.pod)[0]
    if task.pod.group == MARKERS:
        markers.arrived(ctx, task)
    elif task.slot:
        ctx.agenda.mark_slot(task.slot)
    elif task.removed_at is None:
        ctx.agenda.orphans.setdefault(key, {})[task] = None
        if key in ctx.registry.apps:
            ctx.agenda.mark_dirty(ctx.registry.apps[key])


def _placeholder_gone(ctx: Context, task: Task) -> None:
    name = key, group, index = placeholders.name_of(task.pod)
    if ctx.registry.placeholders.get(name) is task:
        del ctx.registry.placeholders[name]
    if group == MARKERS:
        markers.gone(ctx, task)
    if key in ctx.agenda.orphans:
        ctx.agenda.orphans[key].pop(task, None)
        if not ctx.agenda.orphans[key]:
            del ctx.agenda.orphans[key]
    if task.slot:
        ctx.agenda.mark_slot(task.slot)
    elif (gang := ctx.registry.gang(key)) and (slot := gang.slot_named(group, index)):
        ctx.agenda.mark_slot(slot)
