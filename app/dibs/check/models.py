"""Reads part of a manifest with one of the shim's models, and reports what does not fit at its line."""

from collections.abc import Callable, Iterator
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import msgspec

from dibs.check.findings import Findings
from dibs_shim.objects.models.base import Misfit, Model, converted
from dibs_shim.queuefile.source import Spot, quoted

_Read = TypeVar("_Read")
_Step = str | int

_COMPLAINTS = {
    "str": "the value of {} must be text; put it in quotes",
    "array": "expected a list in {}",
    "object": "expected a mapping in {}",
    "int": "the value of {} must be a whole number",
    "bool": "the value of {} must be true or false",
    "int | float | str": "the value of {} must be a quantity, such as 2, 500m or 1.5Gi",
}
"""By what the decoder expected."""


def validated(read: Callable[[Any], _Read], spot: Spot, findings: Findings) -> _Read | None:
    try:
        return read(without_nulls(spot.value or {}))
    except Misfit as misfit:
        for path, cause in _faults(misfit.model, misfit.data, ()):
            subject = quoted(next((step for step in reversed(path) if isinstance(step, str)), "metadata"))
            expected = cause.removeprefix("Expected `").partition("`")[0].removesuffix(" | null")
            complaint = _COMPLAINTS.get(expected)
            findings.error(spot.at(*path), complaint.format(subject) if complaint else f"{subject}: {cause}")
        return None


def _faults(kind: Any, value: object, path: tuple[_Step, ...]) -> Iterator[tuple[tuple[_Step, ...], str]]:
    """The decoder stops at the first, and names no key of a mapping. So each part is tried by itself."""
    try:
        converted(value, kind)
    except msgspec.ValidationError as error:
        within = [
            fault
            for step, inner, part in _parts(kind, value)
            for fault in _faults(inner, part, (*path, step))
        ]
        yield from within or [(path, str(error))]


def _parts(kind: Any, value: object) -> list[tuple[_Step, Any, object]]:
    """Each with the step that leads to it, and its type."""
    if isinstance(kind, UnionType):
        kind = get_args(kind)[0]
    if isinstance(value, list) and get_origin(kind) is tuple:
        return [(index, get_args(kind)[0], part) for index, part in enumerate(value)]
    if isinstance(value, dict) and get_origin(kind) is dict:
        return [(key, get_args(kind)[1], part) for key, part in value.items()]
    if isinstance(value, dict) and isinstance(kind, type) and issubclass(kind, Model):
        types = {field.encode_name: field.type for field in msgspec.structs.fields(kind)}
        return [(key, types[key], part) for key, part in value.items() if key in types]
    return []


def without_nulls(value: Any) -> Any:
    """The API server takes a key with no value as absent."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [without_nulls(inner) for inner in value]
    return str(value) if isinstance(value, str) else value
