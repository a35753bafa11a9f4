"""Evicting sets of pods, each whole or not at all."""

import asyncio
import time

import structlog

from dibs_core.decisions import Evict
from dibs_core.facts import EvictionRefused
from dibs_core.records import Pod
from dibs_shim.api.client import Client, Reply
from dibs_shim.api.times import timestamp
from dibs_shim.meters import Meters
from dibs_shim.writes import pods
from dibs_shim.writes.events import Events

log = structlog.get_logger()


class Eviction:
    """Carries out one `Evict`."""

    def __init__(self, api: Client, events: Events, meters: Meters, decision: Evict) -> None:
        self._api = api
        self._events = events
        self._meters = meters
        self._decision = decision
        self._evicted: set[str] = set()

    async def run(self) -> EvictionRefused | None:
        sets = self._decision.victims
        for index, victims in enumerate(sets):
            if refused := await self._evict_set(victims):
                later = (pod.uid for others in sets[index + 1 :] for pod in others)
                return EvictionRefused((*refused.spared, *later), refused.message)
        return None

    async def _evict_set(self, victims: tuple[Pod, ...]) -> EvictionRefused | None:
        rest = list(victims)
        # A pod that had gone by itself is no reason to override the budget of the others.
        while rest:
            if refusal := await self._evict(rest[0]):
                return EvictionRefused(tuple(pod.uid for pod in rest), refusal)
            if rest.pop(0).uid in self._evicted:
                break
        refusals = await asyncio.gather(*(self._finish(pod) for pod in rest))
        left = {pod.uid: refusal for pod, refusal in zip(rest, refusals, strict=True) if refusal}
        return EvictionRefused(tuple(left), next(iter(left.values()))) if left else None

    async def _finish(self, pod: Pod) -> str | None:
        if not await self._evict(pod):
            return None
        reply = await self._api.call("DELETE", pods.path(pod), {"preconditions": {"uid": pod.uid}})
        return await self._conclude(pod, reply)

    async def _evict(self, pod: Pod) -> str | None:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        return await self._conclude(pod, await self._api.call("POST", f"{pods.path(pod)}/eviction", body))

    async def _conclude(self, pod: Pod, reply: Reply) -> str | None:
        """The refusal, if the pod still runs."""
        if not reply.ok:
            found = await pods.fetch(self._api, pod)
            if found is not None and not found.get("metadata", {}).get("deletionTimestamp"):
                log.info("an eviction was refused", pod=pods.label(pod), error=reply.message)
                return reply.message
            if not reply.doubted:
                return None
        decision = self._decision
        self._evicted.add(pod.uid)
        self._meters.evictions.labels(decision.reason).inc()
        self._events.post(pod, decision.reason, decision.message, warning=True)
        log.info("evicted", pod=pods.label(pod), reason=decision.reason, message=decision.message)
        # Afterwards, because the eviction writes a reason of its own, and a spared pod must carry none.
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": decision.message,
            "lastTransitionTime": timestamp(time.time()),
        }
        await pods.patch_status(self._api, pod, {"conditions": [condition]})
        return None
