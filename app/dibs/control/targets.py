"""From what an operator names to the applications or the queue that are meant."""

import re
from difflib import get_close_matches

from msgspec import field

from dibs.observe.connection import ROUTES, SECONDS, Connection, NoAnswer
from dibs_core.words import listing, shown_id
from dibs_shim.api.client import Client
from dibs_shim.controls.stored import Trouble
from dibs_shim.objects.annotations import is_placeholder
from dibs_shim.objects.checkpoints import read_checkpoint
from dibs_shim.objects.maintenance import full_path
from dibs_shim.objects.models.base import ApiObject, Metadata, Model
from dibs_shim.objects.models.pods import Condition, SchedulingGroup
from dibs_shim.objects.models.storage import Named
from dibs_shim.objects.owners import owners
from dibs_shim.workloads.membership import membership

_MOST_OWNERS, _MOST_PODS = 1000, 200
"""Of one application. All controls share a ConfigMap, which has room for 25,000 uids."""
_LIST_SECONDS, _PROXY_SECONDS = 60, 5
_PATH = re.compile(r"root(\.[^.\s]+)*")
_STOCK = "default-scheduler"


class _Spec(Model):
    scheduler_name: str = ""
    scheduling_gates: tuple[Named, ...] = ()
    scheduling_group: SchedulingGroup | None = None


class _Status(Model):
    conditions: tuple[Condition, ...] = ()


class _Pod(ApiObject):
    """No more than is needed, since a namespace can have tens of thousands."""

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class _Pods(Model):
    items: list[_Pod] | None = None


def is_called(application: str, name: str) -> bool:
    return name in (application, shown_id(application))


async def applications(api: Client, namespace: str, kind: str, name: str) -> dict[str, frozenset[str]]:
    """The ids, each with the uids that tell this run. Pods are read directly, so dibs need not be up."""
    members: dict[str, list[Metadata]] = {}
    meant: dict[str, _Spec] = {}
    for pod in await _live_pods(api, namespace):
        meta = pod.metadata
        if meta.deletion_timestamp or is_placeholder(meta):
            continue
        conditions, native = pod.status.conditions, pod.spec.scheduling_group
        application = (
            read_checkpoint(conditions).application or membership(meta, meta.controller(), native).application
        )
        members.setdefault(application, []).append(meta)
        if _is_meant(meta, application, kind, name):
            meant.setdefault(application, pod.spec)
            if not pod.spec.scheduling_gates:
                meant[application] = pod.spec
    if not meant:
        what = {"pod": "pod", "app": "application"}.get(kind, f"pod of {kind}")
        raise Trouble(f"no {what} {name} waits or runs in namespace {namespace}")
    if kind == "app" and len(meant) > 1:
        if name not in meant:
            raise Trouble(f"app/{name} could be {listing([f'app/{found}' for found in meant], 5)}")
        meant = {name: meant[name]}
    for spec in meant.values():
        if spec.scheduler_name == _STOCK:
            raise Trouble(f"{kind}/{name} is for {_STOCK}, not for dibs")
        if spec.scheduling_gates:
            raise Trouble(f"{kind}/{name} has scheduling gates, so it is not in line yet")
    return {application: _uids(members[application]) for application in meant}


def queue_path(name: str) -> str:
    path = full_path(name)
    if not _PATH.fullmatch(path):
        raise Trouble(f"{name!r} is not a queue's path, such as root.team")
    return path


async def check_queue(api: Client, dibs_namespace: str, server: str | None, path: str) -> bool:
    """Only a running dibs knows the dynamic queues. False if none answers."""
    try:
        async with Connection(server, api, dibs_namespace) as dibs:
            reply, _ = await dibs.get(ROUTES + "queues", {}, SECONDS if server else _PROXY_SECONDS)
            dibs.body(reply)
    except NoAnswer as error:
        if server:
            raise Trouble(str(error)) from None
        return False
    try:
        paths = [queue["path"] for queue in reply.json()]
    except (ValueError, KeyError, TypeError):
        raise Trouble(f"{server or 'the Service dibs'} does not answer as dibs does") from None
    if paths and path not in paths:
        near = "".join(f"; did you mean queue/{other}?" for other in get_close_matches(path, paths, 1, 0.8))
        raise Trouble(f"there is no queue {path}{near}")
    return bool(paths)


async def _live_pods(api: Client, namespace: str) -> list[_Pod]:
    params = {"fieldSelector": "status.phase!=Succeeded,status.phase!=Failed"}
    reply = await api.send(
        "GET", f"/api/v1/namespaces/{namespace}/pods", params=params, timeout=_LIST_SECONDS
    )
    if not reply.ok:
        hint = "; ask for the ClusterRole dibs-operator" * (reply.status == 403)
        raise Trouble(f"the pods of namespace {namespace} cannot be listed: {reply.message}{hint}")
    return _Pods.from_json(reply.body).items or []


def _is_meant(meta: Metadata, application: str, kind: str, name: str) -> bool:
    if kind == "pod":
        return meta.name == name
    if kind == "app":
        return is_called(application, name)
    owner = meta.controller()
    return f"{kind}/{name}" in owners(owner.kind if owner else "", owner.name if owner else "", meta.labels)


def _uids(pods: list[Metadata]) -> frozenset[str]:
    """A pod's own uid holds it even if it drops its owner."""
    by_age = sorted(pods, key=Metadata.created)
    leaders = list(dict.fromkeys((meta.controller() or meta).uid for meta in by_age))
    return frozenset(_ends(leaders, _MOST_OWNERS) + _ends([meta.uid for meta in by_age], _MOST_PODS))


def _ends(uids: list[str], most: int) -> list[str]:
    """Of many, the oldest, which lead, and the youngest, which are likely to be there last."""
    return uids[: most // 2] + uids[-most // 2 :]
