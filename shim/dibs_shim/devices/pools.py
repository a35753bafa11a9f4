"""A driver's pool, put together from its slices and the rules that taint its devices."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from dibs_core.resources import part
from dibs_shim.rules.device_records import Device, DeviceId, Slice, TaintRule
from dibs_shim.rules.device_requests import Weight

CounterSet = Mapping[str, int]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Pool:
    """The newest generation. It is replaced whenever one of its slices changes, or a rule that covers it."""

    key: tuple[str, str]
    devices: Mapping[DeviceId, Device]
    """None at all if it is invalid."""
    nodes: frozenset[str]
    """Those that have devices of their own in it, and "" if it has others."""
    sound: bool
    """Whether it has all its slices, no name twice, and each counter that a device draws on."""
    counters: Mapping[str, CounterSet] = field(default_factory=dict)
    drawing: Mapping[str, Sequence[Device]] = field(default_factory=dict)
    """By counter set."""
    parts: Mapping[DeviceId, Weight] = field(default_factory=dict)
    """How much of a whole device each partition is."""

    def kin(self, device: Device) -> Iterable[Device]:
        """The device, and those that draw on the same counters."""
        if not device.counters:
            return (device,)
        return {each.id: each for name in sets_of(device) for each in self.drawing[name]}.values()


def sets_of(device: Device) -> Iterable[str]:
    return dict.fromkeys(name for (name, _), _ in device.counters)


def whole_devices(devices: Iterable[Device]) -> int:
    """A counter set stands for the device that its partitions are cut from."""
    return len({(each.id[:2], name) for each in devices for name in sets_of(each) or (each.id,)})


def gather(slices: Sequence[Slice], rules: Sequence[TaintRule]) -> Pool:
    generation = max(piece.generation for piece in slices)
    newest = [piece for piece in slices if piece.generation == generation]
    listed = [_tainted(device, rules) for piece in newest for device in piece.devices]
    nodes = frozenset([each.node for each in listed] + [piece.node for piece in newest if piece.node])
    devices, complete = {device.id: device for device in listed}, len(newest) == newest[0].slices_in_pool
    pairs = [pair for piece in newest for pair in piece.counters]
    known = dict(pairs)
    dangling = any(key not in known for device in listed for key, _ in device.counters)
    if dangling or len(devices) < len(listed) or len(known) < len(pairs):
        return Pool(newest[0].pool, {}, nodes, sound=False)
    counters: dict[str, dict[str, int]] = {}
    for (name, counter), amount in pairs:
        counters.setdefault(name, {})[counter] = amount
    drawing: dict[str, list[Device]] = {}
    for device in listed:
        for name in sets_of(device):
            drawing.setdefault(name, []).append(device)
    parts: dict[DeviceId, Weight] = {}
    for name, drawers in drawing.items():
        for key, weight in _parts(name, counters[name], drawers):
            parts[key] = parts.get(key, weight) | weight
    return Pool(newest[0].pool, devices, nodes, complete, counters, drawing, parts)


def _tainted(device: Device, rules: Sequence[TaintRule]) -> Device:
    more = [rule.taint for rule in rules if rule.covers(device.id)]
    return replace(device, taints=(*device.taints, *more)) if more else device


def _parts(name: str, totals: CounterSet, devices: Sequence[Device]) -> Iterable[tuple[DeviceId, Weight]]:
    """A counter that is only ever taken whole, like a GPU's memory slice 3, marks a place and not a size."""
    draws = [
        {key: n for (of, key), n in each.counters if of == name and n and totals[key]} for each in devices
    ]
    takers = Counter(key for draw in draws for key in draw)
    divided = {key for draw in draws for key, amount in draw.items() if amount < totals[key]}
    common = [key for key in divided if takers[key] == len(devices)]
    for device, draw in zip(devices, draws, strict=True):
        sizes = {key: min(1, part(amount, totals[key])) for key, amount in draw.items() if key in divided}
        most = max(sizes.values()) if sizes else part(len(draw), max(1, len(takers) - len(divided)))
        least = min((sizes[key] for key in common), default=0 if divided else most)
        yield device.id, Weight(least, most or 1)
