"""Leader election on a Lease."""

import asyncio
import secrets
import socket
import time
from typing import Any

import structlog

from dibs_shim.api.client import Client
from dibs_shim.api.times import micro_time
from dibs_shim.clock import clock

log = structlog.get_logger()

NAME = "dibs"
DURATION = 15
RENEW_DEADLINE = 10
_RENEW_SECONDS = 2
_POLL_SECONDS = 0.5
_CALL_SECONDS = 3


class LeadershipLost(Exception):
    """The books hold decisions that were never carried out, so the process must start afresh."""


class Lease:
    """Needs a client of its own, so that a renewal never queues behind binds."""

    def __init__(self, api: Client, address: str) -> None:
        self.identity = f"{socket.gethostname()}_{secrets.token_hex(4)}@{address}"
        self._api = api
        self.errors = api.errors
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{api.credentials.namespace}/leases"
        self._record: dict[str, Any] | None = None
        self._spec: dict[str, Any] = {}
        self._changed_at = 0.0
        """On our own clock: the holder's may be anywhere."""
        self._valid_until = 0.0
        self._error = ""

    @property
    def held(self) -> bool:
        return time.monotonic() < self._valid_until

    @property
    def leader_address(self) -> str | None:
        """Where another replica that leads serves HTTP."""
        if self._holder == self.identity or self._lapsed:
            return None
        return self._holder.partition("@")[2] or None

    @property
    def _holder(self) -> str:
        return self._spec.get("holderIdentity") or ""

    @property
    def _lapsed(self) -> bool:
        return time.monotonic() - self._changed_at > (self._spec.get("leaseDurationSeconds") or DURATION)

    async def acquire(self) -> None:
        while not await self.attempt():
            await asyncio.sleep(_POLL_SECONDS)

    async def attempt(self) -> bool:
        """Takes the lease if it is free, has lapsed or is ours."""
        if not await self._read():
            return False
        return (self._holder in ("", self.identity) or self._lapsed) and await self._write(self.identity)

    async def keep(self) -> None:
        """Renews the lease until that has failed for too long, then raises `LeadershipLost`."""
        renewed = True
        try:
            while self.held:
                async with asyncio.timeout(self._valid_until - time.monotonic()):
                    await asyncio.sleep(_RENEW_SECONDS if renewed else _POLL_SECONDS)
                    if not self.held:
                        break  # type: ignore[unreachable]
                    renewed = await self._write(self.identity)
                    if not renewed and await self._read() and self._holder != self.identity:
                        raise LeadershipLost(f"the lease has gone to {self._holder or 'no one'}")
        except TimeoutError:
            pass
        finally:
            self._valid_until = 0
        cause = f": {self._error}" if self._error else ""
        raise LeadershipLost(f"the lease was not renewed for {RENEW_DEADLINE} s{cause}")

    async def release(self) -> None:
        self._valid_until = 0
        # Read first: a renewal that was cut short may have landed.
        if await self._read() and self._holder == self.identity:
            await self._write("")

    async def _read(self) -> bool:
        reply = await self._api.send("GET", f"{self._leases}/{NAME}", timeout=_CALL_SECONDS)
        if reply.ok:
            self._see(reply.json())
        elif reply.status == 404:
            # The last holder is remembered: deleting its lease does not stop it.
            self._record = None
        else:
            self._fail(reply.message)
        return reply.ok or reply.status == 404

    async def _write(self, holder: str) -> bool:
        began, now = time.monotonic(), micro_time(clock.now())
        spec = {**self._spec, "holderIdentity": holder, "leaseDurationSeconds": DURATION, "renewTime": now}
        if holder and holder != self._holder:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if self._record is None:
            method, path, metadata = "POST", self._leases, {"name": NAME}
        else:
            method, path, metadata = "PUT", f"{self._leases}/{NAME}", self._record["metadata"]
        reply = await self._api.send(
            method, path, {"metadata": metadata, "spec": spec}, timeout=_CALL_SECONDS
        )
        if reply.ok:
            self._see(reply.json())
            self._error = ""
            if holder:
                self._valid_until = began + RENEW_DEADLINE
        elif reply.status != 409:
            self._fail(reply.message)
        return reply.ok

    def _see(self, record: dict[str, Any]) -> None:
        self._record = record
        if record.get("spec", {}) != self._spec:
            self._spec = record.get("spec", {})
            self._changed_at = time.monotonic()

    def _fail(self, message: str) -> None:
        if message != self._error:
            log.warning("a call for the lease failed", error=message)
        self._error = message
