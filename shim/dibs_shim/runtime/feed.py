"""The cluster as a stream of facts: every watch, through the translator."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import structlog

from dibs_core.decisions import Notice
from dibs_core.facts import Fact
from dibs_shim.api.client import Client, wait_for
from dibs_shim.api.optional import OptionalWatch
from dibs_shim.api.watch import Unreadable, Watch
from dibs_shim.clock import clock
from dibs_shim.metrics import Metrics
from dibs_shim.objects.kinds import CLAIMS, DEVICE_CLAIMS, KINDS, PODS, VOLUMES, Kind, Presence
from dibs_shim.objects.models.base import ApiObject
from dibs_shim.runtime import gatekeepers
from dibs_shim.translate import OPTIONAL_KINDS, REVIEWS_PER_TURN, Translator
from dibs_shim.writes.status import Status

log = structlog.get_logger()

_UNREAD_SECONDS = 70
_WRITTEN = [kind.path for kind in (PODS, CLAIMS, VOLUMES, DEVICE_CLAIMS)]
"""By writing these, a leader gives out room. The watch of any other kind may lag, as it may for a leader."""

Tell = Callable[[Fact | Notice], None]


@dataclass(frozen=True, slots=True)
class _Reader:
    kind: Kind
    translator: Translator
    status: Status | None
    metrics: Metrics
    tell_all: Callable[[Sequence[Fact | Notice]], None]

    @property
    def model(self) -> type[ApiObject]:
        return self.kind.model

    def changed(self, item: Any) -> None:
        if self.status:
            self.status.observe(item)
        try:
            news = self.translator.changed(self.kind, item)
        except Exception as error:
            raw = item.as_data()
            self.unreadable(Unreadable(metadata=item.metadata, raw=raw, cause=repr(error)))
        else:
            self.tell_all(news)

    def unreadable(self, item: Unreadable) -> None:
        metadata = item.metadata
        self.metrics.unreadable.inc()
        name = f"{metadata.namespace}/{metadata.name}".lstrip("/")
        log.error("cannot read an object", kind=self.kind.name, name=name, error=item.cause)
        if self.status:
            self.status.observe_unreadable(metadata)
        self.tell_all(self.translator.unreadable(self.kind, item.raw))

    def gone(self, uid: str) -> None:
        if self.status:
            self.status.forget(uid)
        self.tell_all(self.translator.removed(self.kind, uid))

    def answered(self, presence: Presence) -> None:
        self.tell_all(self.translator.answered(self.kind, presence))


class Feed:
    def __init__(
        self,
        api: Client,
        translator: Translator,
        status: Status,
        metrics: Metrics,
        tell: Tell,
        caught_up: Callable[[], None],
    ) -> None:
        self.listed = asyncio.Event()
        """Set for good once the first lists are in."""
        self._translator = translator
        self._tell = tell
        self._outdated = asyncio.Event()
        translator.devices.stir = self._outdated.set
        self._due: float | None = None
        self._caught_up = caught_up
        keepers = gatekeepers.Gatekeepers(self._rehearse)
        self._required = [Watch(api, path, keepers, self._check) for path in gatekeepers.PATHS]
        for kind in KINDS:
            reader = _Reader(kind, translator, status if kind is PODS else None, metrics, self._tell_all)
            self._required.append(Watch(api, kind.path, reader, self._check))
        self._optional: dict[Kind, OptionalWatch] = {}
        for kind in OPTIONAL_KINDS:
            reader = _Reader(kind, translator, None, metrics, self._tell_all)
            self._optional[kind] = OptionalWatch(api, kind, reader, self._check, reader.answered)
        self._tell_all(())

    @property
    def watches(self) -> list[Watch]:
        """Those without which nothing can be decided."""
        needed = (watch for watch in self._optional.values() if watch.started and not watch.kind.advisory)
        return [*self._required, *needed]

    @property
    def unread(self) -> list[str]:
        """The optional kinds that pods need and that dibs cannot read, each with the cause."""
        return [
            f"{kind.title}: {watch.error or 'dibs lacks the right to list and watch them'}"
            for kind, watch in self._optional.items()
            if watch.presence is Presence.FORBIDDEN or (watch.error and watch.silent_for > _UNREAD_SECONDS)
        ]

    @property
    def current(self) -> bool:
        awaited = any(watch.awaited for watch in self._optional.values())
        return not awaited and all(watch.current for watch in self._required)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for watch in (*self._required, *self._optional.values()):
                tasks.create_task(watch.run())
            tasks.create_task(self._review())

    def catch_up(self) -> None:
        """Makes `current` false until all that an earlier leader has written is seen."""
        needed = self.watches
        for watch in (*self._required, *self._optional.values()):
            if watch in needed and (watch.few or watch.path in _WRITTEN):
                watch.catch_up()
            else:
                watch.reconnect()

    def _tell_all(self, news: Sequence[Fact | Notice]) -> None:
        wanted = self._translator.catalog.wanted
        while wanted:
            self._optional[wanted.pop()].ask()
        for item in news:
            self._tell(item)
        if self._translator.behind or self._translator.workloads.due != self._due:
            self._outdated.set()

    async def _review(self) -> None:
        while True:
            self._due = self._translator.workloads.due
            await wait_for(self._outdated, self._due and self._due - clock.steady())
            self._tell_all(self._translator.review(REVIEWS_PER_TURN))
            while self._translator.behind:
                await asyncio.sleep(0)
                self._tell_all(self._translator.review(REVIEWS_PER_TURN))
            self._outdated.clear()
            self._check()

    def _rehearse(self, needed: bool) -> None:
        self._translator.rules.rehearse_binds = needed

    def _check(self) -> None:
        if self.current and not self._translator.behind:
            self.listed.set()
            self._caught_up()
