"""A short gang is requeued only where that helps, and never once it is whole or about to be."""

import pytest

from dibs_core.budgets import Budget, Exhausted, Period
from dibs_core.controls import Action
from tests.core.builders import Needs, config, gang, pods, queue
from tests.core.test_repair import job, kill, replace_lost, requeued

SPENT_SOON = Budget(Period.MONTH, {"cpu": 1000}, Exhausted.WAIT)


def lose_one(cluster, owner):
    cluster.lose_node(owner.nodes[0])
    replace_lost(owner)


def test_gang_is_left_while_its_last_members_volume_is_prepared(cluster):
    cluster.add_nodes(3, cpu=1)
    train = job(cluster, 3, fields={"traits": Needs(volume=True)})
    cluster.submit(gang(3, cpu=1))
    lose_one(cluster, train)
    cluster.advance(3600)
    cluster.slow_volumes = True
    cluster.add_nodes(1, cpu=1)
    cluster.advance(40)
    cluster.slow_volumes = False
    cluster.settle()
    assert (train.placed, requeued(cluster)) == (3, [])


def test_gang_is_left_while_its_last_placeholder_is_swapped_after_an_outage(cluster):
    cluster.add_nodes(2, cpu=1)
    train = job(cluster, 2)
    cluster.submit(pods(cpu=1))
    cluster.delete(train.pods[0])
    cluster.advance(10)
    cluster.manual = True
    replace_lost(train)
    cluster.now += 400
    cluster.restart()
    cluster.manual = False
    cluster.advance(40)
    assert (train.placed, requeued(cluster)) == (2, [])


@pytest.mark.parametrize("steps", [1, 2])
def test_gang_that_becomes_whole_in_the_middle_of_a_pass_is_left(cluster, steps):
    cluster.reconfigure(config(queue("a"), queue("b")))
    cluster.add_nodes(3, cpu=1)
    train = job(cluster, 3, "a", fields={"finite": True})
    cluster.add_nodes(2, cpu=2)
    cluster.submit(pods(2, cpu=2).having(queue="b", finite=True))
    lose_one(cluster, train)
    cluster.submit(gang(6, cpu=1).having(queue="b"))
    cluster.advance(299)
    cluster.now += 2
    for _ in range(steps):
        cluster.decide(budget=1)

    cluster.add_nodes(1, cpu=1)
    assert (train.placed, requeued(cluster)) == (3, [])


@pytest.mark.parametrize("bar", ["hold", "queue hold", "budget"])
def test_gang_is_not_moved_to_a_rack_where_it_would_not_be_let_start(cluster, bar):
    cluster.reconfigure(config(queue("a", budget=SPENT_SOON if bar == "budget" else None)))
    cluster.add_nodes(2, {"rack": "a"}, cpu=1)
    train = job(cluster, 2, "a", topology="rack")
    empty = cluster.add_nodes(2, {"rack": "b"}, cpu=1)
    target = {"hold": train, "queue hold": "root.a"}.get(bar)
    if target:
        cluster.control(target, Action.HOLD)
    lose_one(cluster, train)
    cluster.advance(1000)
    assert requeued(cluster) == []

    if target:
        cluster.control(target, None)
    cluster.reconfigure(config(queue("a")))
    cluster.advance(70)
    replace_lost(train)
    assert train.nodes == empty


@pytest.mark.parametrize("bar", ["strict", "budget", "maxapplications", "hold"])
def test_gang_does_not_give_way_to_work_that_could_not_start_anyway(cluster, bar):
    settings = {
        "strict": {"properties": {"dibs.order": "strict"}},
        "budget": {"budget": SPENT_SOON},
        "maxapplications": {"max_applications": 1},
    }
    cluster.reconfigure(config(queue("a"), queue("b", **settings.get(bar, {}))))
    cluster.add_nodes(2, cpu=1)
    train = job(cluster, 2, "a")
    cluster.add_nodes(1, cpu=4)
    cluster.submit(pods(cpu=4).having(queue="b", finite=True))
    cluster.advance(100)
    if bar == "hold":
        cluster.control("root.b", Action.HOLD)
    cluster.submit(pods(cpu=4).having(queue="b", finite=True))
    cluster.submit(pods(cpu=1).having(queue="b", finite=True))
    lose_one(cluster, train)
    cluster.advance(1000)
    assert requeued(cluster) == []


def test_no_gang_goes_for_one_whose_owner_waits_for_a_stuck_pod(cluster):
    cluster.add_nodes(6, cpu=1)
    stuck = job(cluster, 3)
    cluster.advance(1)
    train = job(cluster, 3)
    kill(cluster, stuck.nodes[0])
    lose_one(cluster, train)
    cluster.advance(1000)
    assert (train.placed, requeued(cluster)) == (3, [stuck.name])


def test_gang_is_not_moved_out_of_a_queue_that_would_not_take_it_back(cluster):
    cluster.reconfigure(config(queue("a")))
    cluster.add_nodes(2, {"rack": "a"}, cpu=1)
    train = job(cluster, 2, "a", topology="rack")
    cluster.add_nodes(2, {"rack": "b"}, cpu=1)
    cluster.reconfigure(config(queue("b")))
    lose_one(cluster, train)
    cluster.advance(1000)
    assert (train.placed, requeued(cluster)) == (1, [])


@pytest.mark.parametrize(("fields", "placed"), [({}, 0), ({"driver": True}, 1)])
def test_only_a_driver_keeps_interdependent_pods_from_being_requeued(cluster, fields, placed):
    cluster.add_nodes(2, cpu=1)
    train = job(cluster, 2, fields=fields)
    train.change(interdependent=frozenset([train.controller]))
    cluster.submit(pods(cpu=1))
    cluster.lose_node(train.pods[1].node)
    replace_lost(train)
    cluster.advance(1000)
    assert train.placed == placed
