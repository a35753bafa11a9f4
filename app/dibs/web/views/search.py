"""What a search finds: all that has every word somewhere, in any case."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

from dibs.subjects import subject_of
from dibs.web.pace import Steps
from dibs.web.views.nodes import Entry, taints_shown
from dibs.web.views.records import NEARLY_SPENT, QueueView, Standing
from dibs.web.views.waits import Waits
from dibs.web.views.why import owners_of
from dibs_core.records import Pod, Reason
from dibs_core.report.deadlock import DEADLOCK
from dibs_core.report.rows import AppRow
from dibs_core.report.views import Views

_MOST_WORDS = 8
_SHORTEST_REASON = 4
"""Finding a reason can take an explanation, which a letter or two of a name should not set off."""
_WORD = re.compile(rf'"([^"]+)"|({"|".join((*Standing, NEARLY_SPENT))})(?!\S)|(\S+)')
"""What is in quotes is one word, and so is a phrase that the pages show."""
_KEPT_OF_NAME = 40
"""Kubernetes cuts a long name when it makes its pods' names, but leaves this much."""


class Search:
    def __init__(self, text: str) -> None:
        found = _WORD.findall(" ".join(text.lower().split()))
        self.words = frozenset(map("".join, found[:_MOST_WORDS]))
        self.unsearched = 0
        """Waiting applications whose reason might match, and that there was no time to explain."""
        subjects = {word: subject_of(word) for word in self.words if "/" in word}
        self._subjects = {word: subject for word, subject in subjects.items() if subject[0]}

    def finds_queue(self, queue: QueueView) -> bool:
        parts = [queue.path, queue.control, "draining" * queue.draining, *chain(*queue.standing.values())]
        if queue.budget:
            parts += ["budget", queue.budget.state]
        return not self._missing(parts)

    def finds_node(self, node: Entry) -> bool:
        """A word with `=` is a whole label or taint, or `reserved=QUEUE`."""
        if not self.words:
            return True
        text, whole = _of_node(node)
        return all(word in whole or ("=" not in word and word in text) for word in self.words)

    def applications(self, views: Views, apps: Iterable[AppRow], waits: Waits) -> Steps[list[AppRow]]:
        in_pods: defaultdict[tuple[str, str | None], set[str]] = defaultdict(set)
        for pod in views.pods() if self.words else ():
            for word in self.words:
                if word in pod.name:
                    in_pods[pod.namespace, pod.application].add(word)
            for word, (kind, name) in self._subjects.items():
                if name[:_KEPT_OF_NAME] in pod.name and _is_of(pod, kind, name):
                    in_pods[pod.namespace, pod.application].add(word)
            yield
        found = []
        for app in apps:
            missing = self.words and self._missing(_parts(app)) - in_pods[app.run.key]
            if self._subjects:
                missing -= {word for word, it in self._subjects.items() if _is_of(app.first_pod, *it)}
            if not missing or self._in_reason(views, app, missing, waits):
                found.append(app)
            yield
        return found

    def _missing(self, parts: Iterable[str]) -> frozenset[str]:
        text = "\n".join(parts).lower()
        return frozenset(word for word in self.words if word not in text)

    def _in_reason(self, views: Views, app: AppRow, words: frozenset[str], waits: Waits) -> bool:
        reasons = _reasons(words)
        if not (reasons and app.pods and views.has_waiting_pod(app.run)):
            return False
        reason, message = waits.condition(app.run)
        if not reason:
            self.unsearched += waits.spent
            if wait := waits.of_application(app.run):
                reason, message = wait.reason, wait.message
        return reason in reasons or (DEADLOCK in reasons and message.startswith(DEADLOCK))


@lru_cache(256)
def _reasons(words: frozenset[str]) -> list[str]:
    if min(map(len, words)) < _SHORTEST_REASON:
        return []
    return [reason for reason in (*Reason, DEADLOCK) if all(word in reason.lower() for word in words)]


def _of_node(node: Entry) -> tuple[str, set[str]]:
    """The text that a word may be part of, and what it must match whole."""
    spec = node.spec
    parts = [spec.name, node.pool, *spec.labels.values()]
    parts += (f"reserved for {window.queue}" for window in node.reservations)
    parts += ["maintenance"] if node.window else []
    whole = [*node.states, *(f"{key}={value}" for key, value in spec.labels.items())]
    whole += (f"reserved={window.queue}" for window in node.reservations)
    for taint in taints_shown(spec):
        bare = taint.rpartition(":")[0]
        whole += taint, bare, bare.rpartition("/")[2]
        # Else "ready" would find the nodes that are not.
        if not taint.startswith("node.kubernetes.io/not-ready"):
            parts.append(taint)
    return "\n".join(parts).lower(), set(map(str.lower, whole))


def _is_of(pod: Pod, kind: str, name: str) -> bool:
    """The name may be cut short."""
    if pod.application is None or pod.placeholder:
        return False
    if kind in ("pod", "app"):
        return (pod.name if kind == "pod" else pod.application.lower()).startswith(name)
    return any(owner.startswith(f"{kind}/{name}") for owner in owners_of(pod))


def _parts(app: AppRow) -> list[str]:
    queue = app.queue.path if app.queue else app.requested_queue
    parts = ["/".join(app.run.key), app.first_pod.name, app.user.name, queue, app.state, app.cause]
    if app.outcome:
        return [*parts, app.outcome]
    if app.control:
        parts.append(str(app.control))
    if app.queue and app.queue.draining:
        parts.append("draining")
    return parts
