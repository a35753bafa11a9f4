"""Picks nodes for a reservation and annotates them, under the operator's own rights."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, inf
from typing import Any, NamedTuple

from dibs.control import targets
from dibs.observe.connection import ROUTES, SECONDS, Connection, NoAnswer
from dibs_core.records import Window
from dibs_core.report.phrases import clock as clock_time
from dibs_core.words import counted, listing
from dibs_shim.api.client import MERGE_PATCH, Client
from dibs_shim.clock import clock
from dibs_shim.controls.stored import Trouble
from dibs_shim.objects.maintenance import read_reservations, read_window, reservation_annotations
from dibs_shim.objects.models.base import ApiObject, Model
from dibs_shim.objects.names import MAINTENANCE
from dibs_shim.runtime.timekeeper import Timekeeper

_NODES = "/api/v1/nodes"
_TRIES, _AT_ONCE = 5, 16
_KEEPING = {
    "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true",
    "karpenter.sh/do-not-disrupt": "true",
}
_KEPT = "dibs/reservation-keeps"
"""Which of those annotations came with the reservation, and so go with it."""
_UNFIT = {"Deleted", "NotReady", "Overcommitted", "Cordoned"}
_ROLE = "; ask for the ClusterRole dibs-reserver"

Annotations = dict[str, str]
Change = Callable[[Annotations], Sequence[Window]]
"""From a node's annotations to the reservations that it is to have."""


class _Nodes(Model):
    items: list[ApiObject] | None = None


@dataclass(frozen=True, slots=True)
class Request:
    queue: str
    nodes: int
    pool: str | None
    selector: str | None
    start: float | None
    """None for now."""
    seconds: float
    dry_run: bool
    dibs_namespace: str
    server: str | None


class _Free(NamedTuple):
    time: float
    guessed: bool


async def reserve(api: Client, request: Request) -> list[str]:
    await Timekeeper(clock).ask(api)
    now, path = clock.now(), targets.queue_path(request.queue)
    start = int(now) if request.start is None else request.start
    window = Window(start, ceil(start + request.seconds), path, request.nodes)
    if window.end <= now:
        raise Trouble(f"that reservation would have ended at {clock_time(window.end, -inf)}")
    if "," in path:
        raise Trouble(f"there is no queue {path}")
    shown = await _as_dibs_sees_them(api, request)
    await targets.check_queue(api, request.dibs_namespace, request.server, path)
    chosen = _pick(request, window, shown, await _annotations(api, request.selector))
    if not request.dry_run:
        await _write(api, list(chosen), window, now)
    verb = "Would reserve" if request.dry_run else "Reserved"
    lines = [f"{verb} {counted(len(chosen), 'node')} {_told(window)}."]
    lines += [f"  {name}  {_outlook(free, window, now)}" for name, free in chosen.items()]
    if not request.dry_run:
        lines.append(f"Autoscalers will not remove them until you run: dibs reserve {path} --cancel")
    return lines


def _outlook(free: _Free, window: Window, now: float) -> str:
    if free.time == inf:
        return "has work with no known end, so it overruns"
    if free.time <= now + 1:
        return "free now"
    when, late = clock_time(free.time, now), free.time > window.start
    if free.guessed:
        return f"free about {when} (guess), so it {'is expected to' if late else 'may'} overrun"
    return f"free by {when}" + ", so it overruns" * late


async def cancel(api: Client, queue: str, dry_run: bool) -> list[str]:
    path = targets.queue_path(queue)
    found: dict[Window, list[str]] = {}
    for name, annotations in (await _annotations(api, None)).items():
        for window in _readable(annotations):
            if window.queue == path:
                found.setdefault(window, []).append(name)
    if not found:
        raise Trouble(f"no node is reserved for {path}")
    if not dry_run:
        nodes = list(dict.fromkeys(name for names in found.values() for name in names))
        await _change_all(
            api, nodes, lambda annotations: [w for w in _readable(annotations) if w.queue != path], []
        )
    verb = "Would cancel" if dry_run else "Cancelled"
    return [
        f"{verb} the reservation of {listing(names, 8)} {_told(window)}." for window, names in found.items()
    ]


def _pick(
    request: Request, window: Window, shown: list[dict[str, Any]], annotations: dict[str, Annotations]
) -> dict[str, _Free]:
    """The nodes that will be free soonest, each with that time."""
    if request.pool and not any(node.get("pool") == request.pool for node in shown):
        raise Trouble(f"no node is in pool {request.pool}")
    suited = [n for n in shown if n["name"] in annotations and request.pool in (None, n.get("pool"))]
    causes: Counter[str] = Counter()
    free_at = {}
    for node in suited:
        if cause := _unfit(request, node) or _clash(annotations[node["name"]], window):
            causes[cause] += 1
        else:
            time = inf if node.get("free_at") is None else node["free_at"]
            free_at[node["name"]] = _Free(time, not node.get("free_at_bounded"))
    if len(free_at) < request.nodes:
        why = "".join(
            f"; {count} {'is' if count == 1 else 'are'} {cause}" for cause, count in causes.most_common(6)
        )
        raise Trouble(
            f"cannot reserve {counted(request.nodes, 'node')}: of the {len(suited)} that match, "
            f"{len(free_at)} can be had{why}"
        )
    return dict(sorted(free_at.items(), key=lambda entry: entry[1])[: request.nodes])


