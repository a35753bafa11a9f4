"""No node is overcommitted, whoever placed the pods on it."""

from tests.integration.history import scheduled_condition
from tests.integration.manifests import container, gang, pod, taint


def test_a_pod_that_would_fit_only_by_ignoring_requests_waits(cluster):
    cluster.add_node(cpu=2, memory="1Gi", resources={"nvidia.com/gpu": 1})
    cluster.start_dibs()
    cluster.create(
        {
            "apiVersion": "node.k8s.io/v1",
            "kind": "RuntimeClass",
            "metadata": {"name": "vm"},
            "handler": "vm",
            "overhead": {"podFixed": {"cpu": "500m"}},
        }
    )
    cluster.create(pod("idle", cpu=1, memory="1Gi", resources={"nvidia.com/gpu": 1}))
    cluster.wait_running("idle")

    too_big = {
        "memory": [pod("one-byte", memory="1")],
        "nvidia.com/gpu": [pod("gpu", resources={"nvidia.com/gpu": 1})],
        "cpu": [
            pod(
                "sidecar", cpu="600m", initContainers=[container("proxy", cpu="401m", restartPolicy="Always")]
            ),
            pod("overhead", cpu="501m", runtimeClassName="vm"),
        ],
    }
    for resource, pods in too_big.items():
        for manifest in pods:
            cluster.create(manifest)
            cluster.wait_reason(manifest["metadata"]["name"], "Unschedulable", resource)
    assert cluster.history.binds() == ["idle"]


def test_a_pod_level_request_is_what_must_fit(cluster):
    cluster.needs("1.34", "pod-level resources")
    cluster.add_node(cpu=1)
    cluster.start_dibs()
    manifest = pod("pod-level", cpu="100m")
    manifest["spec"]["resources"] = {"requests": {"cpu": "1001m"}}

    cluster.create(manifest)

    cluster.wait_reason("pod-level", "Unschedulable", "cpu")


def test_pods_of_other_schedulers_take_room_until_they_have_stopped(cluster):
    node = cluster.add_node(memory="1Gi")
    cluster.start_dibs()
    cluster.create(
        pod("foreign", memory="1Gi", schedulerName="other", lingers=1), pod("unplaced", schedulerName="other")
    )
    cluster.bind("foreign", node)
    cluster.wait_running("foreign")
    cluster.create(pod("ours", memory="1Gi"))
    cluster.wait_reason("ours", "Unschedulable")

    cluster.delete("Pod", "foreign")
    cluster.wait_running("ours")
    assert cluster.history.when_freed("foreign") < cluster.history.when_bound("ours")
    assert scheduled_condition(cluster.pod("unplaced")) == {}


def test_a_wait_names_each_kind_of_node_and_ends_when_one_suits(cluster):
    ssd = {"disk": "ssd"}
    cluster.add_node("tainted", labels=ssd, taints=[taint("spot")])
    cluster.add_node("cordoned", labels=ssd, unschedulable=True)
    cluster.add_node("unlabelled")
    cluster.start_dibs()
    cluster.create(pod("picky", nodeSelector=ssd))
    message = cluster.wait_reason("picky", "Unschedulable")
    assert all(words in message for words in ("2 nodes that it selects", "spot", "cordon")), message
    assert scheduled_condition(cluster.pod("picky"))["status"] == "False"
    assert cluster.wait_event("picky", "Unschedulable")["type"] == "Warning"

    cluster.kubectl("uncordon", "cordoned")
    assert cluster.wait_bound("picky") == "cordoned"
    assert "cordoned" in cluster.wait_event("picky", "Scheduled")["message"]
    assert scheduled_condition(cluster.pod("picky"))["status"] == "True"
    assert len(cluster.events("picky", "Unschedulable")) == 1


def test_a_gated_gang_takes_nothing_until_its_gates_are_lifted(cluster):
    cluster.add_nodes(3, memory="1Gi")
    cluster.start_dibs()
    cluster.create(*gang("gated", 2, memory="1Gi", schedulingGates=[{"name": "example.com/hold"}]))
    cluster.create(pod("later", memory="1Gi"))
    cluster.wait_running("later")
    assert cluster.reason("gated-0") == "SchedulingGated"
    assert (cluster.history.binds(), cluster.history.placeholders()) == (["later"], [])

    for name in ("gated-0", "gated-1"):
        cluster.patch("Pod", name, {"spec": {"schedulingGates": None}})
    cluster.wait_running("gated-0", "gated-1")
