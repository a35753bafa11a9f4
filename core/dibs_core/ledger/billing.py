"""Counting the time that pods spend on their nodes.

Facts come with no time, and at a start before their applications have queues. So the ledger only notes
which allocations have changed, and the cycle has them read.
"""

from dataclasses import dataclass
from functools import lru_cache
from math import inf

from dibs_core.cluster.index import Nodes
from dibs_core.faults import on_behalf
from dibs_core.history.history import Bill, History
from dibs_core.history.usage import Part, Payer, Span, Tab, add, book, new_use
from dibs_core.ledger.predictor import Predictor
from dibs_core.ledger.receipts import pool_of
from dibs_core.model.application import Allocation, Application, Step, Task
from dibs_core.queues.quota import SharedCharge
from dibs_core.queues.tree import Tree
from dibs_core.records import Fate, Pod, Use
from dibs_core.resources import Resources

_SEEN_LATE = 10.0
"""A pod's own finish is believed if it was seen so many seconds later, as after an outage."""
_MOST_SPANS = 100
"""A pod that is resized or relabelled all the time must not fill the memory."""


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
    earlier: tuple[Span, ...]
    """Of the same pod."""

    def life(self, end: float = inf) -> tuple[Span, ...]:
        return (*self.earlier, Span(self.tab.payer, self.tab.size, self.began, end))


_payer = lru_cache(8192)(Payer)


def preempted(pod: Pod) -> bool:
    """A pod that has met its deadline is expelled too, and its owner may be deleting it just then."""
    return pod.expelled and pod.leaves_by is not None and pod.failure != "DeadlineExceeded"


def labels_of(keys: tuple[str, ...], pod: Pod, first: Pod) -> tuple[tuple[str, str], ...]:
    """A placeholder, and a pod that lacks one, go by the first pod of their application."""
    sources = (first,) if pod.placeholder else (first, pod)
    found = {key: value for each in sources for key in keys if (value := each.traits.labels.get(key))}
    return tuple(sorted(found.items()))


class Billing:
    def __init__(self, history: History, predictor: Predictor, tree: Tree, nodes: Nodes) -> None:
        self._tree, self._nodes = tree, nodes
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

    def relabel(self) -> None:
        """The queue file names other labels."""
        self._unread |= dict.fromkeys(self._stints)

    def note_ended(self, app: Application) -> None:
        self._ended.append(app)

    def catch_up(self, most: int) -> int:
        """Returns how many allocations it has read."""
        count = min(most, len(self._unread))
        for _ in range(count):
            allocation, _ = self._unread.popitem()
            on_behalf((allocation.app or self._stints[allocation].app).key, self._read, allocation)
        if not self._unread:
            if self._usage.doomed and not self._usage.complete:
                self._mark_the_departed()
            self._usage.complete = True
            self._history.bills.extend(map(_bill, self._ended))
            self._ended.clear()
        return count

    def use(self, app: Application, now: float) -> Use:
        use = add(new_use(), app.use or new_use())
        for stint in filter(None, map(self._stints.get, app.allocations)):
            book(use, stint.tab.size, stint.tab.part, max(0, now - stint.began))
        return use

    def _mark_the_departed(self) -> None:
        """The preempted pods that have left while no one counted."""
        usage, present = self._usage, {stint.task.pod.uid for stint in self._stints.values()}
        for uid in [uid for uid in usage.doomed if uid not in present]:
            usage.mark_preempted(uid, usage.doomed[uid], usage.through)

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
        kept = old if old and old.task is task else None
        pool = allocation.pool
        if allocation.node.spec is None:
            pool = kept.tab.payer.pool if kept else pool_of(self._nodes, task.pod)
        keys = self._tree.config.usage_labels
        labels = labels_of(keys, task.pod, app.routing_pod) if keys else ()
        payer = _payer(app.queue.path, user.name, app.key[0], pool, labels)
        if kept and (kept.tab.payer, kept.tab.size, kept.shares) == (payer, size, allocation.shares):
            stint = kept
        else:
            if old:
                self._close(old)
            began = now if kept else min(now, allocation.since)
            tab = self._usage.open(
                payer, size, Part.PLACEHOLDER if task.pod.placeholder else Part.WORK, began
            )
            counted_from = max(began, self._usage.through)
            earlier = kept.life(now)[-_MOST_SPANS:] if kept else ()
            stint = _Stint(app, task, tab, began, counted_from, allocation.shares, allocation.since, earlier)
        self._stints[allocation] = stint
        if task.pod.leaves_by is not None and self._is_preempted(stint):
            self._usage.doom(task.pod.uid, stint.life())

    def _is_preempted(self, stint: _Stint) -> bool:
        journal, task = stint.app.journal, stint.task
        removal = journal.removal if journal and task.removed_at is not None else None
        by_dibs = task.pod.uid in self._usage.doomed or (removal is not None and removal[0] is Fate.PREEMPTED)
        return not task.pod.placeholder and (by_dibs or preempted(task.pod))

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
        if self._is_preempted(stint):
            self._usage.mark_preempted(pod.uid, stint.life(end), end)
            for span in stint.life(end):
                book(app.use, span.size, Part.PREEMPTED, span.end - span.start)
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
