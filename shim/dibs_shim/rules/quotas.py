"""ResourceQuotas: what they still let be created, and what a pod that does not exist yet would take."""

from math import ceil
from typing import NamedTuple

from dibs_core.devices import without_devices
from dibs_core.records import Pod
from dibs_core.resources import CPU, MEMORY, Resources
from dibs_shim.rules.labels import Requirements, meets
from dibs_shim.rules.namespaced import Namespaced
from dibs_shim.rules.templates import pod_template
from dibs_shim.rules.traits import traits_of

POD_SCOPES = (
    "PriorityClass",
    "Terminating",
    "NotTerminating",
    "BestEffort",
    "NotBestEffort",
    "CrossNamespacePodAffinity",
)


class Cap(NamedTuple):
    """One key of a quota's `hard`."""

    name: str
    """Unique in the namespace."""
    resource: str
    on_limits: bool
    left: int


class Quota(NamedTuple):
    scopes: Requirements
    """On labels that stand for the scopes that a pod is in."""
    caps: tuple[Cap, ...]


class _Newcomer(NamedTuple):
    requests: Resources
    limits: Resources
    priority_class: str
    has_deadline: bool
    crosses_namespaces: bool

    def scopes(self) -> dict[str, str]:
        sized = any(name in self.requests or name in self.limits for name in (CPU, MEMORY))
        scopes = {
            "Terminating" if self.has_deadline else "NotTerminating": "",
            "NotBestEffort" if sized else "BestEffort": "",
        }
        if self.priority_class:
            scopes["PriorityClass"] = self.priority_class
        if self.crosses_namespaces:
            scopes["CrossNamespacePodAffinity"] = ""
        return scopes


class Quotas(Namespaced[Quota]):
    def namespaces(self) -> list[str]:
        return list(self._by_namespace)

    def left(self, namespace: str) -> dict[str, int]:
        quotas = self._by_namespace.get(namespace, {})
        return {cap.name: cap.left for quota in quotas.values() for cap in quota.caps}

    def costs(self, size: Resources, like: Pod, owner: Pod) -> tuple[Resources, Resources]:
        # To a ResourceQuota, a share is a device.
        size = Resources({name: ceil(amount) for name, amount in size.pairs})
        crosses = _crosses_namespaces(like, owner)
        member_class, owner_class = (pod_template(pod).priority_class_name for pod in (like, owner))
        member = _Newcomer(size, _limits(size, like), member_class, like.runs_at_most is not None, crosses)
        placeholder = _Newcomer(without_devices(size), size, owner_class, False, crosses)
        return self._cost(like.namespace, member), self._cost(like.namespace, placeholder)

    def _cost(self, namespace: str, pod: _Newcomer) -> Resources:
        scopes = pod.scopes()
        return Resources(
            {
                cap.name: (pod.limits if cap.on_limits else pod.requests).get(cap.resource, 0)
                for quota in self._by_namespace.get(namespace, {}).values()
                if meets(scopes, quota.scopes)
                for cap in quota.caps
            }
        )


def _limits(size: Resources, like: Pod) -> Resources:
    """Those of a pod of this size whose limits are to its requests as they are in `like`."""
    known, requests = pod_template(like).limits, like.shape.size
    if known is None:
        return size
    limits = dict(size | known)
    for name, request in requests.pairs:
        limits[name] = -(-size.get(name, 0) * known.get(name, 0) // request)
    return Resources(limits)


def _crosses_namespaces(like: Pod, owner: Pod) -> bool:
    """Any group's affinity counts, since the one in question is not known."""
    gang = like.gang or owner.gang
    carriers = [like.traits, *(group.traits for group in (gang.groups if gang else ()))]
    return any(traits_of(traits).neighbours.cross_namespaces() for traits in carriers)
