"""What the resource claims in the files count for in quotas."""

from dataclasses import replace

from dibs.check.findings import Findings
from dibs.check.models import validated
from dibs_core.resources import Resources
from dibs_shim.devices.amounts import Counted, amounts
from dibs_shim.devices.inventory import Inventory
from dibs_shim.objects.devices import read_claim, read_template
from dibs_shim.objects.models.devices import ClaimTemplateObject, DeviceClaimObject
from dibs_shim.queuefile.source import Spot
from dibs_shim.rules.device_requests import ClaimSpec, DeviceUse

CLAIM, TEMPLATE = "ResourceClaim", "ResourceClaimTemplate"


def read_devices(item: Spot, findings: Findings) -> Resources | None:
    """What one claim of a `CLAIM` or a `TEMPLATE` is charged."""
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
    # Without a cluster, all that is known of "All" is that it needs one.
    requests = tuple(
        tuple(replace(each, count=max(1, each.count or 1)) for each in request) for request in spec.requests
    )
    size, charges = amounts(
        Inventory(), [Counted(DeviceUse("", spec=replace(spec, requests=requests)), shared=False)]
    )
    return sum((charge for _, charge in charges), size)


def _claim(data: object) -> ClaimSpec:
    return read_claim(DeviceClaimObject.model_validate(data)).spec


def _template(data: object) -> ClaimSpec:
    return read_template(ClaimTemplateObject.model_validate(data))
