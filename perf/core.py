"""The benchmarks of the core alone."""

import time
from dataclasses import replace
from statistics import median
from typing import Any

from dibs_core.records import GangSpec, GroupSpec, Outcome, Pod, Shape
from perf import Sample, require, scaled
from perf.driver import START, Driver, queue_path, size
from perf.workloads import SIZES

_SHAPES = [Shape.of(size(*pair)) for pair in SIZES]
_NODE = size(16_000, 65_536, pods=110)
_QUARTER = Shape.of(size(4000, 16_384))
_WHOLE = Shape.of(size(16_000, 65_536))
_ENDS = 21
_IDLE_SECONDS = 7200
"""Long enough for all running work to outrun its first guess."""
_IDLE_PATIENCE = 10


def _pod(name: str, application: str, shape: Shape, queue: int, **fields: Any) -> Pod:
    path = queue_path(queue)
    return Pod(name, "perf", name, shape, created=START - 60, application=application, queue=path, **fields)


def _running(count: int, per_node: int, shape: Shape, queues: int) -> list[Pod]:
    """Each is an application, and each began at another time."""
    return [
        _pod(f"old-{i}", f"old-{i}", shape, i % queues, node=f"node-{i // per_node}", started=START - i / 20)
        for i in range(count)
    ]


def placements(scale: float, nodes: int = 5000, pods: int = 50_000, pools: int = 0) -> Sample:
    """The nodes are large enough for a tenth of them to hold all the pods."""
    queues, count = scaled(1000, scale), scaled(pods, scale)
    driver = Driver.with_nodes(scaled(nodes, scale), size(192_000, 786_432, pods=110), queues, pools)
    backlog = [
        _pod(f"pod-{i}", f"job-{i // 10}", _SHAPES[i // 10 % len(_SHAPES)], i // 10 % queues)
        for i in range(count)
    ]
    seconds, longest = driver.timed(backlog), driver.longest_round
    require(driver.confirm() == count, "not every pod was placed")
    driver.check()
    return {"seconds": seconds, "rate": count / seconds, "longest round": 1000 * longest}


def one_pod_ends(scale: float) -> Sample:
    nodes, queues, count = scaled(5000, scale, least=_ENDS), scaled(1000, scale), scaled(10_000, scale, 2000)
    driver = Driver.with_nodes(nodes, _NODE, queues)
    running = _running(4 * nodes, 4, _QUARTER, queues)
    driver.tell(running)
    driver.tell(_pod(f"new-{i}", f"new-{i}", _SHAPES[i % len(_SHAPES)], i % queues) for i in range(count))
    driver.decide()
    require(not driver.binds, "a pod was placed on a full cluster")
    times = []
    for pod in running[:: len(running) // _ENDS][:_ENDS]:
        driver.now += 1
        driver.decide()
        times.append(driver.timed([replace(pod, outcome=Outcome.SUCCEEDED, finished=driver.now)]))
        require(driver.confirm(), "a pod ended, and none took its room")
    idle = _idle_share(driver)
    driver.confirm()
    require(len(driver.scheduler.waiting()) > count / 2, "too few applications were still waiting")
    driver.check()
    return {"median": 1000 * median(times), "worst": 1000 * max(times), "idle": 100 * idle}


def _idle_share(driver: Driver) -> float:
    """The share of one CPU that the core's timers take while no fact arrives."""
    since, began = driver.now, time.process_time()
    while driver.now < since + _IDLE_SECONDS and time.process_time() - began < _IDLE_PATIENCE:
        driver.now = min(driver.wake_at, since + _IDLE_SECONDS)
        driver.decide()
    return (time.process_time() - began) / (driver.now - since)


def large_gang(scale: float, fits: bool) -> Sample:
    """Each member takes a whole node. Running pods leave just enough nodes, or one too few."""
    nodes, members = scaled(5000, scale, least=5), scaled(2000, scale, least=2)
    driver = Driver.with_nodes(nodes, _NODE, queues=1)
    driver.tell(_running(nodes - members + (not fits), 1, _QUARTER, queues=1))
    driver.decide()
    gang = GangSpec((GroupSpec("members", members, _WHOLE),))
    pods = [_pod(f"member-{i}", "gang", _WHOLE, 0, group="members", gang=gang) for i in range(members)]
    seconds = driver.timed(pods)
    if not fits:
        began = time.perf_counter()
        wait = driver.scheduler.explain(pods[0].uid, driver.now)
        seconds += time.perf_counter() - began
        require(wait and wait.reason == "Unschedulable", f"the gang does not wait for room: {wait}")
    bound = driver.confirm()
    require(bound == members * fits, f"{bound} of {members} members were placed")
    driver.check()
    return {"seconds": seconds}
