"""Containers' requests for an extended resource such as `nvidia.com/gpu`, where a class of devices serves it.

A node that lacks the resource itself gives it through a claim, which the scheduler makes for the pod.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

from dibs_core.records import Pod
from dibs_shim.rules.device_records import FINALIZER
from dibs_shim.rules.device_requests import ClaimSpec, Option, Portion

_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
_NAME_LENGTH = 200


class Layout(NamedTuple):
    spec: ClaimSpec
    mappings: tuple[tuple[Portion, str], ...]
    """The requests of the claim that each container gets."""


@lru_cache(maxsize=1024)
def lay_out(portions: tuple[Portion, ...], classes: tuple[tuple[str, str], ...]) -> Layout:
    """An init container borrows from those that start after it. One more request covers any lack."""
    options: list[tuple[Option, str]] = []
    mappings: list[tuple[Portion, str]] = []
    for number, (resource, of_class) in enumerate(classes):
        own = [portion for portion in portions if portion.resource == resource]
        names = {at: f"container-{at}-request-{number}" for at, each in enumerate(own) if each.lasting}
        counts = {name: own[at].amount for at, name in names.items()}
        spare = f"init-request-{number}"
        for at, portion in enumerate(own):
            lacking = portion.amount
            for name in [name for later, name in names.items() if later >= at]:
                if lacking > 0:
                    lacking -= counts[name]
                    mappings.append((portion, name))
            if lacking > 0:
                counts[spare] = max(counts.get(spare, 0), lacking)
                mappings.append((portion, spare))
        options += [(Option.of(name, of_class, (), count), resource) for name, count in counts.items()]
    requests = tuple((option,) for option, _ in options)
    return Layout(ClaimSpec(requests, (), "", None, tuple(name for _, name in options)), tuple(mappings))


@lru_cache(maxsize=1024)
def as_served(spec: ClaimSpec, portions: tuple[Portion, ...]) -> ClaimSpec:
    """A bound pod's claim, whose devices its requests pay for already."""
    return replace(spec, resources=tuple(dict.fromkeys(portion.resource for portion in portions)))


def claim_name(pod: Pod) -> str:
    """It follows from the pod, so that a second try, or another leader, finds the first one's claim."""
    return f"{pod.name[:_NAME_LENGTH].rstrip('.-')}-extended-resources-{pod.uid[-5:]}"


def manifest(pod: Pod, name: str, spec: ClaimSpec) -> dict[str, Any]:
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    requests = [
        {"name": option.name, "exactly": {"deviceClassName": option.device_class, "count": option.count}}
        for option in spec.options
    ]
    return {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {
            "name": name,
            "annotations": {_ANNOTATION: "true"},
            "finalizers": [FINALIZER],
            "ownerReferences": [owner],
        },
        "spec": {"devices": {"requests": requests}},
    }


def pod_status(
    name: str, whole: ClaimSpec, portions: tuple[Portion, ...], served: Iterable[str]
) -> dict[str, Any]:
    """What tells the kubelet which container gets which devices. `served` are the resources in the claim."""
    classes = tuple(
        dict(zip(whole.resources, (each.device_class for each in whole.options), strict=True)).items()
    )
    mappings = [
        {"containerName": portion.container, "resourceName": portion.resource, "requestName": request}
        for portion, request in lay_out(portions, classes).mappings
        if portion.resource in served
    ]
    status = {"resourceClaimName": name, "requestMappings": mappings} if mappings else None
    return {"extendedResourceClaimStatus": status}
