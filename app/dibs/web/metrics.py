"""The figures of `/metrics` that are read at scrape time."""

from collections.abc import Iterator

from prometheus_client import ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dibs_shim.replica import Replica


def register_metrics(replica: Replica) -> None:
    disable_created_metrics()  # type: ignore[no-untyped-call]
    ProcessCollector(registry=replica.meters.registry)
    replica.meters.registry.register(_State(replica))


class _State(Collector):
    def __init__(self, replica: Replica) -> None:
        self._replica = replica

    def collect(self) -> Iterator[Metric]:
        yield from _health(self._replica)


def _health(replica: Replica) -> Iterator[Metric]:
    loop = replica.loop
    for name, text, value in (
        ("leader", "1 on the replica that schedules.", replica.leading),
        ("ready", "1 once the first lists are in.", replica.ready),
        ("config_valid", "0 while the queue file on disk is refused.", replica.queue_file.error is None),
        ("writes_in_flight", "Decisions that have no definite answer yet.", len(loop.writer.calls)),
        ("events_backlog", "Events still to be written.", len(loop.events)),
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
