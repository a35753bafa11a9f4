"""Follows one kind of object: a list, then a watch from there, and a new list when the watch has expired."""

import asyncio
import json
import random
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Generic, Protocol, TypeVar

import aiohttp
import structlog
from msgspec import field
from msgspec.json import Decoder

from dibs_shim.api import nesting
from dibs_shim.api.client import NETWORK_ERRORS, TIMEOUT, Client, Reply, backoff, describe_error
from dibs_shim.objects.models.base import ApiObject, Metadata, Misfit, Model, decoder

log = structlog.get_logger()

T = TypeVar("T")

_PAGE = 500
_PAGE_SECONDS = 70
_OBJECTS_PER_TURN = 100
# Far shorter than usual: a connection that has silently died is noticed only when its time is up.
_WATCH_SECONDS = (40, 60)
_UNSERVED_SECONDS = 60
_FEW = 4 * _PAGE
"""So many objects are listed sooner than a bookmark comes."""
_PROOF_SECONDS = 3
"""The server sends a bookmark about 2 s before a watch's time is up, and none on a shorter watch."""
_IDENTITY = ("uid", "name", "namespace", "resourceVersion")
_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)


class Unreadable(ApiObject, kw_only=True):
    raw: dict[str, Any]
    cause: str


class Reader(Protocol):
    @property
    def model(self) -> type[ApiObject]: ...

    def changed(self, item: Any) -> None:
        """`item` is a `model`."""

    def unreadable(self, item: Unreadable) -> None: ...

    def gone(self, uid: str) -> None: ...


class _Position(Model):
    version: str = field(name="resourceVersion")
    next: str = field(default="", name="continue")


class _Page(Model, Generic[T]):
    metadata: _Position
    items: list[T] | None = None
    """An empty list can have null here, or nothing, as admission policies do in Kubernetes 1.30."""


class _Event(Model, Generic[T]):
    type: str
    object: T


