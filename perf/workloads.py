"""The nodes and pods of the benchmarks that run on a control plane."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from dibs.sandbox import gpus, nodes
from dibs.sandbox.api import Object
from dibs_shim.objects import names
from perf import scaled

Backlog = Literal["plain", "gangs", "grouped", "constrained", "devices", "shares"]

JOB = "job"
HOST = "kubernetes.io/hostname"
PODS_PER_NODE = 5
WORKERS = 20
GPUS_PER_NODE = 8
SIZES = ((100, 128), (250, 512), (500, 1024), (1000, 2048), (1000, 8192), (2000, 4096), (3000, 12288))
"""Millicores and MiB. Any five fit on a node, so a client that decides nothing overcommits none."""

_NODE = {"cpu": "16", "memory": "64Gi"}


def node_name(index: int) -> str:
    return f"node-{index:05}"


@dataclass(frozen=True)
class Workloads:
    scale: float
    scheduler_name: str

    def nodes(self, count: int) -> list[Object]:
        return [nodes.node(node_name(i), i, _NODE) for i in range(scaled(count, self.scale, least=8))]

    def pod(self, name: str, size: int, job: str) -> Object:
        container = {"name": "main", "image": "busybox", "resources": {"requests": _requests(size)}}
        return {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "labels": {JOB: job}},
            "spec": {
                "schedulerName": self.scheduler_name,
                "restartPolicy": "Never",
                "containers": [container],
            },
        }

    def backlog(self, kind: Backlog, node_count: int) -> list[Object]:
        """The same pods for each kind, with the jobs' pods interleaved."""
        members = min(50, node_count // 4)
        jobs = node_count * PODS_PER_NODE // members
        pods = [self.pod(f"pod-{i:05}", i % jobs, f"job-{i % jobs}") for i in range(jobs * members)]
        for pod in pods:
            labels = pod["metadata"]["labels"]
            if kind == "gangs":
                pod["metadata"]["annotations"] = {names.APP_ID: labels[JOB], names.MIN_MEMBER: str(members)}
            elif kind == "grouped":
                pod["spec"]["schedulingGroup"] = {"podGroupName": labels[JOB]}
            elif kind == "constrained":
                pod["spec"] |= _apart({"matchLabels": labels})
        return pods

    def devices(self, node_count: int, shares: bool) -> tuple[list[Object], list[Object]]:
        """The objects that publish GPUs, and pods that claim one each: half of them all.

        With `shares`, there is a pod for each GPU, and it claims a quarter of one.
        """
        selector = {"cel": {"expression": f"device.attributes['{gpus.DRIVER}'].architecture == 'Hopper'"}}
        asked: Object = {"deviceClassName": gpus.DRIVER, "selectors": [selector]}
        if shares:
            asked["capacity"] = {"requests": {"memory": "20Gi"}}
        request = {"name": "gpu", "exactly": asked}
        template = {
            "apiVersion": gpus.API,
            "kind": "ResourceClaimTemplate",
            "metadata": {"name": "gpu"},
            "spec": {"spec": {"devices": {"requests": [request]}}},
        }
        publish = gpus.shared_slice if shares else gpus.gpu_slice
        count = node_count * GPUS_PER_NODE // (1 if shares else 2)
        slices = [publish(node_name(i), *[gpus.H100] * GPUS_PER_NODE) for i in range(node_count)]
        pods = [self.pod(f"pod-{i:05}", i % 4, f"job-{i % 40}") for i in range(count)]
        for pod in pods:
            pod["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]
        return [gpus.gpu_class(extended=shares), template, *slices], pods

    def late_workers(self) -> tuple[list[Object], list[Object]]:
        """The drivers, and their workers."""
        drivers, workers = [], []
        for index in range(scaled(50, self.scale)):
            job, size = f"job-{index}", index % 4
            groups = [
                {"name": group, "minMember": count, "minResource": _requests(size)}
                for group, count in (("driver", 1), ("worker", WORKERS))
            ]
            drivers.append(driver := self._member(job, "driver", 0, size))
            driver["metadata"]["annotations"][names.TASK_GROUPS] = json.dumps(groups)
            workers += [self._member(job, "worker", number, size) for number in range(WORKERS)]
        return drivers, workers

    def _member(self, job: str, group: str, number: int, size: int) -> Object:
        pod = self.pod(f"{job}-{group}-{number}", size, job)
        pod["metadata"]["annotations"] = {names.APP_ID: job, names.TASK_GROUP_NAME: group}
        return pod


def pod_groups(pods: list[Object]) -> list[Object]:
    """Kubernetes' own, for the pods that name one. Each is a gang of all its pods."""
    named = (pod["spec"].get("schedulingGroup") for pod in pods)
    return [
        {
            "apiVersion": "scheduling.k8s.io/v1beta1",
            "kind": "PodGroup",
            "metadata": {"name": name},
            "spec": {"schedulingPolicy": {"gang": {"minCount": count}}},
        }
        for name, count in Counter(group["podGroupName"] for group in named if group).items()
    ]


def _requests(size: int) -> dict[str, str]:
    cpu, memory = SIZES[size % len(SIZES)]
    return {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}


def _apart(selector: Object) -> Object:
    term = {"labelSelector": selector, "topologyKey": HOST}
    spread = {"labelSelector": selector, "topologyKey": nodes.ZONE, "maxSkew": 1}
    return {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
        "topologySpreadConstraints": [spread | {"whenUnsatisfiable": "DoNotSchedule"}],
    }
