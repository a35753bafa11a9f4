"""A claim's `firstAvailable`, cut down to the alternatives that the core finds its quotas to allow."""

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache

from dibs_core.records import AllowedAlternatives, Spared
from dibs_shim.devices.amounts import beyond_size
from dibs_shim.devices.inventory import Inventory
from dibs_shim.rules.device_requests import ClaimSpec, Option
from dibs_shim.rules.selectors import Selector
from dibs_shim.rules.traits import PodTraits


def alternatives(selector: Selector, pod: PodTraits) -> list[tuple[Hashable, ...]]:
    specs = (use.spec.whole or use.spec for use in pod.devices if use.undecided and use.spec)
    requests = (request for spec in specs for request in spec.requests if len(request) > 1)
    return [tuple(_taking(selector, option) for option in request) for request in requests]


def narrowed(
    inventory: Inventory, selector: Selector, pod: PodTraits, kept: AllowedAlternatives
) -> PodTraits:
    if not any(use.undecided for use in pod.devices):
        return pod
    keys = {None, *(use.claim for use in pod.devices if use.undecided)}
    charges = [each for each in pod.charges if not (each[0] in keys or isinstance(each[0], Spared))]
    uses, offers = list(pod.devices), dict(kept)
    for at, use in enumerate(uses):
        if not (use.spec and (use.claim or None) in keys):
            continue
        spec = use.spec.whole or use.spec
        pools = {each: offers[key] for each in spec.options if (key := _taking(selector, each)) in offers}
        requests = tuple(tuple(filter(pools.__contains__, request)) or request for request in spec.requests)
        uses[at] = use._replace(spec=_with(spec, requests))
        whole = use._replace(spec=spec)
        most = beyond_size(inventory, whole, requests)
        charges.append((None, most))
        for pool in sorted({pool for each in pools.values() for pool in each if pool}):
            there = (tuple(o for o in request if pool in pools.get(o, ())) or request for request in requests)
            charges.append((Spared(pool), most.beyond(beyond_size(inventory, whole, there))))
    return pod.with_devices(tuple(uses), tuple(each for each in charges if each[1]), picky=True)


@lru_cache(maxsize=4096)
def _taking(selector: Selector, option: Option) -> Selector:
    return selector.with_devices((ClaimSpec(((option,),), (), ""),))


@lru_cache(maxsize=1024)
def _with(spec: ClaimSpec, requests: tuple[tuple[Option, ...], ...]) -> ClaimSpec:
    return spec if requests == spec.requests else replace(spec, requests=requests, whole=spec)
