"""How long the dashboard and the REST routes keep the event loop from scheduling, on a large, full cluster.

    python -m perf.viewers

The state is synthetic and there is no API server. A stall is the CPU time between two turns of a task that
stands where the scheduler would. That task also applies a fact on each turn, as a busy cluster does, so no
plan or explanation outlives a slice.
"""

import asyncio
import gc
import json
import socket
import ssl
import time
from collections.abc import Iterator
from itertools import count
from random import Random
from typing import Any

import aiohttp

from dibs.collector import tune_collector
from dibs.web.server import serving
from dibs_core.decisions import WakeAt
from dibs_core.facts import PodGone
from dibs_core.history.usage import DAY, KEPT_DAYS, Payer
from dibs_core.records import Use
from dibs_shim.accounts import packing
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials
from dibs_shim.api.times import timestamp
from dibs_shim.objects import kinds
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.replica import Replica, Settings
from tests.integration.manifests import gang, node, pod

NODES, WAITING, QUEUES = 5000, 5000, 50
P = "/ws/v1/partition/default"
PATHS = (
    "/",
    "/?view=apps&page=2",
    "/?view=apps&q=team-7+unschedulable",
    "/?view=nodes",
    "/?queue=root.team-7",
    "/?app=team-0/waits-0",
    "/ws/v1/dibs/queues",
    "/ws/v1/dibs/apps",
    "/ws/v1/dibs/nodes",
    "/ws/v1/dibs/why?namespace=team-1&pod=waits-4901",
    "/?view=usage&by=user",
    "/ws/v1/dibs/usage?since=400d&by=user",
    "/ws/v1/partitions",
    f"{P}/queues",
    f"{P}/applications/active",
    f"{P}/nodes",
    f"{P}/usage/users",
    "/ws/v1/scheduler/healthcheck",
)


def objects() -> Iterator[tuple[kinds.Kind, dict[str, Any]]]:
    """One running application of 8 pods fills each node. A tenth of those that wait are gangs."""
    for n in range(NODES):
        yield kinds.NODES, node(f"node-{n}", n, cpu=32, memory="128Gi")
        fields: dict[str, object] = {
            "namespace": f"team-{n % QUEUES}",
            "app": f"runs-{n}",
            "nodeName": f"node-{n}",
        }
        for index in range(8):
            yield kinds.PODS, pod(f"runs-{n}-{index}", cpu=4, activeDeadlineSeconds=3600 + n, **fields)
    for n in range(WAITING):
        fields = {"namespace": f"team-{n % QUEUES}", "cpu": 1 + n % 7}
        if n % 10:
            yield kinds.PODS, pod(f"waits-{n}", app=f"waits-{n}", **fields)
        else:
            yield from ((kinds.PODS, member) for member in gang(f"waits-{n}", 16 if n else 512, **fields))


def fill(replica: Replica) -> None:
    uids, created = count(), timestamp(time.time())
    for kind, manifest in objects():
        manifest["metadata"] |= {"uid": f"uid-{next(uids):08}", "creationTimestamp": created}
        for fact in replica.loop.translator.changed(kind, kind.model.from_json(json.dumps(manifest))):
            replica.loop.tell(fact)
    now = time.time()
    while WakeAt(now) in replica.scheduler.decide(now):
        now = time.time()
    replica.loop.feed.listed.set()
    gc.collect()
    tune_collector()


def fill_accounts(replica: Replica) -> None:
    """Every day is as large as the store allows, with 10,000 queues and 5,000 users to choose from."""
    random = Random(1)
    sheet = {
        Payer(f"root.q{n}", f"user{n // 2}", f"team-{n % QUEUES}", ""): Use(
            {name: random.uniform(1e3, 1e12) for name in ("cpu", "memory", "nvidia.com/gpu")}, {}, {}
        )
        for n in range(10_000)
    }
    packed, today = packing.pack_day(sheet, packing.CLOSED_DAY), int(time.time() // DAY)
    replica.accounts._days = {today - back: packed for back in range(1, KEPT_DAYS)}
    replica.accounts._main.known = True
    replica.accounts.read.set()


async def measure(replica: Replica, session: aiohttp.ClientSession, url: str) -> tuple[float, float, int]:
    async def read() -> int:
        async with session.get(url, raise_for_status=True) as response:
            return sum([len(chunk) async for chunk in response.content.iter_any()])

    began, longest = time.monotonic(), 0.0
    reading = asyncio.create_task(read())
    while not reading.done():
        replica.scheduler.apply(PodGone("no-such-pod"))
        before = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - before)
    return longest, time.monotonic() - began, reading.result()


async def main() -> None:
    credentials = Credentials(None)
    credentials.tls = ssl.create_default_context()
    async with Client(credentials) as api, aiohttp.ClientSession() as session:
        replica = Replica(api, None, QueueFile(None, False), Settings(("dibs",), "pause", False))
        fill(replica)
        fill_accounts(replica)
        views = replica.scheduler.views
        apps = sum(1 for _ in views.applications())
        print(f"{len(views.nodes())} nodes, {apps} applications, {views.pod_count()} pods")
        print(f"{'path':52} {'stall':>8} {'answer':>8} {'size':>10}")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            async with serving(replica, listener):
                for path in PATHS:
                    url = f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
                    stall, seconds, size = await measure(replica, session, url)
                    print(f"{path:52} {stall * 1000:5.0f} ms {seconds:6.2f} s {size / 1000:7.0f} kB")


if __name__ == "__main__":
    asyncio.run(main())
