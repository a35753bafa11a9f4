"""A made-up API server with 30 pods for each node, for a real replica in the same process."""

import asyncio
import json
import ssl
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from email.utils import formatdate
from functools import partial
from itertools import chain, islice
from types import SimpleNamespace
from typing import Any

from dibs_shim.api.client import Client, Reply
from dibs_shim.api.credentials import Credentials
from dibs_shim.api.times import timestamp
from dibs_shim.objects import kinds
from perf.memory import node_texts, pod_texts

QUEUES = 1000
_WRITTEN_AT = "2027-01-15T07:50:00"
_BOOKMARK_SECONDS = 1.1
"""On average. A real server sends it at the first tick of a timer, after a second's boundary."""


class Server(Client):
    """It accepts every write. Its nodes are cordoned, so the three pods in ten that wait go on waiting."""

    def __init__(self, node_count: int) -> None:
        credentials = Credentials(None)
        credentials.tls = ssl.create_default_context()
        super().__init__(credentials)
        self.patches = 0
        self.bound = asyncio.Event()
        self.leased = asyncio.Event()
        self.holder = ""
        self.added: list[str] = []
        """Pods that no open watch is told of. Their versions begin at 2."""
        self.spent = 0.0
        """CPU seconds on making lists."""
        self._node_count = node_count
        self._lists: dict[str, Iterator[str]] = {}

    def pods(self) -> Iterator[str]:
        lately = timestamp(time.time() - 600).removesuffix("Z")
        for text in pod_texts(self._node_count, QUEUES, waiting=3):
            with_class = text.replace('"schedulerName"', '"priorityClassName": "batch", "schedulerName"')
            yield with_class.replace(_WRITTEN_AT, lately)

    @property
    def version(self) -> int:
        """Of the store, in which the lease is written last."""
        return 2 + len(self.added) if self.added else 1

    def _texts(self, path: str) -> Iterator[str]:
        if path == kinds.NODES.path:
            for text in node_texts(self._node_count):
                yield json.dumps(json.loads(text) | {"spec": {"unschedulable": True}})
        elif path == kinds.PODS.path:
            yield from chain(self.pods(), self.added)

    async def _events(self, path: str, params: Mapping[str, str]) -> AsyncIterator[bytes]:
        for text in self.added[int(params["resourceVersion"]) - 1 :] if path == kinds.PODS.path else ():
            yield f'{{"type": "ADDED", "object": {text}}}\n'.encode()
        seconds = int(params["timeoutSeconds"]) - 3
        await asyncio.sleep(seconds + _BOOKMARK_SECONDS)
        if not seconds:
            metadata = {"resourceVersion": str(self.version)}
            yield json.dumps({"type": "BOOKMARK", "object": {"metadata": metadata}}).encode() + b"\n"

    @asynccontextmanager
    async def stream(
        self, path: str, params: Mapping[str, str], headers: object = None
    ) -> AsyncIterator[Any]:
        if path == "/version":
            date = {"Date": formatdate(usegmt=True)}
            yield SimpleNamespace(ok=True, headers=date, read=partial(asyncio.sleep, 0))
        elif "watch" in params:
            content = SimpleNamespace(iter_any=partial(self._events, path, params))
            yield SimpleNamespace(status=200, content=content)
        else:
            yield SimpleNamespace(status=200, body=self._page(path, params))

    def _page(self, path: str, params: Mapping[str, str]) -> bytes:
        began = time.thread_time()
        if "continue" not in params:
            self._lists[path] = self._texts(path)
        items = list(islice(self._lists[path], int(params["limit"])))
        position = json.dumps({"resourceVersion": str(self.version), "continue": "more" if items else ""})
        body = f'{{"metadata": {position}, "items": [{",".join(items)}]}}'.encode()
        self.spent += time.thread_time() - began
        return body

    async def note(self, method: str, response: Any) -> Reply:
        return Reply(200, response.body)

    async def _attempt(self, method: str, path: str, body: Any, *_: Any) -> Reply:
        if "/configmaps" in path:
            return Reply(404 if method == "GET" else 200, b'{"metadata": {}}')
        if "/leases" in path:
            if method == "PUT":
                self.holder = body["spec"]["holderIdentity"]
                self.leased.set()
            spec = {"holderIdentity": self.holder, "leaseDurationSeconds": 3600}
            return Reply(200, json.dumps({"metadata": {}, "spec": spec}).encode())
        if path.endswith("/binding"):
            self.bound.set()
        self.patches += method == "PATCH"
        return Reply(200, b"{}")
