"""Creating and deleting the pods that hold a slot's room."""

import asyncio
import secrets
import time
from collections.abc import Hashable
from typing import Any, NamedTuple

import structlog

from dibs_core.decisions import CreatePlaceholder
from dibs_core.records import Pod
from dibs_shim.api import pods
from dibs_shim.api.client import Client, backoff
from dibs_shim.node_rules import KubernetesRules
from dibs_shim.objects import names
from dibs_shim.objects.models.base import Misfit
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.workloads.pod import PodReader
from dibs_shim.writes.constraints import PlaceholderConstraints
from dibs_shim.writes.manifest import NO_SHARE, manifest, name_of
from dibs_shim.writes.sizing import Shares, fit

log = structlog.get_logger()

# How long a predecessor of the same name may take to go before the gang is told.
_PATIENCE_SECONDS = 3


class _Draft(NamedTuple):
    """What the placeholders of one group have in common."""

    constraints: PlaceholderConstraints
    shares: Shares
    served: Pod | None


class Placeholders:
    def __init__(self, api: Client, rules: KubernetesRules, image: str) -> None:
        self._api = api
        self._rules = rules
        self._image = image
        self._drafting: dict[Hashable, asyncio.Future[_Draft]] = {}

    async def create(self, hold: CreatePlaceholder) -> str | None:
        """The cause, if the slot has no live placeholder afterwards."""
        constraints, shares, _ = await self._shared_draft(hold)
        return await _create(self._api, hold, manifest(hold, self._image, constraints, shares))

    async def create_marker(self, hold: CreatePlaceholder) -> None:
        body = manifest(hold, self._image, PlaceholderConstraints(hold, self._rules), [NO_SHARE])
        if refusal := await _create(self._api, hold, body):
            log.warning("a node cannot be marked as in use", owner=pods.label(hold.owner), error=refusal)

    async def preview(self, hold: CreatePlaceholder) -> Pod | None:
        """The placeholder as the server would store it, or None if it would not."""
        return (await self._shared_draft(hold)).served

    def _shared_draft(self, hold: CreatePlaceholder) -> asyncio.Future[_Draft]:
        """Creates that are asked for together share their dry runs. Later ones ask the server again."""
        key = (hold.owner.uid, hold.group, hold.size, hold.topology, *(pod.uid for pod in hold.models))
        if key not in self._drafting:
            self._drafting[key] = asyncio.create_task(self._draft(hold))
            self._drafting[key].add_done_callback(lambda _: self._drafting.pop(key))
        return self._drafting[key]

    async def _draft(self, hold: CreatePlaceholder) -> _Draft:
        constraints = PlaceholderConstraints(hold, self._rules)

        async def dry_run(shares: Shares) -> Pod | str:
            body = manifest(hold, self._image, constraints, shares)
            # A name that is taken fails a dry run too.
            body["metadata"]["name"] = name_of(hold, f"x{secrets.token_hex(2)}")
            reply = await self._api.call("POST", _collection(hold), body, params=pods.DRY_RUN)
            return _read(reply.body) if reply.ok else reply.message

        return _Draft(constraints, *await fit(hold.size, dry_run))


def _read(text: bytes) -> Pod | str:
    try:
        served = PodObject.from_json(text)
    except Misfit as error:
        return str(error)
    pod = PodReader([served.spec.scheduler_name], trust_user_annotation=False).read(served)
    return pod.problem.message if pod.problem else pod


def _collection(hold: CreatePlaceholder) -> str:
    return f"/api/v1/namespaces/{hold.owner.namespace}/pods"


async def _create(api: Client, hold: CreatePlaceholder, body: dict[str, Any]) -> str | None:
    name, collection = name_of(hold), _collection(hold)
    give_up = time.monotonic() + _PATIENCE_SECONDS
    pauses = backoff(most=0.5)
    while True:
        reply = await api.call("POST", collection, body)
        if reply.ok:
            return None
        # Admission comes before the name check, so a quota can refuse the repeat of a create that landed.
        if reply.status != 409 and not reply.doubted:
            return reply.message
        found = await api.call("GET", f"{collection}/{name}")
        if found.ok:
            pod = found.json()
            metadata = pod["metadata"]
            if not _is_for(hold, metadata):
                return f"a pod named {name} exists, and is not this gang's placeholder"
            if finalizers := metadata.get("deletionTimestamp") and metadata.get("finalizers"):
                cause = f"the deleted placeholder {name} is held by the finalizer {', '.join(finalizers)}"
            elif metadata.get("deletionTimestamp") or pod["status"].get("phase") in ("Succeeded", "Failed"):
                await api.call("DELETE", f"{collection}/{name}", _at_once(metadata["uid"]))
                cause = f"the ended placeholder {name} cannot be deleted"
            else:
                return None
        elif reply.status == 409:
            # Either it has just gone, or parallel creates collided over a ResourceQuota's status.
            cause = reply.message
        else:
            return reply.message
        if time.monotonic() > give_up:
            return cause
        await asyncio.sleep(next(pauses))


async def delete(api: Client, pod: Pod) -> None:
    """Goes on through refusals too: the slot is of no use to anyone until the placeholder has gone."""
    for pause in backoff(1, 30):
        reply = await api.call("DELETE", pods.path(pod), _at_once(pod.uid))
        if reply.ok or reply.status in (404, 409):
            return
        log.warning("cannot delete a placeholder", pod=pods.label(pod), error=reply.message)
        await asyncio.sleep(pause)


def _at_once(uid: str) -> dict[str, Any]:
    return {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}}


def _is_for(hold: CreatePlaceholder, metadata: dict[str, Any]) -> bool:
    return bool(
        metadata.get("labels", {}).get(names.PLACEHOLDER) == "true"
        and metadata.get("annotations", {}).get(names.APP_ID) == hold.owner.application
    )
