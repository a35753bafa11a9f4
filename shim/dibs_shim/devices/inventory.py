"""The devices that drivers publish, and which of them suit a class or a request."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Mapping
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dibs_core.equivalents import MIG
from dibs_core.records import NodeSpec
from dibs_core.resources import Resources
from dibs_shim.devices.pools import Pool, gather, sets_of, whole_devices
from dibs_shim.devices.shares import of_mig_device, rounded, share_of, weigh
from dibs_shim.rules.counts import bump_row
from dibs_shim.rules.device_records import Device, DeviceClass, DeviceId, Fault, Slice, TaintRule
from dibs_shim.rules.device_requests import WHOLE, DeviceTaint, Option, Share, Toleration, Weight

IMPLICIT = "deviceclass.resource.kubernetes.io/"
"""With a class's name, the extended resource that every class has."""
_MOST_REMEMBERED = 100_000
_PoolKey = tuple[str, str]


class _Found(NamedTuple):
    devices: list[Device]
    faults: Mapping[str, Fault]
    barred: list[tuple[Device, DeviceTaint]]
    """Those that would suit but for a taint."""
    weights: Mapping[str, Weight]
    """By node, what covers any of the devices."""


class Survey(NamedTuple):
    """What a selection comes to in the whole cluster. The node "" stands for devices that are no node's."""

    counts: Mapping[str, int]
    faults: Mapping[str, Fault]
    least: int
    """The fewest that a node reaches, of those that reach any."""
    whole: bool
    """Whether each node has all the devices of its class or none, and counting tells if one is free."""
    weights: Mapping[str, Weight]
    weight: Weight | None
    """What covers them all, if there are any."""
    shared: bool
    """Whether any of the devices can be shared."""
    slow: bool
    """Whether any has binding conditions."""


