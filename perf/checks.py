"""Whether a placement is one that a scheduler may make. It shares no code with dibs' rules."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from dibs.sandbox import admission
from dibs.sandbox.api import Object
from dibs.sandbox.devices import Drivers
from dibs.sandbox.nodes import ZONE
from perf import Invalid, require
from perf.workloads import JOB


def check_placement(nodes: Sequence[Object], wanted: Sequence[Object], found: Sequence[Object]) -> None:
    """The pods found are those wanted, all bound, within their nodes and their constraints."""
    odd = {pod["metadata"]["name"] for pod in wanted} ^ {pod["metadata"]["name"] for pod in found}
    require(not odd, f"{len(odd)} pods are missing or left over, such as {min(odd, default='')}")
    by_name = {node["metadata"]["name"]: node for node in nodes}
    loads: defaultdict[str, admission.Load] = defaultdict(admission.Load)
    hosts: defaultdict[str, list[str]] = defaultdict(list)
    for pod in found:
        host = pod["spec"].get("nodeName")
        require(host in by_name, f"pod {pod['metadata']['name']} is not bound to a node")
        if refusal := admission.refusal(pod, by_name[host], loads[host]):
            raise Invalid(f"a kubelet would refuse {refusal.pod} on {host}: {refusal.message}")
        loads[host].add(pod)
        if "affinity" in pod["spec"]:
            hosts[pod["metadata"]["labels"][JOB]].append(host)
    zone_of = {name: node["metadata"]["labels"][ZONE] for name, node in by_name.items()}
    for job, its_hosts in hosts.items():
        require(len(set(its_hosts)) == len(its_hosts), f"two pods of {job} share a node")
        counts = Counter(zone_of[host] for host in its_hosts)
        spread = [counts[zone] for zone in set(zone_of.values())]
        require(max(spread) - min(spread) <= 1, f"{job} is spread unevenly over the zones: {sorted(spread)}")


def check_devices(
    nodes: Sequence[Object], published: Sequence[Object], pods: Sequence[Object], claims: Sequence[Object]
) -> None:
    """Each pod's claim has one device, on the pod's node, and no device is overdrawn."""
    by_name = {each["metadata"]["name"]: each for each in (*nodes, *claims)}
    slices = {each["spec"]["nodeName"]: each for each in published if each["kind"] == "ResourceSlice"}
    drivers = Drivers()
    for pod in pods:
        host = pod["spec"]["nodeName"]
        if refusal := drivers.prepare(pod, by_name[host], by_name.get, [slices[host]]):
            raise Invalid(f"a kubelet would refuse {refusal.pod} on {host}: {refusal.message}")
    for claim in claims:
        results = claim["status"]["allocation"]["devices"].get("results", [])
        require(len(results) == 1, f"claim {claim['metadata']['name']} has {len(results)} devices")
