"""Keeps `PodScheduled` and `nominatedNodeName` up to date, in the time that binds leave over."""

import asyncio
import time
from collections import OrderedDict, deque
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from math import inf
from typing import NamedTuple

import structlog

from dibs_core.records import Pod, Reason
from dibs_core.report.wait import Wait
from dibs_shim.api import pods
from dibs_shim.api.client import STRATEGIC_PATCH, Client, wait_for
from dibs_shim.api.times import timestamp
from dibs_shim.clock import clock
from dibs_shim.objects.models.base import Metadata
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.recovery.keeper import Keeper
from dibs_shim.workloads.pod import OUTCOMES
from dibs_shim.writes.events import Events

log = structlog.get_logger()

_ORDINARY = (
    Reason.WAITING_IN_QUEUE,
    Reason.QUOTA_EXCEEDED,
    Reason.WAITING_FOR_VOLUMES,
    Reason.WAITING_FOR_DEVICES,
    Reason.SUPERSEDED,
    Reason.HELD,
)
_SHARE, _BUSY_SHARE = 0.2, 0.02
"""Of the CPU, for working out explanations: on a quiet cluster, and while binds are queueing."""
_ROUND_SECONDS = 0.02
_LEAST_REST, _LONGEST_REST = 0.05, 5
_PATCHES_PER_ROUND = 16
_PATIENCE = 1
"""After so long a round goes on without its patches, and their namespaces sit out until they are answered."""
_REWORDINGS, _REWORDINGS_IN_A_PASS = 50, 8
"""A second. While a pass over the pods may yet find a new reason, few writes may be in its way."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30
"""Between two rewordings for one pod. The pause doubles while they keep coming."""
_NEW_REASON_PAUSE = 1
"""Autoscalers act on the reason and the nominated node, so a new one is never held back for longer."""


@dataclass(slots=True)
class _Shown:
    """What the API says about an unbound pod, and when dibs last looked into it."""

    version: str = ""
    reason: str = ""
    message: str = ""
    node: str | None = None
    cause: object = None
    revision: int = -1
    written: float = 0
    pause: float = 0
    due: float = 0
    until: float = inf
    """When the start in its message will have passed."""

    def reworded_by(self, wait: Wait) -> bool:
        """Whether at most the message differs."""
        return (wait.reason, wait.node) == (self.reason, self.node)


class _Change(NamedTuple):
    pod: Pod
    shown: _Shown
    wait: Wait


class Status:
    def __init__(
        self,
        api: Client,
        keeper: Keeper,
        known: Mapping[str, Pod],
        events: Events,
        scheduler_names: Collection[str],
        busy: Callable[[], bool],
        decided: Callable[[], Awaitable[None]],
    ) -> None:
        self._api = api
        self._keeper = keeper
        self._scheduler = keeper.scheduler
        self._known = known
        self._events = events
        self._names = scheduler_names
        self._busy = busy
        self._decided = decided
        self._shown: dict[str, _Shown] = {}
        self._stale: dict[str, Metadata] = {}
        """The pods that wait no more and are still nominated. Before Kubernetes 1.35 a bind leaves that."""
        self._stirred = asyncio.Event()
        self._new: OrderedDict[str, None] = OrderedDict()
        """The pods that have not been looked into yet, which go first."""
        self._sweep: deque[str] = deque()
        """What is left of one pass over all waiting pods."""
        self._revision = -1
        """The core's, when that pass began."""
        self._due = inf
        """When another pass is needed even if the core does not change."""
        self._rewordings: OrderedDict[str, None] = OrderedDict()
        """The pods of which only the message is out of date, which go last."""
        self._last_rewordings = 0, -inf
        """How many were written together, and when."""
        self._patches: dict[asyncio.Task[None], str] = {}
        """Those under way, with their namespaces."""

    def observe(self, item: PodObject) -> None:
        """Takes note of a pod from the watch."""
        ours, node = item.spec.scheduler_name in self._names, item.status.nominated_node_name or None
        if item.spec.node_name or not ours or item.status.phase in OUTCOMES:
            self.forget(item.metadata.uid)
            if ours and node:
                self._stale[item.metadata.uid] = item.metadata
                self._stirred.set()
            return
        shown = self._shown_of(item.metadata.uid)
        said = ("", "")
        for condition in item.status.conditions:
            if (condition.type, condition.status) == ("PodScheduled", "False"):
                said = (condition.reason, condition.message)
        shown.version = item.metadata.resource_version
        if (*said, node) != (shown.reason, shown.message, shown.node):
            shown.reason, shown.message, shown.node = *said, node
            self._put_off(shown, shown.due)

    def observe_unreadable(self, metadata: Metadata) -> None:
        self._shown_of(metadata.uid).version = metadata.resource_version

    def forget(self, uid: str) -> None:
        self._shown.pop(uid, None)
        self._new.pop(uid, None)
        self._stale.pop(uid, None)
        self._rewordings.pop(uid, None)

    def condition(self, uid: str) -> tuple[str, str]:
        """The reason and the message that the pod has, or empty ones."""
        shown = self._shown.get(uid)
        return (shown.reason, shown.message) if shown else ("", "")

    def stir(self) -> None:
        if self._shown and self._scheduler.revision != self._revision:
            self._stirred.set()

    async def run(self) -> None:
        rest = _LEAST_REST
        async with asyncio.TaskGroup() as tasks:
            while True:
                if not (self._new or self._sweep or self._stale or self._rewordings):
                    await wait_for(self._stirred, self._due - time.monotonic() if self._due < inf else None)
                # Resting first also gives most new pods the time to be bound without a word.
                await asyncio.sleep(rest)
                await self._decided()
                self._stirred.clear()
                rest = await self._round(tasks)
                self.stir()

    def _shown_of(self, uid: str) -> _Shown:
        if uid not in self._shown:
            self._shown[uid], self._new[uid] = _Shown(), None
            self._stirred.set()
        return self._shown[uid]

    def _put_off(self, shown: _Shown, due: float) -> None:
        shown.revision, shown.due = -1, due
        self._due = min(self._due, due)
        self._stirred.set()

    def _next_pods(self, now: float) -> Iterator[str]:
        while self._new:
            yield self._new.popitem(last=False)[0]
        if not self._sweep and (self._revision != self._scheduler.revision or self._due <= now):
            self._sweep, self._revision, self._due = deque(self._shown), self._scheduler.revision, inf
        while self._sweep:
            yield self._sweep.popleft()

    def _look(self, uid: str, slow: Collection[str], now: float, anyway: bool = False) -> _Change | None:
        """What to write for the pod, if it is time to look into it."""
        shown, pod, revision = self._shown.get(uid), self._known.get(uid), self._scheduler.revision
        if shown is None or pod is None:
            return None
        wait = None
        if anyway or (shown.revision != revision and shown.due <= now) or shown.until <= now:
            if pod.namespace in slow:
                shown.revision, shown.due = -1, now + _PATIENCE
            else:
                wait = self._news(pod, shown, now)
        self._due = min(self._due, shown.until if shown.revision == revision else shown.due)
        return _Change(pod, shown, wait) if wait else None

    def _urgent(self, slow: Collection[str], now: float) -> dict[str, _Change]:
        """The next new reasons and nominations. Rewordings that turn up on the way are put in line."""
        changes: dict[str, _Change] = {}
        stop_at = time.thread_time() + _ROUND_SECONDS
        for uid in self._next_pods(now):
            change = self._look(uid, slow, now)
            if change and change.shown.reworded_by(change.wait):
                self._rewordings.setdefault(uid)
            elif change:
                changes[uid] = change
                self._rewordings.pop(uid, None)
            if len(changes) == _PATCHES_PER_ROUND or time.thread_time() > stop_at:
                break
        return changes

    def _reworded(self, slow: Collection[str], now: float) -> dict[str, _Change]:
        """The rewordings whose turn has come, as they read now."""
        changes: dict[str, _Change] = {}
        count, time_of_last = self._last_rewordings
        rate = _REWORDINGS_IN_A_PASS if self._sweep else _REWORDINGS
        if now < time_of_last + count / rate:
            return changes
        stop_at = time.thread_time() + _ROUND_SECONDS
        while self._rewordings and len(changes) < _PATCHES_PER_ROUND and time.thread_time() <= stop_at:
            uid, _ = self._rewordings.popitem(last=False)
            if change := self._look(uid, slow, now, anyway=True):
                changes[uid] = change
        self._last_rewordings = len(changes), now
        return changes

    async def _round(self, tasks: asyncio.TaskGroup) -> float:
        """Looks into the next few pods, and returns how long to rest."""
        began, now = time.thread_time(), time.monotonic()
        slow = set(self._patches.values())
        changes = self._urgent(slow, now)
        more_is_urgent = len(changes) == _PATCHES_PER_ROUND
        if not more_is_urgent:
            changes |= self._reworded(slow, now)
        spent = time.thread_time() - began
        stale = list(
            islice((pod for pod in self._stale.values() if pod.namespace not in slow), _PATCHES_PER_ROUND)
        )
        patches = {
            tasks.create_task(self._write(*change)): change.pod.namespace for change in changes.values()
        }
        patches |= {tasks.create_task(self._clear(self._stale.pop(pod.uid))): pod.namespace for pod in stale}
        self._patches |= patches
        for patch in patches:
            patch.add_done_callback(self._patches.pop)
        if patches:
            await asyncio.wait(patches, timeout=_PATIENCE)
        rest = spent / (_BUSY_SHARE if self._busy() else _SHARE)
        least = 0 if more_is_urgent else _LEAST_REST
        return min(max(rest, least), _LONGEST_REST)

    def _news(self, pod: Pod, shown: _Shown, now: float) -> Wait | None:
        """The pod's wait, if it differs from what is shown and may be written now."""
        shown.revision, shown.until = self._scheduler.revision, inf
        try:
            wait = self._keeper.explain(pod)
        except Exception:
            # An explanation is only a query, and no reason to stop scheduling.
            log.exception("cannot explain a wait", pod=pods.label(pod))
            return None
        if wait is None:
            return None
        shown.until = now + max(_NEW_REASON_PAUSE, wait.until - clock.now())
        if shown.reworded_by(wait) and wait.message == shown.message:
            shown.cause = wait.reason, wait.cause
            return None
        pause = shown.pause if shown.reworded_by(wait) else min(shown.pause, _NEW_REASON_PAUSE)
        if now < shown.written + pause:
            shown.revision, shown.due = -1, min(shown.written + pause, now + _NEW_REASON_PAUSE)
            return None
        return wait

    async def _write(self, pod: Pod, shown: _Shown, wait: Wait) -> None:
        condition = {
            "type": "PodScheduled",
            "status": "False",
            "reason": wait.reason,
            "message": wait.message,
        }
        if not shown.reason:
            condition["lastTransitionTime"] = timestamp(clock.now())
        status = {"conditions": [condition], "nominatedNodeName": wait.node}
        # The version keeps a late patch from overwriting the True of a bind.
        body = {"metadata": {"resourceVersion": shown.version}, "status": status}
        reply = await self._api.send(
            "PATCH", f"{pods.path(pod)}/status", body, content_type=STRATEGIC_PATCH, background=True
        )
        now = time.monotonic()
        if not reply.ok:
            pause = _FIRST_PAUSE if reply.status == 409 else reply.retry_after or _NEW_REASON_PAUSE
            if reply.definite and reply.status not in (404, 409):
                log.warning("a pod's status was refused", pod=pods.label(pod), error=reply.message)
                pause = _LONGEST_PAUSE
            self._put_off(shown, now + pause)
            if reply.definite:
                return
        else:
            calm = now - shown.written > 2 * _LONGEST_PAUSE
            shown.pause = _FIRST_PAUSE if calm else min(2 * shown.pause, _LONGEST_PAUSE)
            shown.reason, shown.message, shown.node, shown.written = wait.reason, wait.message, wait.node, now
        # Also if the patch is in doubt: had it landed, nothing would call for the event again.
        if (wait.reason, wait.cause) != shown.cause:
            shown.cause = wait.reason, wait.cause
            self._events.post(pod, wait.reason, wait.message, warning=wait.reason not in _ORDINARY)

    async def _clear(self, pod: Metadata) -> None:
        path = f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}/status"
        body = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": None}}
        reply = await self._api.send("PATCH", path, body, content_type=STRATEGIC_PATCH, background=True)
        if not reply.definite:
            await asyncio.sleep(_NEW_REASON_PAUSE)
            self._stale[pod.uid] = pod
            self._stirred.set()
