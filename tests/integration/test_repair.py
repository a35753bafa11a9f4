"""Jobs whose gangs lose members, with the real Job controller."""

from tests.integration.history import name_of, node_of
from tests.integration.manifests import job, pod, queue, queue_file

WHOLE_NODE = {"memory": "1Gi"}
POLICY = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def train(count, spec=None, **fields):
    manifest = job("train", count, min_member=str(count), **WHOLE_NODE, **fields)
    manifest["spec"] |= spec or {}
    return manifest


def members(cluster):
    """Those that run, and are not terminating."""
    running = (found for found in cluster.pods("train") if found["status"]["phase"] == "Running")
    return [found for found in running if "deletionTimestamp" not in found["metadata"]]


def wait_members(cluster, count, but=()):
    def whole():
        found = [each for each in members(cluster) if node_of(each) not in but]
        return found if len(found) == count else None

    return cluster.wait_for(whole, timeout=90)


def kill(cluster, node):
    """Does the node lifecycle controller's part, for which that waits about six minutes."""
    cluster.patch("Node", node, {"metadata": {"annotations": {"dibs-sandbox/down": "true"}}})
    cluster.sandbox.kubelet.catch_up()
    taint = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}
    cluster.patch("Node", node, {"spec": {"taints": [taint]}})
    cluster.patch(
        "Node", f"{node}/status", {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    )
    (stuck,) = cluster.api.items("Pod", fieldSelector=f"spec.nodeName={node}")
    cluster.delete("Pod", name_of(stuck))
    return name_of(stuck)


def test_a_drained_member_keeps_its_slot_while_the_job_controller_pauses(cluster):
    cluster.add_nodes(3)
    cluster.start_dibs()
    cluster.create(train(3, {"podFailurePolicy": POLICY}))
    drained = node_of(wait_members(cluster, 3)[0])
    cluster.create(pod("other", **WHOLE_NODE))
    cluster.wait_reason("other", "Unschedulable")

    cluster.kubectl("drain", drained, "--force")
    spare = cluster.add_node()

    assert spare in map(node_of, wait_members(cluster, 3, but=[drained]))
    assert not cluster.node_of("other")


def test_a_job_that_cannot_be_mended_in_its_rack_runs_in_another(cluster):
    first = cluster.add_nodes(2, labels={"rack": "a"})
    cluster.start_dibs(queues=queue_file(queue("default"), properties={"dibs.gang.repair.timeout": "1s"}))
    cluster.create(train(2, annotations={"dibs/topology": "rack"}))
    wait_members(cluster, 2)
    cluster.add_nodes(2, labels={"rack": "b"})

    cluster.kubectl("drain", first[0], "--force")

    wait_members(cluster, 2, but=first)
    assert "start whole elsewhere" in cluster.events(reason="GangRepairTimeout")[0]["message"]


def test_a_member_that_is_stuck_on_a_dead_node_is_replaced_within_the_quota(cluster):
    cluster.add_nodes(2)
    cluster.start_dibs(queues=queue_file(queue("default", resources={"max": {"memory": "2Gi"}})))
    cluster.create(train(2))
    dead = node_of(wait_members(cluster, 2)[0])

    stuck = kill(cluster, dead)

    (waiting,) = cluster.wait_for(
        lambda: [found for found in cluster.pods("train") if not node_of(found)], timeout=60
    )
    cluster.wait_reason(name_of(waiting), "Unschedulable", f"{stuck} is stuck terminating on node {dead}")
    assert stuck in cluster.wait_for(lambda: cluster.events(reason="MemberStuck"))[0]["message"]
    cluster.add_node()
    wait_members(cluster, 2, but=[dead])
