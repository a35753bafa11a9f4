"""Reads part of a manifest with one of the shim's models, and reports what does not fit at its line."""

from collections.abc import Callable
from typing import Any, TypeVar

from pydantic import ValidationError

from dibs.check.findings import Findings
from dibs_shim.queuefile.source import Spot, quoted

_Read = TypeVar("_Read")


def validated(read: Callable[[Any], _Read], spot: Spot, findings: Findings) -> _Read | None:
    try:
        return read(without_nulls(spot.value or {}))
    except ValidationError as failure:
        for error in failure.errors(include_url=False):
            at = spot.at(*error["loc"])
            subject = quoted(
                next((step for step in reversed(error["loc"]) if isinstance(step, str)), "metadata")
            )
            if error["type"] == "string_type":
                text = f"the value of {subject} must be text; put it in quotes"
            elif error["type"] in ("tuple_type", "model_type", "dict_type"):
                text = f"expected a {'list' if error['type'] == 'tuple_type' else 'mapping'} in {subject}"
            else:
                text = f"{subject}: {error['msg'].lower()}"
            findings.error(at, text)
        return None


def without_nulls(value: Any) -> Any:
    """The API server takes a key with no value as absent."""
    if isinstance(value, dict):
        return {key: without_nulls(inner) for key, inner in value.items() if inner is not None}
    if isinstance(value, list):
        return [without_nulls(inner) for inner in value]
    return str(value) if isinstance(value, str) else value
