"""Binding a pod, for real or as a rehearsal."""

import asyncio
import time
from typing import Any

from dibs_core.decisions import Bind, Prepare
from dibs_core.records import NO_RECEIPT, Pod
from dibs_shim.api import pods
from dibs_shim.api.client import Client
from dibs_shim.api.times import micro_time
from dibs_shim.clock import clock
from dibs_shim.objects.names import ADMITTED_AT, ADMITTED_TO, PROTECTIONS, RECEIPT
from dibs_shim.objects.receipts import receipt_text
from dibs_shim.rules.templates import pod_template

# The API server gives up on a request after this long, so an unanswered one cannot land later.
_LONGEST_REQUEST = 60
_RECHECK_SECONDS = 2


class Refused(Exception):
    """The pod is not bound, and no attempt that was made can still bind it."""


def _binding(decision: Bind | Prepare, admitted_at: float) -> dict[str, Any]:
    pod = decision.pod
    annotations = {ADMITTED_AT: micro_time(admitted_at), ADMITTED_TO: decision.queue}
    # A manifest that was copied from a bound pod comes with that pod's receipt.
    if isinstance(decision, Bind) and (decision.receipt != NO_RECEIPT or pod.receipt != NO_RECEIPT):
        annotations[RECEIPT] = receipt_text(decision.receipt)
    if decision.protected:
        own = pod_template(pod).own_protections
        annotations |= {key: value for key, value in PROTECTIONS.items() if key not in own}
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        "metadata": {"name": pod.name, "uid": pod.uid, "annotations": annotations},
        "target": {"kind": "Node", "name": decision.node},
    }


async def bind(api: Client, decision: Bind) -> bool:
    """False if the pod is gone or on another node, which the watch will show. Raises `Refused`."""
    pod, body = decision.pod, _binding(decision, decision.admitted_at)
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
            return bool(bound_to == decision.node)
        if is_settled or found.get("metadata", {}).get("deletionTimestamp"):
            raise Refused(reply.message)
        await asyncio.sleep(_RECHECK_SECONDS)


async def missed(api: Client, pod: Pod) -> bool:
    """After a `bind` that broke off at an unknown point: whether it has not landed, and never will."""
    await asyncio.sleep(max(0, api.doubted_at + _LONGEST_REQUEST - time.monotonic()))
    while (found := await pods.fetch(api, pod)) == {}:
        await asyncio.sleep(_RECHECK_SECONDS)
    return found is not None and not found["spec"].get("nodeName")


async def rehearse(api: Client, decision: Prepare) -> str | None:
    """What the server has against this bind, if anything."""
    body = _binding(decision, clock.now())
    reply = await api.call("POST", f"{pods.path(decision.pod)}/binding", body, params=pods.DRY_RUN)
    return None if reply.ok else reply.message
