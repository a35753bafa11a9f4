"""Refuses a resize in place that would pass a quota. Only the running dibs knows what is left."""

import asyncio
import json

import structlog

from dibs.observe.connection import ROUTES, Connection, NoAnswer
from dibs.webhook.review import Answer, Object, Request
from dibs_core.resources import Resources
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.objects.request import effective_request

log = structlog.get_logger()

# The API server waits for five.
_SECONDS = 4


async def validate(request: Request, dibs: Connection | None) -> Answer:
    try:
        pod, old = (PodObject.from_data(item or {}) for item in (request.object, request.old_object))
        size, before = (effective_request(each.spec, each.status) for each in (pod, old))
    except ValueError as error:
        return Answer(f"dibs cannot read the pod's new size: {' '.join(str(error).split())[:300]}")
    if dibs is None or not pod.spec.node_name or size.fits(before):
        return Answer()
    try:
        async with asyncio.timeout(_SECONDS):
            return Answer((await _ask(dibs, pod.metadata.uid, size))["refusal"])
    except (NoAnswer, TimeoutError) as error:
        log.warning("a resize was let through unchecked", error=str(error) or "dibs is slow to answer")
        return Answer(warnings=["dibs did not answer, so this resize was not checked against its quotas"])


async def _ask(dibs: Connection, uid: str, size: Resources) -> Object:
    query = {"uid": uid, "size": ",".join(f"{name}={amount}" for name, amount in size.pairs)}
    reply, _ = await dibs.get(ROUTES + "resize", query, _SECONDS)
    answer: Object = json.loads(dibs.body(reply))
    return answer
