"""Keeps the status of PodGroups up to date. Some operators make no pod until Volcano's says `Inqueue`."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from typing import Any, NamedTuple

import structlog

from dibs_core.decisions import Evict
from dibs_core.records import Progress
from dibs_core.scheduler import Scheduler
from dibs_shim.api.client import MERGE_PATCH, STRATEGIC_PATCH, Client
from dibs_shim.api.times import timestamp
from dibs_shim.clock import clock
from dibs_shim.objects import names
from dibs_shim.workloads.readers.podgroups import NATIVE, VOLCANO, GroupStatus, NativeStatus
from dibs_shim.workloads.tracker import Address, Tracker

log = structlog.get_logger()

_SHARE = 0.02
"""Of the CPU."""
_LEAST_REST, _LONGEST_REST = 0.25, 10
_SLICE = 0.01
_AT_ONCE = 16
_PATIENCE = 1
_REPEAT_SECONDS = 30
"""Before the same status is sent again: it was refused, or another controller has its own view."""


class GroupCondition(NamedTuple):
    type: str
    status: str
    reason: str
    message: str


_SCHEDULED, _DISRUPTED = "PodGroupInitiallyScheduled", "DisruptionTarget"
_WAITS = GroupCondition(_SCHEDULED, "False", "Unschedulable", "The conditions of its pods say why it waits.")
_STARTED = GroupCondition(_SCHEDULED, "True", "Scheduled", "Enough of its pods have been bound.")
_PREEMPTED = GroupCondition(_DISRUPTED, "True", "PreemptionByScheduler", "It makes room for other work.")
_RESUMED = GroupCondition(_DISRUPTED, "False", "Scheduled", "It has started again.")

_Change = GroupStatus | tuple[GroupCondition, ...]


def conditions_due(
    shown: NativeStatus, apps: Collection[Progress], was_preempted: bool = False
) -> tuple[GroupCondition, ...]:
    """Those that Kubernetes' own PodGroup lacks. Once it has been scheduled, it says so for good."""
    said = {condition.type: condition.status for condition in shown.conditions}
    started = status_of(False, 0, apps).phase in ("Running", "Finished")
    due = []
    if started:
        due.append(_STARTED)
    elif _SCHEDULED not in said and any(app.pending and not app.admitted for app in apps):
        due.append(_WAITS)
    if was_preempted or any(app.preempted for app in apps):
        due.append(_PREEMPTED)
    elif started and _DISRUPTED in said:
        due.append(_RESUMED)
    return tuple(condition for condition in due if said.get(condition.type) != condition.status)


def _spelled(change: _Change) -> dict[str, Any]:
    if isinstance(change, GroupStatus):
        return change.as_data()
    since = {"lastTransitionTime": timestamp(clock.now())}
    return {"conditions": [condition._asdict() | since for condition in change]}


def status_of(volcano: bool, least: int, apps: Collection[Progress]) -> GroupStatus:
    """Of a group with a `minMember` of `least`, whose pods are in these applications."""
    bound, admitted = sum(app.bound for app in apps), any(app.admitted for app in apps)
    succeeded, failed = sum(app.succeeded for app in apps), sum(app.failed for app in apps)
    pending, members = any(app.pending for app in apps), sum(app.members for app in apps)
    if bound and (bound + succeeded >= members or (succeeded and not pending)):
        phase = "Running"
    elif pending or bound or not (succeeded or failed):
        # Back at Pending, Volcano's operators would stop making the members that the gang waits for.
        phase = "Inqueue" if volcano else "Scheduling" if admitted else "Pending"
    else:
        phase = "Completed" if volcano else "Failed" if failed and succeeded < max(least, 1) else "Finished"
    return GroupStatus(phase=phase, running=bound, succeeded=succeeded, failed=failed)


