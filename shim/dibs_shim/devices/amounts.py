"""How many devices of each class a claim counts for, on its node and in quotas."""

from collections.abc import Iterable, Iterator
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

from dibs_core.devices import DEVICES
from dibs_core.records import Charge, Spared
from dibs_core.resources import NOTHING, Resources
from dibs_shim.devices.inventory import Inventory
from dibs_shim.rules.device_records import Grant
from dibs_shim.rules.device_requests import MOST_DEVICES, WHOLE, Cap, ClaimSpec, DeviceUse, Option, Weight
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
    size, claims = NOTHING, list(claims)
    charges: list[Charge] = []
    # Where there are alternatives, those that the core keeps say what a pool spares.
    decided = not any(claim.marked.undecided for claim in claims)
    for use, shared, grant, bound in claims:
        if use.spec is None:
            continue
        least, most = (
            _given(inventory, use.spec, grant) if grant else _asked(inventory, use, use.spec.requests)
        )
        # The size has the extended resources that its containers request.
        sure = () if shared or use.extended else least
        local = tuple(name for name in sure if inventory.is_local(name.removesuffix(DEVICES)))
        own, rest = _divided(least, most, local, use.spec.resources)
        size = size + own if size else own
        if rest:
            spared = list(_spared(inventory, use, most)) if decided and not (shared or grant) else []
            alone = spared or (bound and not shared)
            charges += [(None if alone else use.claim or None, rest), *spared]
    return size, tuple(charges)


def _spared(inventory: Inventory, use: DeviceUse, most: Resources) -> Iterator[Charge]:
    """How much less than `most` the claim can come to in each pool."""
    assert use.spec
    for pool in sorted({pool for _, cap in use.caps for pool, _ in cap.lighter}):
        caps = tuple((option, Cap(cap.devices, cap.weight_in(pool))) for option, cap in use.caps)
        _, there = _asked(inventory, use._replace(caps=caps), use.spec.requests)
        _, less = _divided(NOTHING, most.beyond(there), (), use.spec.resources)
        yield Spared(pool), less


def beyond_size(inventory: Inventory, use: DeviceUse, requests: Iterable[tuple[Option, ...]]) -> Resources:
    """What a pod's own claim is charged if it can take only these of its alternatives."""
    size, _ = amounts(inventory, [Counted(use, shared=False)])
    return _asked(inventory, use, requests)[1].beyond(size)


def usual_weight(inventory: Inventory, option: Option) -> Weight:
    """What covers any device that suits. Where there is none, how much of one a share is cannot be known."""
    survey, _ = inventory.survey(option, until=0)
    if survey and survey.weight:
        return survey.weight
    return Weight(0, 0) if option.capacity else _of_class(inventory, option.device_class)


def _of_class(inventory: Inventory, name: str) -> Weight:
    resource = inventory.classes[name].resource if name in inventory.classes else ""
    return Weight(besides=Resources({resource: 1})) if resource else WHOLE


_Range = tuple[Resources, Resources]
"""The least on a node, and the most in quotas."""


def _given(inventory: Inventory, spec: ClaimSpec, grant: Grant) -> _Range:
    """A device that its node no longer offers takes nothing from those that it does."""
    classes, ranges = {option.name: option.device_class for option in spec.options}, []
    for result in grant.taken:
        if name := classes.get(result.option):
            weight = inventory.weight(result.device, result.share) or _of_class(inventory, name)
            offered = inventory.has(name, result.device)
            ranges.append(_range(name, offered, weight, 1, weight, name in inventory.overridden))
    return _sum(ranges)


def _asked(inventory: Inventory, use: DeviceUse, requests: Iterable[tuple[Option, ...]]) -> _Range:
    return _sum(
        [_either([_of_option(inventory, use, option) for option in each]) for each in requests if each]
    )


def _of_option(inventory: Inventory, use: DeviceUse, option: Option) -> _Range:
    if option.admin:
        return NOTHING, NOTHING
    name, usual = option.device_class, usual_weight(inventory, option)
    cap = dict(use.caps).get(option) or Cap(option.count or MOST_DEVICES, usual)
    survey, _ = inventory.survey(option, until=0)
    fewest = option.count or min(survey.least if survey else 1, cap.devices)
    return _range(name, fewest, usual, cap.devices, cap.weight, name in inventory.overridden)


@lru_cache(maxsize=4096)
def _range(name: str, fewest: int, lightest: Weight, most: int, heaviest: Weight, overridden: bool) -> _Range:
    each = Resources({name + DEVICES: heaviest.most}) + (NOTHING if overridden else heaviest.besides)
    return Resources({name + DEVICES: fewest * lightest.least}), each * most


def _either(ranges: list[_Range]) -> _Range:
    if len(ranges) == 1:
        return ranges[0]
    lows, highs = zip(*ranges, strict=True)
    return Resources({name: min(low.get(name, 0) for low in lows) for name in lows[0]}), reduce(or_, highs)


def _sum(ranges: list[_Range]) -> _Range:
    if len(ranges) == 1:
        return ranges[0]
    return sum((low for low, _ in ranges), NOTHING), sum((high for _, high in ranges), NOTHING)


@lru_cache(maxsize=4096)
def _divided(least: Resources, most: Resources, local: tuple[str, ...], paid: tuple[str, ...]) -> _Range:
    """Into what goes in the size, and the rest of the charge."""
    own = Resources({name: least[name] for name in local})
    return own, Resources({name: amount for name, amount in most.beyond(own).pairs if name not in paid})
