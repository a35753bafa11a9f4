"""The figures of `/metrics` that are read at scrape time."""

from calendar import timegm
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from copy import copy

from prometheus_client import ProcessCollector, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dibs.web.pace import Steps
from dibs.web.public_queues import public_path
from dibs_core.decisions import Ground
from dibs_core.queues.tree import Queue
from dibs_core.records import Shape
from dibs_core.report import bill
from dibs_core.report.views import Views
from dibs_core.resources import CPU, POOL, Tally, plain_name
from dibs_shim.clock import clock
from dibs_shim.runtime.replica import Replica

_SAMPLES_AT_ONCE = 500


def register_metrics(replica: Replica) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    ProcessCollector(registry=replica.metrics.registry)
    # A series that began at 1 would hide the first eviction from `increase`.
    for reason in Ground:
        replica.metrics.evictions.labels(reason)


def scrape(replica: Replica, anonymous: bool = False) -> Steps[bytes]:
    families = [*replica.metrics.registry.collect(), *_health(replica)]
    views, sound = replica.scheduler.views, replica.loop.keeper.sound
    shown = public_path(views.tree.config) if anonymous else str
    # Books that are being rebuilt would show work as gone that still runs.
    if sound.is_set():
        books = [*_nodes(views), _reservations(views, shown)]
        used, pending, *configured = yield from _queues(views, shown)
        books += configured
        # A standby has only some applications in their queues, and a sum would count those twice.
        books += [used, pending, *(yield from _budgets(views))] if replica.leading else ()
        families += books if sound.is_set() else ()
    families += yield from _usage(replica, shown)
    texts = []
    for family in families:
        for text in _texts(family):
            texts.append(text)
            yield
    return b"".join(texts)


def _texts(family: Metric) -> Iterator[bytes]:
    """In parts, since thousands of queues would hold up the loop. Only the first keeps HELP and TYPE."""
    part = copy(family)
    for at in range(0, len(family.samples) or 1, _SAMPLES_AT_ONCE):
        part.samples = family.samples[at : at + _SAMPLES_AT_ONCE]
        text = generate_latest(_Family(part))
        yield text.split(b"\n", 2)[2] if at else text


class _Family(Collector):
    def __init__(self, family: Metric) -> None:
        self._family = family

    def collect(self) -> list[Metric]:
        return [self._family]


def _add(family: GaugeMetricFamily, amounts: Mapping[str, int], *labels: str) -> None:
    for name, amount in amounts.items():
        family.add_metric([*labels, name], amount / 1000 if plain_name(name) == CPU else float(amount))


def _queues(views: Views, shown: Callable[[str], str]) -> Steps[list[GaugeMetricFamily]]:
    waiting: Counter[tuple[Queue, Shape]] = Counter()
    for leaf, _, pod in views.pending():
        waiting[leaf, pod.shape] += 1
        yield
    pending: defaultdict[Queue, Tally] = defaultdict(Tally)
    for (leaf, shape), count in waiting.items():
        for queue in leaf.lineage:
            pending[queue].add(shape.size * count)
        yield
    families = [
        GaugeMetricFamily(f"dibs_queue_{name}", text, labels=["queue", "resource"])
        for name, text in (
            ("used", "What is charged to a queue, placeholders included."),
            ("pending", "What the waiting pods of a queue ask for."),
            ("guaranteed", "A queue's guarantee."),
            ("max", "A queue's own maximum."),
        )
    ]
    for queue in [queue for queue in views.tree.root.walk() if shown(queue.path) == queue.path]:
        account = queue.account
        # Whatever has a limit or a guarantee has a series from the start, so that ratios are never empty.
        zeros = dict.fromkeys([*account.used, *account.limit, *queue.guaranteed], 0)
        # What waits is in no pool yet.
        unpooled = {name: 0 for name in zeros if POOL not in name}
        figures = (zeros | account.used, unpooled | pending[queue], queue.guaranteed, account.limit)
        for family, amounts in zip(families, figures, strict=True):
            _add(family, amounts, queue.path)
        yield
    return families


