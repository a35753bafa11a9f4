"""Drives the core as the scheduling loop does, and keeps books of its own to check it by."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from math import inf

from dibs_core.config import Acl, Config, PlacementRule, Pool, QueueConfig
from dibs_core.decisions import Bind, WakeAt
from dibs_core.facts import NodeChanged, PodChanged
from dibs_core.records import NodeSpec, Pod
from dibs_core.resources import CPU, MEMORY, PODS, Resources, Tally
from dibs_core.rules import Rules
from dibs_core.scheduler import Scheduler
from perf import require

START = 1_800_000_000.0
_LEAVES_OF_A_PARENT = 100


def size(millicores: int, mib: int, pods: int = 1) -> Resources:
    return Resources({CPU: millicores, MEMORY: mib * 2**20, PODS: pods})


def queue_path(index: int) -> str:
    return f"root.department-{index // _LEAVES_OF_A_PARENT}.team-{index}"


def queue_tree(leaves: int, pools: int = 0) -> Config:
    """Each leaf has a maximum, which is checked but never reached. So has its use of each pool."""
    named = tuple(Pool(f"pool-{index}", {"pool": str(index)}) for index in range(pools))
    most = dict.fromkeys([CPU, *(f"{CPU}@{pool.name}" for pool in named)], 10**9)
    teams = [QueueConfig(f"team-{index}", max=most) for index in range(leaves)]
    departments = tuple(
        QueueConfig(f"department-{number}", True, tuple(teams[first : first + _LEAVES_OF_A_PARENT]))
        for number, first in enumerate(range(0, leaves, _LEAVES_OF_A_PARENT))
    )
    root = QueueConfig("root", True, departments, submit_acl=Acl(everyone=True))
    return Config(root, (PlacementRule("provided"),), pools=named)


class Driver:
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.now = START
        self.wake_at = inf
        self.binds: list[Bind] = []
        self.longest_round = 0.0
        self._allocatable: dict[str, Resources] = {}
        self._running: dict[str, Pod] = {}

    @classmethod
    def with_nodes(cls, count: int, allocatable: Resources, queues: int, pools: int = 0) -> "Driver":
        driver = cls(Scheduler(queue_tree(queues, pools), Rules()))
        driver.add_nodes([allocatable] * count, pools)
        return driver

    def add_nodes(self, sizes: Iterable[Resources], pools: int = 0) -> None:
        for index, allocatable in enumerate(sizes):
            self._allocatable[f"node-{index}"] = allocatable
            labels = {"pool": str(index % pools)} if pools else {}
            self.scheduler.apply(NodeChanged(NodeSpec(f"node-{index}", allocatable, labels)))
        self.decide()

    def tell(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            self.scheduler.apply(PodChanged(pod))
            if pod.outcome:
                del self._running[pod.uid]
            elif pod.node:
                self._running[pod.uid] = pod

    def decide(self) -> None:
        """Round after round, with the usual budget, until the core has no more to do."""
        while True:
            began = time.perf_counter()
            decisions = self.scheduler.decide(self.now)
            self.longest_round = max(self.longest_round, time.perf_counter() - began)
            self.binds += [decision for decision in decisions if isinstance(decision, Bind)]
            last = decisions[-1] if decisions else None
            self.wake_at = last.time if isinstance(last, WakeAt) else inf
            if self.wake_at > self.now:
                return

    def timed(self, pods: Iterable[Pod]) -> float:
        """Seconds from the first of these facts until the core has no more to do."""
        self.longest_round, began = 0, time.perf_counter()
        self.tell(pods)
        self.decide()
        return time.perf_counter() - began

    def confirm(self) -> int:
        """Tells the core that its binds have landed, and returns how many pods they were."""
        binds, self.binds = self.binds, []
        bound = {bind.pod.uid: replace(bind.pod, node=bind.node, started=self.now) for bind in binds}
        require(len(bound) == len(binds) and self._running.keys().isdisjoint(bound), "a pod was bound twice")
        self.tell(bound.values())
        self.decide()
        return len(bound)

    def check(self) -> None:
        used: defaultdict[str | None, Tally] = defaultdict(Tally)
        for pod in self._running.values():
            used[pod.node].add(pod.shape.size)
        for node, tally in used.items():
            require(Resources(tally).fits(self._allocatable.get(node or "", {})), f"{node} is overcommitted")
        faults = self.scheduler.audit()
        require(not faults, f"the core's books are wrong: {faults[:3]}")
