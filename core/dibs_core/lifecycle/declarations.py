"""Which gang an application has, by what its pods and its workload say now."""

from dataclasses import replace
from math import inf

from dibs_core.lifecycle import gangs, resizing, story
from dibs_core.lifecycle.agenda import News
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application, Awaited, Gang
from dibs_core.model.states import Stage
from dibs_core.queues.sources import at_once, gang_of
from dibs_core.records import GangSpec, Pod, Problem, Reason, Source, Workload

OWNER_LAG = 5.0
"""Seconds for which news of an owner may trail its pods."""


def review(ctx: Context, app: Application, news: News) -> None:
    assert app.queue
    speaker = min(
        (task for task in app.tasks if task.pod.gang), key=lambda task: task.precedence, default=None
    )
    own, gang = speaker.pod.gang if speaker else None, app.gang
    workload, infer = ctx.registry.workloads.get(app.key), app.queue.policy.infer_gangs
    present = {task.pod.role for task in app.tasks} if workload else set()
    if gang and gang.running and gang.spec.by_role:
        # A stage that is over does not come back when the pods that followed it have ended.
        present.update(gang.groups)
    spec = gang_of(own, workload, infer, present)
    if spec and speaker and workload and spec.source <= Source.MIN_MEMBER:
        spec = _within_reach(ctx, app, spec, workload, speaker.pod)
    awaited = _awaited(ctx, own, workload, infer, spec)
    if (awaited and awaited.problem) != (app.awaited and app.awaited.problem):
        app.awaited = awaited
        ctx.agenda.mark_dirty(app, app.tasks)
    if awaited:
        # A gang that runs is not undone for want of news. An owner that runs nothing is news.
        unknown = workload is None or workload.problem or workload.roles is None
        spec = gang.spec if gang and gang.running and unknown else None
    elif spec is None and not app.running:
        problems = (task.pod.problem for task in app.tasks)
        if any(problem and problem.reason is Reason.INVALID_TASK_GROUPS for problem in problems):
            # The other pods wait with the one that is wrong, or a part of the gang would start.
            spec = GangSpec(())
    if spec != (gang.spec if gang else None) and not (gang and _outlives(gang, own, spec)):
        if gang and spec and _amendable(gang, spec):
            resizing.amend(ctx, gang, spec)
        else:
            gangs.form(ctx, app, spec, keep=spec.groups if spec else ())
    app.declarer = speaker or (app.declarer if app.gang else None)
    if app.gang:
        _follow_workload(ctx, app.gang, workload, present)
        story.fragile(ctx, app.gang)
    place = _place_in_line(app, workload)
    if place is not None and place < app.created:
        app.created, news.rerouted = place, True
        ctx.agenda.mark_dirty(app, app.tasks)


def _within_reach(ctx: Context, app: Application, spec: GangSpec, workload: Workload, pod: Pod) -> GangSpec:
    """A count that was written down, less the members of the pod's group that its owner will never make."""
    group = next((group for group in spec.groups if group.name == pod.group), None)
    coming = workload.wanted or len(app.tasks)
    if group is None or coming >= group.count or not workload.spent:
        return spec
    # Those that have succeeded have slots of their own, for as long as their pods are there.
    finished = ctx.registry.finished.get(app.key, {}).values()
    succeeded = sum(each.completed and each.controller == pod.controller for each in finished)
    count = succeeded + max(coming, group.count - workload.spent)
    if app.gang and app.gang.running and group.name in app.gang.groups:
        # News of a pod's end and of its owner's count come apart, and a running gang must not shrink between.
        count = max(count, app.gang.groups[group.name].spec.count)
    reachable = replace(group, count=min(count, group.count))
    return replace(spec, groups=tuple(reachable if each is group else each for each in spec.groups))


def _place_in_line(app: Application, workload: Workload | None) -> float | None:
    """A gang whose pods are all made anew keeps the place of its owner."""
    if workload is None:
        return None
    return workload.started if workload.created is None and app.gang else workload.created


def _awaited(
    ctx: Context, own: GangSpec | None, workload: Workload | None, infer: bool, spec: GangSpec | None
) -> Awaited | None:
    """What must be known before any pod may start, lest it be part of a gang."""
    if (
        own is None
        or own.source <= Source.MIN_MEMBER
        or (own.source is Source.INFERRED and not (infer or spec))
    ):
        return None
    if workload and workload.problem:
        return Awaited(workload.problem, inf)
    if spec:
        return None
    until = ctx.now + OWNER_LAG
    if workload and workload.roles is not None:
        if any(role.count for role in workload.roles):
            return None
        message = f"{workload.name} is not known to run any pods yet, so its gang has no size."
    elif own.source is Source.ALL:
        until = inf
        message = (
            "The pod has dibs/min-member: all, but dibs does not know how many pods its owner runs. "
            "Give the annotation a number, or let dibs read the owner's kind."
        )
    elif workload:
        return None
    elif own.source is Source.POD_GROUP:
        until, message = inf, "The pod's PodGroup has not been seen yet."
    else:
        message = "The pod's owner, which says what its gang is, has not been seen yet."
    return Awaited(Problem(Reason.WAITING_FOR_MEMBERS, message), until)


def _outlives(gang: Gang, own: GangSpec | None, spec: GangSpec | None) -> bool:
    """A gang outlives the pod that declared it."""
    if gang.stage is Stage.EVICTED:
        return True
    if own or spec or gang.running:
        return not (own or spec)
    # While the declaring pod is being replaced, the other members must not start singly.
    app = gang.app
    gone = app.declarer is not None and not app.declarer.live
    return gone and gang.stage is not Stage.DISSOLVED and any(gang.group_of(t.pod) for t in app.tasks)


def _amendable(gang: Gang, spec: GangSpec) -> bool:
    """Whether it is the same gang, with other counts and sizes or, while it runs, in its next stage."""
    old = gang.spec
    same_groups = gang.groups.keys() == {group.name for group in spec.groups}
    return (
        Source.TASK_GROUPS is not spec.source is old.source
        and (spec.by_role, spec.policy) == (old.by_role, old.policy)
        and (same_groups or gang.running or gang.stage is Stage.DISSOLVED)
    )


def _follow_workload(ctx: Context, gang: Gang, workload: Workload | None, present: set[str | None]) -> None:
    roles, source = workload.roles if workload else None, gang.spec.source
    gang.pod_group = workload if source is Source.POD_GROUP and roles is None else None
    gang.owner_runs = None
    gang.wanted = sum(role.count for role in at_once(roles, present)) if roles else 0
    # An id that a user has given may span several owners.
    counted = source is Source.MIN_MEMBER and roles is not None and gang.app.name != gang.app.key[1]
    if counted and gang.wanted < gang.spec.size:
        gang.owner_runs = gang.wanted
        for slot in (slot for group in gang.groups.values() for slot in group.open):
            ctx.agenda.mark_slot(slot)
