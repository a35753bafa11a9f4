"""Everything that happened to pods during a test, in the API server's own order."""

from dataclasses import dataclass

from dibs.sandbox.kubelet import is_over
from dibs.sandbox.mirror import Mirror


def name_of(item):
    return item["metadata"]["name"]


def node_of(pod):
    return pod["spec"].get("nodeName")


def is_placeholder(pod):
    return pod["metadata"].get("labels", {}).get("dibs/placeholder") == "true"


def is_marker(pod):
    return pod["metadata"].get("annotations", {}).get("yunikorn.apache.org/task-group-name") == "dibs/markers"


def holds_room(pod):
    return bool(node_of(pod)) and not is_over(pod)


def scheduled_condition(pod):
    return next((c for c in pod["status"].get("conditions", []) if c["type"] == "PodScheduled"), {})


@dataclass(frozen=True)
class Change:
    pod: dict
    gone: bool


class History:
    """Each method first lets the watch catch up, so an answer covers all that came before the call."""

    def __init__(self, api):
        self._changes = []
        self.mirror = Mirror(api, "Pod", self._record)

    def _record(self, changed, gone):
        self._changes += [Change(pod, True) for pod in gone] + [Change(pod, False) for pod in changed]

    def changes(self):
        self.mirror.catch_up()
        return list(self._changes)

    def states(self):
        """For each moment, the pods that then existed, by name."""
        pods = {}
        for change in self.changes():
            if change.gone:
                pods.pop(change.pod["metadata"]["uid"], None)
            else:
                pods[change.pod["metadata"]["uid"]] = change.pod
            yield {name_of(pod): pod for pod in pods.values()}

    def ever(self, test):
        """The names of the pods of which `test(pod)` was true at any time, earliest first."""
        return list(dict.fromkeys(name_of(change.pod) for change in self.changes() if test(change.pod)))

    def binds(self):
        """The names of the pods that were ever bound, in that order, without placeholders."""
        return self.ever(lambda pod: node_of(pod) and not is_placeholder(pod))

    def placeholders(self):
        """The names of all placeholders ever created for slots."""
        return self.ever(lambda pod: is_placeholder(pod) and not is_marker(pod))

    def when_bound(self, name):
        """A position in the history, to compare with another."""
        return self._when(name, "bound", lambda change: node_of(change.pod))

    def when_freed(self, name):
        """The position at which the pod finished or went."""
        return self._when(name, "finished or gone", lambda change: change.gone or is_over(change.pod))

    def _when(self, name, what, test):
        for position, change in enumerate(self.changes()):
            if name_of(change.pod) == name and test(change):
                return position
        raise AssertionError(f"{name} was never {what}")
