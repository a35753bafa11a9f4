"""Counting the time that pods spend on their nodes.

Facts come with no time, and at a start before their applications have queues. So the ledger only notes
which allocations have changed, and the cycle has them read.
"""

from dataclasses import dataclass
from functools import lru_cache

from dibs_core.faults import on_behalf
from dibs_core.history.history import Bill, History
from dibs_core.history.usage import Part, Payer, Tab, add, book, new_use
from dibs_core.ledger.predictor import Predictor
from dibs_core.model.application import Allocation, Application, Step, Task
from dibs_core.queues.quota import SharedCharge
from dibs_core.records import Fate, Pod, Use
from dibs_core.resources import Resources

_SEEN_LATE = 10.0
"""A pod's own finish is believed if it was seen so many seconds later, as after an outage."""


@dataclass(slots=True)
class _Stint:
    """A pod on its room, for as long as what it pays, and who, stay the same."""

    app: Application
    task: Task
    tab: Tab
    began: float
    counted_from: float
    shares: tuple[SharedCharge, ...]
    bound_at: float


_payer = lru_cache(8192)(Payer)


def preempted(pod: Pod) -> bool:
    """A pod that has met its deadline is expelled too, but is not deleted."""
    return pod.expelled and pod.leaves_by is not None


class Billing:
    def __init__(self, history: History, predictor: Predictor) -> None:
        self._history, self._usage = history, history.usage
        self._predictor = predictor
        self._unread: dict[Allocation, None] = {}
        self._stints: dict[Allocation, _Stint] = {}
        self._sharers: dict[SharedCharge, dict[Allocation, None]] = {}
        """The first pays."""
        self._ended: list[Application] = []
        self._usage.interrupt()

    @property
    def behind(self) -> bool:
        return bool(self._unread or self._ended)

    def note(self, allocation: Allocation) -> None:
        if allocation.app:
            self._unread[allocation] = None

    def note_freed(self, allocation: Allocation) -> None:
        if allocation in self._stints:
            self._unread[allocation] = None
        else:
            # A standby reads nothing, and must not remember every pod that it has seen.
            self._unread.pop(allocation, None)

    def note_ended(self, app: Application) -> None:
        self._ended.append(app)

    def catch_up(self, most: int) -> int:
        """Returns how many allocations it has read."""
        count = min(most, len(self._unread))
        for _ in range(count):
            allocation, _ = self._unread.popitem()
            on_behalf((allocation.app or self._stints[allocation].app).key, self._read, allocation)
        if not self._unread:
            self._usage.complete = True
            self._history.bills.extend(map(_bill, self._ended))
            self._ended.clear()
        return count

    def use(self, app: Application, now: float) -> Use:
        use = add(new_use(), app.use or new_use())
        for stint in filter(None, map(self._stints.get, app.allocations)):
            book(use, stint.tab.size, stint.tab.part, max(0, now - stint.began))
        return use

    def _read(self, allocation: Allocation) -> None:
        app, task, old = allocation.app, allocation.task, self._stints.pop(allocation, None)
        now = self._usage.now
        if not (app and app.queue and task and task.step >= Step.BINDING and allocation in app.allocations):
            if old:
                self._share(allocation, old.shares, ())
                self._close(old)
            return
        size = allocation.charge
        if allocation.shares or (old and old.shares):
            size = self._share(allocation, old.shares if old else (), allocation.shares)
        user = (allocation.guest or app.routing_pod).user
        payer = _payer(app.queue.path, user.name, app.key[0], allocation.pool)
        same_pod = old is not None and old.task is task
        if old and same_pod and (old.tab.payer, old.tab.size, old.shares) == (payer, size, allocation.shares):
            self._stints[allocation] = old
            return
        if old:
            self._close(old)
        began = now if same_pod else min(now, allocation.since)
        tab = self._usage.open(payer, size, Part.PLACEHOLDER if task.pod.placeholder else Part.WORK, began)
        counted_from = max(began, self._usage.through)
        self._stints[allocation] = _Stint(
            app, task, tab, began, counted_from, allocation.shares, allocation.since
        )

    def _share(
        self, allocation: Allocation, before: tuple[SharedCharge, ...], after: tuple[SharedCharge, ...]
    ) -> Resources:
        """What the allocation pays for, now that it has these shares."""
        size = allocation.charge
        for share in before:
            if share not in after:
                del self._sharers[share][allocation]
                if heir := next(iter(self._sharers[share]), None):
                    self._unread[heir] = None
                else:
                    del self._sharers[share]
        for share in after:
            sharers = self._sharers.setdefault(share, {})
            sharers[allocation] = None
            if next(iter(sharers)) is allocation:
                size += Resources({share[1]: share[2]})
        return size

    def _close(self, stint: _Stint) -> None:
        app, task, tab, began = stint.app, stint.task, stint.tab, stint.began
        pod, end = task.pod, self._usage.now
        if pod.finished is not None:
            # A kubelet that says it started the pod before the bind has a clock that is behind.
            finished = pod.finished + max(0, stint.bound_at - (pod.started or stint.bound_at))
            if finished < end - _SEEN_LATE:
                end = max(began, finished)
        self._usage.close(tab, max(end, stint.counted_from))
        app.use = app.use or new_use()
        book(app.use, tab.size, tab.part, end - began)
        if pod.placeholder or task.allocation:
            return
        removal = app.journal.removal if app.journal and task.removed_at is not None else None
        if preempted(pod) or (removal and removal[0] is Fate.PREEMPTED):
            self._usage.mark_preempted(tab.payer, tab.size, began, end)
            book(app.use, tab.size, Part.PREEMPTED, end - began)
        else:
            self._predictor.pod_ended(app, task, end - began)


def _bill(app: Application) -> Bill:
    assert app.ended_at is not None
    return Bill(
        *app.key,
        app.queue.path if app.queue else None,
        app.routing_pod.user.name,
        app.ending.fate if app.ending else None,
        app.created,
        app.started_at,
        app.ended_at,
        app.use or new_use(),
    )
