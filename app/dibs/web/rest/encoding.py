"""JSON in YuniKorn's conventions, written piece by piece so that a list of any length can pause."""

import json
from collections.abc import Iterator, Mapping
from itertools import chain
from types import GeneratorType
from typing import Any

from aiohttp import web
from msgspec.json import encode

from dibs_core.resources import CPU, POOL, number

Object = dict[str, Any]

PARTITION = "default"
JSON = "application/json"


def filled(**fields: Any) -> Object:
    """Empty, zero and false fields are left out."""
    return {name: value for name, value in fields.items() if value}


def lazily(items: Iterator[Object]) -> Iterator[Object] | None:
    """A list that `pieces` can pause in, and that `filled` leaves out if it is empty."""
    first = next(items, None)
    return None if first is None else (item for item in chain([first], items))


def resources(amounts: Mapping[str, float]) -> Object:
    """YuniKorn has no pools, and a script that sums resources would count them twice."""
    return {"vcore" if name == CPU else name: number(n) for name, n in amounts.items() if POOL not in name}


def percentages(used: Mapping[str, float], of: Mapping[str, float]) -> Object:
    return resources({name: used[name] * 100 // most for name, most in of.items() if most and name in used})


def nanoseconds(time: float | None) -> int:
    return round((time or 0) * 1e6) * 1000


def pieces(value: object) -> Iterator[bytes]:
    """A generator, alone or as an object's field, is a list. A None from it is only a chance to pause."""
    if isinstance(value, GeneratorType):
        separator = b""
        yield b"["
        for item in value:
            if item is None:
                yield b""
            else:
                yield separator
                yield from pieces(item)
                separator = b","
        yield b"]"
    elif isinstance(value, dict) and (lazy := [k for k, v in value.items() if isinstance(v, GeneratorType)]):
        plain = {name: field for name, field in value.items() if name not in lazy}
        yield encode(plain)[:-1]
        for at, name in enumerate(lazy):
            yield (b"," if plain or at else b"") + encode(name) + b":"
            yield from pieces(value[name])
        yield b"}"
    else:
        yield encode(value)


def failure(kind: type[web.HTTPError], message: str) -> web.HTTPError:
    body = {"status_code": kind.status_code, "message": message, "description": message}
    return kind(text=json.dumps(body), content_type=JSON)
