"""The devices that drivers publish, and which of them suit a class or a request."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dibs_core.records import NodeSpec
from dibs_shim.rules.counts import bump_row
from dibs_shim.rules.device_records import Device, DeviceClass, DeviceId, Fault, Slice
from dibs_shim.rules.device_requests import Option

_PoolKey = tuple[str, str]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Pool:
    """The newest generation of a driver's pool. It is replaced whenever one of its slices changes."""

    devices: tuple[Device, ...]
    nodes: frozenset[str]
    """Those that have devices of their own in it, and "" if it has others."""
    sound: bool
    """Whether it has all its slices, and no name twice."""


class _Found(NamedTuple):
    devices: list[Device]
    faults: Mapping[str, Fault]
    passed_over: str


class Survey(NamedTuple):
    """What a selection comes to in the whole cluster. The node "" stands for devices that are no node's."""

    counts: Mapping[str, int]
    faults: Mapping[str, Fault]
    passed_over: str
    """A feature that dibs lacks, and that some device which matches needs."""
    least: int
    """The fewest that a node reaches, of those that reach any."""
    whole: bool
    """Whether on each node it has all the devices of its class, or none."""


class _Selection:
    """The devices that pass some selectors, of those that the class has passed."""

    def __init__(self, selectors: tuple[str, ...], of_class: "_Selection | None") -> None:
        self.selectors = selectors
        self.of_class = of_class
        self.found: WeakKeyDictionary[Pool, _Found] = WeakKeyDictionary()
        self.survey: Survey | None = None
        self.revision = -1


