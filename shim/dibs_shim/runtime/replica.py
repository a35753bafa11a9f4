"""One running copy of dibs: it follows the cluster, leads when it may, and hands over when told to stop."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

import structlog

from dibs_core.scheduler import Scheduler
from dibs_core.words import listing
from dibs_shim.accounts.accounts import SAVE_SECONDS, Accounts
from dibs_shim.api.client import Client, wait_for
from dibs_shim.api.lease import Lease
from dibs_shim.clock import clock
from dibs_shim.metrics import Metrics
from dibs_shim.runtime.loop import Loop
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.timekeeper import Timekeeper

log = structlog.get_logger()

STUCK_SECONDS = 120
STARVED_SECONDS = 10
_MOST_NAMES = 10
# A standby is waiting for the lease. Without one, there is most of the pod's grace period.
_HANDOVER_DRAIN, _SOLE_DRAIN = 1.2, 10
_EVENTS_DRAIN = 0.5
_SETTLE_SECONDS = 0.6
_SAVE_SECONDS = 3
_RECALL_SECONDS, _BUDGET_SECONDS = 2, 30
"""How long the first decision waits for the stored history, and if budgets rest on it."""


@dataclass(frozen=True, slots=True)
class Settings:
    scheduler_names: tuple[str, ...]
    placeholder_image: str
    trust_user_annotation: bool


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    description: str
    problem: str | None
    vital: bool = True
    """Whether a restart could cure the problem."""


class Replica:
    def __init__(self, api: Client, lease: Lease | None, queue_file: QueueFile, settings: Settings) -> None:
        self.api = api
        self.lease = lease
        self.queue_file = queue_file
        self.settings = settings
        self.started = clock.now()
        self.metrics = Metrics()
        self.loop = Loop(
            api,
            queue_file.loaded.config,
            self.metrics,
            scheduler_names=settings.scheduler_names,
            trust_user_annotation=settings.trust_user_annotation,
            placeholder_image=settings.placeholder_image,
            leading=lambda: self.leading,
        )
        self.accounts = Accounts(api, self.loop.scheduler, self.loop.stir)
        self._timekeeper = Timekeeper(clock, self._follow_step)
        self._deciding: asyncio.Task[None] | None = None
        api.may_write = lambda: self.leading

    @property
    def scheduler(self) -> Scheduler:
        return self.loop.scheduler

    @property
    def leading(self) -> bool:
        return self.lease is None or self.lease.held

    @property
    def ready(self) -> bool:
        return self.loop.feed.listed.is_set()

    def checks(self) -> list[Check]:
        """Cheap enough for a probe, so the core's audit is not among them."""
        stalled, starved = self.loop.stalled_for, self.loop.starved_for
        isolation = self.loop.keeper.isolation
        aside = [
            *(f"namespace {name}" for name in isolation.namespaces),
            *map("/".join, isolation.applications),
        ]
        silent = [
            f"{watch.path}: {watch.error or 'no answer'}"
            for watch in self.loop.feed.watches
            if watch.silent_for > STUCK_SECONDS
        ]
        return [
            Check(
                "loop",
                "Decisions are made when they are due",
                f"no decision for {stalled:.0f} s" if self.ready and stalled > STUCK_SECONDS else None,
            ),
            Check(
                "starvation",
                "Work on the backlog leads to binds, or comes to an end",
                f"busy for {starved:.0f} s without a bind" if starved >= STARVED_SECONDS else None,
                vital=starved >= STUCK_SECONDS,
            ),
            Check("watches", "Every watch hears from the API server", "; ".join(silent) or None),
            Check(
                "kinds",
                "The owners, PodGroups and claims that pods name can be read",
                "; ".join(self.loop.feed.unread) or None,
                vital=False,
            ),
            Check("usage", "The usage accounts are being stored", self.accounts.problem, vital=False),
            Check("queue file", "The queue file on disk is in force", self.queue_file.error, vital=False),
            Check(
                "isolation",
                "No application is set aside",
                # An id can be any text of any length, and a check has one line.
                f"set aside: {listing([repr(name[:200]) for name in aside], _MOST_NAMES)}" if aside else None,
                vital=False,
            ),
        ]

    async def run(self, stop: asyncio.Event) -> None:
        """Returns after `stop`. Raises a group with `LeadershipLost`, or with whatever a bug raised."""
        if self.lease:
            # Lists that begin under the lease need not be made again.
            await self.lease.attempt()
        async with asyncio.TaskGroup() as group:
            tasks = [
                group.create_task(self._timekeeper.run(self.api)),
                group.create_task(self.loop.feed.run()),
                group.create_task(self.loop.keeper.run()),
                group.create_task(self.loop.time_pauses()),
                group.create_task(self.queue_file.follow(self.metrics, self.loop.tell)),
                group.create_task(self._lead()),
            ]
            await stop.wait()
            log.info("stopping")
            settled = await self._drain()
            for task in tasks:
                task.cancel()
        if self.lease:
            if settled:
                await self.lease.release()
            else:
                log.warning("a write may yet land, so the lease is left to lapse")
        log.info("stopped")

    def _follow_step(self, seconds: float, unnoticed: float) -> None:
        log.warning("the API server's clock differs from that of dibs, and is followed", by=round(seconds))
        self.started += seconds
        self.loop.keeper.follow_step(seconds, unnoticed)
        self.accounts.outdated.set()

    async def _lead(self) -> None:
        loop = self.loop
        if self.lease and not self.lease.held:
            await loop.feed.listed.wait()
            log.info("standing by")
            async with asyncio.TaskGroup() as group:
                standing_by = group.create_task(self._stand_by())
                await self.lease.acquire()
                standing_by.cancel()
            # A watch may lag, and the last leader's last binds must count before anything is decided.
            loop.feed.catch_up()
        async with asyncio.TaskGroup() as group:
            if self.lease:
                log.info("leading", identity=self.lease.identity)
                group.create_task(self.lease.keep())
            group.create_task(loop.writer.run())
            self._deciding = group.create_task(self._decide())

    async def _stand_by(self) -> None:
        await self._timekeeper.asked.wait()
        await self.accounts.follow_runs()
        async with asyncio.TaskGroup() as group:
            group.create_task(self.loop.stand_by())
            while True:
                await asyncio.sleep(SAVE_SECONDS)
                await self.accounts.follow_runs()

    async def _decide(self) -> None:
        await self._timekeeper.asked.wait()
        async with asyncio.TaskGroup() as group:
            group.create_task(self.accounts.run())
            group.create_task(self.loop.controls.run())
            await self.loop.feed.listed.wait()
            await self.loop.controls.answered.wait()
            budgets = self.scheduler.views.tree.config.budgets
            await wait_for(self.accounts.recalled, _BUDGET_SECONDS if budgets else _RECALL_SECONDS)
            log.info("scheduling", names=list(self.settings.scheduler_names))
            group.create_task(self.loop.decide())
            group.create_task(self.loop.status.run())
            group.create_task(self.loop.pod_groups.run())

    async def _drain(self) -> bool:
        """Stops deciding and lets the calls in flight finish. True if none can land from now on."""
        if self._deciding:
            self._deciding.cancel()
        writer, events = self.loop.writer, self.loop.events
        began, limit = time.monotonic(), _HANDOVER_DRAIN if self.lease else _SOLE_DRAIN
        if self._deciding:
            await asyncio.wait([self._deciding])
            with suppress(TimeoutError):
                await asyncio.wait_for(self.accounts.close(), min(limit, _SAVE_SECONDS))
        while (spent := time.monotonic() - began) < limit and (
            writer.calls or (len(events) and spent < _EVENTS_DRAIN)
        ):
            await asyncio.sleep(0.02)
        self.api.may_write = lambda: False
        return await self.api.settle(_SETTLE_SECONDS)
