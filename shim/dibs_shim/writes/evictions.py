"""Evicting sets of pods side by side, each whole if its disruption budgets allow."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

import structlog

from dibs_core.decisions import Evict
from dibs_core.facts import EvictionRefused
from dibs_core.records import Pod
from dibs_shim.api import pods
from dibs_shim.api.client import Client, Reply
from dibs_shim.api.times import timestamp
from dibs_shim.clock import clock
from dibs_shim.metrics import Metrics
from dibs_shim.writes.events import Events

log = structlog.get_logger()

_Item = TypeVar("_Item")
_AT_ONCE = 128
"""Enough to keep the client at its limit of calls, without a task for each of thousands of pods."""


class Eviction:
    """Carries out one `Evict`."""

    def __init__(self, api: Client, events: Events, metrics: Metrics, decision: Evict) -> None:
        self._api = api
        self._events = events
        self._metrics = metrics
        self._decision = decision
        self._told = {
            pod.uid: told
            for victims, told in zip(decision.victims, decision.told, strict=True)
            for pod in victims
        }
        self._refusals: dict[str, str] = {}
        """By uid, what the server said of the pods that it would not evict and that still run."""
        self._tried: set[str] = set()

    async def run(self) -> EvictionRefused | None:
        """The victims are of use only together, so none goes unless a dry run allows each."""
        everyone = [pod for victims in self._decision.victims for pod in victims]
        if len(everyone) > 1:
            await _side_by_side(self._rehearse, everyone)
        await _side_by_side(self._evict_set, self._decision.victims)
        if not self._refusals:
            return None
        untried = (pod.uid for pod in everyone if not (pod.uid in self._tried or pod.uid in self._refusals))
        return EvictionRefused((*self._refusals, *untried), tuple(self._refusals.values()))

    async def _rehearse(self, pod: Pod) -> None:
        await self._note(pod, await self._request(pod, dry_run=True))

    async def _evict_set(self, victims: tuple[Pod, ...]) -> None:
        # Dry runs do not add up, so a budget can still run out on the way.
        if not self._refusals:
            self._tried.update(pod.uid for pod in victims)
            await _side_by_side(self._evict, victims)

    async def _note(self, pod: Pod, reply: Reply) -> None:
        if not reply.ok and await self._runs(pod):
            log.info("an eviction was refused", pod=pods.label(pod), error=reply.message)
            self._refusals[pod.uid] = reply.message

    async def _runs(self, pod: Pod) -> bool:
        found = await pods.fetch(self._api, pod)
        return found is not None and not found.get("metadata", {}).get("deletionTimestamp")

    async def _request(self, pod: Pod, *, dry_run: bool = False) -> Reply:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        params = pods.DRY_RUN if dry_run else None
        return await self._api.call("POST", f"{pods.path(pod)}/eviction", body, params=params)

    async def _evict(self, pod: Pod) -> None:
        reply = await self._request(pod)
        if reply.ok or (reply.doubted and not await self._runs(pod)):
            await self._announce(pod)
        else:
            await self._note(pod, reply)

    async def _announce(self, pod: Pod) -> None:
        decision = self._decision
        self._metrics.evictions.labels(decision.reason).inc()
        self._events.post(pod, decision.reason, self._told[pod.uid], warning=True)
        log.info("evicted", pod=pods.label(pod), reason=decision.reason, message=decision.message)
        # Afterwards, because the eviction writes a reason of its own, and a spared pod must carry none.
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": self._told[pod.uid],
            "lastTransitionTime": timestamp(clock.now()),
        }
        await pods.patch_status(self._api, pod, {"conditions": [condition]})


async def _side_by_side(work: Callable[[_Item], Awaitable[None]], items: Sequence[_Item]) -> None:
    remaining = iter(items)

    async def worker() -> None:
        for item in remaining:
            await work(item)

    await asyncio.gather(*(worker() for _ in items[:_AT_ONCE]))
