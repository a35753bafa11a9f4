"""The measuring client. It shares the CPU with what it measures, so it parses as little as it can."""

import asyncio
import json
import ssl
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from typing import TypeVar

import aiohttp

from dibs.sandbox.api import MERGE, Object
from dibs.sandbox.control_plane import ControlPlane
from dibs.sandbox.processes import Child
from perf import require

PODS = "/api/v1/namespaces/default/pods"
CLAIMS = "/apis/resource.k8s.io/v1/namespaces/default/resourceclaims"

_COLLECTIONS = {
    "PodGroup": "/apis/scheduling.k8s.io/v1beta1/namespaces/default/podgroups",
    "Pod": PODS,
    "Node": "/api/v1/nodes",
    "ResourceClaim": CLAIMS,
    "ResourceClaimTemplate": f"{CLAIMS[:-1]}templates",
    "ResourceSlice": "/apis/resource.k8s.io/v1/resourceslices",
    "DeviceClass": "/apis/resource.k8s.io/v1/deviceclasses",
}
_PARALLEL_CALLS = 32
_STALL_SECONDS = 120
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}
_Item = TypeVar("_Item")


class Client:
    def __init__(self, control_plane: ControlPlane) -> None:
        token = json.loads(control_plane.kubeconfig.read_text())["users"][0]["user"]["token"]
        tls = ssl.create_default_context(cafile=control_plane.certificate)
        self.session = aiohttp.ClientSession(
            control_plane.server,
            connector=aiohttp.TCPConnector(limit=0, ssl=tls, keepalive_timeout=_STALL_SECONDS),
            headers={"Authorization": f"Bearer {token}", "Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_STALL_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def call(self, method: str, path: str, body: object = None) -> bytes:
        headers = {"Content-Type": MERGE} if method == "PATCH" else None
        async with self.session.request(method, path, json=body, headers=headers) as response:
            answer = await response.read()
        require(response.ok, f"{method} {path}: {answer[:300]!r}")
        return answer

    async def connect(self) -> None:
        """Opens the connections beforehand, so that no handshake is timed."""
        await asyncio.gather(*(self.call("GET", "/livez/ping") for _ in range(_PARALLEL_CALLS)))

    async def create(self, manifest: Object) -> None:
        answer = await self.call("POST", _COLLECTIONS[manifest["kind"]], manifest)
        for entry in manifest["spec"].get("resourceClaims", ()):
            await self._make_claim(json.loads(answer)["metadata"], entry)

    async def _make_claim(self, pod: Object, entry: Object) -> None:
        """As the claim controller would, which does not run here."""
        path = f"{_COLLECTIONS['ResourceClaimTemplate']}/{entry['resourceClaimTemplateName']}"
        spec = json.loads(await self.call("GET", path))["spec"]["spec"]
        owner = {
            "apiVersion": "v1",
            "kind": "Pod",
            "name": pod["name"],
            "uid": pod["uid"],
            "controller": True,
        }
        name = f"{pod['name']}-{entry['name']}"
        await self.call(
            "POST", CLAIMS, {"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec}
        )
        status = {
            "phase": "Pending",
            "resourceClaimStatuses": [{"name": entry["name"], "resourceClaimName": name}],
        }
        await self.call("PATCH", f"{PODS}/{pod['name']}/status", {"status": status})

    async def bind(self, pod: str, node: str) -> None:
        binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
        await self.call("POST", f"{PODS}/{pod}/binding", binding)

    async def pods(self) -> list[Object]:
        pods: list[Object] = json.loads(await self.call("GET", PODS))["items"]
        return pods

    async def claims(self) -> list[Object]:
        claims: list[Object] = json.loads(await self.call("GET", CLAIMS))["items"]
        return claims

    @asynccontextmanager
    async def watching_binds(self) -> AsyncIterator["Binds"]:
        version = json.loads(await self.call("GET", f"{PODS}?limit=1"))["metadata"]["resourceVersion"]
        binds = Binds(self.session, version)
        try:
            await binds.started()
            yield binds
        finally:
            binds.stop()


class Binds:
    """When each pod came to have a node. The server tells of it as an addition to the selection."""

    def __init__(self, session: aiohttp.ClientSession, version: str) -> None:
        self.times: list[float] = []
        self._session = session
        self._open = asyncio.Event()
        self._following = asyncio.create_task(self._follow(version))

    async def started(self) -> None:
        await asyncio.wait_for(self._open.wait(), _STALL_SECONDS)

    def stop(self) -> None:
        self._following.cancel()

    async def reach(self, count: int, scheduler: Child | None = None) -> None:
        began = time.perf_counter()
        while len(self.times) < count:
            await asyncio.sleep(0.1)
            if self._following.done():
                self._following.result()
            if scheduler:
                scheduler.check()
            stalled = time.perf_counter() - max([began, *self.times[-1:]])
            require(stalled < _STALL_SECONDS, f"no bind for {stalled:.0f} s, at {len(self.times)} of {count}")

    async def _follow(self, version: str) -> None:
        # The server ends a watch that falls behind, and the next goes on from its last event.
        while True:
            query = {"watch": "1", "fieldSelector": "spec.nodeName!=", "resourceVersion": version}
            async with self._session.get(PODS, params=query, headers=_METADATA_ONLY) as response:
                self._open.set()
                require(response.ok, f"the watch was refused with status {response.status}")
                line = b""
                async for line in response.content:
                    if line.startswith(b'{"type":"ADDED"'):
                        self.times.append(time.perf_counter())
            if line:
                event = json.loads(line)
                require(event["type"] != "ERROR", f"the watch failed: {event['object']}")
                version = event["object"]["metadata"]["resourceVersion"]


async def in_parallel(work: Callable[[_Item], Awaitable[None]], items: Iterable[_Item]) -> None:
    left = iter(items)

    async def take_turns() -> None:
        for item in left:
            await work(item)

    await asyncio.gather(*(take_turns() for _ in range(_PARALLEL_CALLS)))
