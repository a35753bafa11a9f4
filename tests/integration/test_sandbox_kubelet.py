"""The simulated kubelet is the judge in every other test, so it is tested with no scheduler."""

import pytest

from dibs.sandbox.api import ApiError
from dibs.sandbox.mirror import Mirror
from tests.integration.cluster import Cluster
from tests.integration.manifests import claim, container, job, pod, storage_class, taint

PORT = {"containers": [container(ports=[{"containerPort": 80, "hostPort": 80}])]}
GPU = "nvidia.com/gpu"


def test_a_pod_bound_past_capacity_by_hand_fails_for_good(cluster):
    refused = cluster.expect_refusals()
    cluster.add_node(memory="1Gi")
    cluster.create(pod("fits", memory="1024Mi"), pod("extra", memory="1"))
    cluster.bind("fits", "node-1")
    cluster.bind("extra", "node-1")

    cluster.wait_running("fits")
    cluster.wait_phase("Failed", "extra")
    assert cluster.pod("extra")["status"]["reason"] == "OutOfmemory"
    assert [(r.pod, r.node) for r in refused] == [(f"{cluster.namespace}/extra", "node-1")]


def test_a_refusal_fails_the_test_that_did_not_expect_it(sandbox):
    cluster = Cluster(sandbox, "careless")
    cluster.add_node(memory="1Gi")
    cluster.create(pod("big", memory="2Gi", nodeName="node-1"))
    with pytest.raises(AssertionError, match=r"refused a pod.*careless/big"):
        cluster.close()
    assert sandbox.api.items("Pod") == sandbox.api.items("Node") == []
    assert sandbox.api.get("Namespace", "careless") is None


@pytest.mark.parametrize(
    ("node", "first", "second", "reason"),
    [
        ({"cpu": 1}, {"cpu": "500m"}, {"cpu": "501m"}, "OutOfcpu"),
        ({"resources": {"pods": 1}}, {}, {}, "OutOfpods"),
        ({"resources": {GPU: 1}}, {"resources": {GPU: 1}}, {"resources": {GPU: 1}}, f"OutOf{GPU}"),
        ({}, {"memory": "1Mi"}, {"initContainers": [container("init", memory="1Gi")]}, "OutOfmemory"),
        ({}, {"nodeSelector": {"kubernetes.io/os": "linux"}}, {"nodeSelector": {"a": "b"}}, "NodeAffinity"),
        ({}, PORT, PORT, "NodePorts"),
        (
            {"taints": [taint("a", effect="NoExecute")]},
            {"tolerations": [{"key": "a"}]},
            {},
            "TaintToleration",
        ),
    ],
)
def test_it_admits_by_the_real_rule(cluster, node, first, second, reason):
    cluster.expect_refusals()
    name = cluster.add_node(**node)
    cluster.create(pod("first", nodeName=name, **first), pod("second", nodeName=name, **second))
    cluster.wait_running("first")
    cluster.wait_phase("Failed", "second")
    assert cluster.pod("second")["status"]["reason"] == reason


def test_a_terminating_pod_counts_until_it_has_stopped(cluster):
    refused = cluster.expect_refusals()
    name = cluster.add_node(memory="1Gi")
    cluster.create(pod("old", memory="1Gi", nodeName=name, lingers=60))
    cluster.wait_running("old")
    cluster.delete("Pod", "old")
    cluster.create(pod("early", memory="1Gi", nodeName=name))
    cluster.delete("Pod", "old", gracePeriodSeconds=1)
    cluster.wait_gone("old")
    cluster.create(pod("late", memory="1Gi", nodeName=name))
    cluster.wait_running("late")
    assert [r.pod for r in refused] == [f"{cluster.namespace}/early"]


def test_pods_end_by_their_sleep_or_their_deadline(cluster):
    name = cluster.add_node()
    cluster.create(
        job("quick", 2, sleep=0.1, nodeName=name), pod("slow", nodeName=name, activeDeadlineSeconds=1)
    )
    cluster.kubectl("wait", "--for=condition=Complete", "job/quick")
    cluster.wait_phase("Failed", "slow")
    status = cluster.pod("slow")["status"]
    assert status["reason"] == "DeadlineExceeded"
    assert status["containerStatuses"][0]["state"]["terminated"]["finishedAt"] > status["startTime"]


def test_a_pod_starts_when_its_node_appears(cluster):
    cluster.create(pod("early", nodeName="node-1"))
    cluster.sandbox.kubelet.catch_up()
    assert cluster.phase("early") == "Pending"
    cluster.add_node()
    cluster.wait_running("early")


def test_claims_get_a_volume_once_a_node_is_selected(cluster):
    cluster.add_node()
    cluster.create(
        storage_class("late"), storage_class("now", "Immediate"), claim("a", "late"), claim("b", "now")
    )

    def volume(name):
        return cluster.get("PersistentVolumeClaim", name)["spec"].get("volumeName")

    cluster.wait_for(lambda: volume("b"))
    assert not volume("a")
    selected = {"volume.kubernetes.io/selected-node": "node-1"}
    cluster.patch("PersistentVolumeClaim", "a", {"metadata": {"annotations": selected}})
    spec = cluster.get("PersistentVolume", cluster.wait_for(lambda: volume("a")))["spec"]
    assert spec["csi"]["driver"] == "ebs.csi.aws.com"
    assert spec["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"][0]["values"] == [
        "zone-a"
    ]


def test_books_and_tokens_outlast_a_restart_of_the_api_server(cluster):
    refused = cluster.expect_refusals()
    name = cluster.add_node(memory="1Gi")
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "robot"}})
    token = cluster.control_plane.service_account_token(cluster.namespace, "robot")
    cluster.create(pod("old", memory="1Gi", nodeName=name))
    cluster.wait_running("old")

    cluster.control_plane.stop_api_server()
    with pytest.raises(ApiError):
        cluster.pods()
    cluster.control_plane.start_api_server()

    cluster.create(pod("extra", memory="1Gi", nodeName=name), pod("small", nodeName=name))
    cluster.wait_running("old", "small")
    assert [r.pod for r in refused] == [f"{cluster.namespace}/extra"]
    assert f"{cluster.namespace}:robot" in cluster.kubectl("auth", "whoami", f"--token={token}")


def test_a_watch_that_cannot_be_resumed_is_made_good_by_a_list(cluster):
    old = cluster.create(pod("old"))
    calls = []

    def fall_behind(changed, gone):
        calls.append([[item["metadata"]["uid"] for item in items] for items in (changed, gone)])
        if len(calls) == 1:
            cluster.delete("Pod", "old")
            cluster.create(pod("new"))
            # A server that has just started has no history to resume from.
            cluster.control_plane.restart_api_server()

    mirror = Mirror(cluster.api, "Pod", fall_behind)
    mirror.start()
    mirror.catch_up()
    mirror.stop()
    assert calls[1:] == [[[cluster.pod("new")["metadata"]["uid"]], [old["metadata"]["uid"]]]]
