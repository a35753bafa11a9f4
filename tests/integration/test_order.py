"""Who may pass a gang that waits."""

import pytest

from tests.integration.manifests import gang, job, pod, priority_class, queue, queue_file


def test_a_stream_of_small_pods_cannot_starve_a_gang(cluster):
    cluster.add_nodes(2, memory="1Gi")
    cluster.start_dibs()
    # Their ends are staggered, so the cluster is never empty unless dibs lets it drain.
    cluster.create(*(pod(f"early-{i}", memory="512Mi", sleep=1 + i / 4) for i in range(4)))
    cluster.create(*gang("gang", 2, memory="1Gi"))
    cluster.create(*(pod(f"stream-{i}", memory="512Mi", sleep=1) for i in range(40)))

    cluster.wait_running("gang-0", "gang-1")
    passed = [name for name in cluster.history.binds() if name.startswith("stream")]
    assert len(passed) <= 8


@pytest.mark.parametrize(
    ("order", "passing"),
    [("backfill", {"harmless"}), ("strict", set()), ("skip", {"harmless", "in-the-way"})],
)
def test_dibs_order_decides_who_passes_the_head(cluster, order, passing):
    cluster.add_nodes(2, memory="1Gi")
    cluster.add_node("too-small-for-the-head", memory="256Mi")
    cluster.start_dibs(queues=queue_file(queue("default"), properties={"dibs.order": order}))
    cluster.create(pod("busy", memory="1Gi"))
    cluster.wait_running("busy")
    cluster.create(*gang("head", 2, memory="1Gi"))
    cluster.wait_reason("head-0", "Unschedulable")

    cluster.create(pod("in-the-way", memory="512Mi"), pod("harmless", memory="256Mi"))
    cluster.wait_running(*passing)
    for name in {"in-the-way", "harmless"} - passing:
        cluster.wait_reason(name, "WaitingInQueue", "head")
    assert set(cluster.history.binds()) == {"busy", *passing}

    cluster.finish("busy", *passing)
    cluster.finish("head-0", "head-1")
    cluster.finish(*{"in-the-way", "harmless"} - passing)


def test_priority_goes_before_age(cluster):
    cluster.add_node(memory="1Gi")
    cluster.create(priority_class("urgent", 100))
    cluster.create(pod("old", memory="1Gi"), pod("urgent", memory="1Gi", priorityClassName="urgent"))
    cluster.start_dibs()
    cluster.finish("urgent")
    cluster.wait_running("old")
    assert cluster.history.binds() == ["urgent", "old"]


def test_a_jobs_next_pod_waits_behind_a_gang(cluster):
    cluster.add_nodes(1, cpu=2)
    cluster.start_dibs()
    sweep = job("sweep", 2, cpu=1, activeDeadlineSeconds=600)
    sweep["spec"]["completions"] = 50
    cluster.create(sweep)
    first, second = cluster.wait_pods("sweep", 2, "Running")
    cluster.create(*gang("train", 2, cpu=1))
    cluster.wait_reason("train-0", "Unschedulable", "starts by")

    cluster.finish(first)
    (third,) = set(cluster.wait_pods("sweep", 3)) - {first, second}
    cluster.wait_reason(third, "WaitingInQueue", "each further pod waits like new work")
    cluster.finish(second)
    cluster.wait_running("train-0", "train-1")
