"""Whole or nothing: a gang is admitted with room for every member, or holds none."""

import pytest

from tests.integration.books import wait_for_empty_books
from tests.integration.history import name_of, node_of
from tests.integration.manifests import gang, group, job, pod, queue, queue_file


@pytest.mark.parametrize("arrival", ["ababab", "abbbaa", "ab.bbaa"])
def test_two_jobs_run_in_order_however_their_pods_interleave(cluster, arrival):
    cluster.add_nodes(4, memory="1Gi")
    dibs = cluster.start_dibs()
    # The names are against the order, which must come from the submission.
    pods = {"a": gang("zulu", 3, memory="1Gi"), "b": gang("alfa", 3, memory="1Gi")}
    first, second = ([name_of(p) for p in members] for members in pods.values())
    for letter in arrival:
        if letter == ".":
            cluster.wait_running(first[0])
        else:
            cluster.create(pods[letter].pop(0))

    cluster.wait_running(*first)
    cluster.finish(first[0])
    cluster.wait_reason(second[0], "Unschedulable", "2 fit now")
    assert cluster.history.ever(lambda p: "alfa" in name_of(p) and node_of(p)) == []

    cluster.finish(*first[1:])
    cluster.finish(*second)
    wait_for_empty_books(cluster, dibs)


def test_a_driver_gets_placeholders_that_only_its_workers_can_take(cluster):
    cluster.add_nodes(4, memory="1Gi")
    dibs = cluster.start_dibs()
    groups = [group("driver", 1, memory="1Gi"), group("workers", 3, memory="1Gi")]
    cluster.create(pod("driver", memory="1Gi", app="etl", group="driver", groups=groups))
    cluster.wait_running("driver")
    held = cluster.wait_placeholders(3)
    history = cluster.history
    assert max(history.when_bound(name_of(p)) for p in held) < history.when_bound("driver")

    cluster.create(pod("intruder", memory="1Mi"))
    cluster.wait_reason("intruder", "Unschedulable")
    workers = [f"worker-{i}" for i in range(3)]
    cluster.create(*(pod(name, memory="1Gi", app="etl", group="workers") for name in workers))
    cluster.wait_running(*workers)

    assert {cluster.node_of(name) for name in workers} == set(map(node_of, held))
    assert cluster.placeholders() == []
    assert "intruder" not in history.binds()
    assert all("dibs/admitted-at" in cluster.pod(name)["metadata"]["annotations"] for name in history.binds())

    cluster.finish("driver", *workers)
    cluster.finish("intruder")
    wait_for_empty_books(cluster, dibs)


def test_members_that_come_together_need_no_placeholders(cluster):
    cluster.add_nodes(3, memory="1Gi")
    cluster.create(job("train", 3, memory="1Gi", min_member=3))
    cluster.wait_pods("train", 3)
    cluster.start_dibs()
    cluster.wait_pods("train", 3, "Running")
    assert cluster.history.placeholders() == []


def test_several_groups_are_admitted_as_one_where_only_one_packing_fits(cluster):
    cluster.add_node("plain", memory="10Gi")
    cluster.add_node("other", memory="10Gi")
    cluster.add_node("fast", memory="6Gi", labels={"disk": "ssd"})
    cluster.create(pod("squatter", memory="1Gi", nodeName="fast", schedulerName="other"))
    cluster.start_dibs()
    # Only 6 on fast, and 4 + 3 + 3 on each of the others, leaves room for all.
    groups = [
        group("small", 4, memory="3Gi"),
        group("large", 2, memory="4Gi"),
        group("picky", 1, memory="6Gi", nodeSelector={"disk": "ssd"}),
    ]
    cluster.create(pod("small-0", memory="3Gi", app="mix", group="small", groups=groups))
    cluster.wait_reason("small-0", "Unschedulable")
    assert cluster.history.ever(node_of) == ["squatter"]

    cluster.finish("squatter")
    cluster.wait_running("small-0")
    cluster.wait_placeholders(6)
    rest = [pod(f"small-{i}", memory="3Gi", app="mix", group="small") for i in (1, 2, 3)]
    rest += [pod(f"large-{i}", memory="4Gi", app="mix", group="large") for i in (0, 1)]
    rest += [pod("picky", memory="6Gi", app="mix", group="picky", nodeSelector={"disk": "ssd"})]
    cluster.create(*rest)
    cluster.wait_running(*map(name_of, rest))
    assert cluster.node_of("large-0") != cluster.node_of("large-1")


def test_a_gang_too_big_for_the_cluster_blocks_no_one_and_starts_when_nodes_come(cluster):
    cluster.add_nodes(2, memory="1Gi")
    cluster.start_dibs(queues=queue_file(queue("default"), properties={"dibs.order": "strict"}))
    cluster.create(*gang("huge", 3, memory="1Gi"), pod("small", memory="1Gi"))
    cluster.wait_running("small")
    message = cluster.wait_reason("huge-0", "Unschedulable")
    assert "3 x (memory 1Gi)" in message
    assert cluster.history.binds() == ["small"]

    cluster.add_nodes(2, memory="1Gi")
    cluster.wait_running("huge-0", "huge-1", "huge-2")


def test_a_gang_too_big_for_its_queue_blocks_no_one_and_starts_when_quota_comes(cluster):
    def queues(limit):
        team = queue("team", max={"memory": limit}, queues=[queue("ml")])
        return queue_file(team, properties={"dibs.order": "strict"})

    cluster.add_nodes(4, memory="1Gi")
    dibs = cluster.start_dibs(queues=queues("2Gi"))
    cluster.create(*gang("huge", 3, memory="1Gi", queue="root.team.ml"))
    cluster.create(pod("small", memory="1Gi", queue="root.team.ml"))
    cluster.wait_running("small")
    message = cluster.wait_reason("huge-0", "QuotaExceeded")
    assert all(words in message for words in ("root.team ", "memory 2Gi", "3 x (memory 1Gi)")), message
    assert cluster.history.binds() == ["small"]

    dibs.write_queues(queues("4Gi"))
    cluster.wait_running("huge-0", "huge-1", "huge-2")


def test_pods_beyond_the_gang_wait_for_it_and_are_then_ordinary(cluster):
    cluster.add_node(memory="1Gi")
    cluster.start_dibs()
    cluster.create(*gang("train", 2, memory="1Gi"), pod("stray", memory="1Mi", app="train", group="unknown"))
    cluster.wait_reason("train-0", "Unschedulable")
    cluster.wait_for(lambda: cluster.reason("stray"))
    assert cluster.history.binds() == []

    cluster.add_nodes(2, memory="1Gi")
    cluster.wait_running("train-0", "train-1", "stray")
    cluster.wait_for(
        lambda: [e for e in cluster.events("stray") if e["type"] == "Warning" and "unknown" in e["message"]]
    )


def test_a_lost_member_is_replaced_before_waiting_work(cluster):
    cluster.add_nodes(2, memory="1Gi")
    cluster.start_dibs()
    cluster.create(*gang("train", 2, memory="1Gi"))
    node = cluster.wait_bound("train-1")
    cluster.create(pod("waiting", memory="1Gi"))
    cluster.wait_reason("waiting", "Unschedulable")

    cluster.finish("train-1", exit_code=1)
    # Once dibs has answered a later pod, it has also seen the failure.
    cluster.create(pod("later", memory="1Gi"))
    cluster.wait_for(lambda: cluster.reason("later"))
    cluster.create(pod("replacement", memory="1Gi", app="train", group="workers"))

    assert cluster.wait_bound("replacement") == node
    assert "waiting" not in cluster.history.binds()
