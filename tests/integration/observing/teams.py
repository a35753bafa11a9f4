"""The example's GPU nodes, shared by teams with weights, budgets, reservations, limits and controls."""

import time
from pathlib import Path

from dibs_shim.api.times import timestamp
from tests.integration.manifests import job, pod, queue, queue_file, taint
from tests.integration.observing.command import output, run

NODES = Path(__file__).parents[3] / "examples" / "gpu-cluster" / "nodes.yaml"
GPU, A100, H100 = "nvidia.com/gpu", "nvidia.com/gpu@a100", "nvidia.com/gpu@h100"
PRODUCT = "nvidia.com/gpu.product"
MODELS = {"a100": "NVIDIA-A100-SXM4-80GB", "h100": "NVIDIA-H100-80GB-HBM3"}
CPU_NODES = {"node.kubernetes.io/instance-type": "general"}
POOLS = [
    {"name": "cpu", "nodeselector": CPU_NODES},
    *({"name": pool, "nodeselector": {PRODUCT: model}} for pool, model in MODELS.items()),
]


def queues(*more):
    return queue_file(
        queue("adhoc", max={"cpu": 12, "cpus": 1}),
        queue("data", maxapplications=1),
        queue("lavish", budget={"period": "week", "hours": {"cpu": 0.001}, "exhausted": "wait"}),
        queue("paused"),
        queue(
            "research",
            queues=[
                queue(
                    "team-10", max={A100: 8, H100: 8}, budget={"period": "quarter", "hours": {H100: 50_000}}
                ),
                queue("team-2"),
                queue("team-1", properties={"dibs.weight": "3"}),
            ],
        ),
        *more,
        pools=POOLS,
    )


def gpus(count, pool, **fields):
    tolerations = [{"key": GPU, "operator": "Exists"}]
    size = {"cpu": 8 * count, "memory": f"{64 * count}Gi", "resources": {GPU: count}}
    return {"nodeSelector": {PRODUCT: MODELS[pool]}, "tolerations": tolerations, **size, **fields}


def reserve(cluster, node, begins, hours, path, nodes):
    start = time.time() + begins
    window = f"{timestamp(start)}/{timestamp(start + 3600 * hours)} {path}"
    annotations = {"dibs/reservation": window, "dibs/reserved-nodes": str(nodes)}
    cluster.patch("Node", node, {"metadata": {"annotations": annotations}})


def order(cluster, *arguments):
    result = run(*arguments, "-n", cluster.namespace, kubeconfig=cluster.control_plane.kubeconfig)
    assert result.exit_code == 0, result.output


def build(cluster):
    cluster.kubectl("apply", "-f", NODES)
    cluster.patch("Node", "a100-4", {"spec": {"taints": [taint(GPU), taint("example.com/broken", "xid-79")]}})
    dibs = cluster.start_dibs(queues(queue("retired")))
    cluster.create(
        job("pretrain", 1, **gpus(8, "h100", queue="root.research.team-10")),
        job("sweep", 6, **gpus(4, "a100", queue="root.research.team-2")),
        pod("report", cpu=10, queue="root.adhoc"),
        pod("extract", cpu=1, queue="root.data"),
        pod("spender", cpu=16, queue="root.lavish"),
        pod("leftover", cpu=1, queue="root.retired"),
    )
    cluster.wait_pods("", 11, "Running")
    taken = cluster.node_of(cluster.wait_pods("pretrain", 1)[0])
    reserve(cluster, {"h100-1": "h100-2", "h100-2": "h100-1"}[taken], -60, 2, "root.research.team-1", 1)
    reserve(cluster, "a100-1", 7200, 48, "root.research.team-10", 2)
    dibs.write_queues(queues())
    order(cluster, "hold", "queue/root.paused", "--reason", "storage migration")
    cluster.wait_for(lambda: all(it in output(dibs, "queues") for it in ("spent", "(draining)", "(held)")))
    cluster.create(
        job("finetune", 6, **gpus(4, "a100", queue="root.research.team-1")),
        pod("notebook", cpu=4, queue="root.adhoc"),
        pod("load", cpu=1, queue="root.data"),
        pod("late", cpu=1, queue="root.lavish"),
        pod("backup", cpu=1, queue="root.paused"),
    )
    cluster.wait_reason(cluster.wait_pods("finetune", 6)[0], "Unschedulable")
    order(cluster, "boost", "notebook", "--reason", "board demo")
    for name in ("notebook", "load", "late"):
        cluster.wait_reason(name, "QuotaExceeded")
    cluster.wait_reason("backup", "Held")
    cluster.wait_for(lambda: "board demo" in output(dibs, "apps"))
    return dibs
