"""How long commands, pages and routes take on a large, full cluster, and how long they stall scheduling.

The state is synthetic and there is no API server. A stall is the CPU time between two turns of a task that
stands where the scheduler would. That task also applies a fact on each turn, as a busy cluster does, so no
plan or explanation outlives a slice. A command is a process of its own, and its start is part of its time.
"""

import asyncio
import gc
import json
import os
import socket
import ssl
import sys
import time
from collections.abc import Coroutine, Iterator
from itertools import count
from random import Random
from typing import Any

import aiohttp

from dibs.collector import tune_collector
from dibs.web.server import serving
from dibs_core.decisions import WakeAt
from dibs_core.facts import PodGone
from dibs_core.history.usage import DAY, KEPT_DAYS, Payer
from dibs_core.records import Reason, Use
from dibs_shim.accounts import packing
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials
from dibs_shim.api.times import timestamp
from dibs_shim.objects import kinds
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.replica import Replica, Settings
from perf import Sample, require, scaled
from tests.integration.manifests import gang, node, pod

QUEUES = 50
P = "/ws/v1/partition/default"
BY_REASON = "/?view=apps&q=unschedulable"
QUESTIONS: dict[str, float | None] = {
    "dibs --help": None,
    "dibs apps": 1,
    "dibs apps -o json": None,
    "dibs queues": None,
    "dibs nodes": None,
    "dibs why -n team-1 waits-1": None,
    "dibs usage --since 400d --by user": 5,
    "/": None,
    "/?view=apps&page=2": None,
    BY_REASON: 1,
    "/?view=nodes": None,
    "/?view=queues": None,
    "/?queue=root.team-7": None,
    "/?app=team-0/waits-0": None,
    "/?node=node-7": None,
    "/?view=usage&by=user": 1,
    "/metrics": None,
    "/ws/v1/partitions": None,
    f"{P}/queues": None,
    f"{P}/applications/active": None,
    f"{P}/nodes": None,
    f"{P}/usage/users": None,
    "/ws/v1/scheduler/healthcheck": None,
}
"""Each command or path, with the seconds that it may take."""
_UNSCHEDULABLE = {
    "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
}


def objects(size: int) -> Iterator[tuple[kinds.Kind, dict[str, Any]]]:
    """One running application of 8 pods fills each node. As many wait, and a tenth of those are gangs."""
    for n in range(size):
        yield kinds.NODES, node(f"node-{n}", n, cpu=32, memory="128Gi")
        fields: dict[str, object] = {
            "namespace": f"team-{n % QUEUES}",
            "app": f"runs-{n}",
            "nodeName": f"node-{n}",
        }
        for index in range(8):
            yield kinds.PODS, pod(f"runs-{n}-{index}", cpu=4, activeDeadlineSeconds=3600 + n, **fields)
    for n in range(size):
        fields = {"namespace": f"team-{n % QUEUES}", "cpu": 1 + n % 7}
        if n % 10:
            yield kinds.PODS, pod(f"waits-{n}", app=f"waits-{n}", **fields)
        else:
            yield from ((kinds.PODS, member) for member in gang(f"waits-{n}", 16 if n else 512, **fields))


def fill(replica: Replica, size: int) -> None:
    """The pods that wait have their conditions already."""
    uids, created = count(), timestamp(time.time())
    for kind, manifest in objects(size):
        manifest["metadata"] |= {"uid": f"uid-{next(uids):08}", "creationTimestamp": created}
        waits = kind is kinds.PODS and "nodeName" not in manifest["spec"]
        item = kind.model.from_json(json.dumps(manifest | _UNSCHEDULABLE if waits else manifest))
        for fact in replica.loop.translator.changed(kind, item):
            replica.loop.tell(fact)
        if isinstance(item, PodObject):
            replica.loop.status.observe(item)
    now = time.time()
    while WakeAt(now) in replica.scheduler.decide(now):
        now = time.time()
    replica.loop.feed.listed.set()
    gc.collect()
    tune_collector()


def fill_accounts(replica: Replica, queues: int) -> None:
    """There is a user for two queues. With 10,000 queues, every day is as large as the store allows."""
    random = Random(1)
    sheet = {
        Payer(f"root.q{n}", f"user{n // 2}", f"team-{n % QUEUES}", ""): Use(
            {name: random.uniform(1e3, 1e12) for name in ("cpu", "memory", "nvidia.com/gpu")}, {}, {}
        )
        for n in range(queues)
    }
    packed, today = packing.pack_day(sheet, packing.CLOSED_DAY), int(time.time() // DAY)
    replica.accounts._days = {today - back: packed for back in range(1, KEPT_DAYS)}
    replica.accounts._main.known = True
    replica.accounts.read.set()


async def _get(session: aiohttp.ClientSession, url: str) -> bytes:
    async with session.get(url, raise_for_status=True) as response:
        return await response.read()


async def _command(server: str, line: str) -> bytes:
    """Its modules are compiled once and kept, as an installed dibs has them."""
    env = os.environ | {"DIBS_SERVER": server, "KUBECONFIG": os.devnull, "PYTHONDONTWRITEBYTECODE": ""}
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", *line.split(), env=env, stdout=pipe, stderr=pipe
    )
    output, errors = await process.communicate()
    require(process.returncode == 0, f"{line} failed: {errors.decode()[-300:]}")
    return output


async def _timed(replica: Replica, asking: Coroutine[None, None, bytes]) -> tuple[float, float, bytes]:
    """Seconds until the answer, the longest stall, and the answer."""
    began, longest = time.monotonic(), 0.0
    answer = asyncio.create_task(asking)
    while not answer.done():
        replica.scheduler.apply(PodGone("no-such-pod"))
        before = time.thread_time()
        await asyncio.sleep(0.001)
        longest = max(longest, time.thread_time() - before)
    return time.monotonic() - began, longest, answer.result()


async def ask_all(replica: Replica, waiting: int) -> Sample:
    seconds, stalls, answers = {}, {}, {}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = f"http://127.0.0.1:{listener.getsockname()[1]}"
        async with serving(replica, listener), aiohttp.ClientSession() as session:
            await _command(server, "dibs queues")
            for each in QUESTIONS:
                asking = _get(session, server + each) if each.startswith("/") else _command(server, each)
                seconds[each], stalls[each], answers[each] = await _timed(replica, asking)
    require(answers["dibs apps"].count(b" Waiting ") == waiting, "dibs apps leaves out applications")
    require(b"Unschedulable" in answers[BY_REASON], "the search finds nothing")
    require(b'id="unsearched"' not in answers[BY_REASON], "the search is not whole")
    reasons = sum(answers["dibs apps"].count(f" {reason} ".encode()) for reason in Reason)
    return seconds | {"stall": 1000 * max(stalls.values()), "reasons": 100 * reasons / waiting}


def large_cluster(scale: float) -> Sample:
    async def run() -> Sample:
        credentials, size = Credentials(None), scaled(5000, scale, least=QUEUES)
        credentials.tls = ssl.create_default_context()
        async with Client(credentials) as api:
            replica = Replica(api, None, QueueFile(None, False), Settings(("dibs",), "pause", False))
            fill(replica, size)
            fill_accounts(replica, 2 * size)
            return await ask_all(replica, size)

    return asyncio.run(run())


if __name__ == "__main__":
    print(*(f"{figure:7.2f}  {name}" for name, figure in large_cluster(1).items()), sep="\n")
