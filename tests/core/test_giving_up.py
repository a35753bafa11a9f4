"""Searches that run out of steps, and gangs that declare more than there is."""

from collections import Counter

import pytest

from dibs_core.planning import credit, verdict
from dibs_core.planning.earmarks import plan
from dibs_core.planning.preemption import victim_search
from dibs_core.records import Reason
from tests.core.builders import Needs, config, gang, pods, queue
from tests.core.machines.base import Machine


@pytest.fixture
def no_earmark_steps(monkeypatch):
    monkeypatch.setattr(plan, "search_steps", lambda ask: 0)


@pytest.mark.parametrize("seed", range(16))
def test_promises_hold_and_feasible_work_ends_where_searches_often_give_up(monkeypatch, seed):
    monkeypatch.setattr(plan, "_EARMARK_STEPS", 100)
    monkeypatch.setattr(credit, "MOST", 400)
    monkeypatch.setattr(victim_search, "_STEPS", 60)
    assert Machine(seed, explain=False).run().bound


def test_head_whose_earmark_is_never_found_is_not_starved_by_a_stream_of_small_pods(
    cluster, no_earmark_steps
):
    cluster.add_nodes(4, cpu=2)
    cluster.advance(700)
    small = pods(cpu=1).having(runs_at_most=80)
    for _ in range(8):
        cluster.submit(small)
        cluster.advance(10)
    head = cluster.submit(gang(3, cpu=2))
    stream = [cluster.submit(small) for _ in range(60)]
    assert "a rough count of room" in head.wait.message
    cluster.advance(160)
    assert (head.placed, sum(job.placed for job in stream)) == (3, 2)


def test_promise_stands_when_its_earmark_can_no_longer_be_worked_out(cluster, request):
    cluster.add_nodes(2, cpu=2)
    cluster.advance(700)
    cluster.submit(pods(cpu=1).having(runs_at_most=600))
    head = cluster.submit(gang(2, cpu=2))
    promise = cluster.scheduler.views.promise()
    request.getfixturevalue("no_earmark_steps")
    late, brief = (cluster.submit(pods(cpu=1).having(runs_at_most=seconds)) for seconds in (601, 100))
    assert (late.placed, brief.placed) == (0, 1)
    cluster.advance(200)
    assert cluster.scheduler.views.promise() == promise
    cluster.advance(400)
    assert head.placed == 2


def test_packing_that_gives_up_says_so_and_gets_more_steps_the_next_time(cluster, monkeypatch):
    monkeypatch.setattr(verdict, "_PACKING_STEPS", 0)
    monkeypatch.setattr(verdict, "_STEPS_PER_MEMBER", 10)
    cluster.add_nodes(4, cpu=1)
    job = cluster.submit(gang(4, cpu=1).having(traits=Needs(apart="db")))
    assert (job.wait.reason, "not known yet" in job.wait.message) == (Reason.WAITING_IN_QUEUE, True)
    cluster.advance(1)
    assert job.placed == 4


def test_preemptor_finds_the_one_node_that_it_may_take_beyond_the_reach_of_one_search(cluster, monkeypatch):
    monkeypatch.setattr(victim_search, "_STEPS", 3000)
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 2})))
    for at, node in enumerate(cluster.add_nodes(150, cpu=2)):
        cluster.manual = True
        for priority in (0, int(at != 120)):
            cluster.submit(pods(cpu=1).having(node=node, priority=priority, started=cluster.now - at))
    cluster.manual = False
    job = cluster.submit(pods(cpu=2).having(queue="root.owner"))
    cluster.advance(100)
    assert job.placed == 1


def shown(cluster):
    return Counter(pod.application for pod in cluster.pods.values() if pod.placeholder)


def test_pending_placeholders_are_shared_evenly_among_leaves_then_gangs(cluster, monkeypatch):
    for name, most in (("MOST_FOR_A_GANG", 5), ("MOST_FOR_A_LEAF", 10), ("MOST_IN_ALL", 20)):
        monkeypatch.setattr(f"dibs_core.lifecycle.placeholder_caps.{name}", most)
    sizes = {"a": [50_000] * 4, "b": [50_000] * 2, "c": [3, 50_000], "d": [2]}
    jobs = {
        leaf: [cluster.submit(gang(size, present=1, cpu=1).having(namespace=leaf)) for size in sizes[leaf]]
        for leaf in sizes
    }
    cluster.advance(2)
    assert [[shown(cluster)[job.name] for job in jobs[leaf]] for leaf in "abcd"] == [
        [2, 2, 1, 1],
        [3, 3],
        [2, 5],
        [1],
    ]

    cluster.delete(*jobs["b"], *jobs["c"])
    cluster.advance(2)
    assert [shown(cluster)[job.name] for job in jobs["a"]] == [3, 3, 2, 2]


def test_gang_found_running_gets_room_for_its_missing_members_one_by_one(cluster):
    (node,) = cluster.add_nodes(1, cpu=3)
    job = cluster.submit(gang(50_000, present=1, cpu=1).having(node=node, admitted_at=cluster.now))
    cluster.advance(2)
    assert (job.held, cluster.usage()["cpu"]) == (2, 3000)
    cluster.advance(900)
    assert (job.held, job.add("workers", node=None, admitted_at=None) and job.placed) == (0, 2)


def test_urgent_preemptors_do_not_keep_an_ordinary_pod_waiting(cluster):
    leaves = [queue(f"q{at}") for at in range(40)]
    cluster.reconfigure(config(*leaves, properties={"dibs.preemption.priority": "cluster"}))
    cluster.add_nodes(40, cpu=2)
    cluster.submit(pods(40, cpu=2).having(queue="q0"))
    cluster.add_nodes(1, cpu=1)
    urgent = [cluster.submit(pods(cpu=2).having(queue=leaf.name, priority=10)) for leaf in leaves]
    cluster.manual, cluster.now = True, cluster.now + 30
    ordinary = cluster.submit(pods(cpu=1).having(queue="q1"))
    for _ in range(6):
        # A search uses up such a round, and the time between two earns the credit for the next.
        cluster.now += 0.2
        cluster.hear()
        cluster.decide(budget=20)
    assert ordinary.pods[0] not in cluster.scheduler.waiting()
    cluster.manual = False
    cluster.advance(120)
    assert all(job.placed for job in urgent)
