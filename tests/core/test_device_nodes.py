"""Nodes with devices are packed, and left to the work that needs them."""

from collections import Counter

import pytest

from dibs_core.config import NodeSort, Pool
from tests.core.builders import config, gang, pods
from tests.core.cluster import Cluster

GPU = "nvidia.com/gpu"
CLAIMED = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices"
USUAL = {"cpu": 1, "memory": 1}


def gpus(count, name=GPU, **others):
    return {name: count, **others}


def spread_of_four(queues, name=GPU):
    cluster = Cluster(queues)
    cluster.add_nodes(4, {"kind": "gpu"}, **gpus(8, name, cpu=64))
    return len({cluster.submit(pods(**gpus(1, name, cpu=4))).nodes[0] for _ in range(4)})


@pytest.mark.parametrize("name", [GPU, CLAIMED, "google.com/tpu"])
@pytest.mark.parametrize("binpacking", [False, True])
def test_four_notebooks_take_one_node(name, binpacking):
    assert spread_of_four(config(binpacking=binpacking), name) == 1


@pytest.mark.parametrize(
    ("settings", "nodes"),
    [
        ({"weights": {GPU: 1}}, 4),
        ({"weights": {"cpu": 2}}, 1),
        ({"pools": (Pool("gpu", {"kind": "gpu"}),)}, 1),
        ({"pools": (Pool("gpu", {"kind": "gpu"}, NodeSort(False, USUAL)),)}, 4),
        ({"pools": (Pool("gpu", {"kind": "gpu"}, NodeSort(True, USUAL)),)}, 1),
    ],
)
def test_a_pools_own_policy_and_weights_that_name_the_device_still_decide(settings, nodes):
    assert spread_of_four(config(**settings)) == nodes


def test_a_reload_changes_whether_nodes_are_packed():
    cluster = Cluster(config(weights={GPU: 1}))
    cluster.add_nodes(3, **gpus(8))
    before = cluster.submit(pods(2, **gpus(1)))
    cluster.reconfigure(config())
    assert set(cluster.submit(pods(4, **gpus(1))).nodes) < set(before.nodes)


@pytest.mark.parametrize("binpacking", [False, True])
def test_work_takes_the_node_that_it_leaves_with_the_fewest_devices(binpacking):
    cluster = Cluster(config(binpacking=binpacking))
    nodes = cluster.add_nodes(3, **gpus(8, cpu=64))
    for node, taken, cpu in zip(nodes, (3, 7, 6), (20, 7, 6), strict=True):
        cluster.foreign(node, **gpus(taken, cpu=cpu))
    assert cluster.submit(pods(**gpus(2, cpu=2))).nodes == [nodes[2]]


def test_a_gang_fills_what_is_begun_before_it_opens_a_node(cluster):
    nodes = cluster.add_nodes(3, **gpus(8))
    cluster.foreign(nodes[2], **gpus(5))
    assert Counter(cluster.submit(gang(5, **gpus(1))).nodes) == {nodes[2]: 3, nodes[0]: 2}


@pytest.mark.parametrize("hungry", [{"cpu": 40, "memory": "8Gi"}, {"cpu": 8, "memory": "40Gi"}])
def test_work_does_not_leave_devices_without_cpu_or_memory(cluster, hungry):
    begun, _, full = cluster.add_nodes(3, **gpus(8, cpu=64, memory="64Gi"))
    (roomy,) = cluster.add_nodes(1, **gpus(8, cpu=192, memory="192Gi"))
    cluster.foreign(begun, **gpus(2, cpu=16, memory="16Gi"))
    cluster.foreign(full, **gpus(8, cpu=64, memory="64Gi"))
    assert cluster.submit(pods(**gpus(1, **hungry))).nodes == [roomy]


def test_work_strands_devices_rather_than_wait(cluster):
    cluster.add_nodes(40, **gpus(8, cpu=8))
    assert cluster.submit(pods(20, cpu=8)).placed == 20
    assert cluster.submit(gang(40, cpu=4)).placed == 40


@pytest.mark.parametrize("work", [pods, gang])
def test_work_without_devices_goes_to_their_nodes_last_and_leaves_them_cpu(cluster, work):
    first, second = cluster.add_nodes(2, **gpus(8, cpu=8))
    (plain,) = cluster.add_nodes(1, cpu=4)
    assert cluster.submit(work(4, cpu=1)).nodes == [plain] * 4
    assert Counter(cluster.submit(work(8, cpu=1)).nodes) == {first: 4, second: 4}


@pytest.mark.parametrize(
    "offered", [{"vpc.amazonaws.com/pod-eni": 9}, {"devices.kubevirt.io/kvm": 110}, {"example.com/foo": 1000}]
)
def test_what_ordinary_nodes_offer_is_no_reason_to_pack_them(cluster, offered):
    cluster.add_nodes(4, cpu=8, **offered)
    assert len(set(cluster.submit(pods(4, cpu=1, **dict.fromkeys(offered, 1))).nodes)) == 4


def test_pools_keep_their_order_even_where_work_strands_devices():
    cluster = Cluster(config(pools=(Pool("old", {"age": "old"}), Pool("new", {"age": "new"}))))
    cluster.add_nodes(1, {"age": "new"}, **gpus(8, cpu=640))
    (old,) = cluster.add_nodes(1, {"age": "old"}, **gpus(8, cpu=8))
    assert cluster.submit(pods(cpu=8)).nodes == [old]


def test_a_restart_does_not_change_the_next_choice():
    def next_node(restart):
        cluster = Cluster()
        cluster.add_nodes(2, **gpus(8, cpu=16))
        cluster.add_nodes(1, **gpus(8, cpu=64))
        cluster.finish(cluster.submit(pods(4, **gpus(1, cpu=12))))
        cluster.submit(pods(4, **gpus(1, cpu=2)))
        if restart:
            cluster.restart()
        return cluster.submit(pods(**gpus(1, cpu=8))).nodes

    assert next_node(restart=True) == next_node(restart=False)
