"""Budgets, fair shares, reservations, windows, consolidation and equivalents, two at a time."""

from dataclasses import replace

import pytest

from dibs.web import metrics
from dibs.web.views.budgets import budget_view
from dibs_core.budgets import Budget, Exhausted, Period
from dibs_core.config import Pool
from dibs_core.equivalents import GPU
from dibs_core.records import Slicing, Window
from tests.core.builders import config, gang_of, group, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.test_consolidation import ENABLED, gpus, moved, scattered
from tests.core.test_fair_shares import FAIR, settle
from tests.core.test_reservations import DAY, HOUR, evicted, reserve

SLICE = "nvidia.com/mig-1g.10gb"


def budget(hours, exhausted=Exhausted.BORROW, name=GPU):
    return Budget(Period.MONTH, {name: hours * HOUR}, exhausted)


def contend(cluster, leaves, work):
    jobs = [cluster.submit(work.having(queue=f"root.{leaf}")) for leaf in leaves]
    settle(cluster, *jobs)
    return jobs


def placed(jobs):
    return [job.placed for job in jobs]


@pytest.mark.parametrize(("properties", "expected"), [({}, [4, 4]), (FAIR, [0, 8])])
def test_time_that_is_given_back_does_not_turn_evictions_round(properties, expected):
    def queues(hours):
        spender = queue("a", guaranteed=gpus(8), budget=budget(hours))
        return config(spender, queue("b", guaranteed=gpus(4)), properties=properties)

    cluster = Cluster(queues(8))
    cluster.add_nodes(1, **gpus(8))
    jobs = contend(cluster, "ab", pods(8, **gpus(1)))
    for _ in range(3):
        cluster.advance(HOUR)
        settle(cluster, *jobs)
        assert (placed(jobs), len(evicted(cluster))) == (expected, expected[1])
    assert budget_view(cluster.scheduler.views, "root.a", cluster.now).state == "spent"

    cluster.reconfigure(queues(10_000))
    settle(cluster, *jobs)
    assert placed(jobs) == [4, 4]


def test_a_budget_that_stayed_spent_is_renewed_with_its_period():
    cluster = Cluster(config(queue("a", budget=budget(8)), queue("b", guaranteed=gpus(8))))
    cluster.add_nodes(1, **gpus(8))
    cluster.submit(pods(**gpus(8)).having(queue="root.a"))
    cluster.advance(2 * HOUR)
    cluster.submit(pods(**gpus(8)).having(queue="root.b"))
    for seconds, state in ((HOUR, "spent"), (30 * DAY, "within")):
        cluster.advance(seconds)
        assert budget_view(cluster.scheduler.views, "root.a", cluster.now).state == state


@pytest.mark.parametrize("name", [GPU, f"{GPU}@all"])
def test_slices_spend_a_budget_of_gpus(name):
    cluster = Cluster(config(queue("team", budget=budget(2, Exhausted.WAIT, name)), pools=(Pool("all", {}),)))
    cluster.add_nodes(1, **{SLICE: 14})
    cluster.submit(pods(7, **{SLICE: 1}))
    cluster.advance(2 * HOUR - 10)
    assert cluster.submit(pods(**{SLICE: 1})).placed == 1
    cluster.advance(10)
    assert cluster.submit(pods(**{SLICE: 1})).wait.reason == "QuotaExceeded"


@pytest.mark.parametrize(("exhausted", "expected"), [(Exhausted.BORROW, 1), (Exhausted.WAIT, 0)])
def test_a_reservation_serves_a_queue_that_borrows_and_not_one_that_waits(exhausted, expected):
    cluster = Cluster(config(queue("ml", budget=budget(0, exhausted))))
    nodes = cluster.add_nodes(1, **gpus(8))
    cluster.submit(pods(**gpus(8)))
    reserve(cluster, nodes, HOUR)
    own = cluster.submit(pods(**gpus(8)).having(queue="root.ml"))
    cluster.advance(HOUR + 100)
    assert own.placed == len(evicted(cluster)) == expected


