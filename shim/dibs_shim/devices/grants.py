"""A claim's allocation as it is sent to the API server."""

from collections.abc import Mapping
from typing import Any

from dibs_shim.rules.device_records import DeviceClaim, DeviceClass, Grant
from dibs_shim.rules.labels import Requirements


def spell(grant: Grant, claim: DeviceClaim, classes: Mapping[str, DeviceClass]) -> dict[str, Any]:
    results = [
        {"request": option, "driver": driver, "pool": pool, "device": name, "adminAccess": admin or None}
        for option, (driver, pool, name), admin in grant.results
    ]
    terms = [
        {"matchExpressions": _expressions(term.labels), "matchFields": _expressions(term.fields)}
        for term in grant.places or ()
    ]
    return {
        "devices": {"results": results, "config": _config(grant, claim, classes)},
        "nodeSelector": {"nodeSelectorTerms": terms} if terms else None,
    }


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
