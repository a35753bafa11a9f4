"""Events on pods and nodes, written when the API server has time for them."""

import asyncio
import secrets
import socket
from collections import deque
from typing import NamedTuple

import structlog

from dibs_core.records import Pod, Reason
from dibs_shim.api.client import Client
from dibs_shim.api.times import micro_time
from dibs_shim.clock import clock
from dibs_shim.metrics import Metrics

log = structlog.get_logger()

_BACKLOG = 100_000
_WRITERS = 2
_NOTE_BYTES = 1024


class _Event(NamedTuple):
    uid: str
    namespace: str
    name: str
    reason: str
    note: str
    warning: bool
    time: float


class Events:
    def __init__(self, api: Client, metrics: Metrics) -> None:
        self._api = api
        self._metrics = metrics
        self._instance = socket.gethostname()[:128]
        self._news: deque[_Event] = deque(maxlen=_BACKLOG)
        self._routine: deque[_Event] = deque(maxlen=_BACKLOG)
        self._writing = 0
        self._posted = asyncio.Event()
        self._refusal = 0

    def __len__(self) -> int:
        return len(self._news) + len(self._routine) + self._writing

    def post(self, pod: Pod, reason: str, note: str, *, warning: bool = False, routine: bool = False) -> None:
        """`routine` events come by the thousand, so the others pass them."""
        backlog = self._routine if routine else self._news
        if len(backlog) == _BACKLOG:
            self._metrics.dropped_events.inc()
        if reason == Reason.PLACEHOLDER_MISMATCH:
            self._metrics.mismatches.inc()
        backlog.append(_Event(pod.uid, pod.namespace, pod.name, reason, note, warning, clock.now()))
        self._posted.set()

    def warn_node(self, name: str, reason: str, note: str) -> None:
        """The kubelet too gives a node's name as its uid, and kubectl looks for that."""
        self._news.append(_Event(name, "", name, reason, note, True, clock.now()))
        self._posted.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as writers:
            for _ in range(_WRITERS):
                writers.create_task(self._drain())

    async def _drain(self) -> None:
        while True:
            while not (self._news or self._routine):
                self._posted.clear()
                await self._posted.wait()
            self._writing += 1
            await self._write((self._news or self._routine).popleft())
            self._writing -= 1

    async def _write(self, event: _Event) -> None:
        note = event.note.encode(errors="replace")
        if len(note) > _NOTE_BYTES:
            note = note[: _NOTE_BYTES - 3] + b"..."
        body = {
            "metadata": {"name": f"{event.name[:230].rstrip('-.')}.{secrets.token_hex(8)}"},
            "regarding": {
                "apiVersion": "v1",
                "kind": "Pod" if event.namespace else "Node",
                "namespace": event.namespace,
                "name": event.name,
                "uid": event.uid,
            },
            "eventTime": micro_time(event.time),
            "type": "Warning" if event.warning else "Normal",
            "reason": event.reason,
            "note": note.decode(errors="ignore"),
            "action": "Binding" if event.reason == "Scheduled" else "Scheduling",
            "reportingController": "dibs",
            "reportingInstance": self._instance,
        }
        path = f"/apis/events.k8s.io/v1/namespaces/{event.namespace or 'default'}/events"
        reply = await self._api.call("POST", path, body, background=True)
        if reply.ok or reply.status in (404, 409):
            self._refusal = 0
        elif reply.status != self._refusal:
            self._refusal = reply.status
            log.warning("an event was refused", reason=event.reason, error=reply.message)
