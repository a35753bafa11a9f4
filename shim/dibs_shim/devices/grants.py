"""A claim's allocation as it is sent to the API server."""

from collections.abc import Mapping
from typing import Any
from uuid import uuid4

from dibs_shim.api.times import timestamp
from dibs_shim.clock import clock
from dibs_shim.rules.device_records import DeviceClaim, DeviceClass, Grant, Result
from dibs_shim.rules.device_requests import Option, Toleration, spell_amount
from dibs_shim.rules.labels import Requirements


def spell(grant: Grant, claim: DeviceClaim, classes: Mapping[str, DeviceClass]) -> dict[str, Any]:
    options = {option.name: option for option in claim.spec.options}
    results = [_result(result, options[result.option]) for result in grant.results]
    waits = any(result.binding.conditions for result in grant.results)
    terms = [
        {"matchExpressions": _expressions(term.labels), "matchFields": _expressions(term.fields)}
        for term in grant.places or ()
    ]
    return {
        "devices": {"results": results, "config": _config(grant, claim, classes)},
        "nodeSelector": {"nodeSelectorTerms": terms} if terms else None,
        "allocationTimestamp": timestamp(clock.now()) if waits else None,
    }


def _result(result: Result, option: Option) -> dict[str, Any]:
    """The controller that evicts for taints reads the tolerations from here."""
    fields = {
        "request": result.option,
        **dict(zip(("driver", "pool", "device"), result.device, strict=True)),
        "adminAccess": result.admin,
        "tolerations": list(map(_toleration, option.tolerations)),
        "shareID": result.share is not None and str(uuid4()),
        "consumedCapacity": {name: spell_amount(amount) for name, amount in result.share or ()},
        "bindingConditions": result.binding.conditions,
        "bindingFailureConditions": result.binding.failures,
    }
    return {name: value for name, value in fields.items() if value}


def _toleration(toleration: Toleration) -> dict[str, Any]:
    fields = zip(("key", "operator", "value", "effect", "tolerationSeconds"), toleration, strict=True)
    return {name: value for name, value in fields if value not in ("", None)}


def _config(grant: Grant, claim: DeviceClaim, classes: Mapping[str, DeviceClass]) -> list[dict[str, Any]]:
    """Drivers read their settings from here: the classes' first, so that the claim's override them."""
    names = {result.option for result in grant.results}
    chosen = [option for option in claim.spec.options if option.name in names]
    by_class: dict[str, list[str]] = {}
    for option in chosen:
        by_class.setdefault(option.device_class, []).append(option.name)
    config = [
        {**entry, "source": "FromClass", "requests": requests}
        for name, requests in by_class.items()
        for entry in (classes[name].config if name in classes else ())
    ]
    for entry in claim.config:
        meant = tuple(entry.get("requests") or ())
        if not meant or any(option.is_among(meant) for option in chosen):
            config.append({**entry, "source": "FromClaim"})
    return config


def _expressions(requirements: Requirements) -> list[dict[str, Any]]:
    return [
        {"key": key, "operator": operator, "values": sorted(values)} for key, operator, values in requirements
    ]
