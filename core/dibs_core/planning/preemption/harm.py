"""What an eviction destroys, and so the order in which work is evicted."""

from collections import Counter
from collections.abc import Iterable
from enum import IntEnum, auto
from math import inf
from typing import NamedTuple

from dibs_core.model.application import Allocation, Application, Task
from dibs_core.planning.world import World
from dibs_core.resources import PODS, POOL, Resources

_START = 1.0
"""Seconds that count as run in any case, so that size matters among pods that have just begun."""


class Breach(IntEnum):
    """A search takes victims of a graver breach only when the others will not do."""

    NONE = auto()
    STRADDLING = auto()
    """It leaves its queue below its guarantee."""
    SLOW = auto()
    """Its grace period is so long that the preemptor goes on waiting."""
    PROTECTED = auto()
    """Never evicted. An explanation takes such victims, to find out what stands in the way."""


class Harm(IntEnum):
    """The steps of harm."""

    REPLACEABLE = auto()
    """Its loss ends nothing else, and its owner makes it again."""
    OUTAGE = auto()
    """A service's only pod."""
    APPLICATION = auto()
    """It takes a whole application with it."""


Rank = tuple[int, ...]


class Loss(NamedTuple):
    """What evicting one victim costs. The least goes first."""

    breach: Breach
    within_quota: bool
    """False for what a resize in place has taken past a quota."""
    spared: bool
    """It asks to go last."""
    priority: int
    harm: Harm
    work: float
    """Size times seconds run. A size is the largest share that it has of any of the cluster's resources."""

    @property
    def rank(self) -> Rank:
        return self[:-1]


Price = list[tuple[Rank, float]]
"""The work that is lost at each rank, the gravest first. No work of one rank outweighs any of the next."""


def price(losses: Iterable[Loss], places: int = 1) -> Price:
    """For each of so many places that they make."""
    work: dict[Rank, float] = {}
    for loss in losses:
        rank = loss.rank
        work[rank] = work.get(rank, 0) + loss.work / places
    return sorted(work.items(), reverse=True)


class _Running(NamedTuple):
    """The pods of an application that run and stay."""

    whole: Loss
    drivers: set[Task]
    staying: Counter[str | None]
    leaving: Counter[str | None]
    """Both by controller."""


class Appraiser:
    """It looks at each application once, so its answers are as of then."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._apps: dict[Application, _Running] = {}
        self._sizes: dict[Resources, float] = {}

    def goes_whole(self, app: Application, task: Task) -> bool:
        """Whether its application is indivisible, or it is the one driver that the other pods need."""
        if len(app.allocations) == 1:
            return False
        if app.key in self._world.indivisible:
            return True
        drivers = self._running(app).drivers
        return len(drivers) == 1 and task in drivers

    def of_application(self, app: Application) -> Loss:
        return self._running(app).whole

    def of_pod(self, app: Application, task: Task, before: int = 0) -> Loss:
        """For a pod in no slot, when so many of its controller's are evicted before it."""
        pod, retries = task.pod, self.retries(app, task)
        harm, work = Harm.REPLACEABLE, self._work(task.allocation)
        running = self._running(app) if len(app.allocations) > 1 else None
        if pod.driver or (running and task in running.drivers) or before == retries:
            harm, work = Harm.APPLICATION, running.whole.work if running else work
        elif before > retries:
            harm = Harm.APPLICATION
        elif task.group or (running and running.drivers):
            pass
        elif not pod.finite:
            replicas = running.staying[pod.controller] if running and pod.controller else 1
            harm = Harm.REPLACEABLE if replicas - before > 1 else Harm.OUTAGE
        elif pod.controller is None:
            harm = Harm.APPLICATION
        return Loss(Breach.NONE, not task.in_excess, pod.evict_last, pod.priority, harm, work)

    def retries(self, app: Application, task: Task) -> float:
        """How many more pods its controller can lose before it fails for good."""
        controller, known = task.pod.controller, self._world.retries.get(app.key)
        if known is None or controller not in known:
            return inf
        # The controller may have yet to count those that are leaving.
        return max(0, known[controller] - self._running(app).leaving[controller])

    def _running(self, app: Application) -> _Running:
        if app not in self._apps:
            self._world.meter.count(6 + 2 * len(app.allocations))
            self._apps[app] = self._survey(app)
        return self._apps[app]

    def _survey(self, app: Application) -> _Running:
        tasks = [room.task for room in app.allocations if room.task and not room.task.pod.placeholder]
        running = [task for task in tasks if not task.leaving]
        pods = [task.pod for task in running] or [app.first_pod]
        whole = Loss(
            Breach.NONE,
            not any(task.in_excess for task in running),
            any(pod.evict_last for pod in pods),
            max(pod.priority for pod in pods),
            Harm.APPLICATION,
            sum(self._work(task.allocation) for task in running),
        )
        staying = Counter(task.pod.controller for task in running)
        drivers = {task for task in running if task.pod.driver or task.pod.uid in staying}
        return _Running(whole, drivers, staying, Counter(t.pod.controller for t in tasks if t.leaving))

    def _work(self, room: Allocation | None) -> float:
        if room is None:
            return 0
        charge = room.charge
        if room.shares:
            charge += Resources({name: amount for _, name, amount in room.shares})
        if (size := self._sizes.get(charge)) is None:
            size = self._sizes[charge] = self._size(charge)
        return size * (_START + max(0, self._world.now - room.since))

    def _size(self, charge: Resources) -> float:
        # No node counts the devices that claims ask for.
        capacity, used = self._world.nodes.capacity, self._world.tree.root.account.used
        names = [name for name in charge if POOL not in name and name != PODS] or list(charge)
        return max((charge[name] / (capacity.get(name) or used.get(name) or 1) for name in names), default=0)
