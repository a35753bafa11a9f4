"""What is left of devices' capacities and of pools' counters, beside some allocations."""

from collections.abc import Callable, Sequence

from dibs_shim.devices.inventory import Inventory
from dibs_shim.devices.pools import sets_of
from dibs_shim.rules.device_records import Device, DeviceId
from dibs_shim.rules.device_requests import Share

Held = Callable[[DeviceId], Sequence[Share | None]]
"""The shares of a device that are given out. None stands for the whole."""


class Gauge:
    """It reads a device or a counter set when first asked, and from then on follows only `add`."""

    def __init__(self, inventory: Inventory, held: Held) -> None:
        self.steps = 0
        self._inventory, self._held = inventory, held
        self._users: dict[DeviceId, int] = {}
        self._capacities: dict[DeviceId, dict[str, int] | None] = {}
        self._counters: dict[tuple[str, str, str], dict[str, int]] = {}

    def left(self, device: Device) -> dict[str, int] | None:
        """Of its capacities. None if no more claims can have it."""
        if device.id not in self._capacities:
            shares = self._held(device.id)
            self.steps += 2 + len(shares)
            left = {each.name: each.value for each in device.capacities}
            for share in shares:
                for name, amount in share or ():
                    left[name] = left.get(name, 0) - amount
            closed = None in shares or (shares and not device.shared)
            self._users[device.id], self._capacities[device.id] = len(shares), None if closed else left
        return self._capacities[device.id]

    def fits(self, device: Device, share: Share | None) -> bool:
        left = self.left(device)
        if left is None or (share is None and self._users[device.id]):
            return False
        for name, amount in share or ():
            if amount > left.get(name, 0):
                return False
        if not device.counters or self._users[device.id]:
            return True
        return all(amount <= self._set(device, name)[key] for (name, key), amount in device.counters)

    def add(self, device: Device, share: Share | None, by: int) -> None:
        """Of what `fits`. A device draws on its counters once, however many share it."""
        left = self._capacities[device.id] or {}
        for name, amount in share or ():
            left[name] = left.get(name, 0) - by * amount
        self._users[device.id] += by
        if self._users[device.id] == (by > 0):
            for (name, key), amount in device.counters:
                self._set(device, name)[key] -= by * amount

    def fullness(self, device: Device) -> tuple[float, float]:
        """How much is taken of its capacities, and of the counter sets that it draws on."""
        left, own, around = self.left(device) or {}, 0.0, 0.0
        for each in device.capacities if self._users[device.id] else ():
            own += 1 - left.get(each.name, 0) / (each.value or 1)
        for name in sets_of(device) if device.counters else ():
            totals, remaining = self._inventory.pool(device.id).counters[name], self._set(device, name)
            around += sum(1 - remaining[key] / total for key, total in totals.items() if total) / len(totals)
        return own, around

    def _set(self, device: Device, name: str) -> dict[str, int]:
        key = (*device.id[:2], name)
        if key not in self._counters:
            pool = self._inventory.pool(device.id)
            left = self._counters[key] = dict(pool.counters[name])
            self.steps += len(pool.drawing[name])
            for other in pool.drawing[name]:
                for (of, counter), amount in other.counters if self._held(other.id) else ():
                    if of == name:
                        left[counter] -= amount
        return self._counters[key]
