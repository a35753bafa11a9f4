"""What a request takes of a device, and what that counts for."""

from functools import lru_cache

from dibs_core.equivalents import of_mig_profile
from dibs_core.resources import NOTHING, Resources, part
from dibs_shim.rules.device_records import Capacity, Device, Field, Result
from dibs_shim.rules.device_requests import Option, Share, Weight

_NVIDIA = "gpu.nvidia.com"
_PROFILE = Field("attributes", _NVIDIA, "profile")


@lru_cache(maxsize=4096)
def rounded(asked: Share, capacities: tuple[Capacity, ...]) -> Share | None:
    """By the device's policies. None if even the idle device could not give it."""
    amounts, share = dict(asked), []
    for capacity in capacities:
        amount = _rounded(amounts.pop(capacity.name, None), capacity)
        if amount is None or amount > capacity.value:
            return None
        share.append((capacity.name, amount))
    return None if amounts else tuple(share)


def _rounded(amount: int | None, capacity: Capacity) -> int | None:
    if amount is None:
        return capacity.value if capacity.default is None else capacity.default
    if capacity.valid:
        return next((valid for valid in capacity.valid if valid >= amount), None)
    amount = max(amount, capacity.least)
    if capacity.step:
        amount += (capacity.least - amount) % capacity.step
    return amount if capacity.most is None or amount <= capacity.most else None


def share_of(asked: Share, device: Device) -> Share | None:
    """Of a device that suits. None if it goes whole."""
    return rounded(asked, device.capacities) if device.shared else None


def result_of(option: Option, device: Device) -> Result:
    return Result(option.name, device.id, option.admin, share_of(option.capacity, device), device.binding)


def of_mig_device(device: Device) -> Resources:
    """A MIG device that was made beforehand has no counters. Only its profile tells its size."""
    profile = device.values.get(_PROFILE) if device.id[0] == _NVIDIA and not device.counters else None
    return of_mig_profile(str(profile.value)) if profile else NOTHING


@lru_cache(maxsize=4096)
def weigh(whole: Weight, share: Share | None, capacities: tuple[Capacity, ...]) -> Weight:
    """`whole` is what the device counts for undivided."""
    if share is None:
        return whole
    amounts = dict(share)
    parts = [min(1, part(amounts.get(each.name, 0), each.value)) for each in capacities if each.value]
    # A device with no capacity can be shared without end.
    least, most = min(parts, default=0), max(parts, default=0)
    return Weight(part(whole.least * least), part(whole.most * most), whole.besides * most)
