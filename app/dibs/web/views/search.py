"""What a search finds: all that has every word somewhere, in any case."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from dibs.web.pace import Steps
from dibs.web.views.nodes import Entry
from dibs.web.views.waits import Waits
from dibs_core.records import Reason
from dibs_core.report.rows import AppRow
from dibs_core.report.views import Views

_MOST_WORDS = 8
_SHORTEST_REASON = 4
"""Finding a reason can take an explanation, which a letter or two of a name should not set off."""


class Search:
    def __init__(self, text: str) -> None:
        self.words = frozenset(text.lower().split()[:_MOST_WORDS])
        self.unsearched = 0
        """Waiting applications whose reason might match, and that there was no time to explain."""

    def finds(self, text: str) -> bool:
        return not self._missing(text)

    def finds_node(self, node: Entry) -> bool:
        """A word with `=` is a whole label."""
        if not self.words:
            return True
        labels = [f"{key}={value}".lower() for key, value in node.spec.labels.items()]
        text = " ".join((node.spec.name, node.pool, *node.spec.labels.values())).lower()
        states = [state.lower() for state in node.states]
        return all(word in labels if "=" in word else word in text or word in states for word in self.words)

    def applications(self, views: Views, apps: Iterable[AppRow], waits: Waits) -> Steps[list[AppRow]]:
        in_pods: defaultdict[tuple[str, str | None], set[str]] = defaultdict(set)
        for pod in views.pods() if self.words else ():
            for word in self.words:
                if word in pod.name:
                    in_pods[pod.namespace, pod.application].add(word)
            yield
        found = []
        for app in apps:
            missing = self.words and self._missing(_text(app)) - in_pods[app.run.key]
            if not missing or self._in_reason(views, app, missing, waits):
                found.append(app)
            yield
        return found

    def _missing(self, text: str) -> frozenset[str]:
        text = text.lower()
        return frozenset(word for word in self.words if word not in text)

    def _in_reason(self, views: Views, app: AppRow, words: frozenset[str], waits: Waits) -> bool:
        reasons = _reasons(words)
        if not (reasons and app.pods and views.has_waiting_pod(app.run)):
            return False
        if shown := waits.reason_shown(app.run):
            return shown in reasons
        self.unsearched += waits.spent
        wait = waits.of_application(app.run)
        return wait is not None and wait.reason in reasons


@lru_cache(256)
def _reasons(words: frozenset[str]) -> list[Reason]:
    if min(map(len, words)) < _SHORTEST_REASON:
        return []
    return [reason for reason in Reason if all(word in reason.lower() for word in words)]


def _text(app: AppRow) -> str:
    queue = app.queue.path if app.queue else app.requested_queue
    parts = ("/".join(app.run.key), app.first_pod, app.user.name, queue, app.state, app.outcome or "")
    return " ".join((*parts, app.cause))
