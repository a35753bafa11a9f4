"""Karpenter buys the nodes that a gang lacks, once, and no others. Each member needs a node of its own."""

from tests.integration.manifests import gang, group, pod, queue, queue_file

MEMBERS = "train-0", "train-1", "train-2"


def wait_running(cluster, karpenter, *names):
    karpenter.wait_for(lambda: all(cluster.phase(name) == "Running" for name in names))


def test_from_no_nodes_with_workers_that_come_late(cluster, karpenter):
    karpenter.offer()
    cluster.start_dibs()
    groups = [group("driver", 1, cpu=3), group("workers", 2, cpu=3)]

    cluster.create(pod("driver", cpu=3, app="etl", group="driver", groups=groups))
    wait_running(cluster, karpenter, "driver")
    karpenter.give_it_a_chance()
    cluster.create(*(pod(f"worker-{i}", cpu=3, app="etl", group="workers") for i in range(2)))

    cluster.wait_running("worker-0", "worker-1")
    assert (len(karpenter.bought), karpenter.dropped) == (3, [])


def test_the_nodes_that_are_ready_wait_for_a_slow_one(cluster, karpenter):
    karpenter.offer(slow=1)
    cluster.start_dibs()

    cluster.create(*gang("train", 3, cpu=3))
    karpenter.wait_for(lambda: "2 fit now" in cluster.message("train-0"))
    karpenter.give_it_a_chance()
    assert cluster.history.binds() == ["decoy"]
    karpenter.boot()

    cluster.wait_running(*MEMBERS)
    assert (len(karpenter.bought), karpenter.dropped) == (3, [])


def test_no_nodes_come_and_go_for_a_gang_that_is_larger_than_its_pool(cluster, karpenter):
    karpenter.offer(most=2)
    cluster.start_dibs()

    cluster.create(*gang("train", 3, cpu=3))
    karpenter.wait_for(lambda: "2 fit now" in cluster.message("train-0"))
    karpenter.give_it_a_chance()
    assert (len(karpenter.bought), karpenter.dropped, cluster.history.binds()) == (2, [], ["decoy"])
    karpenter.raise_limit(3)

    wait_running(cluster, karpenter, *MEMBERS)
    assert (len(karpenter.bought), karpenter.dropped) == (3, [])


def test_nothing_is_bought_for_a_gang_until_it_has_its_quota(cluster, karpenter):
    karpenter.offer()
    cluster.start_dibs(queue_file(queue("default"), queue("capped", max={"cpu": 9})))
    cluster.create(pod("first", cpu=3, queue="capped"))
    wait_running(cluster, karpenter, "first")

    cluster.create(*gang("train", 3, cpu=3, queue="capped")[:2])
    cluster.wait_reason("train-0", "QuotaExceeded")
    karpenter.give_it_a_chance()
    assert len(karpenter.bought) == 1
    cluster.finish("first")

    wait_running(cluster, karpenter, "train-0", "train-1")
    assert (len(karpenter.bought), karpenter.dropped) == (3, [])
