"""The shim's large jobs, on a real replica that follows a made-up server of 5,000 nodes.

For each job there is the longest turn of the event loop, and the time in all. Both are CPU, without the
server's own. `python -m perf.pauses [NODES]` prints them.
"""

import asyncio
import gc
import json
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

import structlog

from dibs.collector import tune_collector
from dibs.daemon import run_replica
from dibs.web.metrics import scrape
from dibs.web.pace import Pace
from dibs_core.faults import ApplicationFault
from dibs_shim.api.lease import Lease
from dibs_shim.objects import kinds, names
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.replica import Replica, Settings
from perf import Sample, require, scaled
from perf.driver import queue_tree
from perf.server import QUEUES, Server

JOBS = (
    "The first lists",
    "The first decisions",
    "Wait messages",
    "A relist",
    "/metrics",
    "A PriorityClass changes",
    "A rebuild",
    "The decisions after it",
)
_MESSAGES = 2000
_LAST_BINDS = 1000
_IDLE_SHARE, _IDLE_SECONDS = 0.05, 1.5


class _Meter:
    def __init__(self, server: Server) -> None:
        self.figures: dict[str, float] = {}
        self._server = server

    def cpu(self) -> float:
        return time.thread_time() - self._server.spent

    async def until(self, job: str, done: Callable[[], object]) -> None:
        began, longest = self.cpu(), 0.0
        while not done():
            before = self.cpu()
            await asyncio.sleep(0)
            longest = max(longest, self.cpu() - before)
        self.figures |= {f"{job} turn": longest * 1000, job: self.cpu() - began}

    async def during(self, job: str, work: Awaitable[object]) -> None:
        await self.until(job, asyncio.ensure_future(work).done)


async def _jobs(server: Server, replica: Replica) -> Sample:
    loop, meter = replica.loop, _Meter(server)
    await meter.until("The first lists", lambda: replica.ready)
    await meter.until("The first decisions", lambda: server.patches and not loop.starved_for)
    enough = server.patches + min(_MESSAGES, len(loop.scheduler.waiting()) // 2)
    await meter.until("Wait messages", lambda: server.patches >= enough)
    for watch in loop.feed.watches:
        watch.relist()
    await meter.until("A relist", lambda: loop.feed.current)
    await meter.during("/metrics", Pace().run(scrape(replica)))

    metadata = {"name": "batch", "uid": "batch", "annotations": {names.ALLOW_PREEMPTION: "false"}}
    watch = next(watch for watch in loop.feed.watches if watch.path == kinds.PRIORITY_CLASSES.path)
    watch._take(json.dumps({"type": "ADDED", "object": {"metadata": metadata}}).encode())
    await meter.until("A PriorityClass changes", lambda: not loop.translator.outdated)
    require(all(pod.evict_last for pod in loop.translator.pods.values()), "a pod missed its class's change")

    async def rebuild() -> None:
        loop.keeper.set_aside(ApplicationFault(next(iter(loop.translator.pods.values())).key))
        await loop.keeper.sound.wait()

    await meter.during("A rebuild", rebuild())
    require(loop.scheduler.views.pod_count() == len(loop.translator.pods), "the new core lacks pods")
    await meter.until("The decisions after it", lambda: not (loop.stalled_for or loop.starved_for))
    return meter.figures | {"start": meter.figures["The first lists"] + meter.figures["The first decisions"]}


async def _failover(server: Server, replica: Replica) -> Sample:
    """The standby's watch has died, and has missed the leader's last binds. One new pod can be bound."""
    meter = _Meter(server)
    await replica.loop.feed.listed.wait()
    idle = False
    while not idle:
        began, used = time.monotonic(), meter.cpu()
        await asyncio.sleep(_IDLE_SECONDS)
        idle = meter.cpu() - used < _IDLE_SHARE * (time.monotonic() - began)

    running = (text for text in server.pods() if '"nodeName"' in text)
    late = [
        _anew(json.loads(text), version) for version, text in enumerate(islice(running, _LAST_BINDS + 1), 2)
    ]
    *bound, waiting = late
    del waiting["spec"]["nodeName"], waiting["metadata"]["ownerReferences"]
    waiting["metadata"]["annotations"], waiting["status"] = {}, {"phase": "Pending"}
    waiting["spec"]["tolerations"] = [{"operator": "Exists"}]
    server.added, server.holder = list(map(json.dumps, late)), ""

    await server.leased.wait()
    began, used = time.monotonic() - server.spent, meter.cpu()
    await server.bound.wait()
    seconds, used = time.monotonic() - server.spent - began, meter.cpu() - used
    known = replica.loop.translator.pods
    require(
        all(pod["metadata"]["uid"] in known for pod in bound), "it bound before it knew of the last binds"
    )
    require(not replica.scheduler.audit(), "the books are not exact")
    return {"first bind": seconds, "cpu": used}


def _anew(pod: dict[str, Any], version: int) -> dict[str, Any]:
    """The like pod of another Job."""
    metadata = pod["metadata"]
    for named in (metadata, *metadata["ownerReferences"]):
        named["name"], named["uid"] = f"late-{named['name']}", f"late-{named['uid']}"
    metadata["resourceVersion"] = str(version)
    return pod


async def _run(nodes: int, play: Callable[[Server, Replica], Awaitable[Sample]], standby: bool) -> Sample:
    queue_file = QueueFile(None, False)
    queue_file.loaded = replace(queue_file.loaded, config=queue_tree(QUEUES))
    async with Server(nodes) as server:
        server.holder, lease = "the leader", Lease(server, "") if standby else None
        replica = Replica(server, lease, queue_file, Settings(("dibs",), "pause", False))
        running = asyncio.create_task(run_replica(replica, asyncio.Event()))
        playing = asyncio.ensure_future(play(server, replica))
        playing.add_done_callback(lambda _: running.cancel())
        with suppress(asyncio.CancelledError):
            await running
        return playing.result()


def as_dibs_run(benchmark: Callable[[float], Sample], scale: float) -> Sample:
    """For a process of its own."""
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    gc.freeze()
    tune_collector()
    return benchmark(scale)


def jobs(scale: float) -> Sample:
    return asyncio.run(_run(scaled(5000, scale, least=20), _jobs, standby=False))


def failover(scale: float) -> Sample:
    return asyncio.run(_run(scaled(5000, scale, least=100), _failover, standby=True))


if __name__ == "__main__":
    figures = as_dibs_run(jobs, int(sys.argv[1]) / 5000 if sys.argv[1:] else 1)
    print(f"{'':32} {'longest turn':>12} {'in all':>8}")
    for name in JOBS:
        print(f"{name:32} {figures[f'{name} turn']:9.0f} ms {figures[name]:6.1f} s")
