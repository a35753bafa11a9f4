"""The scheduling loop: facts go into the core as they come, and decisions are drawn when there is cause."""

import asyncio
import gc
import time
from collections.abc import Callable, Collection
from itertools import count

from dibs_core.config import Config
from dibs_core.decisions import Bind, Evict, Notice, WakeAt
from dibs_core.facts import Fact
from dibs_core.faults import ApplicationFault
from dibs_shim.api.client import Client, wait_for
from dibs_shim.clock import clock
from dibs_shim.controls.follower import Follower
from dibs_shim.metrics import Metrics
from dibs_shim.recovery.keeper import Keeper
from dibs_shim.runtime.feed import Feed
from dibs_shim.translate import Translator
from dibs_shim.writes.events import Events
from dibs_shim.writes.pod_groups import PodGroups
from dibs_shim.writes.status import Status
from dibs_shim.writes.writer import Writer

_MOST_CALLS = 300
_LONGEST_HOLD = 5
"""Calls that never get an answer, as behind one namespace's broken webhook, must not stop all others."""
_RECHECK = 0.02
"""Waking for each call that ends would cost more, and there are enough left to keep the server busy."""
_BUSY_CALLS = 20
_PULSE = 0.1
_FACTS_PER_COLLECTION = 20_000
"""Python counts new objects less freed ones, so records that replace others would pile up for a long run."""
_STANDBY_REST = 1


class Loop:
    def __init__(
        self,
        api: Client,
        config: Config,
        metrics: Metrics,
        *,
        scheduler_names: Collection[str],
        trust_user_annotation: bool,
        placeholder_image: str,
        leading: Callable[[], bool],
    ) -> None:
        self._metrics = metrics
        self._leading = leading
        self._facts = count(1)
        self._stirred = asyncio.Event()
        self._round_done = asyncio.Event()
        self._owed_since: float | None = None
        self._behind_since: float | None = None
        """While the core has more to do: when that began, or when it last decided a bind."""
        self.translator = Translator(scheduler_names, trust_user_annotation)
        self.events = Events(api, metrics)
        self.writer = Writer(
            api, self.translator, self.events, metrics, placeholder_image, self.tell, self._broke
        )
        self.keeper = Keeper(config, self.translator, metrics, self._disown)
        self.scheduler = self.keeper.scheduler
        self.status = Status(
            api, self.keeper, self.translator.pods, self.events, scheduler_names, self.busy, self._decided
        )
        self.pod_groups = PodGroups(
            api, self.scheduler, self.translator.workloads, scheduler_names, self._decided
        )
        self.feed = Feed(api, self.translator, self.status, metrics, self.tell, self._stirred.set)
        self.controls = Follower(api, self.keeper, self.translator.workloads, self.tell, self._hears_all)

    @property
    def stalled_for(self) -> float:
        """Seconds for which a round of decisions has been due."""
        return 0 if self._owed_since is None else time.monotonic() - self._owed_since

    @property
    def starved_for(self) -> float:
        """Seconds for which the core has had more to do without deciding a bind."""
        return 0 if self._behind_since is None else time.monotonic() - self._behind_since

    def busy(self) -> bool:
        """Whether binds are queueing, for the API server or for the core."""
        return len(self.writer.calls) > _BUSY_CALLS or self._behind_since is not None

    def tell(self, news: Fact | Notice) -> None:
        """An error that no application accounts for is left to end the process."""
        if isinstance(news, Notice):
            if self._leading():
                self.writer.carry_out(news)
        else:
            self.keeper.apply(news)
            self._stirred.set()
            if next(self._facts) % _FACTS_PER_COLLECTION == 0 and gc.isenabled():
                gc.collect(1)

    def stir(self) -> None:
        """Asks for a round of decisions."""
        self._stirred.set()

    async def time_pauses(self) -> None:
        while True:
            due = time.monotonic() + _PULSE
            await asyncio.sleep(_PULSE)
            self._metrics.pause.observe(max(0, time.monotonic() - due))

    def _hears_all(self) -> bool:
        return self.feed.current and not any(watch.cut_off_at for watch in self.feed.watches)

    async def stand_by(self) -> None:
        """Keeps the books reconciled, so that little is left for the first round."""
        while True:
            more = self.feed.current and not self.translator.behind and self.keeper.stand_by(clock.now())
            await asyncio.sleep(0 if more else _STANDBY_REST)

    async def decide(self) -> None:
        """The leader's part. The facts that have come since one round are the next one's batch."""
        wake_at: float | None = 0
        while True:
            await asyncio.sleep(0)
            if wake_at is None or wake_at > clock.now():
                await wait_for(self._stirred, wake_at and wake_at - clock.now())
            self._owed_since = time.monotonic()
            await self._wait_for_the_api()
            while not (self.feed.current and self.keeper.sound.is_set()):
                self._stirred.clear()
                await (self.keeper.sound if self.feed.current else self._stirred).wait()
            self._stirred.clear()
            wake_at = self._round()
            self._owed_since = None
            self._round_done.set()

    async def _wait_for_the_api(self) -> None:
        """A decision that is made long before it can be carried out rests on old facts."""
        while len(self.writer.binds) >= _MOST_CALLS and self.stalled_for < _LONGEST_HOLD:
            await asyncio.sleep(_RECHECK)

    def _round(self) -> float | None:
        began, now = time.perf_counter(), clock.now()
        decisions = self.keeper.decide(now)
        self._metrics.cycle.observe(time.perf_counter() - began)
        wake_at = None
        for decision in decisions:
            if isinstance(decision, WakeAt):
                wake_at = decision.time
            else:
                self.writer.carry_out(decision)
            if isinstance(decision, Evict):
                self.pod_groups.evicting(decision)
        if wake_at is None or wake_at > now:
            self._behind_since = None
        elif self._behind_since is None or any(isinstance(decision, Bind) for decision in decisions):
            self._behind_since = time.monotonic()
        self.status.stir()
        return wake_at

    async def _decided(self) -> None:
        """Waits for the round that is due, which may end a wait that would otherwise be explained."""
        due = self._stirred.is_set() or self._owed_since is not None
        while due or not self.keeper.sound.is_set():
            self._round_done.clear()
            await self._round_done.wait()
            due = False

    def _disown(self) -> set[asyncio.Task[None]]:
        self._stirred.set()
        return self.writer.disown()

    def _broke(self, fault: ApplicationFault, of_this_core: bool) -> None:
        # A gang's writes break together, and count once.
        if of_this_core or not self.keeper.isolation.level(fault.key):
            self.keeper.set_aside(fault)
