"""What a pod template runs, however it is spelt.

An operator that writes its object back respells quantities, and adds or drops empty fields.
"""

import json
from typing import Any

from dibs.webhook.review import Object
from dibs_shim.objects import quantity

_DEEPEST_FIELD = 12
_AMOUNTS = ("requests", "limits")


def program(template: Object) -> str:
    spec = template["spec"]
    return json.dumps(_meaning([spec["containers"], spec.get("initContainers") or []]), sort_keys=True)


def _meaning(value: Any, field: str = "", depth: int = _DEEPEST_FIELD) -> Any:
    if field == "divisor":
        return _amount(value)
    if depth and isinstance(value, list):
        return [_meaning(entry, "", depth - 1) for entry in value]
    if not (depth and isinstance(value, dict)):
        return value
    if field in _AMOUNTS:
        return {name: _amount(amount) for name, amount in value.items()}
    fields = {name: _meaning(inner, name, depth - 1) for name, inner in value.items()}
    return {name: inner for name, inner in fields.items() if inner}


def _amount(value: Any) -> Any:
    try:
        exact = quantity.parse(str(value))
    except ValueError:
        return value
    return str(exact) if exact else None
