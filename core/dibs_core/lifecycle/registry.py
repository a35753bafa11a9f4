"""The pods, applications and gangs that there are."""

from collections import deque
from collections.abc import Mapping
from itertools import count

from dibs_core.controls import Control
from dibs_core.lifecycle.placeholder_caps import PlaceholderCaps
from dibs_core.model.application import Application, Gang, Group, Key, Task
from dibs_core.records import AllowedAlternatives, Pod, Workload

_ENDED_KEPT = 1000


class Registry:
    def __init__(self) -> None:
        self.recovering = True
        """During a start, and on a standby: nothing has been decided yet."""
        self.serial = count(1)
        self.tasks: dict[str, Task] = {}
        """Every pod that has not finished, by uid."""
        self.unbound: dict[Task, None] = {}
        self.finished: dict[Key, dict[str, Pod]] = {}
        self.finished_keys: dict[str, Key] = {}
        self.placeholders: dict[tuple[Key, str | None, int | None], Task] = {}
        """The placeholder that bears each slot's name."""
        self.apps: dict[Key, Application] = {}
        self.workloads: dict[Key, Workload] = {}
        self.controls: dict[Key, Control] = {}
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
        self.placeholder_caps = PlaceholderCaps()
        self.namespace_quotas: dict[str, Mapping[str, int]] = {}

    def gang(self, key: Key) -> Gang | None:
        return self.apps[key].gang if key in self.apps else None
