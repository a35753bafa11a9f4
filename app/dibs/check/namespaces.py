"""What the files say about each namespace, besides its workloads."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from dibs.check import admission, devices
from dibs.check.findings import Findings
from dibs.check.keys import check_namespace_keys
from dibs.check.models import validated
from dibs_core.records import NamespaceSpec
from dibs_core.resources import Resources
from dibs_core.words import listing
from dibs_shim.objects.annotations import namespace_spec
from dibs_shim.objects.models.base import Metadata
from dibs_shim.queuefile.source import Spot, quoted
from dibs_shim.workloads.manifests import Declared, read_manifest
from dibs_shim.workloads.membership import POD_GROUPS
from dibs_shim.workloads.readers.interface import Ref

MANAGED = "dibs/managed"
_DIALECTS = [kind.api_version for kind in POD_GROUPS]


@dataclass(slots=True)
class Namespace:
    spec: NamespaceSpec
    managed: bool = False
    """Whether the webhook gives its pods to dibs."""
    bounds: list[Spot] = field(default_factory=list)
    """Its objects of `admission.KINDS`."""
    pod_groups: dict[Ref, Declared] = field(default_factory=dict)
    devices: dict[tuple[str, str], Resources] = field(default_factory=dict)
    """By the kind and the name of a claim or of a template of claims."""


class Namespaces(dict[str, Namespace]):
    def __init__(self, usual: str) -> None:
        self._usual = usual

    def __missing__(self, name: str) -> Namespace:
        return self.setdefault(name, Namespace(NamespaceSpec(name)))

    def of(self, item: Spot) -> Namespace:
        return self[str(item.at("metadata", "namespace").value or self._usual)]


def read_namespaces(items: Iterable[Spot], findings: Findings, usual: str = "default") -> Namespaces:
    """`usual` is that of the objects that name none."""
    namespaces, items = Namespaces(usual), list(items)
    classes = devices.read_classes(items, findings)
    for item in items:
        kind, spot = item.at("kind").value, item.at("metadata")
        if kind == "Namespace" and (metadata := validated(Metadata.from_data, spot, findings)):
            namespace = namespaces[metadata.name]
            namespace.spec, namespace.managed = (
                namespace_spec(metadata),
                metadata.labels.get(MANAGED) == "true",
            )
            check_namespace_keys(metadata, spot, findings)
            if metadata.labels.get(MANAGED, "true") not in ("true", "false"):
                findings.warn(spot.at("labels", MANAGED), f'the webhook acts only where {MANAGED} is "true"')
        elif kind in admission.KINDS:
            namespaces.of(item).bounds.append(item)
        elif kind in (devices.CLAIM, devices.TEMPLATE) and (
            charge := devices.read_devices(item, classes, findings)
        ):
            namespaces.of(item).devices[kind, str(spot.at("name").value)] = charge
        elif kind == "PodGroup" and (
            group := validated(lambda data: read_manifest(data, ""), item, findings)
        ):
            namespaces.of(item).pod_groups[group.ref] = group
            findings.checked.add(item.source.name)
            if fault := group.known.reading.fault:
                findings.error(item.at("spec", "minResources"), fault)
        elif kind == "PodGroup" and (version := str(item.at("apiVersion").value)) not in _DIALECTS:
            text = f"dibs does not read PodGroups of {quoted(version)}, only those of {listing(_DIALECTS)}"
            findings.warn(item.at("apiVersion"), text)
    return namespaces
