"""Making up, from the finished pods that are still in the API, for the time in which no one counted."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from math import inf
from operator import attrgetter, itemgetter
from typing import NamedTuple, TypeVar

from dibs_core.cluster.index import Nodes
from dibs_core.history.history import Bill, History
from dibs_core.history.runs import RunKeys
from dibs_core.history.usage import Part, Payer, Span, Usage, book, new_use
from dibs_core.ledger.billing import labels_of, preempted
from dibs_core.ledger.predictor import like
from dibs_core.ledger.receipts import pool_of
from dibs_core.model.application import Application, Key
from dibs_core.queues.quota import cost
from dibs_core.queues.tree import RECOVERY, Tree
from dibs_core.queues.users import user_of
from dibs_core.records import Fate, Pod, Use
from dibs_core.resources import Resources

_Whose = TypeVar("_Whose")
_Claim = tuple[str, str]
"""With the namespace of the pod that has it, since a tenant can write any name into a receipt."""


class _Ran(NamedTuple):
    pod: Pod
    start: float
    end: float
    pool: str
    size: Resources
    preempted: bool


def make_up(
    history: History,
    tree: Tree,
    nodes: Nodes,
    finished: Mapping[Key, Mapping[str, Pod]],
    apps: Mapping[Key, Application],
) -> None:
    usage, lessons = history.usage, list[tuple[float, RunKeys, float]]()
    known_until = usage.through
    usage.begin(usage.now)
    sharing: list[tuple[Payer, _Ran]] = []
    for key, pods in finished.items():
        ran, app = _ran(pods, nodes, usage), apps.get(key)
        if app:
            _credit(app, ran)
        news = [run for run in ran if run.end > known_until]
        if not news:
            continue
        first = app.first_pod if app else min((run.pod for run in ran), key=attrgetter("created"))
        queue = _queue(tree, first, news[0].pod.admitted_to)
        for run in news:
            user = user_of(run.pod, first, _maker(run.pod, first, pods))
            payer = Payer(
                queue, user.name, key[0], run.pool, labels_of(tree.config.usage_labels, run.pod, first)
            )
            _count(usage, payer, run)
            if run.pod.receipt.shared:
                sharing.append((payer, run))
        lessons += _lessons(queue, first, ran, known_until, ended=app is None)
        if not app and (last := max(news, key=attrgetter("end"))).end > usage.through:
            fate = (
                Fate.PREEMPTED
                if last.preempted
                else Fate((last.pod.outcome and last.pod.outcome.value) or "Deleted")
            )
            times = first.created, min(run.start for run in ran), last.end
            history.bills.append(Bill(*key, queue, first.user.name, fate, *times, _use(ran)))
    for _, kinds, seconds in sorted(lessons, key=itemgetter(0)):
        history.runs.learn(kinds, seconds)
    if sharing:
        _count_shared(usage, sharing, apps.values())


def _maker(pod: Pod, first: Pod, finished: Mapping[str, Pod]) -> Pod | None:
    return first if pod.controller == first.uid else finished.get(pod.controller or "")


def _ran(pods: Mapping[str, Pod], nodes: Nodes, usage: Usage) -> list[_Ran]:
    ran, now = [], usage.now
    for pod in pods.values():
        if pod.node and pod.started is not None and pod.finished is not None and pod.started <= now:
            size, _ = cost(pod.shape.size, pod.traits.charges, "", nodes.equivalents)
            end, doomed = min(now, max(pod.started, pod.finished)), pod.uid in usage.doomed
            size |= pod.receipt.devices
            ran.append(_Ran(pod, pod.started, end, pool_of(nodes, pod), size, doomed or preempted(pod)))
    return ran


def _credit(app: Application, ran: list[_Ran]) -> None:
    """Pods of its id that ended before it came, under another controller, were an earlier run."""
    controllers = {task.pod.controller for task in app.tasks} - {None} if ran else set()
    own = [run for run in ran if run.end >= app.created or run.pod.controller in controllers]
    app.use = _use(own)
    app.worked_through = frozenset(r.pod.controller for r in own if r.pod.independent and r.pod.completed)


def _use(ran: list[_Ran]) -> Use:
    use = new_use()
    for run in (*ran, *(part for _, part in _shared_parts(list(enumerate(ran)), {}))):
        for part in (Part.WORK, Part.PREEMPTED) if run.preempted else (Part.WORK,):
            book(use, run.size, part, run.end - run.start)
    return use


def _shared_parts(
    runs: list[tuple[_Whose, _Ran]], paid_from: Mapping[_Claim, float]
) -> Iterator[tuple[_Whose, _Ran]]:
    """A claim is paid for by one pod at a time: the first that has it."""
    paid_to: dict[_Claim, float] = {}
    for whose, run in sorted(runs, key=lambda pair: pair[1].start):
        for name, devices in run.pod.receipt.shared:
            claim = run.pod.namespace, name
            start, end = max(run.start, paid_to.get(claim, -inf)), min(run.end, paid_from.get(claim, inf))
            if start < end:
                paid_to[claim] = end
                yield whose, run._replace(start=start, end=end, size=devices)


def _count_shared(usage: Usage, sharing: list[tuple[Payer, _Ran]], apps: Iterable[Application]) -> None:
    """A pod that still runs pays from its own start."""
    paid_from: dict[_Claim, float] = {}
    for namespace, room in ((app.key[0], room) for app in apps for room in app.allocations):
        for name, _, _ in room.shares:
            claim = namespace, str(name)
            paid_from[claim] = min(room.since, paid_from.get(claim, inf))
    for payer, part in _shared_parts(sharing, paid_from):
        _count(usage, payer, part)


def _queue(tree: Tree, first: Pod, admitted_to: str) -> str:
    """A pod's owner can write where it was admitted, so that counts only for a queue that is open to it."""
    routed = tree.route(first)
    if admitted_to not in ("", routed) and tree.route(replace(first, queue=admitted_to)) == admitted_to:
        return admitted_to
    return routed if isinstance(routed, str) else RECOVERY


def _count(usage: Usage, payer: Payer, run: _Ran) -> None:
    if run.end > usage.through:
        usage.close(usage.open(payer, run.size, Part.WORK, run.start), run.end)
        if run.preempted:
            usage.mark_preempted(run.pod.uid, [Span(payer, run.size, run.start)], run.end)


def _lessons(
    queue: str, first: Pod, ran: list[_Ran], known_until: float, ended: bool
) -> Iterator[tuple[float, RunKeys, float]]:
    """Each run after its end, as the predictor would have learnt it."""
    if first.independent and first.group is None:
        for pod, start, end, *_ in ran:
            if end > known_until and pod.leaves_by is None and pod.controller == first.controller:
                yield end, like(queue, first), end - start
    elif ended and not any(run.preempted for run in ran):
        end, members = max(run.end for run in ran), len(ran) if first.group else 1
        yield end, like(queue, first, members), end - min(run.start for run in ran)
