"""Volumes, with the real StatefulSet and volume controllers."""

from collections import Counter
from pathlib import Path

import yaml

from dibs.sandbox.nodes import CSI_DRIVER, ZONE
from tests.integration.history import name_of, node_of
from tests.integration.manifests import claim, local_volume, mounting, pod, storage_class

EXAMPLE = Path(__file__).parents[2] / "examples/statefulset.yaml"
SELECTED = "volume.kubernetes.io/selected-node"
LIMIT = f"attach limit of 23 volumes ({CSI_DRIVER})"
BINPACKING = """
partitions:
  - name: default
    nodesortpolicy: {type: binpacking}
    queues: [{name: root, submitacl: "*", queues: [{name: default}]}]
"""


def gang_of_30(policy):
    volume_class, stateful_set = yaml.safe_load_all(EXAMPLE.read_text())
    stateful_set["spec"]["podManagementPolicy"] = policy
    stateful_set["spec"]["template"]["metadata"]["annotations"] = {"dibs/min-member": "30"}
    return volume_class, stateful_set


def per_node(pods):
    return sorted(Counter(map(node_of, pods)).values())


def selected_nodes(cluster):
    claims = cluster.items("PersistentVolumeClaim")
    annotations = {name_of(each): each["metadata"].get("annotations", {}) for each in claims}
    return {name: own[SELECTED] for name, own in annotations.items() if SELECTED in own}


def test_the_statefulset_example_packs_a_node_only_up_to_its_attach_limit(cluster):
    cluster.add_nodes(3)
    cluster.start_dibs(queues=BINPACKING)
    cluster.kubectl("apply", "-f", EXAMPLE)
    cluster.wait_pods("store", 30, "Running")
    assert per_node(cluster.pods()) == [7, 23]


def test_pods_beyond_the_attach_limit_name_it_and_start_when_it_is_raised(cluster):
    node = cluster.add_node()
    cluster.start_dibs(queues=BINPACKING)
    cluster.kubectl("apply", "-f", EXAMPLE)
    cluster.wait_pods("store", 23, "Running")
    for name in cluster.wait_pods("store", 7, "Pending"):
        cluster.wait_reason(name, "Unschedulable", LIMIT)
    assert len(selected_nodes(cluster)) == 23

    cluster.delete("CSINode", node)
    cluster.wait_pods("store", 30, "Running")


def test_a_gang_of_30_takes_nothing_on_one_node_and_starts_on_two(cluster):
    cluster.add_node()
    cluster.start_dibs(queues=BINPACKING)
    cluster.create(*gang_of_30("Parallel"))
    for name in cluster.wait_pods("store", 30):
        cluster.wait_reason(name, "Unschedulable", LIMIT)
    assert (cluster.history.ever(node_of), selected_nodes(cluster)) == ([], {})

    cluster.add_node()
    cluster.wait_pods("store", 30, "Running")
    assert per_node(cluster.pods()) == [7, 23]


def test_the_volumes_of_members_that_do_not_exist_yet_count_too(cluster):
    cluster.add_node()
    cluster.start_dibs(queues=BINPACKING)
    cluster.create(*gang_of_30("OrderedReady"))
    cluster.wait_pods("store", 1)
    cluster.wait_reason("store-0", "Unschedulable", LIMIT)
    assert (cluster.history.ever(node_of), selected_nodes(cluster)) == ([], {})

    cluster.add_node()
    for ordinal in range(30):
        cluster.wait_running(f"store-{ordinal}")
    assert per_node(cluster.pods()) == [7, 23]


def test_a_pod_that_waits_for_its_volume_holds_its_room_and_delays_no_other(cluster):
    cluster.add_node(memory="1Gi")
    cluster.provisioner.pause()
    cluster.start_dibs()
    cluster.create(
        storage_class("ebs"), claim("data", "ebs"), pod("slow", memory="600Mi", volumes=mounting("data"))
    )
    cluster.wait_reason("slow", "WaitingForVolumes")
    cluster.create(pod("small", memory="100Mi"), pod("big", memory="600Mi"))
    cluster.wait_running("small")
    cluster.wait_reason("big", "Unschedulable", "memory")

    cluster.provisioner.resume()
    cluster.wait_running("slow")
    assert cluster.history.binds() == ["small", "slow"]


