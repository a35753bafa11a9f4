"""Maps of resources: guarantees, maxima and weights."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

from dibs_core.equivalents import Equivalents
from dibs_core.resources import CPU, MEMORY, PODS, POOL, Resources, is_extended, plain_name
from dibs_core.resources import quantity as spell
from dibs_core.words import listing
from dibs_shim.objects import quantity
from dibs_shim.queuefile.source import Spot, quoted, suggestion

_Value = TypeVar("_Value")

_VCORE = "vcore"
_BYTES = (MEMORY, "ephemeral-storage")
_BUILT_IN = (CPU, _VCORE, PODS, *_BYTES)
_BLANKS_BEFORE_UNIT = re.compile(r"(?<=[0-9])\s+(?=[A-Za-z])")


def read_amounts(texts: Mapping[str, str], spot: Spot) -> dict[str, int]:
    amounts = {}
    for name, (key, text) in by_resource(texts, spot).items():
        try:
            amounts[name], doubt = _amount(plain_name(name), text)
        except ValueError as error:
            raise spot.at(key).error(f"{key[:80]}: {error}") from None
        if doubt:
            spot.at(key).warn(doubt)
    return amounts


def read_maximum(texts: Mapping[str, str], spot: Spot) -> dict[str, int]:
    amounts = read_amounts(texts, spot)
    if not any(amounts.values()) and not amounts.keys().isdisjoint((CPU, MEMORY, PODS)):
        spot.warn("a maximum of zero forbids the resource, whereas YuniKorn reads all zeros as no limit")
    return amounts


def read_equivalents(rows: Mapping[str, Mapping[str, str]], spot: Spot) -> Equivalents:
    for name, texts in rows.items():
        for key, at in ((name, spot.at(name)), *((key, spot.at(name, key)) for key in texts)):
            if POOL in key or not is_extended(key):
                raise at.error(f"equivalents are between devices such as nvidia.com/gpu, not {quoted(key)}")
        if name in texts:
            raise spot.at(name, name).error(f"{quoted(name)} cannot count as itself")
        for key in filter(rows.get, texts):
            spot.at(name, key).warn(
                f"equivalents are not chained: list what {quoted(key)} counts as here too"
            )
    return Equivalents.of(
        {name: Resources(read_amounts(texts, spot.at(name))) for name, texts in rows.items()}
    )


def by_resource(values: Mapping[str, _Value], spot: Spot) -> dict[str, tuple[str, _Value]]:
    """Each key and its value, under the name that Kubernetes has for the resource."""
    named = {}
    for key, value in values.items():
        plain, at, pool = key.partition(POOL)
        if at and pool.lower() not in spot.source.pools:
            raise spot.at(key).error(_unknown_pool(pool, spot.source.pools))
        if plain == CPU and _VCORE + at + pool in values:
            spot.at(key).warn("cpu and vcore are the same resource; vcore is used")
            continue
        if plain not in _BUILT_IN and "/" not in plain and not plain.startswith("hugepages-"):
            spot.at(key).warn(_unknown_resource(plain))
        if (name := quantity.resource_name(key)) in named:
            raise spot.at(key).error(f"{quoted(name)} is named twice (the case of a pool is ignored)")
        named[name] = (key, value)
    return named


def excess(amounts: Mapping[str, int], bound: Mapping[str, int]) -> str | None:
    """The first resource above the bound, with both figures. What the bound does not name is free."""
    for name, amount in amounts.items():
        if amount > bound.get(name, amount):
            return f"{name} {spell(name, amount)} > {spell(name, bound[name])}"
    return None


def tightest(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {**first, **{name: min(amount, first.get(name, amount)) for name, amount in second.items()}}


def _unknown_pool(pool: str, pools: tuple[str, ...]) -> str:
    others = f"; the pools are {listing(pools, 10)}" if pools else "; list it under the partition's 'pools'"
    return f"no pool is named {quoted(pool)}{suggestion(pool, pools) or others}"


@lru_cache(maxsize=256)
def _unknown_resource(key: str) -> str:
    hint = (
        "; did you mean 'nvidia.com/gpu'?" if key.lower() in ("gpu", "gpus") else suggestion(key, _BUILT_IN)
    )
    return f"no pod can request a resource named {quoted(key)}, so this has no effect{hint}"


@lru_cache(maxsize=4096)
def _amount(name: str, text: str) -> tuple[int, str | None]:
    text = _BLANKS_BEFORE_UNIT.sub("", text.strip())
    if is_extended(name):
        return quantity.of_devices(name, text), None
    amount = quantity.amount(name, text)
    if name in _BYTES:
        if 0 < amount < 10**6 and not text.endswith(("k", "Ki", "M", "Mi")):
            return (
                amount,
                f"{name} {text} comes to {amount} byte{'s' * (amount != 1)}; "
                "add a unit such as Mi or Gi if you mean more",
            )
    elif name != CPU and amount != quantity.parse(text):
        return amount, f"{quoted(name)} comes in whole units, so {text} counts as {amount}"
    return amount, None
