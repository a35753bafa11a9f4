"""Takes what the core has counted, keeps it by day, stores it, and answers for it.

The main ConfigMap says up to when use is counted, and is written first. So whatever a crash interrupts, a
successor that goes on from that time counts nothing twice.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator

import structlog

from dibs_core.history.history import Bill
from dibs_core.history.usage import DAY, KEPT_DAYS, Entry, Sheet, add, book, new_use
from dibs_core.records import Use
from dibs_core.report.bill import hours
from dibs_core.scheduler import Scheduler
from dibs_shim.accounts import packing
from dibs_shim.accounts.configmaps import ARCHIVES, ConfigMap, Trouble, archive_of, contents
from dibs_shim.api.client import Client, wait_for
from dibs_shim.api.times import timestamp
from dibs_shim.clock import clock

log = structlog.get_logger()

SAVE_SECONDS = 60
_TICK = 0.25
_BILLS_AT_ONCE = 100
_UNARCHIVED_DAYS = 3
"""How many closed days fit in the main ConfigMap."""

Days = dict[int, bytes]
Totals = dict[tuple[str, str], Use]


class Accounts:
    def __init__(self, api: Client, scheduler: Scheduler) -> None:
        self.recalled = asyncio.Event()
        """Set when the first attempt to read the history is over."""
        self.outdated = asyncio.Event()
        """Set to have them saved at once, as when the stored times no longer fit the clock."""
        self._history, self._views = scheduler.history, scheduler.views
        self._history.bills = deque()
        self._main = ConfigMap(api)
        self._archives = [ConfigMap(api, number) for number in range(ARCHIVES)]
        self._troubles: dict[str, str] = {}
        self._days: Days = {}
        self._apart: Days = {}
        """What is counted for days of which an unread ConfigMap may hold more."""
        self._taken: list[Entry] = []
        """On its way into the days."""
        self._unsaved = False
        self._unarchived: set[int] = set()
        self._first_open_day = 0
        """No archive has this day or a later one."""
        self._today = 0
        self._counted: Totals = {}
        self._reported: Totals = {}
        self.departed: Totals = {}
        """What was reported of queues that have gone, under one made-up child of each queue in the file."""

    @property
    def problem(self) -> str | None:
        more = f" (and {len(self._troubles) - 1} more)" * (len(self._troubles) > 1)
        return self._troubles[min(self._troubles)] + more if self._troubles else None

    def days(self, first: int, last: int) -> Iterator[tuple[int, Sheet]]:
        """Each is as of the call, whatever is saved while the reader pauses."""
        layers, pending = (dict(self._days), dict(self._apart)), _by_day(self._pending())
        for day in sorted({*layers[0], *layers[1], *pending}):
            if first <= day <= last:
                yield day, _sum([layer[day] for layer in layers if day in layer], pending.get(day, []))

    def totals(self) -> Totals:
        """By queue and pool. A pod's end may be seen late and be taken back, but a counter must not fall."""
        for key, use in _totals(self._counted, self._pending()).items():
            for reported, amounts in zip(self._reported.setdefault(key, new_use()), use, strict=True):
                reported.update({name: n for name, n in amounts.items() if n > reported.get(name, 0)})
        return {key: add(new_use(), use) for key, use in self._reported.items()}

    async def run(self) -> None:
        """The leader's part."""
        await self.recall()
        async with asyncio.TaskGroup() as group:
            group.create_task(self._log_bills())
            # The time from which to count must be stored before a crash can be made up for.
            due = time.monotonic() + SAVE_SECONDS * self._main.exists
            await self.read_archives()
            while True:
                await asyncio.sleep(_TICK)
                await wait_for(self.outdated, due - time.monotonic())
                if self._history.usage.complete:
                    self.outdated.clear()
                    await self.save()
                    due = time.monotonic() + SAVE_SECONDS
                    await self.read_archives()

    async def close(self) -> None:
        """After `run` has been cancelled."""
        while self._history.bills:
            _log(self._history.bills.popleft())
        await self.save()

    async def recall(self) -> None:
        if not self._main.known:
            await self._attempt(self._main, self._read_main())
        self.recalled.set()

    async def read_archives(self) -> None:
        for archive in self._archives if self._main.known else ():
            if not archive.known:
                await self._attempt(archive, self._read_archive(archive))

    async def save(self) -> None:
        await self.recall()
        history, usage = self._history, self._history.usage
        if not usage.complete or usage.since is None:
            return
        self._taken += usage.take(clock.now())
        since, now = usage.since, usage.through
        runs, shares = history.runs.save(), history.averages.save(now)
        self._unsaved |= bool(self._taken or self._apart) or not self._main.exists
        await self._absorb(int(now // DAY))
        if not (self._main.known and (self._unsaved or self._closed_days())):
            return
        others = await asyncio.to_thread(
            lambda: {"runs": packing.pack_runs(runs), "shares": packing.pack_shares(shares)}
        )
        latest = sorted(self._unarchived)[-1 - _UNARCHIVED_DAYS :]
        binary = contents({day: self._days[day] for day in latest}, **others)
        if await self._attempt(self._main, self._main.write(binary, since=since, through=now)):
            self._unsaved = False
            for number in sorted(set(map(archive_of, self._closed_days()))):
                await self._archive(number)

    def _closed_days(self) -> list[int]:
        return [day for day in self._unarchived if day < self._today]

    def _pending(self) -> list[Entry]:
        return self._taken + self._history.usage.entries(clock.now())

    async def _absorb(self, today: int) -> None:
        """Nothing changes until all is worked out, so this may be cancelled."""
        taken = _by_day(self._taken)
        oversized = (
            day for day in self._unarchived if day < today and len(self._days[day]) > packing.CLOSED_DAY
        )
        changed = {day for day in (*taken, *self._apart, *oversized) if day > today - KEPT_DAYS}
        whole = set(filter(self._in_hand, changed))
        changed = whole | (changed & taken.keys())
        parts = {day: [layer[day] for layer in (self._days, self._apart) if day in layer] for day in changed}

        def work_out() -> tuple[Days, Totals]:
            sizes = {day: packing.CLOSED_DAY if day < today else packing.OPEN_DAY for day in changed}
            packed = {
                day: packing.pack_day(_sum(parts[day], taken.get(day, [])), sizes[day]) for day in changed
            }
            return packed, _totals(self._counted, self._taken)

        packed, self._counted = await asyncio.to_thread(work_out)
        self._taken = []
        for day in changed:
            self._apart.pop(day, None)
            (self._days if day in whole else self._apart)[day] = packed[day]
        self._unarchived |= whole
        if today != self._today:
            self._today = today
            self._forget_the_old()

    def _in_hand(self, day: int) -> bool:
        unarchived = day in self._days or day >= self._first_open_day
        return self._main.known and (unarchived or self._archives[archive_of(day)].known)

    def _forget_the_old(self) -> None:
        for layer in (self._days, self._apart):
            for day in [day for day in layer if day <= self._today - KEPT_DAYS]:
                del layer[day]
                self._unarchived.discard(day)
        tree = self._views.tree
        for path, pool in [key for key in self._counted if key[0] not in tree.by_path]:
            del self._counted[path, pool]
            use = self._reported.pop((path, pool), new_use())
            while path not in tree.config.queues:
                path = path.rpartition(".")[0]
            add(self.departed.setdefault((f"{path}.@gone@", pool), new_use()), use)

    async def _archive(self, number: int) -> None:
        archive = self._archives[number]
        oldest = self._today - KEPT_DAYS
        days = {
            d: packed
            for d, packed in self._days.items()
            if archive_of(d) == number and oldest < d < self._today
        }
        if archive.known and await self._attempt(archive, archive.write(contents(days))):
            self._unarchived -= days.keys()

    async def _read_main(self) -> None:
        stored = await self._main.read()
        now, history = clock.now(), self._history
        usage = history.usage
        if stored.since is not None and stored.through is not None:
            # The clock may have been set back since they were stored.
            through = min(stored.through, now)
            # If counting has begun, the time since `through` is past making up.
            usage.since, usage.through = min(stored.since, now), max(usage.through, through)
            history.runs.restore(stored.runs)
            history.averages.restore(stored.shares, through)
        self._days, self._unarchived = stored.days, set(stored.days)
        self._first_open_day = int((stored.through or now) // DAY)
        self._main.known = True

    async def _read_archive(self, archive: ConfigMap) -> None:
        now = clock.now()
        days = (await archive.read()).days
        # The main ConfigMap is written first, so its copy of a day is never the older.
        self._days = {
            day: packed for day, packed in days.items() if day > now // DAY - KEPT_DAYS
        } | self._days
        archive.known = True

    async def _attempt(self, configmap: ConfigMap, call: Awaitable[None]) -> bool:
        try:
            await call
        except Trouble as trouble:
            if self._troubles.get(configmap.name) != str(trouble):
                log.warning("usage is not being stored in full; scheduling goes on", error=str(trouble))
            self._troubles[configmap.name] = str(trouble)
            return False
        self._troubles.pop(configmap.name, None)
        return True

    async def _log_bills(self) -> None:
        bills = self._history.bills
        while True:
            await asyncio.sleep(0 if bills else _TICK)
            for _ in range(min(len(bills), _BILLS_AT_ONCE)):
                _log(bills.popleft())


def _by_day(entries: Iterable[Entry]) -> dict[int, list[Entry]]:
    days: dict[int, list[Entry]] = {}
    for entry in entries:
        days.setdefault(entry.day, []).append(entry)
    return days


def _sum(packed: list[bytes], entries: list[Entry]) -> Sheet:
    sheet = packing.unpack_day(packed[0]) if packed else {}
    for other in packed[1:]:
        for payer, use in packing.unpack_day(other).items():
            add(sheet.setdefault(payer, new_use()), use)
    for _, payer, size, part, seconds in entries:
        book(sheet.setdefault(payer, new_use()), size, part, seconds)
    return sheet


def _totals(counted: Totals, entries: list[Entry]) -> Totals:
    totals = {key: add(new_use(), use) for key, use in counted.items()}
    for _, payer, size, part, seconds in entries:
        book(totals.setdefault((payer.queue, payer.pool), new_use()), size, part, seconds)
    return totals


def _log(bill: Bill) -> None:
    used = {
        name: {resource: round(hours(resource, seconds), 6) for resource, seconds in amounts.items()}
        for name, amounts in zip(("hours", "placeholder_hours", "preempted_hours"), bill.use, strict=True)
        if amounts or name == "hours"
    }
    log.info(
        "an application ended",
        namespace=bill.namespace,
        application=bill.application,
        queue=bill.queue,
        user=bill.user,
        outcome=bill.outcome and bill.outcome.value,
        created=timestamp(bill.created),
        started=None if bill.started is None else timestamp(bill.started),
        ended=timestamp(bill.ended),
        **used,
    )
