import pytest

from tests.integration.history import name_of, node_of
from tests.integration.manifests import pod
from tests.integration.workloads.cluster import PLACE, PLAIN
from tests.integration.workloads.kinds import VOLCANO_GROUP
from tests.integration.workloads.owners import leader_worker_set

RACK = "topology.kubernetes.io/rack"
SOURCES = {
    "inferred": {},
    "2": {"queue": PLAIN, "min_member": 2},
    "all": {"queue": PLAIN, "min_member": "all"},
    "volcano": {"queue": PLAIN, "schedulerName": "volcano"},
}


def wait_whole_groups(cluster, count, size):
    """Waits until so many pods run, checks that they are whole groups, and returns the groups' names."""
    groups = {name[: len("serve-0")] for name in cluster.wait_pods("serve", count * size, "Running")}
    assert len(groups) == count, cluster.describe()
    return groups


@pytest.mark.parametrize("startup", ["LeaderCreated", "LeaderReady"])
@pytest.mark.parametrize("source", SOURCES)
def test_of_three_groups_of_two_on_four_places_no_leader_runs_without_its_worker(
    cluster, operators, source, startup
):
    operators.lws("volcano" if source == "volcano" else None)
    cluster.add_places(4)
    cluster.create(leader_worker_set("serve", 3, 2, startup=startup, **SOURCES[source]))
    (waiting,) = {"serve-0", "serve-1", "serve-2"} - wait_whole_groups(cluster, 2, 2)
    cluster.admit_only_whole(waiting, 2)
    wait_whole_groups(cluster, 3, 2)
    cluster.wait_placeholders(0)
    if source == "volcano":
        cluster.wait_for(
            lambda: [g["status"].get("phase") for g in cluster.all(VOLCANO_GROUP)] == ["Running"] * 3
        )


@pytest.mark.parametrize("startup", ["LeaderCreated", "LeaderReady"])
def test_a_group_that_is_recreated_goes_before_work_that_waited(cluster, operators, startup):
    operators.lws()
    cluster.add_places(3)
    cluster.create(leader_worker_set("serve", 1, 3, startup=startup))
    wait_whole_groups(cluster, 1, 3)
    cluster.let_a_second_pass()
    cluster.create(pod("next", memory=PLACE))
    cluster.wait_reason("next", "Unschedulable")

    for lost in ("serve-0-2", "serve-0"):
        old = cluster.pods("serve")
        cluster.delete("Pod", lost)
        cluster.wait_renewed("serve", 3, old)
        assert cluster.node_of("next") is None
        cluster.restart_dibs()


def test_scaling_adds_and_removes_whole_groups(cluster, operators):
    operators.lws()
    cluster.add_places(5)
    lws = cluster.create(leader_worker_set("serve", 1, 2))
    wait_whole_groups(cluster, 1, 2)
    cluster.change(lws, spec={"replicas": 3})
    (waiting,) = {"serve-0", "serve-1", "serve-2"} - wait_whole_groups(cluster, 2, 2)
    cluster.wait_short(waiting, 1)

    cluster.change(lws, spec={"replicas": 1})
    cluster.create(*(pod(f"next-{index}", memory=PLACE) for index in range(3)))
    cluster.wait_pods("next", 3, "Running")
    assert cluster.holding("serve") == ["serve-0", "serve-0-1"]


@pytest.mark.parametrize(("size", "cpu"), [(2, 2), (3, 1)], ids=["larger-pods", "larger-groups"])
def test_a_rollout_completes_with_no_place_to_spare(cluster, operators, size, cpu):
    operators.lws()
    cluster.add_places(2 * size)
    lws = cluster.create(leader_worker_set("serve", 2, 2, cpu=1))
    wait_whole_groups(cluster, 2, 2)
    old = cluster.pods("serve")
    cluster.change(lws, spec=leader_worker_set("serve", 2, size, cpu=cpu)["spec"])
    cluster.wait_renewed("serve", 2 * size, old)
    cluster.wait_placeholders(0)


def test_exclusive_placement_starts_a_leader_only_in_a_rack_that_its_workers_fit(cluster, operators):
    operators.lws()
    for rack in ("small", "large", "large", "large", "other", "other"):
        cluster.add_places(1, labels={RACK: rack})
    lws = leader_worker_set("serve", 2, 3)
    lws["metadata"]["annotations"] = {"leaderworkerset.sigs.k8s.io/exclusive-topology": RACK}
    cluster.create(lws)
    (first,) = wait_whole_groups(cluster, 1, 3)
    cluster.wait_saying("serve", "fits? now")
    assert len(cluster.holding()) == 3

    cluster.add_places(1, labels={RACK: "other"})
    wait_whole_groups(cluster, 2, 3)
    for member in cluster.pods():
        rack = cluster.get("Node", node_of(member))["metadata"]["labels"][RACK]
        assert rack == ("large" if name_of(member).startswith(first) else "other")


def test_a_rollout_with_a_surge_group_completes_and_gives_that_room_back(cluster, operators):
    operators.lws()
    cluster.add_places(6)
    lws = leader_worker_set("serve", 2, 2, cpu=1)
    surge = {"maxUnavailable": 0, "maxSurge": 1}
    lws["spec"]["rolloutStrategy"] = {"type": "RollingUpdate", "rollingUpdateConfiguration": surge}
    cluster.create(lws)
    wait_whole_groups(cluster, 2, 2)
    old = cluster.pods("serve")
    cluster.change(lws, spec=leader_worker_set("serve", 2, 2, cpu=2)["spec"])
    cluster.wait_renewed("serve", 4, old)
    cluster.create(pod("next-0", memory=PLACE), pod("next-1", memory=PLACE))
    cluster.wait_running("next-0", "next-1")