class PodGroups:
    def __init__(
        self,
        api: Client,
        scheduler: Scheduler,
        tracker: Tracker,
        scheduler_names: Collection[str],
        decided: Callable[[], Awaitable[None]],
    ) -> None:
        self._api = api
        self._scheduler = scheduler
        self._tracker = tracker
        self._as_volcano = names.VOLCANO in scheduler_names
        self._decided = decided
        self._sent: dict[str, tuple[_Change, float]] = {}
        """By uid, with when it may be sent again."""
        self._patches: dict[asyncio.Task[None], str] = {}
        """Those under way, with their namespaces."""
        self._preempted: set[Address] = set()
        """The groups that do not say so yet. Their pods can be gone before the next sweep."""

    def evicting(self, decision: Evict) -> None:
        for key in {pods[0].key for pods in decision.victims}:
            groups = [group for group in self._tracker.groups_of(key) if group[0] is NATIVE]
            if groups and self._scheduler.progress(*key).preempted:
                self._preempted.update(groups)

    async def run(self) -> None:
        seen, rest = None, _LEAST_REST
        async with asyncio.TaskGroup() as tasks:
            while True:
                await asyncio.sleep(rest)
                state = self._scheduler.revision, self._tracker.group_changes
                if self._tracker.groups and state != seen:
                    settled, spent = await self._sweep(tasks)
                    seen = state if settled else None
                    rest = min(max(spent / _SHARE, _LEAST_REST), _LONGEST_REST)

    async def _sweep(self, tasks: asyncio.TaskGroup) -> tuple[bool, float]:
        """Returns whether every status was right, and the CPU time that it took."""
        now, settled, spent = time.monotonic(), True, 0.0
        self._sent = {uid: sent for uid, sent in self._sent.items() if sent[1] > now}
        self._preempted = {group for group in self._preempted if group in self._tracker.groups}
        todo = list(self._tracker.groups)
        while todo:
            await asyncio.sleep(0)
            await self._decided()
            began, slow = time.thread_time(), set(self._patches.values())
            patches: list[asyncio.Task[None]] = []
            while todo and len(patches) < _AT_ONCE and time.thread_time() < began + _SLICE:
                if status := self._news(address := todo.pop()):
                    settled, uid = False, self._tracker.owner(address).uid
                    if address[1] not in slow and (uid not in self._sent or self._sent[uid][0] != status):
                        patches.append(patch := tasks.create_task(self._write(address, uid, status)))
                        self._patches[patch] = address[1]
                        patch.add_done_callback(self._patches.pop)
            spent += time.thread_time() - began
            if patches:
                await asyncio.wait(patches, timeout=_PATIENCE)
        return settled, spent

    def _news(self, address: Address) -> _Change | None:
        if (shown := self._tracker.groups.get(address)) is None:
            return None
        volcano = address[0] is VOLCANO
        apps = [self._scheduler.progress(*key) for key in self._tracker.members(address)]
        if isinstance(shown, NativeStatus):
            due = conditions_due(shown, apps, address in self._preempted)
            if _PREEMPTED not in due:
                self._preempted.discard(address)
            return due
        if apps:
            status = status_of(volcano, self._tracker.owner(address).reading.min_member or 0, apps)
            return None if status == shown else status
        # A group does not say which scheduler it is for.
        if volcano and self._as_volcano and shown.phase in ("", "Pending"):
            return GroupStatus(phase="Inqueue")
        return None

    async def _write(self, address: Address, uid: str, status: _Change) -> None:
        kind, namespace, name = address
        path = f"{kind.api}/namespaces/{namespace}/{kind.name}/{name}"
        if kind is not VOLCANO:
            path += "/status"
        body = {"metadata": {"uid": uid}, "status": _spelled(status)}
        # Only a strategic merge leaves the other conditions alone, and custom kinds take none.
        patch_type = STRATEGIC_PATCH if kind is NATIVE else MERGE_PATCH
        reply = await self._api.send("PATCH", path, body, content_type=patch_type, background=True)
        self._sent[uid] = status, time.monotonic() + (_REPEAT_SECONDS if reply.definite else _PATIENCE)
        if reply.definite and not reply.ok and reply.status not in (404, 409):
            log.warning("a PodGroup's status was refused", name=f"{namespace}/{name}", error=reply.message)