class Inventory:
    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.revision = 0
        self.steps = 0
        """The work that selectors have done so far."""
        self._slices: dict[_PoolKey, dict[str, Slice]] = {}
        self._pool_of: dict[str, _PoolKey] = {}
        self._pools: dict[_PoolKey, Pool] = {}
        self._on_node: dict[str, dict[Pool, int]] = {}
        self._reached: dict[str, list[Pool]] = {}
        self._of_class: dict[str, _Selection] = {}
        self._of_option: WeakKeyDictionary[Option, _Selection] = WeakKeyDictionary()
        self._rivals: dict[str, set[str]] | None = None
        self._local: dict[str, bool] = {}

    def set_class(self, name: str, device_class: DeviceClass | None) -> bool:
        """Tells whether other devices may suit it now."""
        old = self.classes.pop(name, None)
        if device_class:
            self.classes[name] = device_class
        if (old and old.selectors) == (device_class and device_class.selectors):
            return False
        self._of_class.pop(name, None)
        for option in [option for option in self._of_option if option.device_class == name]:
            del self._of_option[option]
        self._changed(beyond_nodes=True)
        return True

    def set_slice(self, name: str, piece: Slice | None) -> list[Pool]:
        """Returns the pools that have changed, as they were and as they are."""
        key = self._pool_of.pop(name, None)
        old = self._slices[key].pop(name) if key else None
        if piece:
            self._pool_of[name] = piece.pool
            self._slices.setdefault(piece.pool, {})[name] = piece
        if old == piece:
            return []
        pools = [pool for key in {each.pool for each in (old, piece) if each} for pool in self._regather(key)]
        self._changed(beyond_nodes=any("" in pool.nodes for pool in pools))
        return pools

    def node_changed(self, name: str) -> None:
        self._reached.pop(name, None)

    def pools(self, node: NodeSpec) -> list[Pool]:
        own = list(self._on_node.get(node.name, ()))
        if "" not in self._on_node:
            return own
        if node.name not in self._reached:
            self._reached[node.name] = [
                pool for pool in self._on_node[""] if any(device.reaches(node) for device in pool.devices)
            ]
        return list(dict.fromkeys(own + self._reached[node.name]))

    def suiting(self, option: Option, node: NodeSpec) -> list[Device]:
        """Free or not."""
        return self._reaching(self._selection(option), node)

    def of_class(self, name: str) -> list[Device]:
        selection = self._class(name)
        return [device for pool in self._pools.values() for device in self._find(selection, pool).devices]

    def has(self, name: str, device: DeviceId) -> bool:
        pool = self._pools.get(device[:2]) if name in self.classes else None
        return pool is not None and any(
            each.id == device for each in self._find(self._class(name), pool).devices
        )

    def counts(self, node: NodeSpec) -> dict[str, int]:
        """By class, of the classes that can be counted node by node."""
        local = filter(self.is_local, self.classes) if node.name in self._on_node else ()
        return {name: len(self._reaching(self._class(name), node)) for name in local}

    def is_local(self, name: str) -> bool:
        """Whether each device of the class is one node's own."""
        if name not in self._local:
            pools = self._on_node.get("", ()) if name in self.classes else ()
            devices = (device for pool in pools for device in self._find(self._class(name), pool).devices)
            self._local[name] = all(device.node for device in devices)
        return self._local[name]

    def rivals(self, name: str) -> set[str]:
        """The class, and those that have a device in common with it."""
        if self._rivals is None:
            classes: dict[DeviceId, tuple[str, ...]] = {}
            for each in self.classes:
                for device in self.of_class(each):
                    classes[device.id] = (*classes.get(device.id, ()), each)
            self._rivals = {}
            for names in set(classes.values()):
                for each in names:
                    self._rivals.setdefault(each, set()).update(names)
        return self._rivals.get(name) or {name}

    def survey(self, option: Option, until: float) -> tuple[Survey | None, bool]:
        """The latest, and whether it is up to date. It works only while `steps` is below `until`."""
        selection = self._selection(option)
        current = self._survey(selection, until)
        return selection.survey, current

    def _survey(self, selection: _Selection, until: float) -> bool:
        if selection.revision == self.revision:
            return True
        if self.steps >= until or (selection.of_class and not self._survey(selection.of_class, until)):
            return False
        for pool in self._pools.values():
            if pool not in selection.found:
                if self.steps >= until:
                    return False
                self._find(selection, pool)
        found = [selection.found[pool] for pool in self._pools.values()]
        counts = Counter(device.node for each in found for device in each.devices)
        self.steps += len(found) + counts.total() // 8
        of_class = selection.of_class and selection.of_class.survey
        own, beyond = [count for node, count in counts.items() if node], counts[""]
        selection.revision, selection.survey = (
            self.revision,
            Survey(
                counts,
                {node: fault for each in found for node, fault in each.faults.items()},
                next((each.passed_over for each in found if each.passed_over), ""),
                1 if beyond else min(own, default=1),
                not of_class or all(of_class.counts[node] == count for node, count in counts.items()),
            ),
        )
        return True

    def _changed(self, beyond_nodes: bool) -> None:
        self.revision += 1
        self._rivals = None
        if beyond_nodes:
            self._reached.clear()
            self._local.clear()

    def _regather(self, key: _PoolKey) -> list[Pool]:
        old, new = self._pools.pop(key, None), None
        if slices := self._slices[key]:
            new = self._pools[key] = _pool([slices[name] for name in sorted(slices)])
        else:
            del self._slices[key]
        pools = list(filter(None, (old, new)))
        for pool in pools:
            for node in pool.nodes:
                bump_row(self._on_node, node, pool, 1 if pool is new else -1)
        return pools

    def _class(self, name: str) -> _Selection:
        if name not in self._of_class:
            self._of_class[name] = _Selection(self.classes[name].selectors, None)
        return self._of_class[name]

    def _selection(self, option: Option) -> _Selection:
        if option.device_class not in self.classes:
            return _NOTHING
        if not option.selectors:
            return self._class(option.device_class)
        if (selection := self._of_option.get(option)) is None:
            selection = self._of_option[option] = _Selection(
                option.selectors, self._class(option.device_class)
            )
        return selection

    def _reaching(self, selection: _Selection, node: NodeSpec) -> list[Device]:
        pools = self.pools(node) if selection is not _NOTHING else ()
        return [
            device for pool in pools for device in self._find(selection, pool).devices if device.reaches(node)
        ]

    def _find(self, selection: _Selection, pool: Pool) -> _Found:
        if (found := selection.found.get(pool)) is None:
            found = selection.found[pool] = self._select(selection, pool)
        return found

    def _select(self, selection: _Selection, pool: Pool) -> _Found:
        from dibs_shim.devices.cel import compiled

        before = self._find(selection.of_class, pool) if selection.of_class else None
        devices: Iterable[Device] = before.devices if before else pool.devices
        faults = dict(before.faults) if before else {}
        for expression in map(compiled, selection.selectors):
            began, passed = expression.steps, []
            for device in devices:
                verdict = expression.verdict(device)
                if verdict is True:
                    passed.append(device)
                elif verdict and not device.unsupported and device.node not in faults:
                    faults[device.node] = verdict._replace(device="/".join(device.id))
            devices = passed
            self.steps += expression.steps - began
        features = (device.unsupported for device in devices if device.unsupported)
        passed_over = next(features, before.passed_over if before else "")
        return _Found([device for device in devices if not device.unsupported], faults, passed_over)


_NOTHING = _Selection((), None)
"""Of a class that does not exist."""


def _pool(slices: list[Slice]) -> Pool:
    generation = max(piece.generation for piece in slices)
    newest = [piece for piece in slices if piece.generation == generation]
    devices = tuple(device for piece in newest for device in piece.devices)
    valid = len({device.id for device in devices}) == len(devices)
    nodes = frozenset(piece.node for piece in newest)
    return Pool(devices if valid else (), nodes, valid and len(newest) == newest[0].slices_in_pool)
