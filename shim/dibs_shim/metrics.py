"""What is counted and timed as it happens. Figures that follow from the books are read at scrape time."""

from prometheus_client import CollectorRegistry, Counter, Histogram

_QUICK = (0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)
_SLOW = (1, 2, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.cycle = self._histogram("cycle", "Time of one round of decisions.", _QUICK)
        self.pause = self._histogram("pause", "Time for which a due timer waited for the event loop.", _QUICK)
        self.bind = self._histogram("bind", "Time from the decision to bind to the server's yes.", _QUICK)
        self.wait = self._histogram("pod_wait", "Time from a real pod's creation to its bind.", _SLOW)
        self.bind_failures = self._counter(
            "bind_failures", "Binds that were refused or could not be prepared."
        )
        self.placeholders = self._counter("placeholders_created", "Placeholders created.")
        self.placeholder_refusals = self._counter("placeholder_refusals", "Placeholders that were refused.")
        self.swaps = self._counter("swaps", "Placeholders deleted to make way for a member.")
        self.mismatches = self._counter("mismatches", "PlaceholderMismatch events.")
        self.unreadable = self._counter("unreadable_objects", "Versions of objects that could not be read.")
        self.faults = self._counter("application_faults", "Errors for which an application was set aside.")
        self.dropped_events = self._counter("events_dropped", "Events dropped from a full backlog.")
        self.reloads = self._counter("config_reloads", "Changes of the queue file, by result.", "result")
        self.evictions = self._counter("evictions", "Pods evicted, by reason.", "reason")
        for result in ("applied", "refused"):
            self.reloads.labels(result)

    def _counter(self, name: str, text: str, *labels: str) -> Counter:
        return Counter(f"dibs_{name}", text, labels, registry=self.registry)

    def _histogram(self, name: str, text: str, buckets: tuple[float, ...]) -> Histogram:
        return Histogram(f"dibs_{name}_duration_seconds", text, buckets=buckets, registry=self.registry)
