"""Keeps the clock in line with the `Date` of the API server's answers."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from math import inf

from dibs_shim.api.client import NETWORK_ERRORS, TIMEOUT, Client
from dibs_shim.clock import Clock
from dibs_shim.recovery.stamps import TOLERANCE

_PERIOD, _PERIOD_IN_DOUBT = 2, 0.5
_ROUNDING = 2
"""Both a reading and a time on an object leave out the fraction of a second."""
_SLEW = 0.01
"""The most that one reading corrects without a step."""
_FIRST_PROOF, _LONGEST_PROOF = 0.9, 3600
"""How long readings must agree on a step. It doubles, or API servers that disagree would cause many."""


class Timekeeper:
    def __init__(self, clock: Clock, stepped: Callable[[float, float], None] = lambda *_: None) -> None:
        """`stepped` is told the size of a step, and for how many seconds it may have gone unnoticed."""
        self.asked = asyncio.Event()
        """Set once the server has told the time, or has answered without it."""
        self._clock = clock
        self._stepped = stepped
        self._agreed_at = -inf
        self._doubt: tuple[float, float] | None = None
        """The error that the last readings have in common, and when the first of them was made."""
        self._proof = _FIRST_PROOF
        self._stepped_at = -inf

    async def run(self, api: Client) -> None:
        while True:
            await self.ask(api)
            await asyncio.sleep(_PERIOD_IN_DOUBT if self._doubt or not self.asked.is_set() else _PERIOD)

    async def ask(self, api: Client) -> None:
        sent = time.monotonic()
        try:
            async with asyncio.timeout(TIMEOUT), api.stream("/version", {}) as response:
                await response.read()
        except NETWORK_ERRORS:
            return
        # An error may be a gateway's, with a clock of its own.
        if response.ok:
            with suppress(ValueError):
                told = parsedate_to_datetime(response.headers.get("Date", "")).timestamp()
                self.read(told, time.monotonic() - sent)
        self.asked.set()

    def read(self, told: float, took: float) -> None:
        """The server's clock showed this whole second at some moment of a call that has just ended."""
        now, elapsed = self._clock.now(), self._clock.steady()
        error = min(max(now, told), told + 1 + took) - now
        if abs(error) <= TOLERANCE:
            self._clock.step(min(max(error, -_SLEW), _SLEW))
        elif self._is_proven(error, elapsed):
            step = told + (1 + took) / 2 - now
            self._clock.step(step)
            self._stepped(step, elapsed - self._agreed_at + _ROUNDING)
        else:
            return
        self._agreed_at, self._doubt = elapsed, None

    def _is_proven(self, error: float, elapsed: float) -> bool:
        if self._agreed_at == -inf:
            return True
        if self._doubt is None or abs(error - self._doubt[0]) > TOLERANCE:
            self._doubt = error, elapsed
        if elapsed > self._stepped_at + 2 * _LONGEST_PROOF:
            self._proof = _FIRST_PROOF
        if elapsed < self._doubt[1] + self._proof:
            return False
        self._stepped_at, self._proof = elapsed, min(2 * self._proof, _LONGEST_PROOF)
        return True
