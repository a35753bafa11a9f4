"""The PodGroups of scheduler-plugins and Volcano, and Kueue's pod groups."""

import pytest

from tests.integration.history import node_of
from tests.integration.manifests import pod
from tests.integration.workloads.cluster import PLACE, PLAIN, QUEUES
from tests.integration.workloads.kinds import PLUGINS_GROUP, VOLCANO_GROUP
from tests.integration.workloads.owners import jobset, leader_worker_set, replicated_job
from tests.integration.workloads.stand_ins import jobs_of, start_leaders

both_dialects = pytest.mark.parametrize("kind", [PLUGINS_GROUP, VOLCANO_GROUP], ids=["plugins", "volcano"])


def naming(kind, group):
    if kind == VOLCANO_GROUP:
        return {"annotations": {"scheduling.k8s.io/group-name": group}}
    return {"labels": {"scheduling.x-k8s.io/pod-group": group}}


def member(kind, group, index, **fields):
    return pod(f"{group}-{index}", **{"memory": PLACE} | naming(kind, group) | fields)


def members(kind, group, count, **fields):
    return [member(kind, group, index, **fields) for index in range(count)]


def wait_status(cluster, group, **wanted):
    cluster.wait_for(lambda: wanted.items() <= cluster.read(group).get("status", {}).items(), f"{wanted}")


def queue_of(cluster, name):
    cluster.wait_running(name)
    return cluster.pod(name)["metadata"]["annotations"]["dibs/queue"]


@both_dialects
def test_two_groups_of_three_on_four_places_do_not_deadlock(cluster, kind):
    cluster.add_places(4)
    cluster.create(kind("a", {"minMember": 3}), kind("b", {"minMember": 3}))
    cluster.create(*(member(kind, group, index) for index in range(3) for group in "ab"))
    cluster.wait_running("a-0", "a-1", "a-2")
    cluster.wait_short("b", 1)
    cluster.finish("a-0", "a-1", "a-2")
    cluster.wait_running("b-0", "b-1", "b-2")


def test_kueues_label_and_count_make_a_gang_in_its_queue(cluster):
    labels = {"kueue.x-k8s.io/pod-group-name": "a", "kueue.x-k8s.io/queue-name": "other"}
    count = {"kueue.x-k8s.io/pod-group-total-count": "3"}
    cluster.create(*(pod(f"a-{i}", memory=PLACE, labels=labels, annotations=count) for i in range(3)))
    cluster.admit_only_whole("a", 3)
    cluster.wait_pods("a", 3, "Running")
    assert queue_of(cluster, "a-0") == "root.other"


@both_dialects
def test_pods_wait_for_their_group_and_then_for_its_members_and_block_no_one(cluster, kind):
    cluster.add_places(3)
    cluster.create(member(kind, "a", 0))
    cluster.wait_reason("a-0", "WaitingForMembers", "PodGroup")
    cluster.create(kind("a", {"minMember": 3}), member(kind, "a", 1, memory="700Mi"))
    cluster.wait_reason("a-1", "WaitingForMembers", "3")

    cluster.create(pod("other", memory=PLACE))
    cluster.finish("other")
    assert cluster.history.ever(node_of) == ["other"]
    cluster.create(member(kind, "a", 2, memory="800Mi"))
    cluster.wait_pods("a", 3, "Running")
    assert cluster.placeholders_ever_bound() == []


def test_lowering_min_member_starts_a_group_that_waits(cluster):
    cluster.add_places(2)
    group = cluster.create(PLUGINS_GROUP("a", {"minMember": 3}))
    cluster.create(*members(PLUGINS_GROUP, "a", 3))
    cluster.wait_short("a", 2)
    cluster.change(group, spec={"minMember": 2})
    cluster.wait_pods("a", 2, "Running")


def test_min_resources_must_fit_but_hold_nothing(cluster):
    cluster.add_places(2)
    cluster.create(VOLCANO_GROUP("a", {"minMember": 1, "minResources": {"memory": "3Gi"}}))
    cluster.create(member(VOLCANO_GROUP, "a", 0))
    cluster.wait_saying("a-0", "minResources")
    assert cluster.holding() == []

    cluster.add_places(1)
    cluster.wait_running("a-0")
    cluster.create(pod("b", memory=PLACE), pod("c", memory=PLACE))
    cluster.wait_running("b", "c")


def test_min_resources_must_fit_the_quota(cluster):
    cluster.add_places(3)
    cluster.create(VOLCANO_GROUP("a", {"minMember": 1, "minResources": {"memory": "3Gi"}, "queue": "small"}))
    cluster.create(member(VOLCANO_GROUP, "a", 0))
    cluster.wait_saying("a-0", r"root\.small")
    assert cluster.holding() == []


