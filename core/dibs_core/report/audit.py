"""Recomputes the books and the backlog's indexes from pods, slots and asks, and lists where they differ."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from math import inf

from dibs_core.backlog.backlog import Backlog
from dibs_core.backlog.line import LaneState
from dibs_core.cluster.meter import Meter
from dibs_core.cluster.stranding import Stranding
from dibs_core.ledger.predictor import likeness_of
from dibs_core.lifecycle.registry import Registry
from dibs_core.model.application import Allocation, Gang, Step
from dibs_core.model.states import Backing, Stage, Status
from dibs_core.planning.world import World
from dibs_core.queues.quota import ONE_APPLICATION, Account, SharedCharge, cost
from dibs_core.records import Pod
from dibs_core.resources import NOTHING, Resources, Tally


def audit(world: World, registry: Registry) -> list[str]:
    held = {task.allocation for task in registry.tasks.values() if task.allocation}
    gangs = [gang for gangs in registry.gangs.values() for gang in gangs]
    held.update(slot.allocation for gang in gangs for slot in gang.slots if slot.allocation)
    books = chain(_pods(registry), _gangs(gangs), _nodes(world, held), _accounts(world, held))
    return [*books, *_lines(world.backlog), *_waits(world.backlog), *_heads(world, registry)]


def _pods(registry: Registry) -> Iterator[str]:
    for task in registry.tasks.values():
        pod, allocation = task.pod, task.allocation
        if allocation is None:
            if not pod.outcome and (pod.node or task.step >= Step.BINDING):
                yield f"{_named(pod)} is bound but not charged"
        elif allocation.task is not task or pod.node not in (None, allocation.node.name):
            yield f"{_named(pod)} is charged to the wrong place"
        elif pod.shape is allocation.shape:
            continue
        elif pod.node and not pod.placeholder and pod.shape.size != allocation.shape.size:
            yield f"{_named(pod)} requests {pod.shape.size} but is charged {allocation.shape.size}"
    for app in registry.apps.values():
        if app.likeness != likeness_of(app):
            yield f"the run time of {app} is guessed from other work than it is"


def _named(pod: Pod) -> str:
    return f"pod {pod.namespace}/{pod.name}"


def _differ(first: Tally, second: Tally) -> bool:
    """Zeros do not count."""
    return first != second and Resources(first) != Resources(second)


def _nodes(world: World, held: set[Allocation]) -> Iterator[str]:
    found = 0
    for node in world.nodes.by_name.values():
        allocatable = node.spec.allocatable.pairs if node.spec else ()
        free, after_finite = Tally(allocatable), Tally(allocatable)
        for allocation in world.ledger.on_node(node):
            found += 1
            if allocation not in held:
                yield f"node {node.name} has {allocation.shape.size} charged to no pod or slot"
            free.subtract(allocation.shape.size)
            if allocation.end == inf:
                after_finite.subtract(allocation.shape.size)
        if _differ(free, node.free) or _differ(after_finite, node.free_after_finite):
            yield f"node {node.name} has {Resources(free)} free, but the books say {Resources(node.free)}"
    if any(ask.min_resources for ask in world.backlog.lane_of):
        rooms = (Resources({name: max(0, n) for name, n in node.free.items()}) for node in world.nodes)
        with world.nodes.scratch():
            summed = Resources(world.nodes.summed_free())
        if sum(rooms, NOTHING) != summed:
            yield "the free room of all nodes is summed wrongly"
    recounted = Stranding(Meter())
    for shape, count in Counter(allocation.shape for allocation in held).items():
        recounted.count(shape, count)
    if recounted.in_use != world.nodes.stranding.in_use:
        yield "the devices in use are summed wrongly"
    if found < len(held):
        yield f"{len(held) - found} allocations are on no node"


def _accounts(world: World, held: set[Allocation]) -> Iterator[str]:
    used: defaultdict[Account, Tally] = defaultdict(Tally)
    long_running: defaultdict[Account, Tally] = defaultdict(Tally)
    shares: set[tuple[Account, SharedCharge]] = set()
    alike = Counter((a.shape, a.traits.charges, a.node.pool, a.accounts, a.end == inf) for a in held)
    for (shape, charges, pool, accounts, endless), count in alike.items():
        own, shared = cost(shape.size, charges, pool, world.nodes.equivalents)
        own *= count
        for account in accounts:
            used[account].add(own)
            shares.update((account, share) for share in shared)
            if endless:
                long_running[account].add(own)
    for account, (_, name, amount) in shares:
        used[account].add(Resources({name: amount}))
    for queue in world.tree.root.walk():
        for account in (
            account for app in world.ledger.in_queue(queue) if app.running for account in app.accounts
        ):
            used[account].add(ONE_APPLICATION)
    for queue in world.tree.root.walk():
        for account in (queue.account, *queue.limits.values()):
            if _differ(used[account], account.used) or _differ(long_running[account], account.long_running):
                truth, booked = Resources(used[account]), Resources(account.used)
                yield f"{account} uses {dict(truth)}, but the books say {dict(booked)}"


def _gangs(gangs: list[Gang]) -> Iterator[str]:
    for gang in gangs:
        if gang.stage is Stage.WAITING and any(slot.allocation for slot in gang.slots):
            yield f"gang {gang.app} holds room although it waits"
        if any((slot.backing is Backing.PRESENT) != bool(slot.placeholder) for slot in gang.slots):
            yield f"gang {gang.app} has lost track of a placeholder"
        if any(len(group.slots) + group.unmade != group.spec.count for group in gang.groups.values()):
            yield f"gang {gang.app} has lost count of its slots"
        sizes = {name: group.spec.count + group.extra for name, group in gang.groups.items()}
        if gang.stage is not Stage.DISSOLVED and sizes != {g.name: g.count for g in gang.spec.groups}:
            yield f"gang {gang.app} is not of the size that it was given"


def _lines(backlog: Backlog) -> Iterator[str]:
    lanes = [lane for line in backlog.by_queue.values() for lane in line.by_key.values()]
    queued = {ask for ask in backlog.asks.values() if ask.status is not Status.IDLE}
    if {ask: lane for lane in lanes for _, ask in lane.asks} != backlog.lane_of or queued != set(
        backlog.lane_of
    ):
        yield "the lanes do not hold exactly the asks that wait"
    for line in backlog.by_queue.values():
        states = Counter(lane.state for lane in line.by_key.values())
        orders = [[order for order, _ in lane.asks] for lane in line.by_key.values()]
        pods = sum(ask.size for lane in line.by_key.values() for _, ask in lane.asks)
        counted = (states[LaneState.ACTIVE], states[LaneState.INFEASIBLE], pods)
        if counted != (line.active, len(line.infeasible), line.pods) or any(o != sorted(o) for o in orders):
            yield f"the line of {line.queue.path} is miscounted or out of order"


def _waits(backlog: Backlog) -> Iterator[str]:
    waits = backlog.waits
    blockers = {*waits.blocker_of.values(), *waits.held, *waits.opened}
    if {lane: blocker for blocker in blockers for lane in blocker.lanes} != waits.blocker_of:
        yield "a blocker does not hold exactly the lanes that wait for it"
    if any(lane.state is LaneState.ACTIVE or not lane.asks for lane in waits.blocker_of):
        yield "an active or empty lane is still blocked"


def _heads(world: World, registry: Registry) -> Iterator[str]:
    backlog = world.backlog
    heads = {ask for ask in backlog.lane_of if ask.status is Status.HEAD}
    if not heads == set(backlog.heads) == {line.head for line in backlog.by_queue.values() if line.head}:
        yield "the ranked heads are not those of the lines"
    stand_ins = {ask for berths in registry.berths.values() for ask in berths}
    if {ask for ask in backlog.lane_of if ask.nominated} | stand_ins != set(world.nominations.by_ask):
        yield "room is not kept for exactly the nominated asks"
