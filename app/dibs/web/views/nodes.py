"""Nodes: how they are, who has their room, and for whom it is earmarked."""

from collections.abc import Container, Iterable
from math import inf
from typing import NamedTuple

from dibs.web.pace import Steps
from dibs.web.views.amounts import amounts, total
from dibs.web.views.records import (
    Condition,
    EarmarkView,
    NodeState,
    NodeView,
    Overrun,
    ReservationView,
    WindowView,
)
from dibs_core.devices import devices_in
from dibs_core.records import NodeCondition, NodeSpec, Shape, Window
from dibs_core.report.rows import AllocationRow, EarmarkRow, Occupant
from dibs_core.report.views import Views
from dibs_core.words import natural
from dibs_shim.rules.taints import Taint, taints_of

Earmarks = dict[str, list[EarmarkRow]]
"""By node."""

_PRESSURES = ("MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable")
_ECHOES = {
    f"node.kubernetes.io/{key}": state
    for state, keys in (
        (NodeState.NOT_READY, ("not-ready", "unreachable")),
        (NodeState.PRESSURE, ("memory-pressure", "disk-pressure", "pid-pressure", "network-unavailable")),
        (NodeState.CORDONED, ("unschedulable",)),
    )
    for key in keys
}
"""The taints by which Kubernetes repeats a state."""
_PRESENT = ("", "present", "true", "yes", "1", "exists")
_PURPOSES = ("sku", "dedicated", "workload", "type")


class Entry(NamedTuple):
    """Enough to filter and sort by."""

    spec: NodeSpec
    states: list[NodeState]
    pool: str = ""
    window: Window | None = None
    """Unless it is over."""
    reservations: tuple[Window, ...] = ()

    @property
    def annotated(self) -> bool:
        return bool(self.window or self.reservations or self.spec.mistake or self.spec.reservation_mistake)


def earmarks(views: Views, now: float) -> Steps[Earmarks]:
    found: Earmarks = {}
    for mark in views.earmarks(now):
        found.setdefault(mark.node, []).append(mark)
        yield
    return found


def entries(views: Views, now: float) -> Steps[list[Entry]]:
    """By name, with the deleted nodes that still have pods."""
    found = [_deleted(views, spec) for spec in views.deleted_nodes()]
    for spec in views.nodes():
        found.append(entry_of(views, spec, now))
        yield
    found.sort(key=lambda node: natural(node.spec.name))
    return found


def entry(views: Views, name: str, now: float) -> Entry | None:
    if spec := views.node(name):
        return entry_of(views, spec, now)
    return next((_deleted(views, spec) for spec in views.deleted_nodes() if spec.name == name), None)


def _deleted(views: Views, spec: NodeSpec) -> Entry:
    return Entry(spec, [NodeState.DELETED], views.pool_of_deleted(spec.name))


def entry_of(views: Views, spec: NodeSpec, now: float) -> Entry:
    window = spec.window if spec.window and now < spec.window.end else None
    reservations = tuple(each for each in spec.reservations if now < each.end)
    return Entry(
        spec, _states(views, spec, now), views.tree.config.pool_of(spec.labels), window, reservations
    )


def _states(views: Views, spec: NodeSpec, now: float) -> list[NodeState]:
    taints = taints_of(spec)
    found = {state for condition in spec.conditions if (state := _trouble(condition))}
    if views.overcommitted(spec.name):
        found.add(NodeState.OVERCOMMITTED)
    if spec.window and spec.window.bars(now):
        found.add(NodeState.MAINTENANCE)
    if any(reservation.covers(now) for reservation in spec.reservations):
        found.add(NodeState.RESERVED)
    if taints.cordoned:
        found.add(NodeState.CORDONED)
    if _unusual_taints(spec, found):
        found.add(NodeState.TAINTED)
    return [state for state in NodeState if state in found] if found else [NodeState.READY]


