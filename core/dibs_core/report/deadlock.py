"""Drivers that hold the room which their own workers wait for, so that none of them ever ends."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from math import inf
from typing import NamedTuple

from dibs_core.backlog.line import Lane, Line
from dibs_core.cluster.meter import GaveUp
from dibs_core.cluster.node import Node
from dibs_core.lifecycle.registry import Registry
from dibs_core.model.application import Allocation, Application
from dibs_core.model.ask import Ask
from dibs_core.model.choices import Choice, choices
from dibs_core.planning.world import World
from dibs_core.queues.quota import APPLICATIONS, ONE_APPLICATION, Account
from dibs_core.records import Shape
from dibs_core.resources import NOTHING, Resources, Tally
from dibs_core.words import counted, listing

DEADLOCK = "Deadlock"
"""What the message opens with."""
_STEPS = 100_000


class Deadlock(NamedTuple):
    cause: str
    stop: str
    prevention: str


class Deadlocks:
    def __init__(self, world: World, registry: Registry) -> None:
        self._world, self._registry = world, registry
        self._stuck: dict[Line | None, _Drivers] = {}
        self._by_lane: dict[Lane, Deadlock | None] = {}

    def of(self, ask: Ask) -> Deadlock | None:
        """The one that keeps it from starting, whether or not it is one of the workers."""
        world, lane = self._world, self._world.backlog.lane_of.get(ask)
        if lane is None or ask.nominated:
            return None
        if lane not in self._by_lane:
            self._by_lane[lane] = None
            # Workers with ids of their own are looked for only in a line that is seen to have some.
            strays = any(each and self._maker(each) for each in (lane.first, lane.line.head))
            with suppress(GaveUp), world.meter.at_most(_STEPS):
                if strays or world.backlog.running:
                    self._by_lane[lane] = self._drivers(lane.line if strays else None).against(lane.first)
        return self._by_lane[lane]

    def _maker(self, ask: Ask) -> Application | None:
        """The other application, one of whose pods has made this one."""
        owner = self._registry.tasks.get(ask.pod.controller or "")
        return owner.app if owner and owner.allocation and owner.app is not ask.app else None

    def _drivers(self, line: Line | None) -> "_Drivers":
        if line not in self._stuck:
            self._stuck[line] = _Drivers(self._world, ())
            waiting = {lane: _stalled(lane) for lane in self._world.backlog.running}
            for lane in line.by_key.values() if line else ():
                self._world.meter.spend(len(lane.asks))
                if not lane.first.app.running:
                    waiting[lane] = list(filter(None, (self._maker(ask) for _, ask in lane.asks)))
            self._stuck[line] = self._for_good({lane: apps for lane, apps in waiting.items() if apps})
        return self._stuck[line]

    def _for_good(self, waiting: dict[Lane, list[Application]]) -> "_Drivers":
        """One that gets a worker once other work has ended will end too, which may free the next."""
        apps = dict.fromkeys(app for apps in waiting.values() for app in apps)
        while True:
            drivers = _Drivers(self._world, apps)
            served = [lane for lane in waiting if drivers.leave_room_for(lane.first)]
            if not served:
                return drivers
            for lane in served:
                for app in waiting.pop(lane):
                    apps.pop(app, None)


def _stalled(lane: Lane) -> list[Application]:
    """Those that run nothing but a driver."""
    workers = {ask.app: ask for _, ask in lane.asks}
    return [
        app
        for app, ask in workers.items()
        if app.allocations and all(_drives(held, ask) for held in app.allocations)
    ]


def _drives(held: Allocation, worker: Ask) -> bool:
    task = held.task
    return (
        task is not None and not task.leaving and (task.pod.driver or task.pod.uid == worker.pod.controller)
    )


class _Drivers:
    """The quotas and nodes as they will be when all finite work has left, with these staying or not."""

    def __init__(self, world: World, apps: Iterable[Application]) -> None:
        self._world = world
        self._apps = set(apps)
        self._finite: dict[Account | Node, Tally] = {}
        self._lasting: dict[Account | Node, Tally] = {}
        """What the books count as staying already."""
        self._copies: dict[tuple[Shape, int, bool], bool] = {}
        for app in self._apps:
            world.meter.spend(10)
            for account in app.limited:
                self._finite.setdefault(account, Tally()).add(ONE_APPLICATION)
            for held in app.allocations:
                books = self._finite if held.end < inf else self._lasting
                books.setdefault(held.node, Tally()).add(held.shape.size)
                for account in held.limited:
                    books.setdefault(account, Tally()).add(held.charge)

    def leave_room_for(self, ask: Ask) -> bool:
        return any(self._fits(ask, choice, staying=True) for choice in choices(self._world.nodes, ask))

    def against(self, ask: Ask) -> Deadlock | None:
        if not self._apps or self.leave_room_for(ask):
            return None
        options = choices(self._world.nodes, ask)
        choice = next((each for each in options if self._fits(ask, each, staying=False)), None)
        if choice is None:
            return None
        if account := self._full_quota(ask, choice, staying=True):
            return self._in_quota(account, choice.charge(ask))
        return self._on_nodes(ask)

    def _in_quota(self, account: Account, charge: Resources) -> Deadlock | None:
        short = [name for name in account.excess(charge, self._used(account, True)) if name != APPLICATIONS]
        lack = f"too little {listing(short)}" if short else "none of its maxapplications"
        rooms = (held for app in self._world.ledger.charged_to(account) for held in app.allocations)
        if not (apps := self._among(rooms)):
            return None
        return _deadlock(
            apps, f"{account} has {lack}", "the quota is raised", self._cap(account, charge, apps)
        )

    def _on_nodes(self, ask: Ask) -> Deadlock | None:
        eligible, ledger = self._world.nodes.eligible, self._world.ledger
        nodes = {node for shape, _ in ask.counts for node in eligible.nodes(shape.selector)}
        apps = self._among(held for node in nodes for held in ledger.on_node(node))
        return _deadlock(apps, "the nodes have too little room", "nodes are added", "") if apps else None

    def _among(self, rooms: Iterable[Allocation]) -> list[Application]:
        """The newest first. None if they are services, like Ray's heads, and another is at work there."""
        there = list(rooms)
        self._world.meter.count(len(there) // 8)
        stuck = [held for held in there if held.app in self._apps]
        others = (held.task for held in there if held.app not in self._apps)
        working = (task and task.pod.driver for task in others)
        if all(held.end == inf for held in stuck) and any(working):
            return []
        return sorted({held.app for held in stuck if held.app}, key=lambda app: -app.arrival)

    def _fits(self, ask: Ask, choice: Choice, staying: bool) -> bool:
        if self._full_quota(ask, choice, staying):
            return False
        return all(self._have_room(shape, count, staying) for shape, count in choice.counts(ask))

    def _taken(self, where: Account | Node, staying: bool) -> dict[str, int]:
        """Beyond what the books count as staying."""
        if staying:
            return self._finite.get(where, {})
        return {name: -amount for name, amount in self._lasting.get(where, {}).items()}

    def _used(self, account: Account, staying: bool) -> Tally:
        used = Tally(account.long_running)
        used.add(Resources(self._taken(account, staying)))
        return used

    def _full_quota(self, ask: Ask, choice: Choice, staying: bool) -> Account | None:
        charge = choice.charge(ask)
        return next(
            (each for each in ask.limited if not each.allows(charge, self._used(each, staying))), None
        )

    def _have_room(self, shape: Shape, count: int, staying: bool) -> bool:
        key = shape, count, staying
        if key not in self._copies:
            for node in self._world.nodes.eligible.nodes(shape.selector):
                self._world.meter.spend(2)
                room, taken = node.free_after_finite, self._taken(node, staying)
                count -= shape.size.copies(
                    {name: room.get(name, 0) - taken.get(name, 0) for name in shape.size}
                )
                if count <= 0:
                    break
            self._copies[key] = count <= 0
        return self._copies[key]

    def _cap(self, account: Account, worker: Resources, apps: Collection[Application]) -> str:
        """The `maxapplications` under which such drivers always leave room for a worker."""
        if ONE_APPLICATION.fits(worker):
            return ""
        largest = NOTHING
        for app in apps:
            largest |= sum((held.charge for held in app.allocations), NOTHING)
        used = self._used(account, staying=False)
        left = {name: most - used.get(name, 0) - worker.get(name, 0) for name, most in account.limit.items()}
        most = min((left[name] // amount for name, amount in largest.pairs if name in left), default=0)
        return f"set maxapplications of {account} to {most}" if most > 0 else ""


def _deadlock(apps: list[Application], what: str, growth: str, cap: str) -> Deadlock:
    drivers = counted(len(apps), "driver")
    cause = (
        f"{DEADLOCK}: {what} left beside {drivers} whose workers cannot start. "
        f"It lasts until drivers are stopped, or {growth}."
    )
    stop = f"Stop drivers until a worker starts, the newest first: {listing(list(map(str, apps)), 3)}."
    groups = "declare task groups, so that a driver starts only with room for its workers"
    return Deadlock(cause, stop, f"To prevent it, {', or '.join(filter(None, (cap, groups)))}.")
