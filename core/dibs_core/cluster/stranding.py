"""Free devices are of no use on a node that has no CPU or memory left for the work that would use them."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from heapq import heappop, heappush
from itertools import repeat

from dibs_core.cluster.meter import Meter
from dibs_core.cluster.node import Node
from dibs_core.devices import devices_in
from dibs_core.records import Shape
from dibs_core.resources import CPU, MEMORY

_COMPARED = 16
"""How many nodes that it would strand devices on are passed over, before work takes the least harmed."""
_ROUNDING = 1e-6
_NONE = (0, 0, 0)

Copies = Callable[[Shape, Node], int]
_Asked = tuple[int, int, int]
"""Devices of one kind, and the CPU and memory that go with them."""


@lru_cache(maxsize=4096)
def _parts(shape: Shape) -> tuple[int, int, dict[str, int]]:
    """Its CPU, its memory and its devices."""
    size = shape.size
    return size.get(CPU, 0), size.get(MEMORY, 0), {name: size[name] for name in devices_in(size)}


class Stranding:
    """A free device is taken to need as much CPU and memory as those of its kind that are in use have."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self.in_use: dict[str, _Asked] = {}

    def count(self, shape: Shape, sign: int) -> None:
        cpu, memory, asked = _parts(shape)
        for name in asked:
            before = self.in_use.pop(name, _NONE)
            after = before[0] + sign * asked[name], before[1] + sign * cpu, before[2] + sign * memory
            if after[0]:
                self.in_use[name] = after

    def in_turn(self, shape: Shape, nodes: Iterable[Node], copies: Copies | None) -> Iterator[Node]:
        """Each node once, or once for each of its copies. The places that strand devices are put back."""
        passed: list[tuple[float, int, Node, int]] = []
        for at, node in enumerate(nodes):
            places = copies(shape, node) if copies else 1
            harmless = places
            if places and (harm := self.caused(shape, node, places)):
                harmless = 0
                if places > 1:
                    harmless = bisect_left(range(1, places), _ROUNDING, key=partial(self.caused, shape, node))
                heappush(passed, (harm / (places - harmless), at, node, places - harmless))
            yield from repeat(node, harmless)
            if len(passed) >= _COMPARED:
                yield from repeat(*heappop(passed)[2:])
        while passed:
            yield from repeat(*heappop(passed)[2:])

    def caused(self, shape: Shape, node: Node, count: int = 1) -> float:
        """How many more devices so many pods would strand there."""
        self._meter.steps += 3
        cpu, memory, asked = _parts(shape)
        cpu_free, memory_free = node.free.get(CPU, 0), node.free.get(MEMORY, 0)
        harm = 0.0
        for name in node.devices:
            devices, cpu_used, memory_used = self.in_use.get(name, _NONE)
            own = asked.get(name, 0)
            if own:
                devices, cpu_used, memory_used = devices + own, cpu_used + cpu, memory_used + memory
            elif not devices:
                devices, cpu_used, memory_used = _guess(name, node)
            idle, before, after = float(node.free[name]), 0.0, 0.0
            for used, room, taken in ((cpu_used, cpu_free, cpu), (memory_used, memory_free, memory)):
                if used:
                    served = float(devices) / used
                    unserved = idle - room * served
                    unserved_then = unserved + count * (taken * served - own)
                    before = unserved if unserved > before else before
                    after = unserved_then if unserved_then > after else after
            harm += after - before
        return round(harm, 6) if harm > _ROUNDING else 0


def _guess(name: str, node: Node) -> _Asked:
    """While none is in use: halfway between needing nothing and needing all that the node has."""
    assert node.spec
    offered = node.spec.allocatable
    return 2 * offered[name], offered.get(CPU, 0), offered.get(MEMORY, 0)
