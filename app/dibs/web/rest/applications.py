"""YuniKorn's App, with its requests and allocations."""

from collections.abc import Iterable, Iterator, Mapping

from dibs.web.pace import Steps
from dibs.web.rest.encoding import PARTITION, Object, filled, lazily, nanoseconds, resources
from dibs.web.views.amounts import total
from dibs.web.views.nodes import earmarks
from dibs.web.views.waits import Waits
from dibs_core.records import Pod
from dibs_core.report.rows import AllocationRow, AppRow, AppState, GroupRow, PodRow, Run
from dibs_core.report.views import Views
from dibs_shim.rules.traits import traits_of

ACTIVE_STATES = ("new", "accepted", "running", "completing", "failing", "resuming")
IDLE_PRIORITY = -(2**31)

_MOST_EXPLAINED = 200


def yunikorn_state(app: AppRow) -> str:
    match app.state:
        case AppState.REJECTED:
            return "Rejected"
        case AppState.FAILED:
            return "Failing" if app.ended is None else "Failed"
        case AppState.ENDED:
            return "Completing" if app.ended is None else "Completed"
    if app.queue is None:
        return "New"
    if app.dissolved and not app.running:
        return "Resuming"
    return "Running" if app.running and app.state is not AppState.RESERVING else "Accepted"


def reservations(views: Views, now: float) -> Steps[dict[str, list[str]]]:
    """By application, the pod for which room is earmarked."""
    found: dict[str, list[str]] = {}
    for marks in (yield from earmarks(views, now)).values():
        found |= {str(mark.run): [mark.pod_uid] for mark in marks}
        yield
    return found


def allocation_logs(views: Views, run: Run, waits: Waits, now: float) -> Steps[dict[str, Object]]:
    """By the pod's uid."""
    logs = {}
    detail = views.detail(run)
    for pod in detail.waiting[:_MOST_EXPLAINED] if detail else ():
        if wait := waits.of_pod(pod.uid, in_a_list=True):
            logs[pod.uid] = {"message": wait.message, "lastOccurrence": nanoseconds(now), "count": 1}
        yield from waits.pause()
    return logs


def application(
    views: Views, run: Run, reserved: Mapping[str, list[str]], logs: Mapping[str, Object]
) -> Object | None:
    detail = views.detail(run)
    if detail is None:
        return None
    app, waiting = detail.app, detail.waiting
    state, kept = yunikorn_state(app), None if app.ended else reserved.get(str(run))
    return {
        "applicationID": run.key[1],
        "partition": PARTITION,
        "queueName": app.queue.path if app.queue else app.requested_queue,
    } | filled(
        usedResource=resources(total(detail.bound)),
        pendingResource=resources(total(pod.shape for pod in waiting)),
        submissionTime=nanoseconds(app.created),
        startTime=nanoseconds(app.started) // 10**6,
        finishedTime=nanoseconds(app.ended),
        applicationState=state,
        user=app.user.name,
        groups=app.user.groups,
        rejectedMessage=app.rejection and app.rejection.message,
        stateLog=_state_log(app, state),
        placeholderData=[_placeholder_data(group) for group in views.groups(run)],
        hasReserved=bool(kept),
        reservations=kept,
        maxRequestPriority=max((pod.priority for pod in waiting), default=IDLE_PRIORITY),
        requests=lazily(_request(row, logs) for pod in waiting if (row := views.pod(pod.uid))),
        allocations=lazily(allocation(*pair) for pair in occupants(views.allocations_of(run))),
    )


def occupants(allocations: Iterable[AllocationRow]) -> Iterator[tuple[AllocationRow, PodRow]]:
    """Those with a pod that is bound, or being bound."""
    return ((held, held.occupant) for held in allocations if held.occupant and held.occupant.bound)


def allocation(held: AllocationRow, row: PodRow) -> Object:
    requested, allocated = nanoseconds(row.pod.created), nanoseconds(held.since)
    return _pod_fields(row) | filled(
        nodeId=held.node,
        allocationTime=allocated,
        allocationDelay=max(0, allocated - requested),
        placeholderUsed=row.replaces_placeholder,
        preempted=row.preempted,
    )


def foreign_allocation(held: AllocationRow, pod: Pod) -> Object:
    return {"allocationKey": pod.uid} | filled(
        allocationTime=nanoseconds(held.since),
        nodeId=held.node,
        priority=str(pod.priority),
        resource=resources(pod.shape.size),
        allocationTags=_tags(pod),
    )


def _request(row: PodRow, logs: Mapping[str, Object]) -> Object:
    log = logs.get(row.pod.uid)
    return _pod_fields(row) | filled(allocationLog=log and [log], triggeredPreemption=row.preempting)


def _pod_fields(row: PodRow) -> Object:
    pod = row.pod
    return {"allocationKey": pod.uid} | filled(
        allocationTags=_tags(pod),
        requestTime=nanoseconds(pod.created),
        resource=resources(pod.shape.size),
        priority=str(pod.priority),
        applicationId=pod.application,
        placeholder=pod.placeholder,
        taskGroupName=pod.group,
        originator=row.first,
    )


def _tags(pod: Pod) -> Object:
    labels = {f"kubernetes.io/label/{key}": value for key, value in traits_of(pod.traits).labels.items()}
    return {"kubernetes.io/meta/namespace": pod.namespace, "kubernetes.io/meta/podName": pod.name, **labels}


def _state_log(app: AppRow, state: str) -> list[Object]:
    ran = state not in ("Accepted", "Resuming")
    changes = (
        (app.created, "Rejected" if app.rejection else "Accepted"),
        (app.started if ran else None, "Running"),
        (app.ended, state),
    )
    return [{"time": nanoseconds(time), "applicationState": to} for time, to in changes if time is not None]


def _placeholder_data(group: GroupRow) -> Object:
    return filled(
        taskGroupName=group.spec.name,
        count=group.spec.count,
        minResource=resources(group.spec.shape.size),
        replaced=group.bound,
        timedout=group.timed_out,
    )
