"""The JSON Schema of a queue file. `python -m dibs_shim.queuefile.schema` prints queues.schema.json."""

import json
from typing import Any

from dibs_core.budgets import Exhausted, Period
from dibs_core.durations import DURATION_PATTERN
from dibs_core.queues.policy import Discipline, Mismatch, Preemption, Reach
from dibs_core.queues.routing import LONGEST_NAME, NAME
from dibs_shim.queuefile import budgets, pools
from dibs_shim.queuefile.models import QueueFile
from dibs_shim.queuefile.placement import RULES

Schema = dict[str, Any]

_SCALAR = ["string", "number", "boolean"]
_NUMBER = r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)"
_QUANTITY = rf"^\s*{_NUMBER}\s*([numkMGTPE]|[KMGTPE]i|[eE][+-]?[0-9]+)?\s*$"

# The reader takes every scalar as text, so a bare number may stand for text and a quoted one for a number.
_SPELLINGS: dict[str, Schema] = {
    "string": {"type": _SCALAR},
    "integer": {"type": ["integer", "string"], "pattern": "^[0-9]+$"},
    "number": {"type": ["number", "string"], "pattern": f"^{_NUMBER}$"},
    "boolean": {"enum": [True, False, "true", "false", "yes", "no", "on", "off"]},
}


def schema() -> Schema:
    whole = QueueFile.model_json_schema()
    models = whole.pop("$defs")
    for model in (whole, *models.values()):
        del model["title"]
        for key, field in model["properties"].items():
            model["properties"][key] = _as_typed(field, optional=key not in model.get("required", ()))
    for model, key in (("Resources", "guaranteed"), ("Resources", "max"), ("Limit", "maxresources")):
        models[model]["properties"][key]["additionalProperties"] = {"$ref": "#/$defs/Quantity"}
    for model in ("Queue", "Template"):
        models[model]["properties"]["properties"]["$ref"] = "#/$defs/Properties"
    models["Queue"]["properties"]["name"] |= {"pattern": f"^{NAME.pattern}$", "maxLength": LONGEST_NAME}
    models["Pool"]["properties"]["name"] |= {"pattern": f"^{pools.NAME.pattern}$"}
    models["Rule"]["properties"]["name"] |= _words(*RULES)
    models["Filter"]["properties"]["type"] |= _words("allow", "deny", "")
    models["NodeSort"]["properties"]["type"] |= _words("fair", "binpacking", "")
    models["Budget"]["properties"]["period"] |= _words(*Period)
    models["Budget"]["properties"]["exhausted"] |= _words(*Exhausted, "")
    models["Budget"]["properties"]["hours"]["minProperties"] = 1
    labels = models["Partition"]["properties"]["usagelabels"]
    labels |= {"maxItems": budgets.MOST_LABELS, "uniqueItems": True}
    labels["items"]["pattern"] = f"^{budgets.LABEL.pattern}$"
    models["Quantity"] = {"type": ["string", "number"], "pattern": _QUANTITY, "minimum": 0}
    models["Properties"] = {"properties": _properties()}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "dibs queue file",
        **whole,
        "$defs": models,
    }


def _as_typed(field: Schema, *, optional: bool = False) -> Schema:
    field = {key: value for key, value in field.items() if key not in ("title", "exclusiveMaximum")}
    for inner in ("items", "additionalProperties"):
        if inner in field:
            field[inner] = _as_typed(field[inner])
    if field.get("type") in _SPELLINGS:
        field |= _SPELLINGS[field.pop("type")]
    if optional:
        if "$ref" in field:
            field["anyOf"] = [{"$ref": field.pop("$ref")}, {"type": "null"}]
        elif "enum" in field:
            field["enum"] = [*field["enum"], None]
        elif kinds := field.get("type"):
            field["type"] = [*([kinds] if isinstance(kinds, str) else kinds), "null"]
    return field


def _words(*words: str) -> Schema:
    """One of these, in any case."""
    spelt = ("".join(f"[{letter}{letter.upper()}]" for letter in word) for word in words)
    return {"pattern": f"^({'|'.join(spelt)})$", "examples": [word for word in words if word]}


def _properties() -> Schema:
    described = {
        "application.sort.policy": (
            "The order of a leaf's applications.",
            _words("fifo", "fair", "stateaware"),
        ),
        "application.sort.priority": ("Whether priority comes first.", _words("enabled", "disabled")),
        "priority.policy": ("A fence shows its parent only its offset.", _words("default", "fence")),
        "priority.offset": ("Added to the queue's priority.", {"pattern": "^[+-]?[0-9]+$"}),
        "preemption.policy": ("fence preempts only inside; disabled protects.", _words(*Preemption)),
        "preemption.delay": ("How long work waits before it preempts.", {"pattern": f"^{DURATION_PATTERN}$"}),
        "dibs.preemption.priority": ("Where work evicts lower priority.", _words(*Reach)),
        "dibs.preemption.fairshare": (
            "Whether work evicts from siblings that are above their fair shares.",
            _words("disabled", "enabled"),
        ),
        "dibs.preemption.minruntime": (
            "How long work runs before it may be evicted.",
            {"pattern": f"^(off|0|{DURATION_PATTERN})$"},
        ),
        "dibs.order": ("Whether later work may pass a waiting application.", _words(*Discipline)),
        "dibs.order.patience": (
            "Under shortest, work that has waited so long goes first.",
            {"pattern": f"^{DURATION_PATTERN}$"},
        ),
        "dibs.weight": (
            "Its part of what is beyond the guarantees, against its siblings' weights.",
            {"pattern": r"^[0-9]+(\.[0-9]+)?$"},
        ),
        "dibs.share": ("Whether shares go by present or by past use.", _words("current", "history")),
        "dibs.share.halflife": ("How soon past use counts half.", {"pattern": f"^{DURATION_PATTERN}$"}),
        "dibs.runtime.max": ("The deadline of finite pods.", {"pattern": f"^(off|0|{DURATION_PATTERN})$"}),
        "dibs.gang.mismatch": ("For a member that differs from minResource.", _words(*Mismatch)),
        "dibs.gang.infer": (
            "Whether work that runs its pods together is a gang.",
            _words("disabled", "enabled"),
        ),
        "dibs.consolidate": (
            "Whether replaceable pods may be moved so that waiting work fits.",
            _words("disabled", "enabled"),
        ),
        "dibs.gang.protect": (
            "Whether autoscalers must leave the nodes of finite gangs alone.",
            _words("enabled", "disabled"),
        ),
        "dibs.gang.repair.timeout": (
            "How long a running gang may stay short before it is requeued.",
            {"pattern": f"^(off|0|{DURATION_PATTERN})$"},
        ),
    }
    return {key: {"description": about, **values} for key, (about, values) in described.items()}


if __name__ == "__main__":
    print(json.dumps(schema(), indent=2))