@pytest.mark.parametrize("path", ["", "root.ml"])
@pytest.mark.parametrize("start", [0, HOUR])
def test_idle_nodes_that_are_closed_are_not_divided(path, start):
    cluster = Cluster(config(*map(queue, ("a", "b", "ml")), properties=FAIR))
    closed, _ = cluster.add_nodes(2, **gpus(8))
    window = Window(cluster.now + start, cluster.now + 2 * DAY, path)
    cluster.change_node(closed, **{"reservations": (window,)} if path else {"window": window})
    assert placed(contend(cluster, "ab", pods(10, **gpus(1)).having(runs_at_most=DAY))) == [4, 4]


@pytest.mark.parametrize("leaves", [("ml", "a", "b"), ("a", "b", "ml")])
def test_siblings_divide_what_a_reservation_leaves(leaves):
    cluster = Cluster(config(*map(queue, leaves), properties=FAIR))
    reserve(cluster, cluster.add_nodes(3, **gpus(6))[:2], 0)
    jobs = contend(cluster, leaves, pods(20, **gpus(1)))
    assert dict(zip(leaves, placed(jobs), strict=True)) == {"ml": 14, "a": 2, "b": 2}


def test_the_slices_of_one_gpu_are_divided():
    cluster = Cluster(config(queue("a"), queue("b"), properties=FAIR))
    cluster.add_nodes(1, **{SLICE: 6})
    assert placed(contend(cluster, "ab", pods(6, **{SLICE: 1}))) == [3, 3]


@pytest.mark.parametrize(("spent", "exhausted"), [("team", Exhausted.WAIT), ("big", Exhausted.BORROW)])
def test_no_pod_moves_that_could_not_start_again_or_for_another_queue_that_borrows(spent, exhausted):
    queues = (queue(name, budget=budget(0, exhausted) if name == spent else None) for name in ("team", "big"))
    cluster, _, _ = scattered((3, 1), *queues)
    big = cluster.submit(pods(**gpus(8)).having(queue="root.big"))
    cluster.advance(120)
    assert (moved(cluster), big.placed) == ([], 0)


@pytest.mark.parametrize("path", ["", "root.ml"])
@pytest.mark.parametrize(("start", "moves"), [(0, 0), (600, 0), (2 * DAY, 1)])
def test_no_pod_moves_to_a_node_that_is_closed_to_it(path, start, moves):
    cluster, nodes, _ = scattered((3, 1))
    window = Window(cluster.now + start, cluster.now + 3 * DAY, path)
    cluster.change_node(nodes[0], **{"reservations": (window,)} if path else {"window": window})
    big = cluster.submit(pods(**gpus(8)))
    cluster.advance(70)
    assert len(moved(cluster)) == big.placed == moves


@pytest.mark.parametrize(("slicing", "moves"), [(None, 1), (Slicing("rack", 2), 0)])
def test_no_worker_is_moved_out_of_its_slice(slicing, moves):
    cluster = Cluster(config(properties=ENABLED))
    first, second = cluster.add_nodes(2, {"rack": "a"}, **gpus(8))
    cluster.add_nodes(1, {"rack": "b"}, **gpus(4))
    work = gang_of(group("workers", 2, **gpus(1)), slicing=slicing)
    job = cluster.submit(replace(work, pods=[]))
    for node in (first, first, first, second):
        job.add("workers", shape(**gpus(1)), node=node, started=cluster.now)
    cluster.foreign(first, **gpus(5))
    cluster.submit(pods(**gpus(8)))
    cluster.advance(70)
    assert len(moved(cluster)) == moves


def test_lost_reserved_nodes_are_a_metric():
    cluster = Cluster(config(queue("ml")))
    nodes = cluster.add_nodes(3, **gpus(8))
    reserve(cluster, nodes, DAY)
    for lost, node in enumerate(nodes):
        (sample,) = metrics._reservations(cluster.scheduler.views, str).samples
        assert (sample.labels, sample.value) == ({"queue": "root.ml"}, lost)
        cluster.lose_node(node)
