"""What the node rules look at in a pod, or in a template of pods."""

from pydantic_core import to_json

from dibs_shim.objects.constraints import Constraints, parse_constraints
from dibs_shim.objects.devices import read_uses
from dibs_shim.objects.models.base import Owner
from dibs_shim.objects.models.pods import PodObject, PodSpec
from dibs_shim.objects.request import is_sidecar
from dibs_shim.objects.storage import read_pod_volumes
from dibs_shim.rules.ports import EVERY_ADDRESS
from dibs_shim.rules.traits import HostPort, PodTraits

UNCONSTRAINED = parse_constraints(b"{}")


def read_constraints(spec: PodSpec, ours: bool) -> Constraints:
    if not ours:
        # Of another scheduler's pod, only the anti-affinity bears on ours.
        away = spec.affinity and spec.affinity.get("podAntiAffinity")
        return parse_constraints(to_json({"affinity": {"podAntiAffinity": away}})) if away else UNCONSTRAINED
    fields = {
        "nodeSelector": spec.node_selector or {},
        "tolerations": spec.tolerations or (),
        "affinity": spec.affinity or {},
        "topologySpreadConstraints": spec.topology_spread_constraints or (),
    }
    return parse_constraints(to_json(fields))


def read_traits(
    pod: PodObject, namespace: str, controller: Owner | None, constraints: Constraints
) -> PodTraits:
    meta, spec = pod.metadata, pod.spec
    ports = [
        HostPort(port.host_port, port.protocol or "TCP", port.host_ip or EVERY_ADDRESS)
        for container in (*spec.containers, *filter(is_sidecar, spec.init_containers))
        for port in container.ports
        if port.host_port > 0
    ]
    claims, disks = read_pod_volumes(spec.volumes, meta, controller) if spec.volumes else ((), ())
    neighbours = constraints.neighbours(namespace, meta.labels)
    terminating = meta.deletion_timestamp is not None
    statuses = pod.status.resource_claim_statuses
    devices = read_uses(namespace, spec.resource_claims, statuses) if spec.resource_claims else ()
    return PodTraits.of(namespace, meta.labels, neighbours, tuple(ports), claims, disks, terminating, devices)
