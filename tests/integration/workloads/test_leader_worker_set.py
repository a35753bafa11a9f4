"""Each group of a LeaderWorkerSet is an application and a gang of its own."""

import pytest

from dibs.sandbox.gpus import H100
from tests.integration.claim_log import with_gpus
from tests.integration.devices import claiming
from tests.integration.workloads.cluster import PLAIN
from tests.integration.workloads.owners import leader_worker_set
from tests.integration.workloads.stand_ins import start_leaders, start_workers


@pytest.mark.parametrize("fields", [{}, {"queue": PLAIN, "min_member": 2}], ids=["inferred", "2"])
def test_of_three_groups_of_two_on_four_places_no_leader_runs_without_its_worker(cluster, fields):
    cluster.add_places(4)
    lws = cluster.create(leader_worker_set("serve", 3, 2, **fields))
    for leader in start_leaders(cluster, lws):
        start_workers(cluster, lws, leader)

    running = cluster.wait_pods("serve", 4, "Running")
    groups = {name[: len("serve-0")] for name in running}
    (waiting,) = {"serve-0", "serve-1", "serve-2"} - groups
    cluster.wait_applications(2, 2, 2)
    cluster.admit_only_whole(waiting, 2)
    cluster.wait_pods("serve", 6, "Running")


def test_workers_that_come_once_the_leader_is_ready_are_held_at_their_own_size(cluster):
    lws = cluster.create(leader_worker_set("serve", 1, 3, startup="LeaderReady", leader={"memory": "600Mi"}))
    (leader,) = start_leaders(cluster, lws)
    cluster.admit_only_whole("serve", 3)
    cluster.wait_running("serve-0")
    held = cluster.wait_placeholders(2)
    assert {pod["spec"]["containers"][0]["resources"]["requests"]["memory"] for pod in held} == {"1Gi"}

    start_workers(cluster, lws, leader)
    cluster.wait_running("serve-0-1", "serve-0-2")
    assert cluster.placeholders() == []


def test_workers_devices_are_held_though_no_pod_has_a_claim_yet(cluster):
    with with_gpus(cluster) as claims:
        claims.add_nodes([H100] * 2)
        fields = {"memory": "64Mi", "resourceClaims": claiming(template="one")}
        lws = leader_worker_set("serve", 1, 3, startup="LeaderReady", leader={"resourceClaims": []}, **fields)
        (leader,) = start_leaders(cluster, lws := cluster.create(lws))
        cluster.wait_running("serve-0")
        start_workers(cluster, lws, leader)
        cluster.wait_running("serve-0-1", "serve-0-2")