def _unusual_taints(spec: NodeSpec, states: Container[NodeState | None]) -> list[str]:
    own = (taint for taint in taints_of(spec).hard if _ECHOES.get(taint.key) not in states)
    return [taint.key for taint in own if not _guards_devices(spec, taint)]


def _guards_devices(spec: NodeSpec, taint: Taint) -> bool:
    """Whether it only keeps ordinary pods off a node with devices, as clouds and GPU operators taint them."""
    devices = devices_in(spec.allocatable)
    by_key = taint.key in devices or taint.key.rpartition("/")[2] == "gpu"
    usual = (by_key and taint.value.lower() in _PRESENT) or (taint.key in _PURPOSES and taint.value == "gpu")
    return usual and bool(devices) and taint.effect == "NoSchedule"


def taints_shown(spec: NodeSpec) -> list[str]:
    taints = taints_of(spec)
    return [f"{key}{'=' * bool(value)}{value}:{effect}" for key, value, effect in taints.hard + taints.soft]


def _trouble(condition: NodeCondition) -> NodeState | None:
    if condition.type == "Ready":
        return None if condition.status == "True" else NodeState.NOT_READY
    return NodeState.PRESSURE if condition.status == "True" and condition.type in _PRESSURES else None


def described(views: Views, found: Iterable[Entry], marks: Earmarks, now: float) -> Steps[list[NodeView]]:
    shown = []
    for node in found:
        shown.append(node_view(views, node, views.allocations_on(node.spec.name), marks, now))
        yield
    return shown


def node_view(
    views: Views, node: Entry, allocations: list[AllocationRow], marks: Earmarks, now: float
) -> NodeView:
    spec = node.spec
    free_at, bounded = views.free_at(spec.name, now)
    shapes: dict[Occupant, list[Shape]] = {kind: [] for kind in Occupant}
    for allocation in allocations:
        shapes[allocation.kind].append(allocation.shape)
    return NodeView(
        spec.name,
        node.states,
        dict(spec.labels),
        taints=taints_shown(spec),
        conditions=[Condition(*condition) for condition in spec.conditions],
        capacity=amounts(spec.allocatable),
        pods=total(shapes[Occupant.POD]),
        placeholders=total(shapes[Occupant.PLACEHOLDER]),
        foreign=total(shapes[Occupant.FOREIGN]),
        earmarks=[
            EarmarkView(str(mark.run), mark.start, mark.promised, amounts(mark.resources))
            for mark in marks.get(spec.name, ())
        ],
        pool=node.pool or None,
        maintenance=_window(views, spec.name, node.window, now) if node.window else None,
        maintenance_error=spec.mistake or None,
        reservations=[_reservation(views, spec.name, each, now) for each in node.reservations],
        reservation_error=spec.reservation_mistake or None,
        free_at=free_at if free_at < inf else None,
        free_at_bounded=bounded,
        tainted_by=_unusual_taints(spec, node.states),
    )


def _reservation(views: Views, name: str, window: Window, now: float) -> ReservationView:
    ready, wanted = views.reserved(window)
    times = _window(views, name, window, now)
    return ReservationView(
        *window[:2], times.overruns, window.queue, wanted, wanted - ready, may_overrun=times.may_overrun
    )


def _window(views: Views, name: str, window: Window, now: float) -> WindowView:
    view = WindowView(window.start, window.end, [])
    for work in _overruns(views, name, window, now):
        in_time = work.end is not None and work.end <= window.start
        (view.may_overrun if in_time else view.overruns).append(work)
    return view


def _overruns(views: Views, name: str, window: Window, now: float) -> list[Overrun]:
    """The last to end comes first."""
    return [
        Overrun(
            f"{held.occupant.pod.namespace}/{held.occupant.pod.name}" if held.occupant else None,
            f"{held.run.key[0]}/{held.run.name}" if held.run else None,
            end if end < inf else None,
            bounded,
        )
        for held, end, bounded in sorted(views.overruns(name, now, window), key=lambda overrun: -overrun[1])
    ]
