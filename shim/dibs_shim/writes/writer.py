"""Turns each decision into a task, and its outcome into a fact."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import assert_never

import structlog

from dibs_core.decisions import (
    Bind,
    Call,
    CreateMarker,
    CreatePlaceholder,
    DeletePlaceholder,
    Evict,
    Fail,
    NodeWarning,
    Notice,
    Prepare,
    Preview,
    Save,
    Unprepare,
)
from dibs_core.facts import BindFailed, Fact, PlaceholderRefused, Prepared, Previewed
from dibs_core.faults import ApplicationFault
from dibs_core.mentions import in_full
from dibs_core.records import Pod
from dibs_shim.api import pods
from dibs_shim.api.client import Client, backoff
from dibs_shim.clock import clock
from dibs_shim.devices.allocations import Allocations
from dibs_shim.metrics import Metrics
from dibs_shim.rules.traits import traits_of
from dibs_shim.translate import Translator
from dibs_shim.writes import binds, checkpoints, deadlines, placeholders
from dibs_shim.writes.events import Events
from dibs_shim.writes.evictions import Eviction
from dibs_shim.writes.manifest import as_placeholder, name_of
from dibs_shim.writes.volume_claims import prepare_claims

log = structlog.get_logger()

Task = asyncio.Task[None]
_Work = Callable[[], Awaitable[None]]
_Write = Bind | Prepare | CreatePlaceholder | Preview | DeletePlaceholder | Evict | Fail | Save


class Writer:
    def __init__(
        self,
        api: Client,
        translator: Translator,
        events: Events,
        metrics: Metrics,
        placeholder_image: str,
        tell: Callable[[Fact], None],
        broke: Callable[[ApplicationFault, bool], None],
    ) -> None:
        """`broke` hears of an error in a write, and whether the present core decided that."""
        self.calls: set[Task] = set()
        """The writes that have no definite answer yet. Waits for volumes are not among them."""
        self.binds: set[Task] = set()
        """The calls that bind or allocate. Only these hold up decisions: others can be slow for one gang."""
        self._api = api
        self._rules = translator.rules
        self._events = events
        self._metrics = metrics
        self._placeholders = placeholders.Placeholders(api, translator.rules, placeholder_image)
        self._deadlines = deadlines.Deadlines(api, events)
        self._tell = tell
        self._broke = broke
        self._core = 0
        """Counts the cores that were given up."""
        self._tasks = asyncio.TaskGroup()
        self._allocations = Allocations(
            api, translator.pods, translator.rules.devices_by_claim, self._tasks.create_task
        )
        self._preparing: dict[str, Task] = {}
        self._last_for_name: dict[tuple[str, str], Task] = {}

    async def run(self) -> None:
        """Must be running while decisions are carried out. Cancelling it cancels them."""
        async with self._tasks:
            self._tasks.create_task(self._allocations.run())
            await self._events.run()

    def carry_out(self, decision: Call) -> None:
        match decision:
            case Bind(pod):
                self._allocations.binding(pod.uid)
                self.binds.add(self._call(decision, partial(self._bind, decision, time.monotonic())))
            case CreatePlaceholder():
                self._in_turn(decision, name_of(decision), partial(self._create_placeholder, decision))
            case CreateMarker():
                hold = as_placeholder(decision)
                self._in_turn(hold, name_of(hold), partial(self._placeholders.create_marker, hold))
            case Preview(placeholder):
                self._call(decision, partial(self._preview, placeholder))
            case DeletePlaceholder(pod):
                self._in_turn(decision, pod.name, partial(self._delete_placeholder, decision))
            case Prepare(pod):
                self._stop_preparing(pod.uid)
                self._preparing[pod.uid] = self._start_preparing(decision)
            case Unprepare(uid):
                self._stop_preparing(uid)
            case Evict():
                self._call(decision, partial(self._evict, decision))
            case Fail():
                self._call(decision, partial(self._fail, decision))
            case Save(pod):
                self._in_turn(decision, pod.uid, partial(checkpoints.save, self._api, decision))
            case NodeWarning(node, reason, message):
                self._events.warn_node(node, reason, message)
            case Notice(pod, reason, message, warning):
                self._events.post(pod, reason, message, warning=warning)
            case _:
                assert_never(decision)

    def disown(self) -> set[Task]:
        """The core is given up. Stops its waits for volumes, and returns its calls that are not binds."""
        self._core += 1
        for uid in list(self._preparing):
            self._stop_preparing(uid)
        self._allocations.release_all()
        return self.calls - self.binds

    def _call(self, decision: _Write, work: _Work) -> Task:
        task = self._tasks.create_task(self._guarded(decision, work, self._core))
        self.calls.add(task)
        task.add_done_callback(self._done)
        return task

    async def _guarded(self, decision: _Write, work: _Work, core: int) -> None:
        try:
            await work()
        except ApplicationFault:
            # The core raised it on hearing the outcome, and setting an application aside was no cure.
            raise
        except Exception as error:
            fault = ApplicationFault(_subject(decision).key)
            fault.__cause__ = error
            self._broke(fault, core == self._core)
            if isinstance(decision, Bind) and await binds.missed(self._api, decision.pod):
                self._refused(decision, "an error in dibs")

    def _done(self, task: Task) -> None:
        self.calls.discard(task)
        self.binds.discard(task)

    def _in_turn(self, decision: _Write, name: str, work: _Work) -> None:
        """Writes under one name, or one uid, must reach the server in the order of their decisions."""
        key = (_subject(decision).namespace, name)
        before = self._last_for_name.get(key)

        async def take_turn() -> None:
            if before:
                await before
            await work()

        def leave(task: Task) -> None:
            if self._last_for_name.get(key) is task:
                del self._last_for_name[key]

        self._last_for_name[key] = self._call(decision, take_turn)
        self._last_for_name[key].add_done_callback(leave)

    def _start_preparing(self, decision: Prepare) -> Task:
        work, traits = partial(self._prepare, decision), decision.pod.traits
        if self._rules.needs_allocating(traits) and not self._rules.needs_preparing(traits, False):
            self.binds.add(task := self._call(decision, work))
            return task
        return self._tasks.create_task(self._guarded(decision, work, self._core))

    def _stop_preparing(self, uid: str) -> None:
        self._allocations.release(uid)
        self._deadlines.forget(uid)
        if task := self._preparing.pop(uid, None):
            task.cancel()

    async def _prepare(self, decision: Prepare) -> None:
        pod, node = decision.pod, decision.node
        # A rehearsal leaves no trace and devices can be given back, while a volume stays pinned to its node.
        refusal = await binds.rehearse(self._api, decision) if self._rules.rehearse_binds else None
        refusal = refusal or await self._deadlines.impose(decision)
        refusal = refusal or await self._allocations.prepare(pod, node)
        refusal = refusal or await prepare_claims(self._api, self._rules.volumes, pod, node)
        del self._preparing[pod.uid]
        if refusal:
            self._refused(decision, refusal)
        else:
            self._tell(Prepared(pod.uid, node))

    async def _bind(self, decision: Bind, began: float) -> None:
        pod, node = decision.pod, decision.node
        try:
            if cause := await self._deadlines.impose(decision):
                raise binds.Refused(cause)
            if not await binds.bind(self._api, decision):
                return
        except binds.Refused as refusal:
            self._refused(decision, str(refusal))
            return
        self._metrics.bind.observe(time.monotonic() - began)
        if not pod.placeholder:
            self._metrics.wait.observe(max(0, clock.now() - pod.created))
            self._events.post(pod, "Scheduled", f"Bound to {node}", routine=True)

    def _refused(self, decision: Bind | Prepare, message: str) -> None:
        self._metrics.bind_failures.inc()
        self._deadlines.forget(decision.pod.uid)
        self._allocations.release(decision.pod.uid, traits_of(decision.pod.traits).devices)
        log.warning("cannot bind", pod=pods.label(decision.pod), node=decision.node, error=in_full(message))
        self._tell(BindFailed(decision.pod.uid, decision.node, message))

    async def _create_placeholder(self, decision: CreatePlaceholder) -> None:
        owner = decision.owner
        if refusal := await self._placeholders.create(decision):
            self._metrics.placeholder_refusals.inc()
            log.warning("a placeholder was refused", owner=pods.label(owner), error=refusal)
            self._tell(PlaceholderRefused(owner.namespace, owner.application or "", refusal))
        else:
            self._metrics.placeholders.inc()

    async def _preview(self, hold: CreatePlaceholder) -> None:
        owner = hold.owner
        if served := await self._placeholders.preview(hold):
            self._tell(Previewed(owner.namespace, owner.application or "", hold.group, served.shape.selector))

    async def _delete_placeholder(self, decision: DeletePlaceholder) -> None:
        await placeholders.delete(self._api, decision.pod)
        if decision.swap:
            self._metrics.swaps.inc()

    async def _evict(self, decision: Evict) -> None:
        if refused := await Eviction(self._api, self._events, self._metrics, decision).run():
            self._tell(refused)

    async def _fail(self, decision: Fail) -> None:
        pod, reason, message = decision.pod, decision.reason, decision.message
        status = {"phase": "Failed", "reason": reason, "message": message}
        self._events.post(pod, reason, message, warning=True)
        # The core has let go of the pod, so nothing else would ever end its wait.
        for pause in backoff(1, 60):
            reply = await pods.patch_status(self._api, pod, status)
            if reply.ok:
                log.info("failed a pod", pod=pods.label(pod), reason=reason, message=message)
            if reply.ok or await pods.fetch(self._api, pod) is None:
                return
            log.warning("cannot fail a pod", pod=pods.label(pod), error=reply.message)
            await asyncio.sleep(pause)


def _subject(decision: _Write) -> Pod:
    """The pod from which the write is made."""
    match decision:
        case CreatePlaceholder():
            return decision.owner
        case Preview():
            return decision.placeholder.owner
        case Evict():
            return decision.victims[0][0]
        case _:
            return decision.pod
