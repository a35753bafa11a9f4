"""Calls to the API server, with raw JSON in and out.

    async with Client(await Credentials.load(path)) as api:
        reply = await api.send("GET", "/api/v1/nodes")    # one attempt
        reply = await api.call("POST", path, body)        # as many as it takes to get a definite answer

Neither raises for anything that the server or the network does.
"""

import asyncio
import json
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Any, Self

import aiohttp
import msgspec
import structlog

from dibs_shim.api import nesting
from dibs_shim.api.call_limits import CallLimits
from dibs_shim.api.credentials import Credentials

log = structlog.get_logger()

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY = "application/apply-patch+yaml"
"""Unlike a POST, it can be allowed to create one name only, and two at once both succeed."""
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
PROTOBUF = "application/vnd.kubernetes.protobuf"
"""A body is sent as the bytes that it is, and a GET asks for the same."""

NETWORK_ERRORS = (aiohttp.ClientError, OSError)
"""`TimeoutError` is an `OSError`."""

TIMEOUT = 15

_URGENT_CALLS = 32
_BACKGROUND_CALLS = 4
_LONGEST_YIELD = 0.25
# Refusals that come with the status of a passing fault, though the write was not made and no retry helps.
_REFUSALS = (b"failed calling webhook", b"denied the request", b"disruption budget", b"PodDisruptionBudget")


@dataclass(slots=True)
class Reply:
    status: int
    """0 if no answer came."""
    body: bytes
    retry_after: float | None = None
    sent: bool = True
    """False if the request cannot have reached the server."""
    doubted: bool = False
    """Whether an earlier attempt of this call may have landed."""

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def definite(self) -> bool:
        """Whether the server has either done it or refused it, so that asking again is pointless."""
        if self.status == 429 or self.status >= 500:
            return any(words in self.body for words in _REFUSALS)
        return self.status not in (0, 401, 408)

    @property
    def message(self) -> str:
        """What the server said, or what went wrong on the way."""
        with suppress(ValueError, KeyError, TypeError):
            return str(self.json()["message"])
        return " ".join(self.body[:500].decode(errors="replace").split()) or f"HTTP {self.status}"

    def json(self) -> Any:
        return nesting.load(self.body)


def backoff(first: float = 0.05, most: float = 3) -> Iterator[float]:
    """Growing pauses, jittered so that calls which failed together do not return together."""
    while True:
        yield first * random.uniform(0.7, 1)
        first = min(first * 2, most)


async def wait_for(event: asyncio.Event, seconds: float | None) -> None:
    """Returns when the event is set or the time is up."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


def describe_error(error: BaseException) -> str:
    return str(error) or ("no answer in time" if isinstance(error, TimeoutError) else type(error).__name__)


def _encoded(body: object) -> bytes | None:
    if body is None or isinstance(body, bytes):
        return body
    try:
        return msgspec.json.encode(body)
    except (UnicodeEncodeError, TypeError):
        # msgspec writes neither half a surrogate pair nor a subclass of str.
        return json.dumps(body).encode()


class Client:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self.errors: Counter[tuple[str, int]] = Counter()
        """Failed attempts, by method and status."""
        self.may_write: Callable[[], bool] = lambda: True
        """Asked at the last moment before each write. While it says no, nothing is sent."""
        self._urgent = CallLimits(_URGENT_CALLS)
        self._background = CallLimits(_BACKGROUND_CALLS)
        self._urgent_count = 0
        self.doubted_at = -math.inf
        """When a write that matters last went unanswered."""
        self._calm = asyncio.Event()
        self._calm.set()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
            timeout=aiohttp.ClientTimeout(total=None),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": "dibs", "Accept-Encoding": "identity"},
            proxy=credentials.proxy,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def call(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        background: bool = False,
    ) -> Reply:
        """Repeats the request until the answer is definite, so it must be safe to repeat."""
        doubted = False
        pauses = backoff()
        attempts = 0
        while True:
            reply = await self.send(
                method, path, body, params=params, content_type=content_type, background=background
            )
            if reply.definite:
                reply.doubted = doubted
                return reply
            if reply.sent and reply.status not in (401, 429):
                doubted = True
                if method != "GET" and not background:
                    self.doubted_at = time.monotonic()
            attempts += 1
            if attempts % 20 == 5:
                log.warning("retrying a call", method=method, path=path, error=reply.message)
            await asyncio.sleep(max(next(pauses), reply.retry_after or 0))

    async def send(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        background: bool = False,
        timeout: float | None = None,
    ) -> Reply:
        """One attempt. A `background` call waits a while for the others to finish."""
        if background:
            async with self._background.turn(method, path):
                if self._urgent_count:
                    await self.settle(_LONGEST_YIELD)
                return await self._attempt(method, path, body, params, content_type, timeout)
        self._urgent_count += 1
        self._calm.clear()
        try:
            async with self._urgent.turn(method, path):
                return await self._attempt(method, path, body, params, content_type, timeout)
        finally:
            self._urgent_count -= 1
            if not self._urgent_count:
                self._calm.set()

    async def settle(self, seconds: float) -> bool:
        """Waits that long for the calls under way. True if no write that matters can land from now on."""
        await wait_for(self._calm, seconds)
        return not self._urgent_count and time.monotonic() - self.doubted_at > TIMEOUT

    def stream(
        self, path: str, params: Mapping[str, str], headers: Mapping[str, str] | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        """A GET outside the cap on calls. The caller sets the deadline and catches `NETWORK_ERRORS`."""
        self.credentials.refresh()
        return self._request("GET", path, None, params, JSON, headers)

    async def note(self, method: str, response: aiohttp.ClientResponse) -> Reply:
        """Reads a whole response, and counts it if it is an error."""
        reply = Reply(response.status, await response.read())
        if not reply.ok:
            self.errors[method, reply.status] += 1
            pause = response.headers.get("Retry-After", "")
            reply.retry_after = min(int(pause), 60) if pause.isdecimal() else None
            if reply.status == 401:
                self.credentials.refresh(refused=True)
        return reply

    async def _attempt(
        self,
        method: str,
        path: str,
        body: object,
        params: Mapping[str, str] | None,
        content_type: str,
        timeout: float | None,
    ) -> Reply:
        self.credentials.refresh()
        if method != "GET" and not self.may_write():
            return Reply(0, b"not the leader", sent=False)
        data = _encoded(body)
        try:
            async with (
                asyncio.timeout(timeout or TIMEOUT),
                self._request(method, path, data, params, content_type) as response,
            ):
                return await self.note(method, response)
        except NETWORK_ERRORS as error:
            self.errors[method, 0] += 1
            sent = not isinstance(error, aiohttp.ClientConnectorError)
            return Reply(0, describe_error(error).encode(), sent=sent)

    def _request(
        self,
        method: str,
        path: str,
        data: bytes | None,
        params: Mapping[str, str] | None,
        content_type: str,
        more: Mapping[str, str] | None = None,
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        credentials = self.credentials
        headers = {"Content-Type": content_type, **(more or {})}
        if method == "GET" and content_type == PROTOBUF:
            headers["Accept"] = PROTOBUF
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        return self._session.request(
            method,
            credentials.server + path,
            params=params,
            data=data,
            headers=[*headers.items(), *credentials.impersonation],
            ssl=credentials.tls,
            server_hostname=credentials.server_name,
            allow_redirects=False,
        )
