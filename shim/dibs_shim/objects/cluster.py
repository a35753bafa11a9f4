"""From nodes, quotas and disruption budgets to records."""

import sys
from functools import lru_cache

from dibs_core.devices import DEVICES
from dibs_core.records import NodeCondition, NodeSpec, Window
from dibs_core.resources import CPU, MEMORY, PODS, Resources
from dibs_shim.objects.constraints import label_selector
from dibs_shim.objects.maintenance import RESERVATION, read_reservations, read_window
from dibs_shim.objects.models.cluster import BudgetObject, NodeObject, QuotaObject
from dibs_shim.objects.names import MAINTENANCE
from dibs_shim.objects.quantity import Quantity, capped
from dibs_shim.rules.budgets import Budget
from dibs_shim.rules.labels import Requirement
from dibs_shim.rules.quotas import POD_SCOPES, Cap, Quota
from dibs_shim.rules.taints import NodeTaints, Taint

_COMPUTE = (CPU, MEMORY, "ephemeral-storage")


def read_node(node: NodeObject) -> NodeSpec:
    taints = [Taint(taint.key, taint.value, taint.effect) for taint in node.spec.taints]
    window, mistake = None, ""
    if text := node.metadata.annotations.get(MAINTENANCE, "").strip():
        try:
            window = read_window(text)
        except ValueError as error:
            mistake = f"{error}. The node is scheduled as if it had no window."
    reservations, reservation_mistake = _reservations(node.metadata.annotations, window)
    return NodeSpec(
        sys.intern(node.metadata.name),
        _allocatable(tuple(node.status.allocatable.items())),
        {sys.intern(key): sys.intern(value) for key, value in node.metadata.labels.items()},
        NodeTaints(
            hard=tuple(taint for taint in taints if taint.effect in ("NoSchedule", "NoExecute")),
            soft=tuple(taint for taint in taints if taint.effect == "PreferNoSchedule"),
            cordoned=node.spec.unschedulable,
            features=tuple(map(sys.intern, node.status.declared_features)),
        ),
        node.metadata.created(),
        tuple(_condition(c.type, c.status, c.reason, c.message) for c in node.status.conditions),
        window,
        mistake,
        reservations=reservations,
        reservation_mistake=reservation_mistake,
    )


def _reservations(annotations: dict[str, str], maintenance: Window | None) -> tuple[tuple[Window, ...], str]:
    """With what is wrong with them."""
    try:
        found = read_reservations(annotations) if RESERVATION in annotations else ()
    except ValueError as error:
        return (), f"{error}. The node is scheduled as if it were not reserved."
    for reservation in found:
        if maintenance and maintenance.overlaps(reservation):
            return found, f"The reservation for {reservation.queue} overlaps maintenance, which goes first."
    return found, ""


@lru_cache(maxsize=256)
def _condition(kind: str, status: str, reason: str, message: str) -> NodeCondition:
    """Without times, and with a message only if it is not the usual one, so that a heartbeat is no news."""
    usual = status == ("True" if kind == "Ready" else "False")
    return NodeCondition(kind, status, reason, "" if usual else message[:300])


def read_budget(budget: BudgetObject) -> Budget:
    return Budget(label_selector(budget.spec.selector), budget.status.disruptions_allowed)


def read_quota(quota: QuotaObject) -> Quota | None:
    """None if it limits no pod."""
    spec, status = quota.spec, quota.status
    scopes = [Requirement(name, "Exists") for name in spec.scopes] + [
        Requirement(each.scope_name, each.operator, frozenset(each.values))
        for each in spec.scope_selector.match_expressions
    ]
    caps = []
    for key, hard in sorted(status.hard.items()):
        if resource := _pod_resource(key):
            left = capped(resource, hard) - capped(resource, status.used.get(key, "0"))
            caps.append(
                Cap(f"{quota.metadata.name}: {key}", resource, key.startswith("limits."), max(0, left))
            )
    if not caps or any(scope.key not in POD_SCOPES for scope in scopes):
        return None
    return Quota(tuple(scopes), tuple(caps))


def _pod_resource(key: str) -> str | None:
    if key in (PODS, "count/pods"):
        return PODS
    if key.endswith(DEVICES):
        return key
    if key.removeprefix("limits.") in _COMPUTE:
        return key.removeprefix("limits.")
    name = key.removeprefix("requests.")
    extended = name != key and "/" in name
    return name if name in _COMPUTE or name.startswith("hugepages-") or extended else None


@lru_cache(maxsize=256)
def _allocatable(texts: tuple[tuple[str, Quantity], ...]) -> Resources:
    return Resources({name: capped(name, text) for name, text in texts})
