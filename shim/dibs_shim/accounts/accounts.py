"""Takes what the core has counted, keeps it by day, stores it, and answers for it.

The main ConfigMap says up to when use is counted, and is written first. So whatever a crash interrupts, a
successor that goes on from that time counts nothing twice.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache

import structlog

from dibs_core.history.history import Bill
from dibs_core.history.spending import Count, Spending, covering
from dibs_core.history.usage import DAY, KEPT_DAYS, Entry, Sheet, add, book, new_use
from dibs_core.records import Use
from dibs_core.report.bill import hours
from dibs_core.scheduler import Scheduler
from dibs_shim.accounts import packing
from dibs_shim.accounts.configmaps import ARCHIVES, ConfigMap, Trouble, archive_of, contents
from dibs_shim.accounts.packing import Row
from dibs_shim.api.client import Client
from dibs_shim.api.times import timestamp
from dibs_shim.clock import clock

log = structlog.get_logger()

SAVE_SECONDS = 60
_TICK = 0.25
_BILLS_AT_ONCE = 100
_REST = 10
"""After a save, so many times as long passes before an urgent one."""
_UNARCHIVED_DAYS = 3
"""How many closed days fit in the main ConfigMap."""

Days = dict[int, bytes]
Totals = dict[tuple[str, str], Use]


class Accounts:
    def __init__(self, api: Client, scheduler: Scheduler, stir: Callable[[], None] = lambda: None) -> None:
        """`stir` asks for a round of decisions."""
        self.recalled = asyncio.Event()
        """Set when the first attempt to read what decisions rest on is over."""
        self.read = asyncio.Event()
        """Set when the first attempt to read all days is over, and the pods have been counted."""
        self.outdated = asyncio.Event()
        """Set to have them saved at once, as when the stored times no longer fit the clock."""
        self._history, self._views = scheduler.history, scheduler.views
        self._history.bills = deque()
        self._history.usage.first_count = Count.AWAITED
        self._api, self._stir = api, stir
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
        self._reached: packing.Reached = {}
        self._counted: Totals = {}
        self._reported: Totals = {}
        self.departed: Totals = {}
        """What was reported of queues that have gone, under one made-up child of each queue in the file."""

    @property
    def problem(self) -> str | None:
        more = f" (and {len(self._troubles) - 1} more)" * (len(self._troubles) > 1)
        return self._troubles[min(self._troubles)] + more if self._troubles else None

    def days(self, first: int, last: int) -> Iterator[tuple[int, list[Row]]]:
        """As of the call, whatever is saved while the reader pauses. A payer may have several rows."""
        return self._rows(range(first, last + 1), self._pending())

    def lacking(self, first: int, last: int) -> str | None:
        """Why the figures of these days are short, if they are."""
        if (cause := self._unread(range(first, last + 1))) or self._history.usage.complete:
            return cause
        return "the running pods are still being counted"

    def _unread(self, days: range) -> str | None:
        unread = [self._main]
        if self._main.known:
            oldest = max((self._history.usage.since or 0) // DAY, clock.now() // DAY - KEPT_DAYS + 1)
            kept = range(max(days.start, int(oldest)), min(days.stop, self._first_open_day))
            unread = [self._archives[archive_of(day)] for day in kept if not self._in_hand(day)]
        causes = (self._troubles.get(each.name, "the accounts are still being read") for each in unread)
        return next(causes, None)

    def _rows(self, days: range, entries: list[Entry]) -> Iterator[tuple[int, list[Row]]]:
        layers, pending = (dict(self._days), dict(self._apart)), _by_day(entries)

        def rows(day: int) -> list[Row]:
            stored = [row for layer in layers if day in layer for row in packing.rows_of(layer[day])]
            return stored + [packing.row_of(*pair) for pair in _sum([], pending.get(day, [])).items()]

        return ((day, rows(day)) for day in sorted({*layers[0], *layers[1], *pending}) if day in days)

    def totals(self) -> Totals:
        """By queue and pool. A pod's end may be seen late and be taken back, but a counter must not fall."""
        for key, use in _totals(self._counted, self._pending()).items():
            for reported, amounts in zip(self._reported.setdefault(key, new_use()), use, strict=True):
                reported.update({name: n for name, n in amounts.items() if n > reported.get(name, 0)})
        return {key: add(new_use(), use) for key, use in self._reported.items()}

    async def follow_runs(self) -> None:
        """A standby's part: its guesses of when work ends should be those of the leader."""
        with suppress(Trouble):
            stored = await ConfigMap(self._api).read()
            self._history.runs.clear()
            self._history.runs.restore(stored.runs)

    async def run(self) -> None:
        """The leader's part."""
        await self.recall()
        usage = self._history.usage
        async with asyncio.TaskGroup() as group:
            group.create_task(self._log_bills())
            # The time from which to count must be stored before a crash can be made up for.
            due, rested_at = time.monotonic() + SAVE_SECONDS * self._main.exists, 0.0
            await self.read_archives()
            while True:
                await self._count_budgets(Count.AWAITED)
                if usage.complete:
                    self.read.set()
                    began = time.monotonic()
                    if began >= due or self.outdated.is_set() or (usage.urgent and began >= rested_at):
                        self.outdated.clear()
                        await self.save()
                        ended = time.monotonic()
                        due, rested_at = ended + SAVE_SECONDS, ended + _REST * (ended - began)
                        await self.read_archives()
                await asyncio.sleep(_TICK)

    async def close(self) -> None:
        """After `run` has been cancelled."""
        while self._history.bills:
            _log(self._history.bills.popleft())
        await self.save()

    async def recall(self) -> None:
        """Reads the main ConfigMap, and the archives that budgets need."""
        await self._read_main_once()
        usage, now = self._history.usage, clock.now()
        usage.follow_budgets(self._views.tree.config.budgets, now)
        needed = {archive_of(day) for spending in usage.spendings.values() for day in spending.days}
        await self.read_archives(sorted(needed))
        self.recalled.set()

    async def read_archives(self, numbers: Iterable[int] = range(ARCHIVES)) -> None:
        for archive in [self._archives[number] for number in numbers] if self._main.known else ():
            if not archive.known:
                await self._attempt(archive, self._read_archive(archive))
        await self._count_budgets(Count.AWAITED, Count.UNREADABLE)

    async def _read_main_once(self) -> None:
        if not self._main.known:
            await self._attempt(self._main, self._read_main())

    async def _count_budgets(self, *counts: Count) -> None:
        """Tells the core what the stored days have spent of such budgets. No save may run meanwhile."""
        usage, now = self._history.usage, clock.now()
        asked = {path: spending for path, spending in usage.spendings.items() if spending.count in counts}
        periods = {spending.budget.period for spending in asked.values()}
        found = {each: Count.UNREADABLE if self._unread(each.days(now)) else Count.WHOLE for each in periods}
        fresh = {
            path: Spending(path, old.budget, found[old.budget.period], now)
            for path, old in asked.items()
            if found[old.budget.period] is not old.count
        }
        if not fresh:
            return
        days = range(min(spending.days.start for spending in fresh.values()), int(now // DAY) + 1)
        await asyncio.to_thread(_spend, fresh, self._rows(days, self._taken))
        # The queue file may have changed meanwhile.
        current = {path: new for path, new in fresh.items() if usage.spendings.get(path) is asked[path]}
        reached = self._note_reached()
        for path, spending in current.items():
            spending.budget, spending.reached = asked[path].budget, reached.get((path, spending.days), {})
        usage.recount(current, clock.now())
        self._stir()

    def _note_reached(self) -> packing.Reached:
        """What was stored counts too, while its period lasts: the core may have yet to hear of it."""
        today = int(clock.now() // DAY)
        reached = {key: limits for key, limits in self._reached.items() if today in key[1]}
        for path, spending in self._history.usage.spendings.items():
            if spending.reached:
                reached[path, spending.days] = {**reached.get((path, spending.days), {}), **spending.reached}
        self._reached = reached
        return reached

    async def save(self) -> None:
        await self._read_main_once()
        history, usage = self._history, self._history.usage
        if not usage.complete or usage.since is None:
            return
        self._taken += usage.take(clock.now())
        since, now = usage.since, usage.through
        runs, shares, doomed = history.runs.save(), history.averages.save(now), dict(usage.doomed)
        reached = self._note_reached()
        self._unsaved |= bool(self._taken or self._apart) or not self._main.exists
        await self._absorb(int(now // DAY))
        if not (self._main.known and (self._unsaved or self._closed_days())):
            return
        others = await asyncio.to_thread(
            lambda: {"runs": packing.pack_runs(runs), "shares": packing.pack_shares(shares)}
        )
        if doomed:
            others["preempted"] = await asyncio.to_thread(packing.pack_doomed, doomed)
        if reached:
            others["spent"] = packing.pack_reached(reached)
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
            if usage.since is None:
                usage.doomed = stored.doomed
                history.runs.clear()
            usage.since, usage.through = min(stored.since, now), max(usage.through, through)
            history.runs.restore(stored.runs)
            history.averages.restore(stored.shares, through)
        self._reached = {**stored.reached, **self._reached}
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
    sheet = packing.sheet_of(row for each in packed for row in packing.rows_of(each))
    for _, payer, size, part, seconds in entries:
        book(sheet.setdefault(payer, new_use()), size, part, seconds)
    return sheet


def _spend(spendings: dict[str, Spending], days: Iterable[tuple[int, list[Row]]]) -> None:
    """Books all but the preempted time."""
    spent_by = cache(lambda queue: list(filter(None, map(spendings.get, covering(queue)))))
    for day, rows in days:
        for queue, _, _, pool, total, _, preempted, *_ in rows:
            for spending in spent_by(queue):
                if day in spending.days:
                    spending.book(pool, total, 1)
                    spending.book(pool, preempted, -1)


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
