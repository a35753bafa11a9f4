"""The queue file in force, and the test of another one. Both can take seconds, so they run in a thread."""

import json
from functools import lru_cache
from typing import Any

import yaml

from dibs.web.rest.encoding import Object
from dibs_shim.queuefile import QueueFileError, parse
from dibs_shim.queuefile.document import documents
from dibs_shim.queuefile.models import validate
from dibs_shim.queuefile.source import Source

_NAME = "queues.yaml"
_FREE_FORM = (
    "properties",
    "guaranteed",
    "max",
    "maxresources",
    "resourceweights",
    "nodeselector",
    "equivalents",
    "hours",
)
_SPELLINGS = {
    name.lower(): name
    for name in (
        "AdminACL",
        "ChildTemplate",
        "MaxApplications",
        "MaxResources",
        "NodeSelector",
        "NodeSortPolicy",
        "PlacementRules",
        "QuotaPreemptionEnabled",
        "ResourceWeights",
        "SubmitACL",
        "UsageLabels",
        "UserGroupResolver",
    )
}


def verdict(body: bytes) -> Object:
    try:
        parse(body, _NAME)
    except QueueFileError as error:
        return {"allowed": False, "reason": str(error)}
    return {"allowed": True}


@lru_cache(maxsize=2)
def rendered(text: str, checksum: str, as_json: bool) -> str:
    (document,) = documents(text, Source(_NAME))
    config = validate(document).model_dump(mode="json", exclude_unset=True) | {"checksum": checksum}
    if as_json:
        return json.dumps(_capitalised(config))
    # Not libyaml's dumper, which would hold the GIL throughout.
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def _capitalised(value: Any) -> Any:
    if isinstance(value, list):
        return [_capitalised(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        _SPELLINGS.get(key, key.capitalize()): inner if key in _FREE_FORM else _capitalised(inner)
        for key, inner in value.items()
    }
