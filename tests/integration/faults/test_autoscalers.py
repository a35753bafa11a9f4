from itertools import count

import pytest

from tests.integration.faults.workloads import WHOLE_NODE, driver, gang, start_workers, uids
from tests.integration.history import node_of, scheduled_condition
from tests.integration.manifests import YK, pod, queue, queue_file


def asking_for_nodes(cluster, app):
    """The application's pods that an autoscaler acts on."""
    return [
        found
        for found in cluster.api.items("Pod")
        if app in (found["metadata"].get(marks, {}).get(YK + "app-id") for marks in ("labels", "annotations"))
        and not node_of(found)
        and scheduled_condition(found).get("reason") == "Unschedulable"
    ]


@pytest.mark.parametrize("nodes", [0, 2], ids=["no node of its kind", "too few nodes"])
@pytest.mark.parametrize("present", [1, 3])
def test_a_gang_that_lacks_nodes_shows_each_slot_once(cluster, start, nodes, present):
    cluster.add_nodes(nodes)
    cluster.add_node(memory="100Mi")
    # Before the start, or a member that came a moment late would rightly have had a placeholder.
    cluster.create(*gang("train", 3)[:present])

    start()

    cluster.wait_for(lambda: len(asking_for_nodes(cluster, "train")) == 3)
    assert len(cluster.history.placeholders()) == 3 - present
    assert cluster.history.ever(node_of) == []


def test_a_member_that_arrives_replaces_a_pending_placeholder(cluster, start):
    start()
    first, second, _ = gang("train", 3)
    cluster.create(first)
    cluster.wait_for(lambda: len(asking_for_nodes(cluster, "train")) == 3)

    cluster.create(second)

    cluster.wait_reason("train-1", "Unschedulable")
    cluster.wait_for(
        lambda: len(cluster.placeholders()) == 1 and len(asking_for_nodes(cluster, "train")) == 3
    )


def test_a_gang_that_waits_for_quota_shows_no_slot(cluster, start):
    cluster.add_nodes(1)
    start(queues=queue_file(queue("default", max={"memory": "3Gi"})))
    cluster.create(pod("running", **WHOLE_NODE))
    cluster.wait_running("running")

    cluster.create(driver("etl", 2))

    cluster.wait_reason("etl-driver", "QuotaExceeded")
    assert cluster.history.placeholders() == []
    assert (
        cluster.history.ever(lambda found: scheduled_condition(found).get("reason") == "Unschedulable") == []
    )
    cluster.finish("running")
    cluster.wait_for(lambda: len(asking_for_nodes(cluster, "etl")) == 3)


def test_nodes_that_join_slowly_go_to_the_gang_and_not_to_a_stream_of_small_pods(cluster, start):
    cluster.add_node("old", memory="300Mi")
    dibs = start()
    cluster.create(driver("etl", 3))
    numbers, joined = count(), []

    # The stand-in autoscaler adds one node at a time, for as long as the gang asks for more than it has got.
    cluster.wait_for(lambda: len(asking_for_nodes(cluster, "etl")) == 4)
    while len(asking_for_nodes(cluster, "etl")) > len(joined):
        joined.append(cluster.add_node())
        cluster.wait_for(
            lambda: dibs.metric("dibs_nodes_allocatable", resource="memory") > len(joined) * 2**30
        )
        small = [f"small-{next(numbers)}" for _ in range(3)]
        cluster.create(*(pod(name, memory="200Mi") for name in small))
        cluster.wait_for(lambda small=small: all(cluster.reason(n) or cluster.node_of(n) for n in small))

    cluster.wait_running("etl-driver")
    assert len(joined) == 4
    assert {node_of(found) for found in cluster.pods("small")} == {"old", None}
    start_workers(cluster, "etl", 3)


def test_pending_placeholders_outlast_a_restart(cluster, start):
    dibs = start()
    cluster.create(driver("etl", 2))
    cluster.wait_for(lambda: len(asking_for_nodes(cluster, "etl")) == 3)
    before = uids(cluster.placeholders())
    dibs.kill()

    start()
    cluster.add_nodes(3)

    assert uids(cluster.wait_placeholders(2)) == before
