"""The longest turn of the event loop in each of the shim's large jobs: `python -m perf.pauses [NODES]`.

A real replica follows a made-up server, with 30 pods for each node. The nodes are cordoned, so that the three
pods in ten that wait go on waiting. Times are CPU, and include the making of the server's pages.
"""

import asyncio
import gc
import json
import ssl
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from email.utils import formatdate
from functools import partial
from itertools import islice
from types import SimpleNamespace
from typing import Any

import structlog

from dibs.collector import tune_collector
from dibs.web.metrics import scrape
from dibs.web.pace import Pace
from dibs_core.faults import ApplicationFault
from dibs_shim.api.client import Client, Reply
from dibs_shim.api.credentials import Credentials
from dibs_shim.objects import kinds, names
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.replica import Replica, Settings
from perf import require
from perf.driver import queue_tree
from perf.memory import node_texts, pod_texts

_QUEUES = 1000
_MESSAGES = 2000


class _Server(Client):
    """Lists the cluster, never has news, and accepts every write."""

    def __init__(self, node_count: int) -> None:
        credentials = Credentials(None)
        credentials.tls = ssl.create_default_context()
        super().__init__(credentials)
        self.patches = 0
        self._node_count = node_count
        self._lists: dict[str, Iterator[str]] = {}

    def _texts(self, path: str) -> Iterator[str]:
        if path == kinds.NODES.path:
            for text in node_texts(self._node_count):
                yield json.dumps(json.loads(text) | {"spec": {"unschedulable": True}})
        elif path == kinds.PODS.path:
            for text in pod_texts(self._node_count, _QUEUES, waiting=3):
                yield text.replace('"schedulerName"', '"priorityClassName": "batch", "schedulerName"')

    @asynccontextmanager
    async def stream(
        self, path: str, params: Mapping[str, str], headers: object = None
    ) -> AsyncIterator[Any]:
        if path == "/version":
            yield SimpleNamespace(
                ok=True, headers={"Date": formatdate(usegmt=True)}, read=partial(asyncio.sleep, 0)
            )
            return
        if "watch" in params:
            yield SimpleNamespace(status=200, content=SimpleNamespace(iter_any=_silence))
            return
        if "continue" not in params:
            self._lists[path] = self._texts(path)
        items = list(islice(self._lists[path], int(params["limit"])))
        position = json.dumps({"resourceVersion": "1", "continue": "more" if items else ""})
        body = f'{{"metadata": {position}, "items": [{",".join(items)}]}}'
        yield SimpleNamespace(status=200, body=body.encode())

    async def note(self, method: str, response: Any) -> Reply:
        return Reply(200, response.body)

    async def _attempt(self, method: str, path: str, *_: Any) -> Reply:
        if "/configmaps" in path:
            return Reply(404 if method == "GET" else 200, b'{"metadata": {}}')
        self.patches += method == "PATCH"
        return Reply(200, b"{}")


async def _silence() -> AsyncIterator[bytes]:
    await asyncio.sleep(30)
    yield b""


async def _measure(title: str, done: Callable[[], object]) -> None:
    began, longest = time.thread_time(), 0.0
    while not done():
        before = time.thread_time()
        await asyncio.sleep(0)
        longest = max(longest, time.thread_time() - before)
    print(f"{title:32} {longest * 1000:9.0f} ms {time.thread_time() - began:6.1f} s", flush=True)


async def _until_done(title: str, work: Awaitable[object]) -> None:
    await _measure(title, asyncio.ensure_future(work).done)


async def _jobs(server: _Server, replica: Replica) -> None:
    loop = replica.loop
    await _measure("The first lists", lambda: replica.ready)
    await _measure("The first decisions", lambda: server.patches and not loop.starved_for)
    enough = server.patches + min(_MESSAGES, len(loop.scheduler.waiting()) // 2)
    await _measure("Wait messages", lambda: server.patches >= enough)
    loop.feed.relist()
    await _measure("A relist", lambda: loop.feed.current)
    await _until_done("/metrics", Pace().run(scrape(replica)))

    metadata = {"name": "batch", "uid": "batch", "annotations": {names.ALLOW_PREEMPTION: "false"}}
    spared = kinds.PRIORITY_CLASSES.model.from_data({"metadata": metadata})
    watch = next(watch for watch in loop.feed.watches if watch.path == kinds.PRIORITY_CLASSES.path)
    watch._store(spared)
    await _measure("A PriorityClass changes", lambda: not loop.translator.outdated)
    require(all(pod.evict_last for pod in loop.translator.pods.values()), "a pod missed its class's change")

    loop.keeper.set_aside(ApplicationFault(next(iter(loop.translator.pods.values())).key))
    await _until_done("A rebuild", loop.keeper.sound.wait())
    require(loop.scheduler.views.pod_count() == len(loop.translator.pods), "the new core lacks pods")


async def main(node_count: int) -> None:
    queue_file = QueueFile(None, False)
    queue_file.loaded = replace(queue_file.loaded, config=queue_tree(_QUEUES))
    async with _Server(node_count) as server, asyncio.TaskGroup() as tasks:
        replica = Replica(server, None, queue_file, Settings(("dibs",), "pause", False))
        running = tasks.create_task(replica.run(asyncio.Event()))
        print(f"{'':32} {'longest turn':>12} {'in all':>8}")
        await _jobs(server, replica)
        running.cancel()


if __name__ == "__main__":
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    gc.freeze()
    tune_collector()
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 5000))
