"""Recomputes the books from the pods and slots, and lists where they differ."""

from collections import defaultdict
from collections.abc import Iterator
from math import inf

from dibs_core.placement.node import Allocation
from dibs_core.queues.quota import ONE_APPLICATION, Account
from dibs_core.resources import NOTHING, Resources, Tally
from dibs_core.state import State
from dibs_core.work.application import Step
from dibs_core.work.gang import Stage


def audit(state: State) -> list[str]:
    held = {task.allocation for task in state.tasks.values() if task.allocation}
    gangs = [gang for gangs in state.gangs.values() for gang in gangs]
    held.update(slot.allocation for gang in gangs for slot in gang.slots if slot.allocation)
    faults = [*_pods(state), *_nodes(state, held), *_accounts(state, held)]
    for gang in gangs:
        if gang.stage is Stage.WAITING and any(slot.allocation for slot in gang.slots):
            faults.append(f"gang {gang.app} holds room although it waits")
    return faults


def _pods(state: State) -> Iterator[str]:
    for task in state.tasks.values():
        pod, allocation = task.pod, task.allocation
        name = f"pod {pod.namespace}/{pod.name}"
        if allocation is None:
            if not pod.outcome and (pod.node or task.step >= Step.BINDING):
                yield f"{name} is bound but not charged"
        elif allocation.task is not task or pod.node not in (None, allocation.node.name):
            yield f"{name} is charged to the wrong place"
        elif pod.node and not pod.placeholder and pod.shape.size != allocation.shape.size:
            yield f"{name} requests {pod.shape.size} but is charged {allocation.shape.size}"


def _nodes(state: State, held: set[Allocation]) -> Iterator[str]:
    found = 0
    for node in state.nodes.by_name.values():
        allocatable = node.spec.allocatable if node.spec else NOTHING
        free, potential = Tally(allocatable), Tally(allocatable)
        for allocation in node.allocations:
            found += 1
            if allocation not in held:
                yield f"node {node.name} has {allocation.shape.size} charged to no pod or slot"
            free.subtract(allocation.shape.size)
            if allocation.end == inf:
                potential.subtract(allocation.shape.size)
        if Resources(free) != Resources(node.free) or Resources(potential) != Resources(node.potential):
            yield f"node {node.name} has {Resources(free)} free, but the books say {Resources(node.free)}"
    if found < len(held):
        yield f"{len(held) - found} allocations are on no node"


def _accounts(state: State, held: set[Allocation]) -> Iterator[str]:
    used: defaultdict[Account, Tally] = defaultdict(Tally)
    lasting: defaultdict[Account, Tally] = defaultdict(Tally)
    for allocation in held:
        for account in allocation.app.accounts if allocation.app else ():
            used[account].add(allocation.shape.size)
            if allocation.end == inf:
                lasting[account].add(allocation.shape.size)
    for queue in state.tree.root.walk():
        for account in (account for app in queue.applications if app.running for account in app.accounts):
            used[account].add(ONE_APPLICATION)
    for queue in state.tree.root.walk():
        for account in (queue.account, *queue.limits.values()):
            truth, booked = Resources(used[account]), Resources(account.used)
            if truth != booked or Resources(lasting[account]) != Resources(account.lasting):
                yield f"{account} uses {dict(truth)}, but the books say {dict(booked)}"
