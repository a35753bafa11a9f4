"""Use over time, in the units of a bill. It comes as resource-seconds, with `cpu` in millicores."""

from collections.abc import Mapping

from dibs_core.resources import CPU, MEMORY, PODS

_HOUR = 3600
_CORES, _GIB = "core-hours", "GiB-hours"
_SIZES = {_CORES: 1000, _GIB: 2**30}


def unit(name: str) -> str:
    resource = name.partition("@")[0]
    if resource == CPU:
        return _CORES
    if resource in (MEMORY, "ephemeral-storage") or resource.startswith("hugepages-"):
        return _GIB
    if resource.endswith("/gpu") or (resource.startswith("gpu.") and resource.endswith("/devices")):
        return "GPU-hours"
    return "pod-hours" if resource == PODS else "unit-hours"


def hours(name: str, resource_seconds: float) -> float:
    return resource_seconds / _HOUR / _SIZES.get(unit(name), 1)


def resource_seconds(name: str, hours: float) -> float:
    return hours * _HOUR * _SIZES.get(unit(name), 1)


def figure(amount: float) -> str:
    """Of hours. A little is never shown as none."""
    if 0 < amount < 0.005:
        return "<0.01"
    return f"{amount:,.{0 if amount >= 100 or not amount else 1 if amount >= 10 else 2}f}"


def describe_use(use: Mapping[str, float]) -> str:
    """As in `cpu 12.5 core-hours, nvidia.com/gpu 4.00 GPU-hours`. Pods are left out unless they are all."""
    used = sorted(name for name, seconds in use.items() if seconds)
    names = [name for name in used if name.partition("@")[0] != PODS] or used
    return ", ".join(f"{name} {figure(hours(name, use[name]))} {unit(name)}" for name in names) or "nothing"
