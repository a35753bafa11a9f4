"""Shares the event loop, which is the scheduler's, among everyone who is looking."""

import asyncio
from collections.abc import Callable, Generator, Iterable
from time import perf_counter, process_time
from typing import TypeVar

from aiohttp import web

_Result = TypeVar("_Result")
Steps = Generator[None, None, _Result]
"""Work that yields wherever it can pause. The scheduler's state may have changed after any yield."""

_SLICE = 0.005
_LONGEST_REST, _LONGEST_BUSY_REST = 1, 5
_BUSY_SHARE = 0.15
"""Of the time, while binds are queueing. With the explanations on pods, that makes at most a fifth."""
_GLANCE, _IDLE = 0.001, 0.0003
"""If all else takes less CPU than the second within the first, it has no use for the loop."""
_CHUNK = 2**16


def collected(items: Iterable[_Result]) -> Steps[list[_Result]]:
    found = []
    for item in items:
        found.append(item)
        yield
    return found


class Pace:
    """Runs one slice of one request at a time, then rests: viewers get half of a loop that has other work."""

    def __init__(self, busy: Callable[[], bool] = lambda: False) -> None:
        self._busy = busy
        self._turn = asyncio.Lock()
        self._rested_at = 0.0

    async def run(self, steps: Steps[_Result]) -> _Result:
        while True:
            async with self._turn:
                await self._give_way()
                began = perf_counter()
                try:
                    while perf_counter() < began + _SLICE:
                        next(steps)
                except StopIteration as done:
                    result: _Result = done.value
                    return result
                finally:
                    self._rested_at = perf_counter() + self._rest(perf_counter() - began)

    async def _give_way(self) -> None:
        """Until the rest is over, or nothing else makes use of it."""
        while True:
            left, before = max(0, self._rested_at - perf_counter()), process_time()
            pause = left if self._busy() else min(left, _GLANCE)
            await asyncio.sleep(pause)
            if pause == left or process_time() - before < _IDLE:
                return

    def _rest(self, spent: float) -> float:
        if self._busy():
            return min(_LONGEST_BUSY_REST, spent / _BUSY_SHARE - spent)
        return min(_LONGEST_REST, spent)

    async def send(
        self, request: web.Request, response: web.StreamResponse, pieces: Iterable[bytes]
    ) -> web.StreamResponse:
        """Streams a body of any size. A slow reader holds up only itself."""
        rest = iter(pieces)
        try:
            await response.prepare(request)
            while request.method != "HEAD" and (chunk := await self.run(_chunk(rest))):
                await response.write(chunk)
        except ConnectionError:
            response.force_close()
        return response


def _chunk(pieces: Iterable[bytes]) -> Steps[bytes]:
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) >= _CHUNK:
            break
        yield
    return bytes(chunk)
