"""The core's state, read-only, as rows.

A reader may let facts and decisions in between any two calls, and between any two items of an iterator.
An iterator covers what existed at the call, and makes each row when it is asked for.
A run, a pod or a node that has gone meanwhile gives None, or nothing.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice

from dibs_core.backlog.shares import Shares
from dibs_core.cluster.node import Node
from dibs_core.controls import Control
from dibs_core.equivalents import USUAL, counted
from dibs_core.history.runs import Guess
from dibs_core.history.spending import Spending
from dibs_core.ledger.receipts import pool_of
from dibs_core.lifecycle.registry import Registry
from dibs_core.model.application import Allocation, Application, Key
from dibs_core.model.ask import Ask
from dibs_core.model.choices import choices
from dibs_core.planning.world import World
from dibs_core.queues.policy import Division
from dibs_core.queues.quota import Account, SharedCharge, cost
from dibs_core.queues.tree import Queue, Tree
from dibs_core.records import NodeSpec, Pod, Shape, Use, Window
from dibs_core.report import freeze, reservations
from dibs_core.report.explain import Explainer
from dibs_core.report.forecast import Start
from dibs_core.report.rows import (
    AllocationRow,
    AppDetail,
    AppRow,
    EarmarkRow,
    GroupRow,
    PodRow,
    Promise,
    Run,
    UnbackedRow,
    UsageRow,
)
from dibs_core.resources import NOTHING, POOL, Resources, Tally, describe, is_extended, with_pool


class Views:
    def __init__(self, world: World, registry: Registry, explainer: Callable[[float], Explainer]) -> None:
        self._explainer = explainer
        self.follow(world, registry)

    def follow(self, world: World, registry: Registry) -> None:
        """For the Scheduler alone, when it starts new books."""
        self._world, self._registry = world, registry
        self._pod = partial(freeze.pod, backlog=world.backlog)

    # Queues

    @property
    def tree(self) -> Tree:
        return self._world.tree

    def spending(self, path: str, now: float) -> Spending | None:
        """Of the queue's own budget."""
        spending = self._world.history.usage.spendings.get(path)
        return spending.at(now) if spending else None

    def fair_shares(self) -> Iterator[tuple[Queue, dict[str, int]]]:
        """Of the queues that divide room by shares, while any work waits. Each pool has its own."""
        world = self._world
        queues = [q for q in world.tree.root.walk() if q.parent and q.parent.division is not Division.IN_TURN]
        if queues and world.backlog.lane_of:
            shares = Shares(world.tree, world.nodes, world.ledger, world.backlog, world.now)
            for queue in queues:
                plain = shares.in_full(queue)
                pooled = (name + POOL + pool for name in plain for pool in world.nodes.pools if pool)
                yield queue, plain | {name: share for name in pooled if (share := shares.of(queue, name))}

    def line(self, queue: Queue, depth: int) -> list[int]:
        """The arrivals of the applications that have the first `depth` asks of a leaf, in order."""
        line = self._world.backlog.by_queue.get(queue)
        return list(dict.fromkeys(ask.app.arrival for ask in islice(line.asks(), depth))) if line else []

    def pending(self) -> Iterator[tuple[Queue, int, Pod]]:
        """Each real pod that waits in a leaf, after that leaf and its application's arrival."""
        return (
            (app.queue, app.arrival, task.pod)
            for task in list(self._registry.unbound)
            if (app := task.app) and app.queue and not task.pod.placeholder
        )

    def blocked(self) -> Iterator[list[tuple[Account, str]]]:
        """For each lane, the quotas that keep it waiting, each with the resource."""
        backlog = self._world.backlog
        for lane in [lane for queue in backlog.by_queue for lane in backlog.lanes(queue)]:
            if lane.first in backlog.lane_of and lane.first.limited:
                yield _exceeded(self._world, lane.first)

    def control_on(self, queue: Queue) -> Control | None:
        """The nearest hold, from this queue upwards."""
        controls = self._registry.controls
        return next(filter(None, (controls.get(("", above.path)) for above in queue.lineage)), None)

    def victims(self) -> list[tuple[Queue, Shape]]:
        """The room that preempted pods have yet to leave, with their leaves."""
        awaited = (held for kept in self._world.nominations.by_ask.values() for held in kept.awaited)
        return [
            (app.queue, held.shape)
            for held in awaited
            if (app := held.app) and app.queue and held in app.allocations
            if held.task and freeze.is_preempted(held.task)
        ]

    # Lists of applications

    def applications(self, namespace: str | None = None) -> Iterator[AppRow]:
        apps = self._registry.apps.values()
        return map(freeze.application, [app for app in apps if namespace in (None, app.key[0])])

    def applications_in(self, *queues: Queue) -> Iterator[AppRow]:
        """The live ones of these very queues, not of those below."""
        return map(
            freeze.application,
            [app for queue in queues for app in self._world.ledger.in_queue(queue) if app.tasks],
        )

    def rejected(self) -> Iterator[AppRow]:
        return map(freeze.application, [app for app in self._registry.apps.values() if app.rejection])

    def ended(self) -> Iterator[AppRow]:
        """The last runs, in the order in which they ended."""
        return map(freeze.application, list(self._registry.ended))

    def history_begins(self) -> float | None:
        """Runs that ended earlier are forgotten. None until the first decision."""
        ended = self._registry.ended
        return ended[0].ended_at if len(ended) == ended.maxlen else self._registry.began

    def began(self) -> float | None:
        """When these books were opened, which is where stories begin."""
        return self._registry.began

    def called(self, name: str) -> Iterator[AppRow]:
        """The live ones with this id or name, in any namespace."""
        return map(freeze.application, [app for app in self._registry.apps.values() if _is_called(app, name)])

    def usage(self) -> Iterator[UsageRow]:
        """Of the live ones that hold room."""
        apps = [app for app in self._registry.apps.values() if app.allocations]
        return (row for app in apps if app.queue for row in freeze.usage(app, app.queue))

    def against_resize(self, uid: str, size: Resources) -> str | None:
        """The quota that a pod would pass by growing to this size on its node, in words."""
        task = self._registry.tasks.get(uid)
        if task is None or (room := task.allocation) is None:
            return None
        growth = with_pool(size.beyond(room.shape.size), room.pool)
        for account in room.limited:
            if excess := account.excess(growth, account.used):
                return f"the resize would take {account} past its maximum, by {describe(excess)}"
        return None

    # One application

    def application(self, key: Key) -> AppRow | None:
        """The live run of this id."""
        app = self._registry.apps.get(key)
        return freeze.application(app) if app else None

    def find(self, namespace: str, name: str) -> AppRow | None:
        """By id or by name: a live application, else the last one that ended."""
        registry = self._registry
        apps = chain(registry.apps.values(), reversed(registry.ended))
        named = (app for app in apps if app.key[0] == namespace and _is_called(app, name))
        app = registry.apps.get((namespace, name)) or next(named, None)
        return freeze.application(app) if app else None

    def runs(self, namespace: str, name: str) -> list[AppRow]:
        """All that have this id or name: the live ones, then the others from the last that ended."""
        apps = chain(self._registry.apps.values(), reversed(self._registry.ended))
        return [freeze.application(app) for app in apps if app.key[0] == namespace and _is_called(app, name)]

    def detail(self, run: Run) -> AppDetail | None:
        app = self._app(run)
        return freeze.detail(app) if app else None

    def use(self, run: Run, now: float) -> Use | None:
        """Its resource-seconds so far. It costs a pass over its allocations."""
        app = self._app(run)
        return self._world.ledger.billing.use(app, now) if app else None

    def groups(self, run: Run) -> list[GroupRow]:
        app = self._app(run)
        return freeze.groups(app) if app else []

    def pods_of(self, run: Run) -> Iterator[PodRow]:
        """The live pods, then others that are on its room, then the finished pods of its id."""
        app = self._app(run)
        if app is None:
            return iter(())
        others = (held.task for held in app.allocations if held.task and held.task not in app.tasks)
        finished = list(self._registry.finished.get(app.key, {}).values())
        if app.ended_at is not None:
            finished = [pod for pod in finished if app.created <= pod.created <= app.ended_at]
        return chain(map(self._pod, [*app.tasks, *others]), map(freeze.finished, finished))

    def allocations_of(self, run: Run) -> Iterator[AllocationRow]:
        """Those with a pod that is bound, or being bound."""
        app = self._app(run)
        return (
            freeze.allocation(held, task, self._world.backlog)
            for held, task in (freeze.occupied(app) if app else ())
        )

    def has_waiting_pod(self, run: Run) -> bool:
        app = self._app(run)
        return app is not None and any(map(self._registry.unbound.__contains__, reversed(app.tasks)))

    def speakers(self, run: Run, most: int) -> list[str]:
        """The uids of its waiting pods, first the one that holds its gang back, or that is in line for it."""
        app = self._app(run)
        if app is None:
            return []
        gang = app.gang
        ask = gang and self._world.backlog.in_line(gang)
        in_line = ask.members if ask else ()
        tasks = chain([gang.obstacle] if gang else [], in_line, app.tasks)
        return list(islice((task.pod.uid for task in tasks if task and task in self._registry.unbound), most))

    def _app(self, run: Run) -> Application | None:
        if live := self._registry.live(run.key, run.arrival):
            return live
        arrival = run.arrival
        return next((app for app in reversed(self._registry.ended) if app.arrival == arrival), None)

    # Pods

    def pod_count(self) -> int:
        """Of all that have not finished: placeholders and other schedulers' pods too."""
        return len(self._registry.tasks)

    def placeholder_count(self) -> int:
        return sum(task.pod.placeholder for task in self._registry.tasks.values())

    def pods(self) -> Iterator[Pod]:
        """Every pod, the finished ones last."""
        registry = self._registry
        finished = (pod for pods in list(registry.finished.values()) for pod in list(pods.values()))
        return chain((task.pod for task in list(registry.tasks.values())), finished)

    def pod(self, uid: str) -> PodRow | None:
        registry = self._registry
        if task := registry.tasks.get(uid):
            return self._pod(task)
        key = registry.finished_keys.get(uid)
        return freeze.finished(registry.finished[key][uid]) if key else None

    def queue_of(self, uid: str) -> str | None:
        """The path of the queue of the pod's application. None until that is routed."""
        task = self._registry.tasks.get(uid)
        return task.app.queue.path if task and task.app and task.app.queue else None

    # Nodes

    def nodes(self) -> list[NodeSpec]:
        return [node.spec for node in self._world.nodes.by_name.values() if node.spec]

    def deleted_nodes(self) -> list[NodeSpec]:
        """Those that the API does not show, though pods are on them. They offer nothing."""
        nodes = self._world.nodes.by_name.values()
        return [NodeSpec(node.name, NOTHING) for node in nodes if node.spec is None and node.allocations]

    def overcommitted(self, name: str) -> bool:
        """Whether its pods hold more of something than it offers."""
        node = self._world.nodes.by_name.get(name)
        return node is not None and _overcommitted(node)

    def pool_of_deleted(self, name: str) -> str:
        """Only its pods still say which it was in."""
        world = self._world
        node = world.nodes.by_name.get(name)
        pods = (held.task.pod for held in world.ledger.on_node(node) if held.task) if node else ()
        return next(filter(None, (pool_of(world.nodes, pod) for pod in pods)), "")

    def unbacked(self) -> Iterator[UnbackedRow]:
        """What queues hold on nodes that are deleted, or that no longer offer it."""
        world = self._world
        for node in list(filter(_overcommitted, world.nodes.by_name.values())):
            lacking = {name: -free for name, free in node.free.items() if free < 0}
            pool = node.pool if node.spec else self.pool_of_deleted(node.name)
            for held in list(world.ledger.on_node(node)):
                if held.app and held.app.queue:
                    size = Resources(
                        {name: min(n, held.shape.size.get(name, 0)) for name, n in lacking.items()}
                    )
                    lacking = {name: n - size.get(name, 0) for name, n in lacking.items()}
                    charge = with_pool(counted(size, world.nodes.equivalents), pool)
                    yield UnbackedRow(held.app.queue, charge, deleted=node.spec is None)

    def node(self, name: str) -> NodeSpec | None:
        node = self._world.nodes.by_name.get(name)
        return node.spec if node else None

    def free(self, name: str) -> dict[str, int]:
        node = self._world.nodes.by_name.get(name)
        return dict(self._free(node)) if node else {}

    def allocations_on(self, name: str) -> list[AllocationRow]:
        node = self._world.nodes.by_name.get(name)
        if node is None:
            return []
        rows = {
            held: freeze.allocation(held, held.task, self._world.backlog)
            for held in self._world.ledger.on_node(node)
        }
        for held, shared in self._shared(node):
            shape = rows[held].shape
            rows[held] = rows[held]._replace(shape=Shape.of(shape.size + shared, shape.selector))
        return list(rows.values())

    def _free(self, node: Node) -> Tally:
        free = Tally(node.free)
        for _, shared in self._shared(node):
            free.subtract(shared)
        return free

    def _shared(self, node: Node) -> Iterator[tuple[Allocation, Resources]]:
        """The node's devices that claims have and no size shows. A shared one goes to its first holder."""
        left = {name: free for name, free in node.free.items() if is_extended(name) and free > 0}
        seen: set[SharedCharge] = set()
        for held in self._world.ledger.on_node(node) if left else ():
            own, shares = cost(NOTHING, held.traits.charges, "", USUAL)
            for name, amount in (*own.pairs, *(share[1:] for share in shares if share not in seen)):
                if shown := min(amount, left.get(name, 0)):
                    left[name] -= shown
                    yield held, Resources({name: shown})
            seen.update(shares)

    def overruns(
        self, name: str, now: float, reservation: Window | None = None
    ) -> list[tuple[AllocationRow, float, bool]]:
        """The work that no deadline keeps out of the node's maintenance, or out of that reservation.

        Each comes with its end, which may be infinite, and whether that is a bound.
        """
        node, world = self._world.nodes.by_name.get(name), self._world
        window = reservation or (node.spec.window if node and node.spec else None)
        if not (node and window) or window.end <= now:
            return []
        ends = world.ends.at(max(now, world.now))
        return [
            (freeze.allocation(held, held.task, world.backlog), ends.expected(held), ends.is_bound(held))
            for held in world.ledger.on_node(node)
            if ends.expected(held) > window.start or not ends.is_bound(held)
            if not (held.task and held.task.pod.daemon)
            if not (held.app and window.admits(held.app.queue_path))
        ]

    def reserved(self, reservation: Window) -> tuple[int, int]:
        """How many of its nodes are ready, and how many it should have."""
        return reservations.strength(self._world, reservation)

    def reservations(self) -> list[Window]:
        """Those that are not over."""
        return list(self._world.reserved)

    def free_at(self, name: str, now: float) -> tuple[float, bool]:
        """When the last of dibs' work on the node is expected to have left, and whether that is a bound."""
        node, world = self._world.nodes.by_name.get(name), self._world
        ends = world.ends.at(max(now, world.now))
        ours = (held for held in world.ledger.on_node(node) if held.app) if node else ()
        staying = [held for held in ours if not (held.task and held.task.pod.daemon)]
        return max(map(ends.expected, staying), default=now), all(map(ends.is_bound, staying))

    def capacity(self) -> dict[str, int]:
        return dict(self._world.nodes.capacity)

    def allocated(self) -> dict[str, int]:
        """What is charged to all nodes, also to those that are gone."""
        taken = Tally(self._world.nodes.capacity)
        for node in self._world.nodes.by_name.values():
            for name, free in self._free(node).items():
                for key in (name, name + POOL + node.pool) if node.pool else (name,):
                    taken[key] = taken.get(key, 0) - free
        return taken

    # What is to come

    def promise(self) -> Promise | None:
        """The start that is promised to the first head, if one is."""
        head = self._world.backlog.heads.first
        if head is None or head.promise is None:
            return None
        return Promise(head.app.key, head.pod.uid, head.promise)

    def guess(self, uid: str) -> Guess | None:
        """How long the pod's application is expected to run, whatever its deadlines."""
        task = self._registry.tasks.get(uid)
        return self._world.ends.predictor.guess(task.app) if task and task.app else None

    def start(self, uid: str, now: float) -> Start | None:
        """When what is in line on the pod's behalf starts."""
        task = self._registry.tasks.get(uid)
        if task is None:
            return None
        explainer = self._explainer(now)
        ask = explainer.ask_of(task)
        return explainer.start(ask) if ask else None

    def earmarks(self, now: float) -> Iterator[EarmarkRow]:
        """The first in rank first."""
        marks = [(m, freeze.run(m.ask.app), m.ask.pod.uid) for m in self._explainer(now).earmarks()]
        return (
            EarmarkRow(node.name, run, uid, mark.start, mark.promised, Resources(room))
            for mark, run, uid in marks
            for node, room in mark.places.items()
        )


def _overcommitted(node: Node) -> bool:
    return min(node.free.values(), default=0) < 0


def _exceeded(world: World, ask: Ask) -> list[tuple[Account, str]]:
    """Empty unless quotas stop it in every pool that it may use."""
    found: list[tuple[Account, str]] = []
    for choice in choices(world.nodes, ask):
        charge = choice.charge(ask)
        here = [(account, name) for account in ask.limited for name in account.excess(charge, account.used)]
        if not here:
            return []
        found += here
    return found


def _is_called(app: Application, name: str) -> bool:
    return app.key[1].startswith(name) and name in (app.key[1], app.name)
