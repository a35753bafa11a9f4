"""Follows a kind that the cluster may lack, or that dibs may not read. It costs nothing until asked for."""

import asyncio
import time
from collections.abc import Callable

import structlog

from dibs_shim.api.client import TIMEOUT, Client, wait_for
from dibs_shim.api.watch import Failed, Reader, Watch
from dibs_shim.objects.kinds import Kind, Presence

log = structlog.get_logger()

_LEAST_REST, _LONGEST_REST = 0.5, 10
"""Between two looks for a lacking kind: if it is asked for again, and if not."""
_DOUBT_SECONDS = 5
"""An API server that has just started refuses, for a moment, what it has yet to load."""
_FIRST_TRIES, _FIRST_SECONDS = 4, 10
"""The failures, or the silence, after which decisions no longer wait for an advisory kind's first list."""


class OptionalWatch(Watch):
    def __init__(
        self,
        api: Client,
        kind: Kind,
        reader: Reader,
        listed: Callable[[], None],
        answered: Callable[[Presence], None],
    ) -> None:
        """`answered` is called after every list, and after every attempt that fails."""
        super().__init__(api, kind.path, reader, listed)
        self.kind = kind
        self.presence = Presence.UNKNOWN
        self.started = False
        self._answered = answered
        self._asked = asyncio.Event()
        self._refused_at: float | None = None
        self._failures = 0
        self._watched = False
        """Whether a watch has been granted since the kind was last lacking."""

    @property
    def awaited(self) -> bool:
        """Whether decisions must wait for its list."""
        if not (self.started and self.kind.advisory):
            return self.started and not self.current
        return not self.lists and self._failures < _FIRST_TRIES and self.silent_for < _FIRST_SECONDS

    def ask(self) -> None:
        """Starts it or, if the kind is lacking, has it looked for again."""
        if not self.started:
            self.started, self._heard = True, time.monotonic()
        self._asked.set()

    async def run(self) -> None:
        await self._asked.wait()
        asyncio.get_running_loop().call_later(_FIRST_SECONDS, self._listed)
        await super().run()

    async def _list(self) -> None:
        if self.presence is Presence.FORBIDDEN:
            # With the right to list but not to watch, its objects would come and go for ever.
            params = {"watch": "true", "fieldSelector": "metadata.name=dibs"}
            async with asyncio.timeout(TIMEOUT), self._api.stream(self.path, params) as response:
                if response.status != 200:
                    raise Failed.of(await self._read_reply(response))
        await super()._list()

    def _lacks(self, failure: Failed) -> bool:
        if failure.status not in (403, 404):
            return False
        if not self._watched:
            return True
        self._refused_at = self._refused_at or time.monotonic()
        return time.monotonic() - self._refused_at > _DOUBT_SECONDS

    def _fail(self, failure: Failed) -> None:
        super()._fail(failure)
        self._failures += 1
        if failure.status not in (403, 404):
            self._refused_at = None
        self._answer(Presence.UNKNOWN)
        self._listed()

    def _hear(self) -> None:
        super()._hear()
        self._refused_at = None

    def _resume(self) -> None:
        super()._resume()
        self.error, self._refused_at, self._watched = "", None, True
        if self.presence is not Presence.SERVED:
            self._answer(Presence.SERVED)

    def _complete(self, lacking: Failed | None) -> None:
        presence = Presence.SERVED
        if lacking:
            self._watched = False
            presence = Presence.FORBIDDEN if lacking.status == 403 else Presence.ABSENT
        if presence is Presence.FORBIDDEN and self.presence is not presence:
            log.warning("doing without a forbidden kind", kind=self.kind.title, error=str(lacking))
        self._asked.clear()
        self._answer(presence)
        super()._complete(lacking)

    def _answer(self, presence: Presence) -> None:
        self.presence = presence
        self._answered(presence)

    async def _rest(self) -> None:
        await asyncio.sleep(_LEAST_REST)
        await wait_for(self._asked, _LONGEST_REST - _LEAST_REST)
