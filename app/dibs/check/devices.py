"""What the resource claims in the files count for in quotas."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_

from dibs.check.findings import Findings
from dibs.check.models import validated
from dibs_core.devices import DEVICES
from dibs_core.resources import NOTHING, Resources, part
from dibs_shim.objects.devices import read_claim, read_template
from dibs_shim.objects.models.devices import ClaimTemplateObject, DeviceClaimObject, DeviceClassObject
from dibs_shim.queuefile.source import Spot
from dibs_shim.rules.device_requests import ClaimSpec, Option

CLAIM, TEMPLATE = "ResourceClaim", "ResourceClaimTemplate"
_MIG_CLASS = "mig.nvidia.com"
_SOME = part(1, 1000)
"""Stands for a share or a partition. Only the device tells how much of it that is."""


def read_classes(items: Iterable[Spot], findings: Findings) -> dict[str, str]:
    """The extended resource of each DeviceClass that has one."""
    classes = (item for item in items if item.at("kind").value == "DeviceClass")
    found = filter(None, (validated(DeviceClassObject.from_data, item, findings) for item in classes))
    return {each.metadata.name: name for each in found if (name := each.spec.extended_resource_name)}


def read_devices(item: Spot, classes: Mapping[str, str], findings: Findings) -> Resources | None:
    """What one claim of a `CLAIM` or a `TEMPLATE` is charged at least."""
    version = item.at("apiVersion")
    findings.checked.add(item.source.name)
    if version.value != "resource.k8s.io/v1":
        findings.warn(version, "these devices are not counted, since only resource.k8s.io/v1 is read")
        return None
    spec = validated(_claim if item.at("kind").value == CLAIM else _template, item, findings)
    if spec is None:
        return None
    if spec.unsupported:
        findings.error(
            item.at("spec"), f"pods with this claim wait: it uses {spec.unsupported}, which dibs lacks"
        )
    costs = ([_cost(option, classes) for option in request] for request in spec.requests)
    return sum((reduce(or_, each, NOTHING) for each in costs), NOTHING)


def _cost(option: Option, classes: Mapping[str, str]) -> Resources:
    """Without a cluster, all that is known of "All" is that it needs one."""
    each = _SOME if option.capacity or option.device_class == _MIG_CLASS else 1
    names = filter(None, (option.device_class + DEVICES, classes.get(option.device_class)))
    return NOTHING if option.admin else Resources(dict.fromkeys(names, each * (option.count or 1)))


def _claim(data: object) -> ClaimSpec:
    return read_claim(DeviceClaimObject.from_data(data)).spec


def _template(data: object) -> ClaimSpec:
    return read_template(ClaimTemplateObject.from_data(data))
