"""Evicting sets of pods, each whole if its disruption budgets allow."""

import asyncio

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

    async def run(self) -> EvictionRefused | None:
        sets = self._decision.victims
        for index, victims in enumerate(sets):
            if refused := await self._evict_set(victims):
                later = (pod.uid for others in sets[index + 1 :] for pod in others)
                return EvictionRefused((*refused.spared, *later), refused.message)
        return None

    async def _evict_set(self, victims: tuple[Pod, ...]) -> EvictionRefused | None:
        if len(victims) > 1:
            replies = await asyncio.gather(*(self._request(pod, dry_run=True) for pod in victims))
            if refusals := await self._refusals(victims, replies):
                others = (pod.uid for pod, reply in zip(victims, replies, strict=True) if reply.ok)
                return EvictionRefused((*refusals, *others), next(iter(refusals.values())))
        # Dry runs do not add up, so a budget can still run out on the way.
        refusals = await self._refusals(victims, await asyncio.gather(*map(self._evict, victims)))
        return EvictionRefused(tuple(refusals), next(iter(refusals.values()))) if refusals else None

    async def _refusals(self, victims: tuple[Pod, ...], replies: list[Reply]) -> dict[str, str]:
        """By uid, what the server said of the pods that it would not evict and that still run."""
        refusals = {}
        for pod, reply in zip(victims, replies, strict=True):
            if not reply.ok and await self._runs(pod):
                log.info("an eviction was refused", pod=pods.label(pod), error=reply.message)
                refusals[pod.uid] = reply.message
        return refusals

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

    async def _evict(self, pod: Pod) -> Reply:
        reply = await self._request(pod)
        if reply.ok or (reply.doubted and not await self._runs(pod)):
            await self._announce(pod)
        return reply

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
