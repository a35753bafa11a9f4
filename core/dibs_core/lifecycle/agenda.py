"""What the next cycles must look at. Anyone may add to it; only the cycle takes from it."""

from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dibs_core.cluster.node import Node
from dibs_core.lifecycle.timers import Timers
from dibs_core.model.application import Application, Key, Slot, Task


@dataclass(slots=True)
class News:
    """Of one application."""

    tasks: dict[Task, None] = field(default_factory=dict)
    redeclared: bool = False
    """A pod that declares a gang has come, changed or gone."""
    rerouted: bool = False
    """Its queue's settings may have changed, so its gang goes in line anew."""


class Agenda:
    def __init__(self) -> None:
        self.rollouts: dict[Key, None] = {}
        """Owners whose pods are, or were just now, not all of the newest template."""
        self.unrouted: OrderedDict[Application, None] = OrderedDict()
        self.dirty: OrderedDict[Application, News] = OrderedDict()
        self.orphans: dict[Key, dict[Task, None]] = {}
        """Placeholders that have no slot yet."""
        self.lost_nodes: dict[Node, None] = {}
        """Those on which a pod may have become stuck."""
        self.quota_changed: dict[str, None] = {}
        """Namespaces whose placeholders may have to make way."""
        self.evictions: deque[Iterator[int]] = deque()
        """Those of too many pods for one turn. Each step tells how many it has booked."""
        self.timers = Timers()

    def mark_dirty(self, app: Application, tasks: Iterable[Task] = ()) -> News:
        news = self.dirty.get(app)
        if news is None:
            news = self.dirty[app] = News()
        for task in tasks:
            news.tasks[task] = None
        return news

    def mark_slot(self, slot: Slot) -> None:
        gang = slot.group.gang
        gang.dirty[slot] = None
        if gang.app not in self.dirty:
            self.dirty[gang.app] = News()