def test_no_member_is_bound_until_all_have_their_volumes(cluster):
    cluster.add_nodes(2)
    cluster.provisioner.pause()
    cluster.start_dibs()
    cluster.create(storage_class("ebs"), claim("data", "ebs"))
    cluster.create(
        pod("slow", app="g", min_member=2, volumes=mounting("data")), pod("ready", app="g", min_member=2)
    )
    cluster.wait_for(lambda: selected_nodes(cluster))
    cluster.create(pod("later"))
    cluster.wait_running("later")
    assert cluster.history.binds() == ["later"]

    cluster.provisioner.resume()
    cluster.wait_running("slow", "ready")


def test_a_provisioner_that_gives_up_gets_another_try(cluster):
    first, second = cluster.add_node(), "elsewhere"
    cluster.provisioner.pause()
    cluster.start_dibs()
    cluster.create(storage_class("ebs"), claim("data", "ebs"), pod("p", volumes=mounting("data")))
    assert cluster.wait_for(lambda: selected_nodes(cluster)) == {"data": first}

    cluster.patch("Node", first, {"spec": {"unschedulable": True}})
    cluster.add_node(second)
    cluster.create(pod("sees-the-new-node"))
    cluster.wait_running("sees-the-new-node")
    cluster.patch("PersistentVolumeClaim", "data", {"metadata": {"annotations": {SELECTED: None}}})
    cluster.wait_for(lambda: selected_nodes(cluster) == {"data": second})
    cluster.provisioner.resume()
    assert cluster.wait_bound("p") == second


def test_gang_members_get_a_local_volume_each_or_none_gets_any(cluster):
    one, two, _ = cluster.add_nodes(3)
    cluster.create(storage_class("local", provisioner="kubernetes.io/no-provisioner"))
    cluster.create(local_volume("small", one), local_volume("large", one, "9Gi"))
    for n in range(3):
        cluster.create(
            claim(f"data-{n}", "local"), pod(f"db-{n}", app="db", min_member=3, volumes=mounting(f"data-{n}"))
        )
    cluster.start_dibs()
    cluster.wait_reason("db-2", "Unschedulable", "no free volume")
    assert not any("claimRef" in volume["spec"] for volume in cluster.items("PersistentVolume"))

    cluster.create(local_volume("third", two))
    cluster.wait_pods("db", 3, "Running")
    claims = cluster.items("PersistentVolumeClaim")
    nodes = {
        each["spec"]["volumeName"]: cluster.node_of(name_of(each).replace("data", "db")) for each in claims
    }
    assert nodes == {"small": one, "large": one, "third": two}


def test_a_pod_starts_when_its_claim_appears_and_later_ones_follow_the_volume(cluster):
    cluster.add_node("east", labels={ZONE: "east"})
    cluster.add_node("west", labels={ZONE: "west"})
    cluster.start_dibs()
    cluster.create(storage_class("ebs"), pod("first", memory="512Mi", volumes=mounting("data")))
    cluster.wait_for(lambda: "Claim data does not exist" in cluster.message("first"))
    assert cluster.reason("first") != "Unschedulable"

    cluster.create(claim("data", "ebs", accessModes=["ReadWriteOncePod"]))
    node = cluster.wait_bound("first")
    cluster.create(pod("filler", memory="256Mi", nodeName=node), pod("second", volumes=mounting("data")))
    cluster.wait_reason("second", "Unschedulable", "ReadWriteOncePod")
    cluster.finish("first")
    assert cluster.wait_bound("second") == node


def test_a_gang_that_shares_a_new_readwritemany_claim_spans_nodes(cluster):
    cluster.add_nodes(2, memory="1Gi")
    cluster.start_dibs()
    cluster.create(storage_class("files"), claim("data", "files", accessModes=["ReadWriteMany"]))
    cluster.create(
        *(pod(name, app="g", min_member=2, memory="1Gi", volumes=mounting("data")) for name in "ab")
    )
    cluster.wait_running("a", "b")
    assert per_node(cluster.pods()) == [1, 1]