def _budgets(views: Views) -> Steps[list[GaugeMetricFamily]]:
    families = [
        GaugeMetricFamily(f"dibs_budget_{name}", text, labels=["queue", "resource"])
        for name, text in (
            ("hours", "A queue's budget for a period, in core-hours, GiB-hours or hours of a device."),
            ("spent_hours", "What it has spent in this period."),
            ("left_hours", "What it has left."),
            ("runs_out_timestamp_seconds", "The start of the day on which it will run out, if it will."),
        )
    ]
    enforced = GaugeMetricFamily("dibs_budget_enforced", "0 while the accounts are unread.", labels=["queue"])
    for path in list(views.tree.config.budgets):
        # The views are loaded only when something needs them.
        from dibs.web.views.budgets import budget_view
        from dibs.web.views.records import UNKNOWN

        if budget := budget_view(views, path, clock.now()):
            enforced.add_metric([path], budget.state != UNKNOWN)
            for line in budget.lines:
                end = timegm(line.runs_out.timetuple()) if line.runs_out else None
                for family, value in zip(families, (line.hours, line.spent, line.left, end), strict=True):
                    if value is not None:
                        family.add_metric([path, line.resource], value)
        yield
    return [*families, enforced]


def _usage(replica: Replica, shown: Callable[[str], str]) -> Steps[list[CounterMetricFamily]]:
    families = [
        CounterMetricFamily(f"dibs_usage_{name}", text, labels=["queue", "pool", "resource"])
        for name, text in (
            ("hours", "Use of a leaf queue, in core-hours, GiB-hours or hours of a device."),
            ("placeholder_hours", "The part of that use that only kept room."),
            ("preempted_hours", "The part of that use that went to pods which were then preempted."),
        )
    ]
    hours: defaultdict[tuple[int, str, str, str], float] = defaultdict(float)
    # A series that sums several queues must not fall when one of them is forgotten.
    summed = {key: use for key, use in replica.accounts.departed.items() if shown(key[0]) != key[0]}
    for (queue, pool), use in (replica.accounts.totals() | summed).items():
        for number, part in enumerate(use):
            for name in use.total:
                hours[number, shown(queue), pool, name] += bill.hours(name, part.get(name, 0))
        yield
    for (number, *labels), amount in hours.items():
        families[number].add_metric(labels, amount)
        yield
    return families


def _nodes(views: Views) -> Iterator[Metric]:
    for name, text, amounts in (
        ("allocated", "What is charged to all nodes, other schedulers' pods included.", views.allocated()),
        ("allocatable", "What all nodes offer.", views.capacity()),
    ):
        family = GaugeMetricFamily(f"dibs_nodes_{name}", text, labels=["resource"])
        _add(family, amounts)
        yield family
    yield GaugeMetricFamily("dibs_placeholders", "Placeholders that exist now.", views.placeholder_count())


def _reservations(views: Views, shown: Callable[[str], str]) -> Metric:
    lost: Counter[str] = Counter()
    for reservation in views.reservations():
        ready, wanted = views.reserved(reservation)
        lost[shown(reservation.queue)] += wanted - ready
    text = "Nodes of a queue's reservations that are gone or not ready."
    family = GaugeMetricFamily("dibs_reserved_nodes_lost", text, labels=["queue"])
    for queue, count in lost.items():
        family.add_metric([queue], count)
    return family


def _health(replica: Replica) -> Iterator[Metric]:
    loop, isolation = replica.loop, replica.loop.keeper.isolation
    for name, text, value in (
        ("leader", "1 on the replica that schedules.", replica.leading),
        ("ready", "1 once the first lists are in.", replica.ready),
        ("config_valid", "0 while the queue file on disk is refused.", replica.queue_file.error is None),
        ("writes_in_flight", "Decisions that have no definite answer yet.", len(loop.writer.calls)),
        ("events_backlog", "Events still to be written.", len(loop.events)),
        ("applications_set_aside", "Applications set aside after an error.", len(isolation.applications)),
        ("namespaces_set_aside", "Namespaces set aside after errors in a row.", len(isolation.namespaces)),
    ):
        yield GaugeMetricFamily(f"dibs_{name}", text, value)

    config = GaugeMetricFamily("dibs_config_info", "The queue file in force.", labels=["checksum"])
    config.add_metric([replica.queue_file.loaded.checksum], 1)
    yield config

    errors = CounterMetricFamily(
        "dibs_api_errors", "Failed API requests. Code 0 is no answer.", labels=["method", "code"]
    )
    counts = replica.api.errors + replica.lease.errors if replica.lease else replica.api.errors
    for (method, code), count in counts.items():
        errors.add_metric([method, str(code)], count)
    yield errors

    silence = GaugeMetricFamily("dibs_watch_silence_seconds", "Since a watch's last answer.", labels=["kind"])
    lists = CounterMetricFamily("dibs_lists", "Complete lists of a kind.", labels=["kind"])
    for watch in loop.feed.watches:
        kind = watch.path.rpartition("/")[2]
        silence.add_metric([kind], watch.silent_for)
        lists.add_metric([kind], watch.lists)
    yield from (silence, lists)