def test_a_group_is_no_larger_than_what_its_owner_runs_at_once(cluster):
    """Kubeflow's Trainer counts the initializer, which ends before the others begin."""
    cluster.add_places(1)
    fields = naming(PLUGINS_GROUP, "set") | {"queue": PLAIN}
    roles = (
        replicated_job("init", 1, **fields),
        replicated_job("node", 2, after={"init": "Complete"}, **fields),
    )
    owner = cluster.create(PLUGINS_GROUP("set", {"minMember": 3}), jobset("set", *roles))
    cluster.create(*jobs_of(owner, "init"))
    cluster.finish(*cluster.wait_pods("set-init", 1))
    cluster.create(*jobs_of(owner, "node"))
    cluster.wait_short("set-node", 1)
    cluster.add_places(1)
    cluster.wait_pods("set-node", 2, "Running")


def test_one_member_with_the_resources_of_all_means_all(cluster):
    """A LeaderWorkerSet writes such a group under LeaderReady."""
    cluster.create(VOLCANO_GROUP("serve-0", {"minMember": 1, "minResources": {"memory": "3Gi"}}))
    fields = naming(VOLCANO_GROUP, "serve-0") | {"queue": PLAIN}
    start_leaders(cluster, cluster.create(leader_worker_set("serve", 1, 3, startup="LeaderReady", **fields)))
    cluster.admit_only_whole("serve", 3)
    cluster.wait_running("serve-0")
    cluster.wait_placeholders(2)


def test_volcanos_queue_is_a_request_unless_it_is_the_one_that_the_crd_fills_in(cluster):
    cluster.add_places(3)
    cluster.create(VOLCANO_GROUP("a", {"minMember": 1, "queue": "other"}), member(VOLCANO_GROUP, "a", 0))
    cluster.create(VOLCANO_GROUP("b", {"minMember": 1, "queue": "other"}))
    cluster.create(member(VOLCANO_GROUP, "b", 0, queue="root.small"))
    cluster.create(VOLCANO_GROUP("c", {"minMember": 1}))
    cluster.create(member(VOLCANO_GROUP, "c", 0, labels={"kueue.x-k8s.io/queue-name": "small"}))
    queues = [queue_of(cluster, name) for name in ("a-0", "b-0", "c-0")]
    assert queues == ["root.other", "root.small", "root.small"]


@pytest.mark.parametrize(
    ("kind", "waiting", "ended"),
    [(PLUGINS_GROUP, "Pending", "Finished"), (VOLCANO_GROUP, "Inqueue", "Completed")],
    ids=["plugins", "volcano"],
)
def test_the_status_follows_the_pods(cluster, kind, waiting, ended):
    cluster.add_places(1)
    group = cluster.create(kind("a", {"minMember": 2}))
    cluster.create(*members(kind, "a", 2))
    wait_status(cluster, group, phase=waiting)
    cluster.add_places(1)
    wait_status(cluster, group, phase="Running", running=2)
    cluster.finish("a-0", "a-1")
    wait_status(cluster, group, phase=ended, succeeded=2)


def test_a_group_without_pods_is_enqueued_only_by_a_dibs_that_serves_volcano(cluster):
    """The training operator makes no pod until then."""
    cluster.dibs.kill()
    cluster.start_dibs(QUEUES)
    cluster.add_places(1)
    empty = cluster.create(VOLCANO_GROUP("empty", {"minMember": 2}))
    later = cluster.create(VOLCANO_GROUP("later", {"minMember": 1}))
    cluster.create(member(VOLCANO_GROUP, "later", 0))
    wait_status(cluster, later, phase="Running")
    assert "status" not in cluster.read(empty)

    cluster.restart_dibs()
    wait_status(cluster, empty, phase="Inqueue")


def test_a_dialect_that_dibs_does_not_read_is_reported(cluster):
    cluster.add_places(1)
    cluster.create(pod("kai", annotations={"pod-group-name": "a"}))
    cluster.wait_running("kai")
    cluster.wait_event("kai", "PodGroupIgnored")


def test_a_guarantee_is_reclaimed_for_all_of_min_resources(cluster):
    cluster.add_places(4)
    cluster.create(*(pod(f"borrower-{index}", memory=PLACE, queue="root.other") for index in range(4)))
    cluster.wait_pods("borrower", 4, "Running")
    cluster.create(PLUGINS_GROUP("etl", {"minMember": 1, "minResources": {"memory": "3Gi"}}))
    cluster.create(member(PLUGINS_GROUP, "etl", 0, queue="root.owed"))
    cluster.wait_running("etl-0")
    assert len(cluster.holding("borrower")) == 1