class Failed(Exception):
    def __init__(
        self, message: str, *, status: int = 0, relist: bool = False, pause: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.relist = relist
        self.pause = pause or 0

    @classmethod
    def of(cls, reply: Reply) -> "Failed":
        message = reply.message
        # "Too large" follows a restore of etcd, or a switch to a server that lags.
        expired = reply.status in (404, 410) or "too large resource version" in message.lower()
        return cls(message, status=reply.status, relist=expired, pause=reply.retry_after)


class Watch:
    def __init__(self, api: Client, path: str, reader: Reader, listed: Callable[[], None]) -> None:
        self.path = path
        self.current = False
        """False until a list is complete: part of one can show room as free that the rest shows as taken."""
        self.lacking = False
        """Whether the server does not have the kind, which then has no objects."""
        self.lists = 0
        self.error = ""
        self.cut_off_at: float | None = None
        """On the monotonic clock, since when it has been failing to reach the server."""
        self._api = api
        self._reader = reader
        self._listed = listed
        self._known: dict[str, str] = {}
        """From "namespace/name" to "uid version": two strings, as there can be 150,000 of them."""
        self._version = ""
        self._catching_up = False
        """Whether it is not `current` only for want of proof that the watch has missed nothing."""
        self._goal: int | None = None
        """The version that would prove it."""
        self._heard = time.monotonic()
        self._following: asyncio.Task[None] | None = None

    @property
    def silent_for(self) -> float:
        """Seconds since the server last gave a good answer. A healthy watch gets one every minute."""
        return time.monotonic() - self._heard

    @property
    def few(self) -> bool:
        return len(self._known) <= _FEW

    @cached_property
    def _pages(self) -> Decoder[_Page[ApiObject]]:
        return decoder(_Page[self._reader.model])  # type: ignore[name-defined]

    @cached_property
    def _events(self) -> Decoder[_Event[ApiObject]]:
        return decoder(_Event[self._reader.model])  # type: ignore[name-defined]

    def relist(self) -> None:
        """Makes `current` false until all that was written before now has been seen."""
        self.current = self._catching_up = False
        self.reconnect()

    def catch_up(self) -> None:
        """Like `relist`, but many objects are listed again only if the watch cannot show that it has them."""
        trusted = self.current and not self.few and self._version.isdecimal()
        self.relist()
        self._catching_up = trusted

    def reconnect(self) -> None:
        """Gives up a connection that may have died in silence."""
        if self._following:
            self._following.cancel()

    async def run(self) -> None:
        while True:
            self._following = asyncio.create_task(self._follow())
            try:
                await self._following
            except asyncio.CancelledError:
                task = asyncio.current_task()
                if task and task.cancelling():
                    raise

    async def _follow(self) -> None:
        pauses = backoff(0.1, 2)
        while True:
            began, version = time.monotonic(), self._version
            pause: float = 0
            try:
                if self._catching_up:
                    await self._prove()
                if self.lacking or not self.current:
                    await self._list()
                version = self._version
                await self._watch(random.randint(*_WATCH_SECONDS))
            except Failed as failure:
                if self._lacks(failure):
                    self._hear()
                    await self._drop_all(set(self._known))
                    self._complete(failure)
                    await self._rest()
                    continue
                self.current &= not failure.relist
                self._fail(failure)
                pause = failure.pause
            except NETWORK_ERRORS as error:
                self._api.errors["GET", 0] += 1
                self._fail(Failed(describe_error(error)))
            if time.monotonic() - began > 10 or (self.current and version != self._version):
                pauses = backoff(0.1, 2)
                await asyncio.sleep(pause)
            else:
                await asyncio.sleep(max(pause, next(pauses)))

    def _lacks(self, failure: Failed) -> bool:
        """Whether the server is too old to have this kind."""
        return failure.status == 404 and self.path.startswith("/apis/") and (self.lacking or not self.current)

    async def _rest(self) -> None:
        await asyncio.sleep(_UNSERVED_SECONDS)

    def _fail(self, failure: Failed) -> None:
        message = str(failure)
        if message != self.error:
            log.warning("a watch was interrupted", path=self.path, error=message)
        self.error = message
        self.cut_off_at = self.cut_off_at or time.monotonic()

    def _hear(self) -> None:
        self._heard = time.monotonic()
        self.error, self.cut_off_at = "", None

    def _resume(self) -> None:
        self.cut_off_at = None

    async def _prove(self) -> None:
        """A list of one object tells the store's version. Events are in order, so one from there will do."""
        self._catching_up = False
        reply = await self._fetch({"limit": "1"})
        if not reply.ok:
            raise Failed.of(reply)
        latest = self._parse_page(reply.body)[0].version
        # A version that has gone back is that of a restored store.
        if not latest.isdecimal() or int(latest) < int(self._version):
            return
        self._goal = int(latest)
        try:
            self._check_goal()
            await self._watch(_PROOF_SECONDS)
        finally:
            self._goal = None

    def _check_goal(self) -> None:
        if self._goal is not None and self._version.isdecimal() and int(self._version) >= self._goal:
            self._goal, self.current = None, True
            self._listed()

    async def _list(self) -> None:
        unseen = set(self._known)
        coming = asyncio.create_task(self._fetch({}))
        try:
            while True:
                reply = await coming
                if not reply.ok:
                    raise Failed.of(reply)
                position, items = self._parse_page(reply.body)
                self._version, self.current = position.version, False
                self._hear()
                if position.next:
                    # The server makes the next page while this one is taken in.
                    coming = asyncio.create_task(self._fetch({"continue": position.next}))
                for count, item in enumerate(items):
                    if count % _OBJECTS_PER_TURN == 0:
                        await asyncio.sleep(0)
                    unseen.discard(self._store(item))
                if not position.next:
                    break
        finally:
            coming.cancel()
        await self._drop_all(unseen)
        self._complete(None)

    async def _drop_all(self, keys: set[str]) -> None:
        for count, key in enumerate(keys, 1):
            self._drop(key)
            if count % _OBJECTS_PER_TURN == 0:
                await asyncio.sleep(0)

    def _complete(self, lacking: Failed | None) -> None:
        self.current, self.lacking = True, lacking is not None
        self.lists += 1
        self._listed()

    async def _fetch(self, position: dict[str, str]) -> Reply:
        params = {"limit": str(_PAGE), **position}
        async with asyncio.timeout(_PAGE_SECONDS), self._api.stream(self.path, params) as response:
            return await self._read_reply(response)

    async def _read_reply(self, response: aiohttp.ClientResponse) -> Reply:
        """That a cluster lacks a kind is not counted as an error."""
        if response.status == 404:
            return Reply(404, await response.read())
        return await self._api.note("GET", response)

    async def _watch(self, seconds: int) -> None:
        params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(seconds),
        }
        async with (
            asyncio.timeout(TIMEOUT) as deadline,
            self._api.stream(self.path, params) as response,
        ):
            if response.status != 200:
                raise Failed.of(await self._read_reply(response))
            self._resume()
            deadline.reschedule(asyncio.get_running_loop().time() + seconds + 10)
            await self._read(response.content)
            self._hear()

    async def _read(self, stream: aiohttp.StreamReader) -> None:
        # Lines are split here because aiohttp limits their length.
        pieces: list[bytes] = []
        async for chunk in stream.iter_any():
            pieces.append(chunk)
            if b"\n" not in chunk:
                continue
            *lines, rest = b"".join(pieces).split(b"\n")
            pieces = [rest]
            for count, line in enumerate(lines, 1):
                self._take(line)
                if count % _OBJECTS_PER_TURN == 0:
                    await asyncio.sleep(0)
            self._hear()
            await asyncio.sleep(0)

    def _take(self, line: bytes) -> None:
        try:
            event = self._events.decode(line)
            change, item = event.type, event.object
        except (ValueError, RecursionError):
            change, item = "ERROR", None
        if item is None or change == "ERROR":
            change, item = self._take_apart(line)
        if change == "DELETED":
            self._known.pop(_key(item), None)
            self._reader.gone(item.metadata.uid)
        elif change != "BOOKMARK":
            self._store(item)
        self._version = item.metadata.resource_version
        self._check_goal()

    def _take_apart(self, line: bytes) -> tuple[str, ApiObject]:
        try:
            event = nesting.load(line)
            change, raw = event["type"], event["object"]
            if change != "ERROR":
                return change, self._validate(raw)
            reply = Reply(raw["code"], json.dumps(raw).encode())
        except _MALFORMED:
            # Skipping it could lose a change for good.
            raise Failed("a line of the watch is not an event", relist=True) from None
        self._api.errors["GET", reply.status] += 1
        raise Failed.of(reply)

    def _parse_page(self, body: bytes) -> tuple[_Position, Sequence[ApiObject]]:
        with suppress(ValueError, RecursionError):
            page = self._pages.decode(body)
            return page.metadata, page.items or ()
        try:
            raw = nesting.load(body)
            items = () if raw.get("items") is None else raw["items"]
            return _Position.from_data(raw["metadata"]), [self._validate(item) for item in items]
        except _MALFORMED:
            raise Failed("the answer is not a list of objects") from None

    def _validate(self, raw: dict[str, Any]) -> ApiObject:
        try:
            return self._reader.model.from_data(raw)
        except Misfit as error:
            identity = {key: raw["metadata"].get(key, "") for key in _IDENTITY}
            return Unreadable(metadata=Metadata.from_data(identity), raw=raw, cause=str(error))

    def _store(self, item: Any) -> str:
        key, metadata = _key(item), item.metadata
        stamp = f"{metadata.uid} {metadata.resource_version}"
        before = self._known.get(key)
        if before != stamp:
            if before and not before.startswith(metadata.uid):
                self._drop(key)
            self._known[key] = stamp
            if type(item) is Unreadable:
                self._reader.unreadable(item)
            else:
                self._reader.changed(item)
        return key

    def _drop(self, key: str) -> None:
        self._reader.gone(self._known.pop(key).partition(" ")[0])


def _key(item: ApiObject) -> str:
    return f"{item.metadata.namespace}/{item.metadata.name}"
