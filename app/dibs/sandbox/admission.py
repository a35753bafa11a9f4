"""The kubelet's rule for accepting a pod.

Shares no code with the scheduler, on purpose: a mistake in the scheduler's arithmetic shows up here.
"""

import math
import re
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache

from dibs.sandbox.api import Object

_SUFFIXES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate([*"num", "", *"kMGTPE"], -3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
}


@dataclass(frozen=True)
class Refusal:
    pod: str
    node: str
    reason: str
    message: str


class Load:
    """What the pods that a node accepted take of it."""

    def __init__(self) -> None:
        self.used: Counter[str] = Counter()
        self.ports: list[tuple[int, str, str]] = []

    def add(self, pod: Object) -> None:
        self.used.update(request(pod))
        self.ports += _host_ports(pod)

    def remove(self, pod: Object) -> None:
        self.used.subtract(request(pod))
        for port in _host_ports(pod):
            self.ports.remove(port)


def refusal(pod: Object, node: Object, load: Load) -> Refusal | None:
    def refuse(reason: str, why: str) -> Refusal:
        name = "{namespace}/{name}".format_map(pod["metadata"])
        return Refusal(name, node["metadata"]["name"], reason, f"Pod was rejected: {why}")

    spec, labels = pod["spec"], node["metadata"].get("labels", {})
    if spec.get("os", {}).get("name") not in (None, labels.get("kubernetes.io/os", "linux")):
        return refuse("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS")
    room = allocatable(node)
    for resource, amount in request(pod).items():
        extended = "/" in resource and (
            "kubernetes.io/" not in resource or resource.startswith("deviceclass.")
        )
        if extended and resource not in room:
            continue
        if amount > 0 and load.used[resource] + amount > room.get(resource, 0):
            return refuse(
                f"OutOf{resource}",
                f"Node didn't have enough resource: {resource}, requested: {amount}, "
                f"used: {load.used[resource]}, capacity: {room.get(resource, 0)}",
            )
    if not _selects(spec, node):
        return refuse("NodeAffinity", "Predicate NodeAffinity failed")
    for port, protocol, address in _host_ports(pod):
        for taken in load.ports:
            if taken[:2] == (port, protocol) and (address == taken[2] or "0.0.0.0" in (address, taken[2])):
                return refuse("NodePorts", "Predicate NodePorts failed")
    for taint in node.get("spec", {}).get("taints", []):
        if taint["effect"] == "NoExecute" and not any(_bears(t, taint) for t in spec.get("tolerations", [])):
            return refuse("TaintToleration", "Predicate TaintToleration failed")
    return None


def allocatable(node: Object) -> dict[str, int]:
    return _rounded(_amounts(node.get("status", {}).get("allocatable", {})))


def request(pod: Object) -> dict[str, int]:
    """The pod's effective request: cpu in millicores, the rest in whole units."""
    spec = pod["spec"]
    sidecars: list[dict[str, Fraction]] = []
    stages = []
    for container in spec.get("initContainers", []):
        if container.get("restartPolicy") == "Always":
            sidecars.append(_requests(container))
        else:
            stages.append([*sidecars, _requests(container)])
    stages.append([*sidecars, *map(_requests, spec["containers"])])

    names = {name for stage in stages for part in stage for name in part}
    peak = {name: max(_total(stage, name) for stage in stages) for name in sorted(names)} | _requests(spec)
    overhead = _amounts(spec.get("overhead", {}))
    return {"pods": 1} | _rounded({name: _total([peak, overhead], name) for name in peak | overhead})


def _total(parts: list[dict[str, Fraction]], name: str) -> Fraction:
    return sum((part[name] for part in parts if name in part), Fraction(0))


def _requests(holder: Object) -> dict[str, Fraction]:
    return _amounts(holder.get("resources", {}).get("requests", {}))


def _amounts(quantities: dict[str, str]) -> dict[str, Fraction]:
    return {name: quantity(text) for name, text in quantities.items()}


def _rounded(amounts: dict[str, Fraction]) -> dict[str, int]:
    return {name: math.ceil(amount * 1000 if name == "cpu" else amount) for name, amount in amounts.items()}


@lru_cache(1024)
def quantity(written: str | int) -> Fraction:
    text = str(written)
    number = text.rstrip("numkKMGTPEi")
    return Fraction(number) * _SUFFIXES[text[len(number) :]]


def _host_ports(pod: Object) -> list[tuple[int, str, str]]:
    spec = pod["spec"]
    sidecars = [c for c in spec.get("initContainers", []) if c.get("restartPolicy") == "Always"]
    return [
        (port["hostPort"], port.get("protocol", "TCP"), port.get("hostIP") or "0.0.0.0")
        for container in spec["containers"] + sidecars
        for port in container.get("ports", [])
        if port.get("hostPort")
    ]


def _selects(spec: Object, node: Object) -> bool:
    labels = node["metadata"].get("labels", {})
    if not spec.get("nodeSelector", {}).items() <= labels.items():
        return False
    affinity = spec.get("affinity", {}).get("nodeAffinity", {})
    required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution")
    return required is None or matches(required, node)


def matches(selector: Object, node: Object) -> bool:
    labels = node["metadata"].get("labels", {})
    for term in selector["nodeSelectorTerms"]:
        results = [_holds(test, labels.get(test["key"])) for test in term.get("matchExpressions", [])]
        results += [_holds(test, node["metadata"]["name"]) for test in term.get("matchFields", [])]
        if results and all(results):
            return True
    return False


def _holds(test: Object, value: str | None) -> bool:
    operator: str = test["operator"]
    values: list[str] = test.get("values", [])
    if operator in ("In", "NotIn"):
        return (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return (value is not None) == (operator == "Exists")
    if value is None or not all(re.fullmatch(r"[+-]?[0-9]+", text) for text in (value, values[0])):
        return False
    return int(value) > int(values[0]) if operator == "Gt" else int(value) < int(values[0])


def _bears(toleration: Object, taint: Object) -> bool:
    return (
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )
