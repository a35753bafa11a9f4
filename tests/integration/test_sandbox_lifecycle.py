"""The node lifecycle and CronJob controllers, on a control plane of their own."""

import pytest

from dibs.sandbox.cluster import open_sandbox
from tests.integration.manifests import pod


@pytest.fixture(scope="module")
def sandbox():
    with open_sandbox(heartbeat=2) as sandbox:
        yield sandbox


def taints(cluster, node):
    return {(taint["key"], taint["effect"]) for taint in cluster.get("Node", node)["spec"].get("taints", [])}


def is_ready(cluster, name):
    conditions = cluster.pod(name)["status"]["conditions"]
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def placed(name, node, tolerated):
    manifest = pod(name)
    toleration = {"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": tolerated}
    manifest["spec"] |= {"nodeName": node, "tolerations": [toleration]}
    return manifest


def test_a_node_dies_and_comes_back(cluster):
    cluster.add_nodes(2)
    cluster.create(
        placed("evicted", "node-1", 0), placed("patient", "node-1", 600), placed("far", "node-2", 0)
    )
    cluster.wait_running("evicted", "patient", "far")

    cluster.kubectl("annotate", "node", "node-1", "dibs-sandbox/down=true")
    cluster.wait_for(lambda: "deletionTimestamp" in cluster.pod("evicted")["metadata"], timeout=60)
    cluster.wait_for(lambda: not is_ready(cluster, "patient"))
    cluster.create(placed("late", "node-1", 600))
    cluster.sandbox.kubelet.catch_up()
    assert ("node.kubernetes.io/unreachable", "NoExecute") in taints(cluster, "node-1")
    assert (cluster.phase("evicted"), cluster.phase("late")) == ("Running", "Pending")
    assert not taints(cluster, "node-2")

    cluster.kubectl("annotate", "node", "node-1", "dibs-sandbox/down-")
    cluster.wait_gone("evicted")
    cluster.wait_for(lambda: not taints(cluster, "node-1"))
    cluster.wait_for(lambda: all(is_ready(cluster, name) for name in ("patient", "late", "far")))


def test_a_cron_job_makes_a_job(cluster):
    cluster.kubectl("create", "cronjob", "nightly", "--image=none", "--schedule=* * * * *")
    # A run that was missed starts at once, which spares the wait for a full minute.
    cluster.patch("CronJob", "nightly/status", {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}})
    cluster.patch("CronJob", "nightly", {"spec": {"startingDeadlineSeconds": 120}})

    job = cluster.wait_for(lambda: cluster.items("Job"), timeout=90)[0]
    assert job["metadata"]["ownerReferences"][0]["name"] == "nightly"
    cluster.delete("CronJob", "nightly")
