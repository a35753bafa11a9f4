"""Kubernetes quantities, such as `500m` and `1.5Gi`, as exact numbers."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from dibs_core.resources import CPU, POOL, part, plain_name

Quantity = str | int | float
"""Manifests and custom resources can have a number where a built-in kind has text."""

LARGEST = 2**63 - 1
LONGEST_SECONDS = 100 * 365 * 86_400
"""A longer duration counts as this, so that its end is a date that can be written."""
_LONGEST_TEXT = 64
_LARGEST_EXPONENT = 64

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([A-Za-z]*))", re.ASCII)
_RATIO = re.compile(r"(\d{1,18}) */ *(0*[1-9]\d{0,17})", re.ASCII)
_UNITS = {
    "n": Fraction(1, 10**9),
    "u": Fraction(1, 10**6),
    "m": Fraction(1, 10**3),
    "": Fraction(1),
    **{prefix: Fraction(1000 ** (n + 1)) for n, prefix in enumerate("kMGTPE")},
    **{f"{prefix}i": Fraction(1024 ** (n + 1)) for n, prefix in enumerate("KMGTPE")},
}


@lru_cache(maxsize=4096)
def parse(given: Quantity) -> Fraction:
    """The exact value, which may be negative. Raises ValueError with the cause."""
    text = str(given)
    if len(text) > _LONGEST_TEXT:
        raise ValueError(f"a quantity of {len(text)} characters is too long (the limit is {_LONGEST_TEXT})")
    match = _QUANTITY.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a quantity, such as 2, 500m or 1.5Gi")
    number, exponent, unit = match.groups()
    if exponent is not None:
        if abs(int(exponent)) > _LARGEST_EXPONENT:
            raise ValueError(f"the exponent of {text!r} is too large (the limit is {_LARGEST_EXPONENT})")
        return Fraction(number) * Fraction(10) ** int(exponent)
    if unit not in _UNITS:
        raise ValueError(f"{text!r} has the unknown unit {unit!r}: use m, k, M, G, T, Ki, Mi, Gi or Ti")
    return Fraction(number) * _UNITS[unit]


def resource_name(key: str) -> str:
    """As Kubernetes calls what a quota names. The case of a pool is ignored."""
    name, at, pool = key.partition(POOL)
    return (CPU if name == "vcore" else name) + at + pool.lower()


def round_up(name: str, value: Fraction) -> int:
    """To millicores for cpu, and to whole units for the rest."""
    return math.ceil(value * 1000 if plain_name(name) == CPU else value)


@lru_cache(maxsize=4096)
def amount(name: str, text: Quantity) -> int:
    """An amount of a resource, rounded up. Raises ValueError if it is negative or overflows 64 bits."""
    value = parse(text)
    if value < 0:
        raise ValueError(f"{str(text)!r} is negative")
    rounded = round_up(name, value)
    if rounded > LARGEST:
        raise ValueError(f"{str(text)!r} is too large: it overflows 64 bits")
    return rounded


def capped(name: str, text: Quantity) -> int:
    """An amount that the API server has checked, so that all it can be is too large."""
    try:
        return amount(name, text)
    except ValueError:
        return LARGEST


def of_devices(name: str, text: str) -> int:
    """An exact amount, which may be written as `0.25`, `250m` or `1/7`. Raises as `amount` does."""
    if ratio := _RATIO.fullmatch(text.strip()):
        return part(int(ratio[1]), int(ratio[2]))
    amount(name, text)
    return part(parse(text))
