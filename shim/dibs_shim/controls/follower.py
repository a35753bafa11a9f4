"""The leader's part: it tells the core of the controls, and removes those whose application has ended."""

import asyncio
import time
from collections.abc import Callable

import structlog
from msgspec import field

from dibs_core.controls import Control
from dibs_core.facts import ControlsChanged, Fact
from dibs_shim.api.client import MERGE_PATCH, Client, wait_for
from dibs_shim.api.watch import Failed, Unreadable, Watch
from dibs_shim.controls import stored
from dibs_shim.objects.models.base import ApiObject
from dibs_shim.recovery.keeper import Keeper
from dibs_shim.workloads.tracker import Tracker

log = structlog.get_logger()

_TICK = 1
_GRACE, _RETRY_GRACE = 5, 660
"""Seconds without a pod. A Job makes its next one at once, or after up to 10 minutes if one has failed."""
_FORBIDDEN_PAUSE = 10


class _ConfigMap(ApiObject):
    data: dict[str, str] = field(default_factory=dict)


class _Watch(Watch):
    """Without the right, as under an earlier chart, it counts as answered and keeps what it has seen."""

    def _fail(self, failure: Failed) -> None:
        super()._fail(failure)
        if failure.status == 403:
            failure.pause = _FORBIDDEN_PAUSE
            self._listed()

    def _resume(self) -> None:
        self._hear()


class Follower:
    model = _ConfigMap

    def __init__(
        self,
        api: Client,
        keeper: Keeper,
        owners: Tracker,
        tell: Callable[[Fact], None],
        current: Callable[[], bool],
    ) -> None:
        """`current` tells whether every pod has been heard of."""
        self.answered = asyncio.Event()
        """Until it is set, nothing may start: it could be held."""
        self.controls: dict[str, Control] = {}
        self._api, self._keeper, self._tell, self._current = api, keeper, tell, current
        self._owners = owners
        self._collection = stored.collection(api.credentials.namespace)
        path = f"{self._collection}?fieldSelector=metadata.name%3D{stored.NAME}"
        self._watch = _Watch(api, path, self, self.answered.set)
        self._version = ""
        self._damage: str | None = None
        self._stirred = asyncio.Event()
        self._unmatched: dict[Control, float] = {}

    @property
    def problem(self) -> str | None:
        if self._watch.error and (not self._watch.current or "forbidden" in self._watch.error):
            hint = " (the chart's Role allows it: upgrade the chart)" * ("forbidden" in self._watch.error)
            return f"ConfigMap {stored.NAME} cannot be read: {self._watch.error}{hint}"
        return self._damage and f"{self._damage}; the last good controls stay"

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._watch.run())
            while True:
                await wait_for(self._stirred, _TICK if self.controls else None)
                self._stirred.clear()
                await self._remove_ended()

    def changed(self, item: _ConfigMap) -> None:
        self._version = item.metadata.resource_version
        try:
            self._take(stored.parse(item.data, self.controls))
        except stored.Trouble as trouble:
            self._take(stored.Stored(self.controls, str(trouble)))

    def unreadable(self, item: Unreadable) -> None:
        self._take(stored.Stored(self.controls, f"ConfigMap {stored.NAME} is damaged at {item.cause}"))

    def gone(self, uid: str) -> None:
        self._take(stored.Stored({}))

    def _take(self, found: stored.Stored) -> None:
        if found.problem and found.problem != self._damage:
            log.warning("the last good controls stay", error=found.problem)
        self._damage = found.problem
        if found.controls != self.controls:
            self.controls = found.controls
            self._tell(ControlsChanged(tuple(self.controls.values())))
            self._stirred.set()

    async def _remove_ended(self) -> None:
        keeper, now = self._keeper, time.monotonic()
        if self._damage or not (self._current() and keeper.sound.is_set()):
            self._unmatched = {}
            return
        self._unmatched = {
            control: self._unmatched.get(control, now)
            for control in self.controls.values()
            if not (keeper.scheduler.in_force(control) or keeper.isolation.level(control.key))
            # A Job pauses after a pod is deleted or evicted too, and that leaves no failed pod to see.
            and not any(map(self._owners.at_work, control.uids))
        }
        ended = {
            control
            for control, since in self._unmatched.items()
            if now - since >= (_RETRY_GRACE if keeper.scheduler.may_retry(control) else _GRACE)
        }
        if ended:
            # With the version, this cannot remove what an operator has just written for a later run.
            data = {key: None for key, control in self.controls.items() if control in ended}
            patch = {"metadata": {"resourceVersion": self._version}, "data": data}
            path = f"{self._collection}/{stored.NAME}"
            await self._api.send("PATCH", path, patch, content_type=MERGE_PATCH, background=True)