def _unfit(request: Request, node: dict[str, Any]) -> str:
    if states := sorted(_UNFIT.intersection(node["states"])):
        return states[0]
    # A control plane's nodes are empty, and would be picked first.
    tainted = any(not taint.endswith(":PreferNoSchedule") for taint in node["taints"])
    unasked = tainted and not (request.pool or request.selector)
    return "tainted, and need --pool or --selector" * unasked


def _clash(annotations: Annotations, window: Window) -> str:
    try:
        others = [*read_reservations(annotations)]
        if text := annotations.get(MAINTENANCE, "").strip():
            others.append(read_window(text))
    except ValueError as error:
        return f"wrongly annotated ({error})"
    for other in others:
        if other.overlaps(window):
            return f"{'reserved' if other.queue else 'under maintenance'} {_told(other)}"
    return ""


def _told(window: Window) -> str:
    start, end = (clock_time(time, -inf) for time in (window.start // 60 * 60, window.end))
    return f"for {window.queue} " * bool(window.queue) + f"from {start} to {end}"


def _readable(annotations: Annotations) -> tuple[Window, ...]:
    try:
        return read_reservations(annotations)
    except ValueError:
        return ()


async def _write(api: Client, names: list[str], window: Window, now: float) -> None:
    """On all the nodes, or on none."""

    def adding(annotations: Annotations) -> list[Window]:
        if cause := _clash(annotations, window):
            raise Trouble(f"a node has just been {cause}")
        return [*(other for other in read_reservations(annotations) if other.end > now), window]

    done: list[str] = []
    try:
        await _change_all(api, names, adding, done)
    except Trouble as trouble:
        try:
            await _change_all(
                api, done, lambda annotations: [w for w in _readable(annotations) if w != window], []
            )
        except Trouble:
            raise Trouble(f"{trouble}. Some nodes stay reserved: undo that with --cancel") from None
        raise


async def _change_all(api: Client, names: list[str], change: Change, done: list[str]) -> None:
    """Adds each node that it has changed to `done`, and stops after the batch in which one fails.

    The first node goes alone, so that of two who want the same nodes only one gives up.
    """

    async def one(name: str) -> None:
        await _change(api, name, change)
        done.append(name)

    for batch in (names[:1], *(names[at : at + _AT_ONCE] for at in range(1, len(names), _AT_ONCE))):
        for error in await asyncio.gather(*map(one, batch), return_exceptions=True):
            if error:
                raise error


async def _change(api: Client, name: str, change: Change) -> None:
    """The version makes it fail if someone else has reserved the node meanwhile."""
    for _ in range(_TRIES):
        reply = await api.send("GET", f"{_NODES}/{name}")
        if reply.ok:
            metadata = reply.json()["metadata"]
            annotations = metadata.get("annotations") or {}
            patch = {
                "resourceVersion": metadata["resourceVersion"],
                "annotations": _patch(annotations, change),
            }
            reply = await api.send("PATCH", f"{_NODES}/{name}", {"metadata": patch}, content_type=MERGE_PATCH)
        if reply.status != 409:
            break
    if not reply.ok:
        what = "cannot be annotated" if reply.definite else "may not have been annotated"
        raise Trouble(f"node {name} {what}: {reply.message}{_ROLE * (reply.status == 403)}")


def _patch(annotations: Annotations, change: Change) -> dict[str, str | None]:
    reservations = change(annotations)
    patch = reservation_annotations(reservations)
    ours = [key for key in _KEEPING if key in annotations.get(_KEPT, "").split() or key not in annotations]
    if reservations:
        return patch | {key: _KEEPING[key] for key in ours} | {_KEPT: " ".join(ours) or None}
    return patch | dict.fromkeys([*ours, _KEPT])


async def _annotations(api: Client, selector: str | None) -> dict[str, Annotations]:
    reply = await api.send("GET", _NODES, params={"labelSelector": selector or ""}, timeout=SECONDS)
    if not reply.ok:
        raise Trouble(f"the nodes cannot be listed: {reply.message}{_ROLE * (reply.status == 403)}")
    return {
        node.metadata.name: node.metadata.annotations for node in _Nodes.from_json(reply.body).items or ()
    }


async def _as_dibs_sees_them(api: Client, request: Request) -> list[dict[str, Any]]:
    """Only a running dibs knows when work will end."""
    try:
        async with Connection(request.server, api, request.dibs_namespace) as dibs:
            reply, _ = await dibs.get(ROUTES + "nodes", {}, SECONDS)
            dibs.body(reply)
            return [dict(node, name=node["name"], states=node["states"]) for node in reply.json()]
    except NoAnswer as error:
        raise Trouble(str(error)) from None
    except (ValueError, KeyError, TypeError):
        raise Trouble(f"{request.server or 'the Service dibs'} does not answer as dibs does") from None
