"""A loopback proxy between dibs and the real API server that fails on request.

    with Proxy(cluster.control_plane) as proxy:
        cluster.start_dibs(kubeconfig=cluster.release.write_kubeconfig(proxy.url))
        fault = proxy.answer(BIND, 500, times=3)
        cluster.wait_for(lambda: fault.hits == 3)

A pattern is a regular expression, searched for in `METHOD /path?query`. The oldest matching fault applies.
"""

import asyncio
import re
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from yarl import URL

ANY = ""
BIND = r"^POST .*/binding$"
CREATE = r"^POST .*/pods$"
DELETE = r"^DELETE .*/pods/"
EVICT = r"^POST .*/eviction$"
STATUS = r"^PATCH .*/status$"
EVENT = r"^POST .*/events$"
LEASE = r" /apis/coordination"
POD_LIST = r"^GET /api/v1/pods\?limit=500"
POD_WATCH = r"^GET /api/v1/pods\?watch"
WRITE = f"{BIND}|{CREATE}|{DELETE}|{EVICT}"
ALL_BUT_LEASE_AND_CLOCK = r"^\w+ (?!/apis/coordination|/version)"


@dataclass
class Fault:
    pattern: str
    act: Callable
    times: float
    after: int
    """How many matching requests pass first."""
    hits: int = 0
    lifted: bool = False

    def lift(self):
        """Ends the fault. Requests that it holds go on, unless their sender has given up."""
        self.lifted = True

    def claims(self, line):
        if self.lifted or self.hits >= self.times or not re.search(self.pattern, line):
            return False
        self.after -= 1
        self.hits += self.after < 0
        return self.after < 0


class Proxy:
    def __init__(self, control_plane):
        self.requests = []
        """Each as `METHOD /path?query`."""
        self.answered = []
        """Those that the API server itself has answered."""
        self.revoked = set()
        """Tokens that get a 401."""
        self.holding = 0
        """How many requests hang."""
        self.rewrite = None
        """Is given each line of a list or a watch, as bytes, and returns what dibs gets instead."""
        self._server = control_plane.server
        self._tls = ssl.create_default_context(cafile=control_plane.certificate)
        self._faults = []
        self._watches = {}
        self._muted = []
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._run(self._start())
        return self

    def __exit__(self, *_):
        self._run(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def count(self, pattern):
        return sum(bool(re.search(pattern, line)) for line in self.requests)

    def watching(self, pattern):
        return any(re.search(pattern, line) for line in list(self._watches.values()))

    def answer(self, pattern, status, *, retry_after=None, **when):
        """Answers in the server's place, in plain text as a gateway would."""

        async def act(request, fault):
            headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
            return web.Response(status=status, text="injected fault", headers=headers)

        return self._add(pattern, act, **when)

    def hang(self, pattern, then=None, **when):
        """`then` is a status to answer with in the end, in the server's place."""

        async def act(request, fault):
            self.holding += 1
            try:
                await _until(lambda: fault.lifted)
            finally:
                self.holding -= 1
            return web.Response(status=then, text="injected fault") if then else await self._forward(request)

        return self._add(pattern, act, **when)

    def drop_reply(self, pattern, **when):
        """The server does it, and dibs gets a reset."""

        async def act(request, fault):
            response = await self._forward(request)
            request.transport.abort()
            return response

        return self._add(pattern, act, **when)

    def expire(self, pattern=POD_WATCH, times=1):
        """Watches that start get the 410 that the server sends inside a 200."""

        async def act(request, fault):
            status = '{"kind":"Status","code":410,"reason":"Expired","message":"too old resource version"}'
            return web.Response(text=f'{{"type":"ERROR","object":{status}}}\n')

        return self._add(pattern, act, times=times)

    def mute_watches(self, pattern=ANY):
        """Watches stay open but silent. What they held comes in one piece when the fault is lifted."""
        self._muted.append(fault := Fault(pattern, None, 0, 0))
        return fault

    def cut_watches(self, pattern=ANY):
        async def cut():
            for transport, line in list(self._watches.items()):
                if re.search(pattern, line):
                    transport.abort()

        self._run(cut())

    def heal(self):
        for fault in (*self._faults, *self._muted):
            fault.lift()
        self._faults, self._muted, self.rewrite = [], [], None

    def _add(self, pattern, act, times=float("inf"), after=0):
        self._faults.append(fault := Fault(pattern, act, times, after))
        return fault

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _start(self):
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._tls, limit=0), timeout=aiohttp.ClientTimeout()
        )
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _stop(self):
        await self._runner.cleanup()
        await self._session.close()

    async def _handle(self, request):
        await request.read()
        self.requests.append(line := _line(request))
        if request.headers["Authorization"].removeprefix("Bearer ") in self.revoked:
            return web.Response(status=401)
        fault = next((fault for fault in self._faults if fault.claims(line)), None)
        with suppress(aiohttp.ClientError, OSError):
            return await (fault.act(request, fault) if fault else self._forward(request))
        if request.transport:
            request.transport.abort()
        return web.Response(status=502)

    async def _forward(self, request):
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        url = URL(self._server + request.raw_path, encoded=True)
        body = await request.read() or None
        async with self._session.request(request.method, url, headers=headers, data=body) as answer:
            self.answered.append(_line(request))
            if "watch" in request.query and answer.status == 200:
                return await self._relay(request, answer)
            body = await answer.read()
            if self.rewrite and "limit" in request.query:
                body = self.rewrite(body)
            kept = {name: answer.headers[name] for name in ("Retry-After",) if name in answer.headers}
            return web.Response(status=answer.status, body=body, headers=kept)

    async def _relay(self, request, answer):
        response, transport = web.StreamResponse(), request.transport
        self._watches[transport] = line = _line(request)
        try:
            await response.prepare(request)
            pending = b""
            async for chunk in answer.content.iter_any():
                await _until(lambda: all(f.lifted or not re.search(f.pattern, line) for f in self._muted))
                *events, pending = (pending + chunk + answer.content.read_nowait()).split(b"\n")
                await response.write(b"".join((self.rewrite or bytes)(event) + b"\n" for event in events))
            return response
        finally:
            del self._watches[transport]


def _line(request):
    return f"{request.method} {request.raw_path}"


async def _until(condition):
    while not condition():
        await asyncio.sleep(0.01)
