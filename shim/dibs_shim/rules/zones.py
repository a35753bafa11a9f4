"""The zone and region labels of volumes."""

from dibs_shim.rules.labels import Labels

_STABLE_KEYS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}

Zones = tuple[tuple[str, frozenset[str]], ...]


def zones_of(volume_labels: Labels) -> Zones:
    zones = [
        (key, frozenset(zone.strip() for zone in volume_labels[key].split("__")))
        for key in _STABLE_KEYS
        if key in volume_labels
    ]
    return tuple((key, values) for key, values in zones if "" not in values)


def in_zones(node_labels: Labels, zones: Zones) -> bool:
    return all(
        node_labels.get(key, node_labels.get(_STABLE_KEYS[key])) in values for key, values in zones
    ) or not any(key in node_labels for key in _STABLE_KEYS)
