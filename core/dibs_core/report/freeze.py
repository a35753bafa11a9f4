"""Makes rows of the core's live records."""

from collections.abc import Iterator

from dibs_core.backlog.backlog import Backlog
from dibs_core.model.application import GIVEN_UP, Allocation, Application, Group, Step, Task
from dibs_core.model.states import SlotState, Stage
from dibs_core.queues.quota import Accounts
from dibs_core.queues.tree import Queue
from dibs_core.records import Fate, Pod, Shape
from dibs_core.report.rows import (
    AllocationRow,
    AppDetail,
    AppRow,
    AppState,
    GroupRow,
    Occupant,
    PodRow,
    PodState,
    Run,
    UsageRow,
)
from dibs_core.words import listing

_STAGES = {Stage.RESERVING: AppState.RESERVING, Stage.EVICTED: AppState.EVICTED}
_GROUP = "group "


def run(app: Application) -> Run:
    return Run(app.key, app.arrival, app.name)


def application(app: Application) -> AppRow:
    setback = app.journal.setback if app.journal and app.tasks else None
    return AppRow(
        run(app),
        _state(app),
        app.queue,
        app.routing_pod.queue,
        app.routing_pod.user,
        app.rejection,
        pods=len(app.tasks),
        dissolved=app.gang is not None and app.gang.stage is Stage.DISSOLVED,
        created=app.submitted,
        started=app.started_at,
        ended=app.ended_at,
        story=app.story,
        first_pod=app.first_pod,
        outcome=app.ending.fate if app.ending and not app.tasks else None,
        cause=setback.cause if setback else "" if app.tasks else _cause(app),
        control=(app.hold or app.control) if app.tasks else None,
        lost=tuple(setback.fates.items()) if setback else (),
    )


def _cause(app: Application) -> str:
    if app.ending is None:
        return ""
    fates = app.journal.fates if app.journal else {}
    counts = [f"{fates[fate]:,} {fate.lower()}" for fate in Fate if fate in fates]
    mixed = f" Its pods: {listing(counts, len(Fate))}." if len(counts) > 1 else ""
    return (app.ending.cause + mixed).strip()


def _state(app: Application) -> AppState:
    if app.failed:
        return AppState.FAILED
    if app.ended_at is not None or not app.tasks:
        return AppState.ENDED
    if app.rejection:
        return AppState.REJECTED
    if app.gang and app.gang.stage in _STAGES:
        return _STAGES[app.gang.stage]
    return AppState.RUNNING if app.running else AppState.WAITING


def detail(app: Application) -> AppDetail:
    gang = app.gang
    return AppDetail(
        application(app),
        waiting=tuple(task.pod for task in app.tasks if task.step < Step.BINDING),
        used=tuple(held.shape for held in app.allocations),
        bound=tuple(held.shape for held, task in occupied(app) if not task.pod.placeholder),
        placeholders=sum(_kind(held.task) is Occupant.PLACEHOLDER for held in app.allocations) if gang else 0,
        min_member=sum(group.count for group in gang.spec.groups) if gang else None,
    )


def usage(app: Application, queue: Queue) -> Iterator[UsageRow]:
    """One for each user who pays for some of its room."""
    by_payer: dict[Accounts | None, list[Shape]] = {}
    for held in app.allocations:
        by_payer.setdefault(held.guest or app.payer, []).append(held.shape)
    for payer, used in by_payer.items():
        holders = (account.holder for account in payer.all) if payer else ()
        group = next((name.removeprefix(_GROUP) for name in holders if name.startswith(_GROUP)), None)
        yield UsageRow(run(app), queue, (payer or app.routing_pod).user.name, group, tuple(used))


def occupied(app: Application) -> list[tuple[Allocation, Task]]:
    return [(held, held.task) for held in app.allocations if held.task and held.task.step >= Step.BINDING]


def groups(app: Application) -> list[GroupRow]:
    """Of one that has ended, the pods that came and ran in all."""
    if app.gang and app.tasks:
        return list(map(group, app.gang.groups.values()))
    past = None if app.tasks else app.journal
    return (
        [
            GroupRow(
                spec, past.came[spec.name], min(spec.count, past.ran[spec.name]), 0, past.timed_out[spec.name]
            )
            for spec in past.groups
        ]
        if past
        else []
    )


def group(group: Group) -> GroupRow:
    slots = group.slots
    expired = len(group.kinds.get(GIVEN_UP, ())) + group.unmade
    return GroupRow(
        group.spec,
        arrived=sum(slot.state is SlotState.DONE or slot.member is not None for slot in slots),
        bound=sum(
            slot.state is SlotState.DONE or bool(slot.member and slot.member.step >= Step.BINDING)
            for slot in slots
        ),
        placeholders=sum(slot.placeholder is not None for slot in slots),
        timed_out=expired if group.gang.expired else 0,
    )


def pod(task: Task, backlog: Backlog) -> PodRow:
    app, bound = task.app, task.step >= Step.BINDING
    ask = backlog.asks.get(task) or (backlog.asks.get(app.gang) if app and app.gang else None)
    return PodRow(
        task.pod,
        PodState.TERMINATING if task.leaving else PodState.BOUND if bound else PodState.WAITING,
        task.allocation.node.name if task.allocation and bound else task.pod.node,
        bound,
        first=app is not None and app.first_pod.uid == task.pod.uid,
        replaces_placeholder=bool(task.slot and task.slot.placeholders_made and not task.pod.placeholder),
        preempted=is_preempted(task),
        preempting=ask is not None and ask.nominated,
    )


def is_preempted(task: Task) -> bool:
    return not task.pod.placeholder and (task.removed_at is not None or task.pod.expelled)


def finished(pod: Pod) -> PodRow:
    return PodRow(pod, PodState(pod.outcome.value) if pod.outcome else PodState.ENDED, pod.node)


def allocation(held: Allocation, task: Task | None, backlog: Backlog) -> AllocationRow:
    owner, occupant = run(held.app) if held.app else None, pod(task, backlog) if task else None
    return AllocationRow(held.node.name, held.shape, held.since, _kind(task), owner, occupant)


def _kind(task: Task | None) -> Occupant:
    if task is None or task.pod.placeholder:
        return Occupant.PLACEHOLDER
    return Occupant.FOREIGN if task.pod.application is None else Occupant.POD
