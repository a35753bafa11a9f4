"""Addressing one pod, and never a later one of the same name."""

from typing import Any

from dibs_core.records import Pod
from dibs_shim.api.client import STRATEGIC_PATCH, Client, Reply

DRY_RUN = {"dryRun": "All"}


def path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


def label(pod: Pod) -> str:
    return f"{pod.namespace}/{pod.name}"


async def fetch(api: Client, pod: Pod) -> dict[str, Any] | None:
    """The pod as it is now: None if it is gone, and empty if the server will not say."""
    reply = await api.call("GET", path(pod))
    if not reply.ok:
        return None if reply.status == 404 else {}
    found: dict[str, Any] = reply.json()
    return found if found["metadata"]["uid"] == pod.uid else None


async def patch_status(api: Client, pod: Pod, status: dict[str, Any], version: str | None = None) -> Reply:
    # A uid cannot change, so in a patch it acts as a precondition.
    metadata = {"uid": pod.uid, "resourceVersion": version} if version else {"uid": pod.uid}
    body = {"metadata": metadata, "status": status}
    return await api.call("PATCH", f"{path(pod)}/status", body, content_type=STRATEGIC_PATCH)
