"""The pods, applications and gangs that there are."""

from collections import deque
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.controls import Action, Control
from dibs_core.lifecycle.placeholder_caps import PlaceholderCaps
from dibs_core.model.application import Allocation, Application, Gang, Group, Key, Task
from dibs_core.model.ask import Ask
from dibs_core.records import AllowedAlternatives, Pod, Workload

_ENDED_KEPT = 1000


class Berth(NamedTuple):
    """Room that is kept for the replacement of a moved pod."""

    node: Node
    since: float
    serial: int
    """Only a pod that arrives later is a replacement."""
    until: float
    together: tuple[Allocation, ...]
    """The rooms of all the pods that were moved with it, which fill quotas until they have gone."""


class Registry:
    def __init__(self) -> None:
        self.recovering = True
        """During a start, and on a standby: nothing has been decided yet."""
        self.began: float | None = None
        """When the first decision was due. Only what has happened since is in stories, and in `ended`."""
        self.serial = count(1)
        self.tasks: dict[str, Task] = {}
        """Every pod that has not finished, by uid."""
        self.unbound: dict[Task, None] = {}
        self.finished: dict[Key, dict[str, Pod]] = {}
        self.finished_keys: dict[str, Key] = {}
        self.placeholders: dict[tuple[Key, str | None, int | None], Task] = {}
        """The placeholder that bears each slot's name."""
        self.markers: dict[Key, dict[Task, None]] = {}
        self.apps: dict[Key, Application] = {}
        """The live ones. While an id moves to another queue, its second application has a key of its own."""
        self.revisions: dict[Key, dict[str, dict[Task, None]]] = {}
        """The live pods of each Deployment and StatefulSet, by the hash of their template."""
        self.workloads: dict[Key, Workload] = {}
        self.controls: dict[Key, Control] = {}
        self.holds: dict[str, Control] = {}
        """Those of applications, by each uid that they name."""
        self.ended: deque[Application] = deque(maxlen=_ENDED_KEPT)
        self.gangs: dict[str, dict[Gang, None]] = {}
        """By namespace."""
        self.restarting: dict[Key, Gang] = {}
        """Those of applications that have ended, whose room is kept for the next of the same id."""
        self.short: dict[Gang, float] = {}
        """The running gangs that have lost a member, and since when they have not been whole."""
        self.stranded: dict[Key, dict[Task, None]] = {}
        """By application, the pods that are terminating on a node that is down or gone."""
        self.kept: dict[str | Group, AllowedAlternatives] = {}
        """Of the unbound pods, by uid, and the groups' missing members that have alternatives."""
        self.berths: dict[Key, dict[Ask, Berth]] = {}
        """By application, and by the stand-in whose nomination keeps each."""
        self.placeholder_caps = PlaceholderCaps()
        self.namespace_quotas: dict[str, Mapping[str, int]] = {}

    def enter(self, app: Application) -> None:
        self.apps[_aside(app.key, app.arrival) if app.key in self.apps else app.key] = app

    def strike(self, app: Application) -> None:
        del self.apps[app.key if self.apps.get(app.key) is app else _aside(app.key, app.arrival)]

    def promote(self, app: Application) -> None:
        """It is found by its id from now on, if no other is."""
        if app.key not in self.apps:
            self.strike(app)
            self.enter(app)

    def live(self, key: Key, arrival: int) -> Application | None:
        app = self.apps.get(key)
        return app if app and app.arrival == arrival else self.apps.get(_aside(key, arrival))

    def all_of(self, key: Key) -> list[Application]:
        """The live applications of an id."""
        if (app := self.apps.get(key)) is None:
            return []
        revision = next(iter(app.tasks)).revision
        revisions = self.revisions[key[0], revision.owner].values() if revision else ()
        others = (next(iter(tasks)).app for tasks in revisions)
        return list(dict.fromkeys([app, *(other for other in others if other and other.key == key)]))

    def hold_on(self, key: Key) -> Control | None:
        control = self.controls.get(key)
        return control if control and control.action is Action.HOLD else None

    def maker_of(self, task: Task) -> Task | None:
        """The pod of its application that controls it, as a driver does its executors."""
        maker = self.tasks.get(task.pod.controller or "")
        return maker if maker and maker.app is task.app else None

    def gang(self, key: Key) -> Gang | None:
        return self.apps[key].gang if key in self.apps else None


def _aside(key: Key, arrival: int) -> Key:
    """No namespace has such a name."""
    return f"{key[0]}/{arrival}", key[1]
