"""`dibs plan` on a large cluster, which a made-up server lists. Making the pages is part of the time."""

import asyncio
import re
import time
from collections.abc import Iterator
from itertools import islice

from dibs.collector import kept_for_good
from dibs.plan.progress import Progress
from dibs.plan.reading import Reading, read
from dibs.plan.review import review
from dibs.plan.text import lines
from dibs_shim.objects import kinds
from dibs_shim.runtime.replica import Settings
from perf import Sample, require, scaled
from perf.driver import queue_tree
from perf.memory import node_texts, pod_texts
from perf.server import Server

_PODS_PER_NODE = 10
_CPU = re.compile(r'"cpu": "[^"]*"')


class _Cluster(Server):
    def __init__(self, node_count: int, queues: int) -> None:
        super().__init__(node_count)
        self._queues = queues

    def _texts(self, path: str) -> Iterator[str]:
        """Three Jobs in ten are pending. A third of those ask for more cpu than a node has."""
        if path == kinds.NODES.path:
            yield from node_texts(self._node_count)
        elif path == kinds.PODS.path:
            texts = pod_texts(self._node_count, self._queues, waiting=3)
            for index, text in enumerate(islice(texts, self._node_count * _PODS_PER_NODE)):
                yield _CPU.sub('"cpu": "100"', text) if index // 10 % 10 == 9 else text


def large_plan(scale: float) -> Sample:
    nodes, queues = scaled(500, scale, least=1) * 10, scaled(1000, scale)
    progress, began = Progress(), time.perf_counter()

    async def reading() -> Reading:
        async with _Cluster(nodes, queues) as server:
            return await read(server, queue_tree(queues), Settings(("dibs",), "pause", False), progress)

    with kept_for_good():
        cluster = asyncio.run(reading())
    plan = review(cluster, ("dibs",), time.time(), progress)
    require(plan.complete and len(list(lines(plan))) > len(plan.queues), "the plan is not whole")
    seconds, counts = time.perf_counter() - began, (plan.summary["starts"], plan.summary["waits"])
    require(counts == (nodes // 5, nodes // 10), f"{counts[0]} Jobs start and {counts[1]} wait")
    waits = [wait for queue in plan.queues for wait in queue.waits]
    return {"seconds": seconds, "explained": 100 * sum(bool(wait.reason) for wait in waits) / len(waits)}
