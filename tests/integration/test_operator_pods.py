"""Pods shaped as the Spark operator, KubeRay and JobSet make them form one gang each."""

from tests.integration.books import books
from tests.integration.history import name_of, node_of
from tests.integration.manifests import group, job, pod, queue, queue_file

YUNIKORN = ["--scheduler-name", "yunikorn"]


def admitted_as_one(cluster, present, missing):
    """With one node too few, nothing is held; with it, the pods run and the missing ones get placeholders."""
    cluster.add_nodes(len(present) + missing - 1, memory="1Gi")
    for name in present:
        cluster.wait_reason(name, "Unschedulable", f"{len(present) + missing - 1} fit now")
    assert cluster.history.ever(node_of) == []
    cluster.add_node(memory="1Gi")
    cluster.wait_running(*present)
    cluster.wait_placeholders(missing)


def test_spark_declares_the_gang_on_its_driver_alone(cluster):
    dibs = cluster.start_dibs(queues=queue_file(queue("spark")), args=YUNIKORN)
    size = {"cpu": "1", "memory": "896Mi"}
    common = {
        "labels": {"spark-app-selector": "spark-4f2a", "queue": "root.spark"},
        "schedulerName": "yunikorn",
    }
    groups = [group("spark-driver", 1, **size), group("spark-executor", 2, **size)]
    driver = cluster.create(pod("pi-driver", group="spark-driver", groups=groups, **size, **common))
    admitted_as_one(cluster, ["pi-driver"], missing=2)

    owner = {"apiVersion": "v1", "kind": "Pod", "name": "pi-driver", "uid": driver["metadata"]["uid"]}
    for name in ("pi-exec-1", "pi-exec-2"):
        executor = pod(name, group="spark-executor", **size, **common)
        executor["metadata"]["ownerReferences"] = [owner | {"controller": True}]
        cluster.create(executor)
    cluster.wait_running("pi-exec-1", "pi-exec-2")
    assert cluster.placeholders() == []
    assert books(dibs)["root.spark"]["memory"] == 3 * 896 * 2**20


def test_kuberay_declares_it_on_every_pod_and_may_have_an_empty_group(cluster):
    cluster.start_dibs(queues=queue_file(queue("ray")), args=YUNIKORN)
    groups = [
        group("headgroup", 1, memory="1Gi"),
        group("cpu", 2, memory="1Gi"),
        group("gpu", 0, memory="1Gi"),
    ]
    labels = {"applicationId": "raycluster", "queue": "root.ray"}
    common = {
        "memory": "1Gi",
        "groups": groups,
        "labels": labels,
        "schedulerName": "yunikorn",
        "restartPolicy": "Always",
    }
    cluster.create(pod("head", group="headgroup", **common), pod("cpu-0", group="cpu", **common))
    admitted_as_one(cluster, ["head", "cpu-0"], missing=1)

    cluster.create(pod("cpu-1", group="cpu", **common))
    cluster.wait_running("cpu-1")
    assert cluster.placeholders() == []


def test_a_jobset_is_one_gang_across_its_jobs(cluster):
    cluster.start_dibs()
    groups = [group("leader", 1, memory="1Gi"), group("workers", 2, memory="1Gi")]
    common = {"memory": "1Gi", "groups": groups, "labels": {"jobset.sigs.k8s.io/jobset-name": "set"}}
    cluster.create(job("set-leader-0", 1, group="leader", **common))
    cluster.create(*(job(f"set-workers-{i}", 1, group="workers", **common) for i in range(2)))
    cluster.wait_pods("set-", 3)
    admitted_as_one(cluster, list(map(name_of, cluster.pods())), missing=0)
