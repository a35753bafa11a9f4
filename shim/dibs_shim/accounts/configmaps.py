"""One of the history's ConfigMaps: its format, and reading and writing it without losing what it holds."""

import asyncio
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import islice
from typing import Any

from dibs_core.history.averages import Saved
from dibs_core.history.runs import Kind
from dibs_core.history.usage import Span
from dibs_shim.accounts import packing
from dibs_shim.api.client import Client, Reply, backoff
from dibs_shim.api.times import micro_time

FORMAT = "1"
MAIN = "dibs-usage"
LABEL = "dibs/usage"
DAYS_PER_ARCHIVE, ARCHIVES = 14, 30

_EPOCH = date(1970, 1, 1)
_RUNS, _SHARES, _DOOMED, _REACHED, _SUFFIX = "runs", "shares", "preempted", "spent", ".json.gz"
_TIMES = ("since", "through")
_READS = 4


class Trouble(Exception):
    """A ConfigMap cannot be read or written. It stays as it is."""


@dataclass(slots=True)
class Stored:
    days: dict[int, bytes] = field(default_factory=dict)
    since: float | None = None
    through: float | None = None
    runs: list[tuple[Kind, tuple[float, ...]]] = field(default_factory=list)
    shares: list[Saved] = field(default_factory=list)
    doomed: dict[str, tuple[Span, ...]] = field(default_factory=dict)
    reached: packing.Reached = field(default_factory=dict)


def archive_of(day: int) -> int:
    return day // DAYS_PER_ARCHIVE % ARCHIVES


def contents(days: dict[int, bytes], **others: bytes) -> dict[str, str]:
    named = {(_EPOCH + timedelta(day)).isoformat(): packed for day, packed in days.items()} | others
    return {name + _SUFFIX: b64encode(packed).decode() for name, packed in named.items()}


class ConfigMap:
    def __init__(self, api: Client, archive: int | None = None) -> None:
        self.name = MAIN if archive is None else f"{MAIN}-{archive:02}"
        self.known = False
        """Whether what it held before this process is in hand."""
        self._api, self._archive = api, archive
        self._collection = f"/api/v1/namespaces/{api.credentials.namespace}/configmaps"
        self._metadata: dict[str, Any] | None = None
        """Of the version that was last found sound. None if there was none."""

    @property
    def exists(self) -> bool:
        return self._metadata is not None

    async def read(self) -> Stored:
        path = f"{self._collection}/{self.name}"
        for pause in islice(backoff(), _READS):
            if (reply := await self._api.send("GET", path, background=True)).definite:
                break
            await asyncio.sleep(pause)
        if reply.status == 404:
            self._metadata = None
            return Stored()
        found = self._accepted(reply, "read")
        try:
            stored = await asyncio.to_thread(self._parse, found)
        except ValueError as error:
            raise Trouble(f"ConfigMap {self.name} is left as it is, because {error}") from None
        self._metadata = found["metadata"]
        return stored

    async def write(self, binary: dict[str, str], **times: float) -> None:
        """It replaces only a version that is sound, which may be that of an attempt that went unanswered."""
        data = {"format": FORMAT} | {key: micro_time(time) for key, time in times.items()}
        reply = await self._put(data, binary)
        if reply.status in (404, 409):
            await self.read()
            reply = await self._put(data, binary)
        self._metadata = self._accepted(reply, "written")["metadata"]

    async def _put(self, data: dict[str, str], binary: dict[str, str]) -> Reply:
        metadata = self._metadata or {"name": self.name, "labels": {LABEL: "true"}}
        method, path = (
            ("PUT", f"{self._collection}/{self.name}") if self.exists else ("POST", self._collection)
        )
        body = {"metadata": metadata, "data": data, "binaryData": binary}
        return await self._api.send(method, path, body, background=True)

    def _accepted(self, reply: Reply, done: str) -> dict[str, Any]:
        if not reply.ok:
            hint = " (the chart's Role allows it: upgrade the chart)" * (
                "cannot" in reply.message and reply.status == 403
            )
            raise Trouble(f"ConfigMap {self.name} cannot be {done}: {reply.message}{hint}")
        found: dict[str, Any] = reply.json()
        return found

    def _parse(self, found: dict[str, Any]) -> Stored:
        data, stored, main = dict(found.get("data") or {}), Stored(), self._archive is None
        if (version := data.pop("format", "")).strip() != FORMAT:
            raise ValueError(f"its format is {version[:20]!r}, and this dibs knows only {FORMAT!r}")
        if main:
            stored.since, stored.through = (_time(key, data.pop(key, "")) for key in _TIMES)
        if data:
            raise ValueError(f"the key {min(data)} is unknown")
        for key, text in (found.get("binaryData") or {}).items():
            try:
                name, packed = key.removesuffix(_SUFFIX), b64decode(text)
                if main and key == _RUNS + _SUFFIX:
                    stored.runs = packing.unpack_runs(packed)
                elif main and key == _SHARES + _SUFFIX:
                    stored.shares = packing.unpack_shares(packed)
                elif main and key == _DOOMED + _SUFFIX:
                    stored.doomed = packing.unpack_doomed(packed)
                elif main and key == _REACHED + _SUFFIX:
                    stored.reached = packing.unpack_reached(packed)
                else:
                    day = self._day(name if name != key else "")
                    packing.check_day(packed)
                    stored.days[day] = packed
            except ValueError as error:
                raise ValueError(f"the key {key} {error}") from None
        return stored

    def _day(self, name: str) -> int:
        try:
            day = (date.fromisoformat(name) - _EPOCH).days
        except ValueError:
            raise ValueError("is unknown") from None
        if self._archive not in (None, archive_of(day)):
            raise ValueError(f"belongs in {MAIN}-{archive_of(day):02}")
        return day


def _time(key: str, text: str) -> float:
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise ValueError(f"the key {key} is not a time such as 2026-01-31T12:00:00Z")
    return moment.timestamp()
