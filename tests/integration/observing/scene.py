"""A busy cluster that stays as it is: something of every kind runs, and something waits for every cause."""

from tests.integration.manifests import gang, group, job, pod, queue, queue_file

GPU = "nvidia.com/gpu"
QUEUES = queue_file(
    queue(
        "data",
        max={"vcore": 96, "memory": "384Gi"},
        limits=[{"groups": ["system:serviceaccounts:data"], "maxapplications": 10}],
        queues=[
            queue("adhoc", max={"vcore": 12}, maxapplications=5),
            queue("etl", guaranteed={"vcore": 48}, properties={"preemption.delay": "90s"}),
        ],
    ),
    queue(
        "research",
        guaranteed={GPU: 16},
        limits=[{"users": ["*"], "maxresources": {GPU: 48}}],
        queues=[queue("language", guaranteed={GPU: 8}), queue("vision", guaranteed={GPU: 8})],
    ),
    properties={"preemption.policy": "disabled"},
)


def research(leaf, gpus, **fields):
    size = {"cpu": 6 * gpus, "memory": f"{48 * gpus}Gi", "resources": {GPU: gpus}}
    return {"namespace": "ml", "queue": f"root.research.{leaf}", **size, **fields}


def data(leaf, cpus, **fields):
    size = {"cpu": cpus, "memory": f"{3 * cpus}Gi", "nodeSelector": {"pool": "cpu"}}
    return {"namespace": "data", "queue": f"root.data.{leaf}", **size, **fields}


def build(cluster):
    """Returns dibs."""
    dibs = cluster.start_dibs(QUEUES, wait=False)
    for namespace in ("data", "ml", "shop"):
        cluster.add_namespace(namespace)
    for n in range(1, 11):
        cluster.add_node(f"cpu-{n}", cpu=16, memory="64Gi", labels={"pool": "cpu"}, unschedulable=n == 10)
    for n in range(1, 7):
        cluster.add_node(f"gpu-{n}", cpu=32, memory="256Gi", resources={GPU: 4})
    for n in range(1, 5):
        other = {"schedulerName": "default-scheduler", "restartPolicy": "Always", "nodeName": f"cpu-{n}"}
        cluster.create(pod(f"web-{n}", namespace="shop", cpu=4, memory="16Gi", **other))
    dibs.wait_until_ready()

    groups = [
        group("driver", 1, cpu=2, memory="6Gi"),
        group("executor", 8, cpu=8, memory="24Gi", nodeSelector={"pool": "cpu"}),
    ]
    cluster.create(
        *gang("segment", 3, **research("vision", 4, activeDeadlineSeconds=2400)),
        *gang("distill", 2, **research("language", 4, activeDeadlineSeconds=1500)),
        pod("spark-driver", **data("etl", 2, app="spark-nightly", group="driver", groups=groups)),
        pod("report", **data("adhoc", 10, app="report")),
        pod("cleanup", **data("etl", 1, app="cleanup")),
    )
    cluster.wait_running("segment-2", "distill-1", "spark-driver", "report")
    cluster.finish("cleanup")
    cluster.create(
        *(pod(f"spark-exec-{n}", **data("etl", 8, app="spark-nightly", group="executor")) for n in range(4)),
        job("pretrain", 6, **research("language", 4, app="pretrain", min_member=6)),
    )
    cluster.wait_reason(cluster.wait_pods("pretrain", 6)[0], "Unschedulable", "starts by")
    cluster.create(
        pod("evaluate", **research("vision", 1, app="evaluate", activeDeadlineSeconds=600)),
        pod("sweep", **research("vision", 2, app="sweep")),
        *gang("finetune", 2, **research("language", 4, activeDeadlineSeconds=3600)),
        pod("notebook", **data("adhoc", 4, app="notebook")),
    )
    cluster.wait_running("evaluate", *(f"spark-exec-{n}" for n in range(4)))
    cluster.wait_placeholders(4)
    cluster.wait_reason("finetune-1", "WaitingInQueue")
    cluster.wait_reason("sweep", "WaitingInQueue")
    cluster.wait_reason("notebook", "QuotaExceeded")
    return dibs
