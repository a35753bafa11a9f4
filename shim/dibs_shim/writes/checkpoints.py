"""Keeping a checkpoint on a pod."""

import asyncio

import structlog

from dibs_core.decisions import Save
from dibs_shim.api import pods
from dibs_shim.api.client import Client, backoff
from dibs_shim.objects.checkpoints import checkpoint_patch

log = structlog.get_logger()


async def save(api: Client, decision: Save) -> None:
    """Goes on through refusals too, for as long as the pod exists: the core does not ask twice."""
    pod, status = decision.pod, {"conditions": [checkpoint_patch(decision.checkpoint)]}
    for pause in backoff(most=60):
        found = await pods.fetch(api, pod)
        if found is None:
            return
        if found:
            # The version keeps an attempt that timed out from landing on top of a later checkpoint.
            reply = await pods.patch_status(api, pod, status, found["metadata"]["resourceVersion"])
            if reply.ok:
                return
            if reply.status not in (404, 409):
                log.warning("cannot save a checkpoint", pod=pods.label(pod), error=reply.message)
        await asyncio.sleep(pause)
