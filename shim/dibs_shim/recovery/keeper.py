"""Keeps the core's books sound: after an error it sets an application aside, and builds them anew."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from itertools import chain

import structlog

from dibs_core.config import Config
from dibs_core.decisions import Bind, Decision, WakeAt
from dibs_core.facts import ConfigReplaced, ControlsChanged, Fact, PodChanged
from dibs_core.faults import ApplicationFault
from dibs_core.records import Pod
from dibs_core.report.wait import Wait
from dibs_core.scheduler import Scheduler
from dibs_shim.api.client import wait_for
from dibs_shim.clock import clock
from dibs_shim.metrics import Metrics
from dibs_shim.recovery.isolation import Isolation, Key
from dibs_shim.recovery.stamps import Stamps
from dibs_shim.recovery.unseen import UnseenBinds
from dibs_shim.translate import Translator

log = structlog.get_logger()

_SLICE = 0.02
_DRAIN_SECONDS = 1


class Keeper:
    def __init__(
        self,
        config: Config,
        translator: Translator,
        metrics: Metrics,
        disown: Callable[[], Collection[asyncio.Task[None]]],
    ) -> None:
        """`disown` is called when a core is given up, and returns the calls that the next should wait for."""
        self.scheduler = Scheduler(config, translator.rules)
        self.isolation = Isolation()
        self.sound = asyncio.Event()
        """Clear while a new core has yet to hear everything. It must not decide or be asked until then."""
        self.sound.set()
        self._config = config
        self._controls = ControlsChanged()
        self._translator = translator
        self._metrics = metrics
        self._disown = disown
        self._binds = UnseenBinds(translator.pods)
        self._stamps = Stamps()
        self._discarding: deque[Iterator[None]] = deque()
        self._replay: Iterator[Fact] = iter(())
        self._held: deque[Fact] = deque()
        """What has happened since the moment that is being replayed."""
        self._old_calls: Collection[asyncio.Task[None]] = ()
        self._given_up = asyncio.Event()

    def apply(self, fact: Fact) -> None:
        if isinstance(fact, ConfigReplaced):
            self._config = fact.config
        elif isinstance(fact, ControlsChanged):
            self._controls = fact
        for meant in self._binds.follow(fact):
            if self.sound.is_set():
                self._apply(meant)
            else:
                self._held.append(meant)

    def decide(self, now: float) -> list[Decision]:
        try:
            decisions = self.scheduler.decide(now)
        except ApplicationFault as fault:
            self.set_aside(fault)
            return [WakeAt(now)]
        for decision in decisions:
            if isinstance(decision, Bind):
                self._binds.add(decision)
        return decisions

    def stand_by(self, now: float) -> bool:
        """Tells whether there is more to do."""
        try:
            return self.sound.is_set() and self.scheduler.stand_by(now)
        except ApplicationFault as fault:
            self.set_aside(fault)
            return False

    def explain(self, pod: Pod) -> Wait | None:
        if not (pod.node or pod.placeholder) and (problem := self.isolation.problem(pod)):
            return Wait(problem.reason, problem.message, problem.reason)
        return self.scheduler.explain_to_tenant(pod, clock.now())

    def set_aside(self, fault: ApplicationFault) -> None:
        """Raises the fault again if its application cannot be the cause."""
        key = self._application(fault.key)
        if not self.isolation.blame(key):
            raise fault
        self._metrics.faults.inc()
        log.error(
            "an application is set aside after a bug in dibs", application="/".join(key), exc_info=fault
        )
        self._start_afresh()

    def follow_step(self, seconds: float, unnoticed: float) -> None:
        """The clock has been set. A new core hears every time as it would be told now."""
        self._start_afresh()
        self.scheduler.history.step(seconds)
        facts = list(self._replay)
        self._stamps.step(facts, seconds, clock.now(), unnoticed)
        self._replay = iter(facts)

    async def run(self) -> None:
        while True:
            await wait_for(self._given_up, self.isolation.calm_in())
            if self.isolation.pardon():
                self._start_afresh()
            if self._given_up.is_set():
                await self._rebuild()

    def _application(self, key: Key) -> Key:
        """The core knows a pod that only takes room by its uid."""
        pod = self._translator.pods.get(key[1])
        return pod.key if pod and pod.namespace == key[0] else key

    def _apply(self, fact: Fact) -> None:
        try:
            self.scheduler.apply(self.isolation.screen(self._stamps.correct(fact, clock.now())))
        except ApplicationFault as fault:
            self.set_aside(fault)

    def _start_afresh(self) -> None:
        self.sound.clear()
        self._given_up.set()
        self._old_calls = self._disown()
        self._translator.rules.forget_placements()
        self._discarding.append(self.scheduler.reset(self._config))
        self.isolation.recount()
        self._replay = chain(
            [self._controls], self._translator.surroundings(), map(PodChanged, self._binds.hand_over())
        )
        self._held.clear()

    async def _rebuild(self) -> None:
        began = time.monotonic()
        while self._given_up.is_set():
            self._given_up.clear()
            await self._free_old_books()
            await self._catch_up()
            if self._old_calls and not self._given_up.is_set():
                # The new core knows nothing of an eviction that is under way, and would choose more victims.
                await asyncio.wait(self._old_calls, timeout=_DRAIN_SECONDS)
                await self._catch_up()
        self._old_calls = ()
        self.isolation.drop_ended()
        self.sound.set()
        log.info("rebuilt the books", seconds=round(time.monotonic() - began, 3))

    async def _free_old_books(self) -> None:
        """There may be no memory for two sets."""
        pause_at = 0.0
        while self._discarding:
            for _ in self._discarding.popleft():
                if time.monotonic() > pause_at:
                    await asyncio.sleep(0)
                    pause_at = time.monotonic() + _SLICE

    async def _catch_up(self) -> None:
        """Returns when the core has heard everything, or has been given up too."""
        pause_at = 0.0
        while not self._given_up.is_set():
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _SLICE
            elif fact := next(self._replay, None) or (self._held.popleft() if self._held else None):
                self._apply(fact)
            else:
                return
