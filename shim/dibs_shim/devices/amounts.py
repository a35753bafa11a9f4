"""How many devices of each class a claim counts for, on its node and in quotas."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from dibs_core.devices import DEVICES
from dibs_core.resources import NOTHING, Resources
from dibs_shim.devices.inventory import Inventory
from dibs_shim.rules.device_records import Grant
from dibs_shim.rules.device_requests import MOST_DEVICES, ClaimSpec, DeviceUse, Option
from dibs_shim.rules.traits import Charges


class Counted(NamedTuple):
    use: DeviceUse
    shared: bool
    grant: Grant | None = None
    """What it has been given. Without, it counts for what it may be given."""
    bound: bool = False

    @property
    def marked(self) -> DeviceUse:
        spec = self.use.spec
        return self.use._replace(
            undecided=bool(spec and spec.has_alternatives and not (self.shared or self.grant))
        )


def amounts(inventory: Inventory, claims: Iterable[Counted]) -> tuple[Resources, Charges]:
    """What is sure to be taken from the pod's own node, and what quotas are charged besides."""
    size, charges = NOTHING, []
    for use, shared, grant, bound in claims:
        if use.spec is None:
            continue
        least, most = (
            _given(inventory, use.spec, grant) if grant else _asked(inventory, use, use.spec.requests)
        )
        own = Counter({name: n for name, n in least.items() if not shared and inventory.is_local(name)})
        size += _named(own)
        if rest := most - own:
            charges.append((None if bound and not shared else use.claim or None, _named(rest)))
    return size, tuple(charges)


def beyond_size(inventory: Inventory, use: DeviceUse, requests: Iterable[tuple[Option, ...]]) -> Resources:
    """What a pod's own claim is charged if it can take only these of its alternatives."""
    size, _ = amounts(inventory, [Counted(use, shared=False)])
    return _named(_asked(inventory, use, requests)[1]).beyond(size)


def _given(inventory: Inventory, spec: ClaimSpec, grant: Grant) -> tuple[Counter[str], Counter[str]]:
    """A device that its node no longer offers takes nothing from those that it does."""
    classes = {option.name: option.device_class for option in spec.options}
    given = [(classes[r.option], r.device) for r in grant.results if not r.admin and r.option in classes]
    offered = Counter(name for name, device in given if inventory.has(name, device))
    return offered, Counter(name for name, _ in given)


def _asked(
    inventory: Inventory, use: DeviceUse, requests: Iterable[tuple[Option, ...]]
) -> tuple[Counter[str], Counter[str]]:
    least: Counter[str] = Counter()
    most: Counter[str] = Counter()
    for request in requests:
        ranges = [_range(inventory, use, option) for option in request]
        for name in {option.device_class for option in request}:
            pairs = zip(request, ranges, strict=True)
            lows, highs = zip(*(r if each.device_class == name else (0, 0) for each, r in pairs), strict=True)
            least[name] += min(lows)
            most[name] += max(highs)
    return least, most


def _range(inventory: Inventory, use: DeviceUse, option: Option) -> tuple[int, int]:
    if option.admin:
        return 0, 0
    if option.count is not None:
        return option.count, option.count
    survey, _ = inventory.survey(option, until=0)
    most = dict(use.caps).get(option, MOST_DEVICES)
    return min(survey.least if survey else 1, most), most


def _named(counts: Counter[str]) -> Resources:
    return Resources({name + DEVICES: count for name, count in counts.items()})
