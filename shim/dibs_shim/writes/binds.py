"""Binding a pod, for real or as a rehearsal."""

import asyncio
import time
from typing import Any

from dibs_core.records import Pod
from dibs_shim.api import pods
from dibs_shim.api.client import Client
from dibs_shim.api.times import micro_time
from dibs_shim.clock import clock
from dibs_shim.objects.names import ADMITTED_AT, ADMITTED_TO

# The API server gives up on a request after this long, so an unanswered one cannot land later.
_LONGEST_REQUEST = 60
_RECHECK_SECONDS = 2


class Refused(Exception):
    """The pod is not bound, and no attempt that was made can still bind it."""


def _binding(pod: Pod, node: str, admitted_at: float, queue: str) -> dict[str, Any]:
    annotations = {ADMITTED_AT: micro_time(admitted_at), ADMITTED_TO: queue}
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "uid": pod.uid, "annotations": annotations},
        "target": {"kind": "Node", "name": node},
    }


async def bind(api: Client, pod: Pod, node: str, admitted_at: float, queue: str) -> bool:
    """False if the pod is gone or on another node, which the watch will show. Raises `Refused`."""
    body = _binding(pod, node, admitted_at, queue)
    settled = 0.0
    while True:
        reply = await api.call("POST", f"{pods.path(pod)}/binding", body)
        if reply.ok:
            return True
        if reply.doubted:
            settled = time.monotonic() + _LONGEST_REQUEST
        is_settled = time.monotonic() >= settled
        found = await pods.fetch(api, pod)
        if found is None:
            return False
        if bound_to := found.get("spec", {}).get("nodeName"):
            return bool(bound_to == node)
        if is_settled or found.get("metadata", {}).get("deletionTimestamp"):
            raise Refused(reply.message)
        await asyncio.sleep(_RECHECK_SECONDS)


async def missed(api: Client, pod: Pod) -> bool:
    """After a `bind` that broke off at an unknown point: whether it has not landed, and never will."""
    await asyncio.sleep(max(0, api.doubted_at + _LONGEST_REQUEST - time.monotonic()))
    while (found := await pods.fetch(api, pod)) == {}:
        await asyncio.sleep(_RECHECK_SECONDS)
    return found is not None and not found["spec"].get("nodeName")


async def rehearse(api: Client, pod: Pod, node: str) -> str | None:
    """What the server has against this bind, if anything."""
    body = _binding(pod, node, clock.now(), "")
    reply = await api.call("POST", f"{pods.path(pod)}/binding", body, params=pods.DRY_RUN)
    return None if reply.ok else reply.message
