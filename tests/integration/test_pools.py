"""Quotas for each model of GPU."""

import pytest

from tests.integration.manifests import gang, pod, queue, queue_file

GPU = "nvidia.com/gpu"
POOLS = [{"name": model, "nodeselector": {"model": model}} for model in ("a100", "h100")]


@pytest.fixture
def start(cluster):
    for model in ("h100", "a100"):
        for number in range(2):
            cluster.add_node(f"{model}-{number}", resources={GPU: 4}, labels={"model": model})
    return lambda *queues: cluster.start_dibs(
        queue_file(*queues, pools=POOLS, properties={"preemption.delay": "100ms"})
    )


def test_quota_of_a_pool_holds_over_a_restart_and_follows_a_nodes_label(cluster, start):
    team = queue("team", max={f"{GPU}@a100": 4, f"{GPU}@h100": 0})
    dibs = start(team)
    cluster.create(pod("first", resources={GPU: 4}, queue="team"))
    node = cluster.wait_bound("first")
    assert node.startswith("a100")
    dibs.stop()

    cluster.create(pod("second", resources={GPU: 4}, queue="team"))
    start(team)
    cluster.wait_reason("second", "QuotaExceeded", f"uses {GPU}@a100 4 of its maximum")
    cluster.patch("Node", node, {"metadata": {"labels": {"model": "h100"}}})
    cluster.wait_running("first", "second")
    assert cluster.node_of("second") in {"a100-0", "a100-1"} - {node}


def test_gang_with_missing_members_takes_its_guarantee_back_within_one_pool(cluster, start):
    start(queue("owner", guaranteed={f"{GPU}@h100": 8}), queue("borrower"))
    borrowers = [f"borrower-{number}" for number in range(3)]
    for name in borrowers:
        cluster.create(pod(name, resources={GPU: 4}, queue="borrower"))
        cluster.wait_running(name)
    leader, worker = gang("train", 2, resources={GPU: 4}, queue="owner")
    cluster.create(leader)
    cluster.wait_running("train-0")
    cluster.create(worker)
    cluster.wait_running("train-1", *borrowers[:2])
    assert {cluster.node_of(f"train-{number}") for number in range(2)} == {"h100-0", "h100-1"}
