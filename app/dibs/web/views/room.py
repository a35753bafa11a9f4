"""Free room: each node's free devices, and the largest pod that fits in each pool."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from dibs.web.views.amounts import amounts
from dibs.web.views.period import BadQuestion
from dibs.web.views.records import Amounts, NodeState
from dibs_core.devices import devices_in
from dibs_core.resources import CPU, MEMORY, PODS, Resources

_OPEN = {NodeState.READY, NodeState.TAINTED, NodeState.OVERCOMMITTED}
"""A pod can tolerate a taint, or ask for none of what is short."""


def free_devices(free: Mapping[str, float]) -> Amounts:
    """Of each kind that the node has, though none be free."""
    kinds = devices_in(Resources(dict.fromkeys(free, 1)))
    return amounts({name: max(0, free[name]) for name in kinds}, zeros=True)


def most_free(free: Mapping[str, float]) -> float:
    """Of any one kind of device."""
    return max(free_devices(free).values(), default=0)


def least_free(query: Mapping[str, str]) -> int:
    """How many free devices the question asks of a node."""
    text = query.get("free") or "0"
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise BadQuestion("'free' must be a whole number of devices, such as 8")
    return int(text)


@dataclass(slots=True)
class PoolRoom:
    """Of the nodes that take new pods. Earmarks are left aside, since short work may use them."""

    devices: Amounts = field(default_factory=dict)
    largest: Amounts = field(default_factory=dict)
    """What is free on the node with the most free devices, then the most cpu, then no taint."""
    node: str = ""
    tainted: bool = False
    """Whether that node is."""

    def add(self, name: str, states: list[NodeState], free: Mapping[str, float]) -> None:
        if not _OPEN.issuperset(states):
            return
        devices = free_devices(free)
        for kind, amount in devices.items():
            self.devices[kind] = round(self.devices.get(kind, 0) + amount, 6)
        room = amounts({kind: max(0, free.get(kind, 0)) for kind in (CPU, MEMORY, *devices)})
        tainted = NodeState.TAINTED in states
        if free.get(PODS, 0) >= 1 and (_size(room), not tainted) > (_size(self.largest), not self.tainted):
            self.largest, self.node, self.tainted = room, name, tainted


def _size(room: Amounts) -> tuple[float, ...]:
    """Devices are of no use without cpu and memory."""
    cpu, memory = room.get(CPU, 0), room.get(MEMORY, 0)
    return bool(cpu and memory), most_free(room), cpu, memory