class _Selection:
    """The devices of a class or, of those, the ones that suit a request."""

    def __init__(
        self,
        selectors: tuple[str, ...],
        of_class: "_Selection | None",
        capacity: Share = (),
        tolerations: tuple[Toleration, ...] = (),
    ) -> None:
        self.selectors = selectors
        self.of_class = of_class
        self.capacity = capacity
        self.tolerations = tolerations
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
        self._any_of_class: dict[str, _Selection] = {}
        """Serves all the options that ask for nothing but the class."""
        self._rules: dict[str, TaintRule] = {}
        self.resources: dict[str, str] = {}
        """The class that serves each extended resource. An implicit one is here once a pod has named it."""
        self.overridden: Collection[str] = ()
        """The classes for which the queue file says what their devices count as."""
        self._names: WeakKeyDictionary[Pool, dict[DeviceId, tuple[str, ...]]] = WeakKeyDictionary()
        self._weighed: dict[tuple[DeviceId, Share | None], Weight] = {}

    def set_class(self, name: str, device_class: DeviceClass | None) -> bool:
        """Tells whether other devices may suit it now."""
        old = self.classes.pop(name, None)
        if device_class:
            self.classes[name] = device_class
        versions = [each._replace(config=()) for each in (old, device_class) if each]
        if old and device_class and versions[0] == versions[1]:
            return False
        # Any class's devices may count under the name of its extended resource.
        named = any(each.resource for each in versions)
        self._of_class.pop(name, None)
        self._names.clear()
        self._any_of_class = {
            key: kept for key, kept in self._any_of_class.items() if key != name and not named
        }
        for option in [option for option in self._of_option if named or option.device_class == name]:
            del self._of_option[option]
        self._name_resources()
        self._changed(beyond_nodes=True)
        return True

    def _name_resources(self) -> None:
        """Of the classes that give one name, the newest has it, and then the first by name."""
        implicit = {
            name: of
            for name, of in self.resources.items()
            if name.startswith(IMPLICIT) and of in self.classes
        }
        ranked = sorted(self.classes, key=lambda name: (-self.classes[name].created, name), reverse=True)
        self.resources = implicit | {
            self.classes[name].resource: name for name in ranked if self.classes[name].resource
        }

    def set_rule(self, name: str, rule: TaintRule | None) -> list[Pool]:
        """Returns the pools that have changed, as they were and as they are."""
        old = self._rules.pop(name, None)
        if rule:
            self._rules[name] = rule
        changed = [each for each in (old, rule) if each and old != rule]
        return self._regather([key for key in self._pools if any(each.covers(key) for each in changed)])

    def set_slice(self, name: str, piece: Slice | None) -> list[Pool]:
        """Returns the pools that have changed, as they were and as they are."""
        key = self._pool_of.pop(name, None)
        old = self._slices[key].pop(name) if key else None
        if piece:
            self._pool_of[name] = piece.pool
            self._slices.setdefault(piece.pool, {})[name] = piece
        if old == piece:
            return []
        return self._regather(dict.fromkeys(each.pool for each in (old, piece) if each))

    def node_changed(self, name: str) -> None:
        self._reached.pop(name, None)

    def pools(self, node: NodeSpec) -> list[Pool]:
        own = list(self._on_node.get(node.name, ()))
        if "" not in self._on_node:
            return own
        if node.name not in self._reached:
            self._reached[node.name] = [
                pool
                for pool in self._on_node[""]
                if any(each.reaches(node) for each in pool.devices.values())
            ]
        return list(dict.fromkeys(own + self._reached[node.name]))

    def pool(self, device: DeviceId) -> Pool:
        """Of a device that is published."""
        return self._pools[device[:2]]

    def device(self, device: DeviceId) -> Device | None:
        pool = self._pools.get(device[:2])
        return pool.devices.get(device) if pool else None

    def taint(self, option: Option, node: NodeSpec) -> DeviceTaint | None:
        """One that keeps from the option a device which would suit it otherwise."""
        selection = self._selection(option)
        pools = self.pools(node) if selection is not _NOTHING else ()
        barred = (pair for pool in pools for pair in self._find(selection, pool).barred)
        return next((taint for device, taint in barred if device.reaches(node)), None)

    def weights(self, option: Option, node: NodeSpec) -> list[Weight]:
        """Together they cover any device that the option could get there."""
        selection = self._selection(option)
        pools = self.pools(node) if selection is not _NOTHING else ()
        tables = (self._find(selection, pool).weights for pool in pools)
        return [table[name] for table in tables for name in (node.name, "") if name in table]

    def weight(self, name: DeviceId, share: Share | None) -> Weight | None:
        """A device that its driver has withdrawn, perhaps only to restart, weighs what it did."""
        if device := self.device(name):
            if len(self._weighed) >= _MOST_REMEMBERED:
                self._weighed.clear()
            weight = self._weigh(self.pool(name), device, share)
            if weight is not WHOLE:
                self._weighed[name, share] = weight
            return weight
        return self._weighed.get((name, share))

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
        return {name: whole_devices(self._reaching(self._class(name), node)) for name in local}

    def served(self, node: NodeSpec) -> dict[str, int]:
        """How many devices it reaches for each extended resource."""
        return {name: len(self._reaching(self._class(of), node)) for name, of in self.resources.items()}

    def has_devices(self, name: str) -> bool:
        selection = self._class(name)
        return any(self._find(selection, pool).devices for pool in self._pools.values())

    def is_local(self, name: str) -> bool:
        """Whether each device of the class is one node's own."""
        if name not in self._local:
            pools = self._on_node.get("", ()) if name in self.classes else ()
            devices = (device for pool in pools for device in self._find(self._class(name), pool).devices)
            self._local[name] = all(device.node for device in devices)
        return self._local[name]

    def rivals(self, name: str) -> set[str]:
        """The class, and those that have a device or a counter set in common with it."""
        if self._rivals is None:
            classes: dict[Hashable, dict[str, None]] = {}
            for each in self.classes:
                for device in self.of_class(each):
                    for unit in sets_of(device) or (device.id,):
                        classes.setdefault((device.id[:2], unit), {})[each] = None
            self._rivals = {}
            for names in set(map(tuple, classes.values())):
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
        devices = [device for each in found for device in each.devices]
        counts = Counter(device.node for device in devices)
        self.steps += len(found) + len(devices) // 4
        of_class = selection.of_class and selection.of_class.survey
        own, beyond = [count for node, count in counts.items() if node], counts[""]
        all_or_none = not of_class or all(of_class.counts[node] == count for node, count in counts.items())
        sound = all(pool.sound for pool in self._pools.values() if selection.found[pool].devices)
        weights: dict[str, Weight] = {}
        for node, weight in (pair for each in found for pair in each.weights.items()):
            weights[node] = weights.get(node, weight) | weight
        selection.revision = self.revision
        selection.survey = Survey(
            counts,
            {node: fault for each in found for node, fault in each.faults.items()},
            1 if beyond else min(own, default=1),
            all_or_none and sound and not any(device.metered for device in devices),
            weights,
            reduce(or_, set(weights.values())) if weights else None,
            any(device.shared for device in devices),
            any(device.binding.conditions for device in devices),
        )
        return True

    def _changed(self, beyond_nodes: bool) -> None:
        self.revision += 1
        self._rivals = None
        if beyond_nodes:
            self._reached.clear()
            self._local.clear()

    def _regather(self, keys: Iterable[_PoolKey]) -> list[Pool]:
        changed = []
        for key in keys:
            old, new = self._pools.pop(key, None), None
            if slices := self._slices[key]:
                rules = [rule for rule in self._rules.values() if rule.covers(key)]
                new = self._pools[key] = gather([slices[name] for name in sorted(slices)], rules)
            else:
                del self._slices[key]
            for pool in filter(None, (old, new)):
                changed.append(pool)
                for node in pool.nodes:
                    bump_row(self._on_node, node, pool, 1 if pool is new else -1)
        if changed:
            self._changed(beyond_nodes=any("" in pool.nodes for pool in changed))
        return changed

    def _class(self, name: str) -> _Selection:
        if name not in self._of_class:
            self._of_class[name] = _Selection(self.classes[name].selectors, None)
        return self._of_class[name]

    def _selection(self, option: Option) -> _Selection:
        if option.device_class not in self.classes:
            return _NOTHING
        if (selection := self._of_option.get(option)) is None:
            of_class = self._class(option.device_class)
            selection = _Selection(option.selectors, of_class, option.capacity, option.tolerations)
            if not (option.selectors or option.capacity or option.tolerations):
                selection = self._any_of_class.setdefault(option.device_class, selection)
            self._of_option[option] = selection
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
        devices: Iterable[Device] = before.devices if before else pool.devices.values()
        faults = dict(before.faults) if before else {}
        for expression in map(compiled, selection.selectors):
            began, passed = expression.steps, []
            for device in devices:
                verdict = expression.verdict(device)
                if verdict is True:
                    passed.append(device)
                elif verdict and device.node not in faults:
                    faults[device.node] = verdict._replace(device="/".join(device.id))
            devices = passed
            self.steps += expression.steps - began
        found = _Found(list(devices), faults, [], {})
        return self._suited(selection, pool, found) if before else found

    def _suited(self, selection: _Selection, pool: Pool, matching: _Found) -> _Found:
        devices, barred, weights = [], [], dict[str, Weight]()
        for device in matching.devices:
            if (selection.capacity or device.shared) and rounded(
                selection.capacity, device.capacities
            ) is None:
                continue
            if taint := untolerated(device.taints, selection.tolerations):
                barred.append((device, taint))
                continue
            devices.append(device)
            weight = self._weigh(pool, device, share_of(selection.capacity, device))
            weights[device.node] = weights.get(device.node, weight) | weight
        self.steps += 2 * len(matching.devices)
        return _Found(devices, matching.faults, barred, weights)

    def _weigh(self, pool: Pool, device: Device, share: Share | None) -> Weight:
        names = self._names_in(pool).get(device.id, ()) if self.resources else ()
        whole = _whole(pool.parts.get(device.id, WHOLE), names, of_mig_device(device))
        return whole if share is None else weigh(whole, share, device.capacities)

    def _names_in(self, pool: Pool) -> dict[DeviceId, tuple[str, ...]]:
        """The extended resources that each device counts under: its own, and those of what it is cut from."""
        if pool not in self._names:
            names: dict[DeviceId, dict[str, None]] = {}
            for name, of_class in self.classes.items():
                # A MIG resource is itself a part of a GPU.
                named = of_class.resource and not of_class.resource.startswith(MIG)
                for device in self._find(self._class(name), pool).devices if named else ():
                    is_whole = pool.parts.get(device.id, WHOLE).most == 1
                    for each in pool.kin(device) if is_whole else (device,):
                        names.setdefault(each.id, {})[of_class.resource] = None
            self._names[pool] = {device: tuple(each) for device, each in names.items()}
        return self._names[pool]


_NOTHING = _Selection((), None)
"""Of a class that does not exist."""


def untolerated(taints: Iterable[DeviceTaint], tolerations: Iterable[Toleration]) -> DeviceTaint | None:
    for taint in taints:
        if not any(toleration.covers(taint) for toleration in tolerations):
            return taint
    return None


@lru_cache(maxsize=1024)
def _whole(part: Weight, names: tuple[str, ...], as_mig: Resources) -> Weight:
    besides = Resources(dict.fromkeys(names, part.most) | dict(as_mig))
    return part._replace(besides=besides) if besides else part
