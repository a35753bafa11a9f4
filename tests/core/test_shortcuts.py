"""What only saves time or memory must change no answer."""

import gc
from dataclasses import replace
from functools import partial
from random import Random

import pytest

from dibs_core.model.application import Gang, Task
from dibs_core.planning.earmarks import plan
from dibs_core.planning.earmarks.backfill import BackfillFilter, Earmark
from dibs_core.planning.earmarks.departures import Departures
from dibs_core.records import PLAIN, Style
from tests.core.builders import Needs, config, gang, gang_of, group, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.machines.base import run
from tests.core.machines.pools import PoolsMachine


def crowd(seed):
    """Gangs and pods of many sizes share large nodes, in queues of which some have a maximum."""
    random = Random(seed)
    leaves = [
        queue(f"q{at}", max=random.choice([{}, {"cpu": 30}])) for at in range(random.choice([2, 4, 12]))
    ]
    cluster, jobs = Cluster(config(*leaves)), []
    for _ in range(random.randint(3, 6)):
        cluster.add_nodes(1, cpu=random.choice([4, 8, 8]))
    for _ in range(50):
        size = random.choice([1, 1, 1, 2, 3, 4])
        work = gang(random.randint(2, 5), cpu=size) if random.random() < 0.4 else pods(cpu=size)
        limit = random.choice([None, random.randint(20, 900), random.randint(20, 900)])
        jobs.append(cluster.submit(work.having(queue=random.choice(leaves).name, runs_at_most=limit)))
        if (running := [job for job in jobs if job.placed]) and random.random() < 0.4:
            cluster.finish(random.choice(running))
        cluster.advance(random.choice([0, 10, 40]))


PLAYS = [(play, seed) for play in (crowd, run, partial(run, kind=PoolsMachine)) for seed in range(6)]


@pytest.mark.parametrize(("play", "seed"), PLAYS)
def test_room_that_an_earmark_remembers_is_the_room_that_there_is(monkeypatch, play, seed):
    remembered = BackfillFilter._beside

    def both(backfill, mark, node):
        room = remembered(backfill, mark, node)
        assert room == remembered(backfill, replace(mark, beside={}), node)
        return room

    monkeypatch.setattr(BackfillFilter, "_beside", both)
    play(seed)


@pytest.mark.parametrize(("play", "seed"), PLAYS)
def test_holding_back_departures_delays_no_earmark(monkeypatch, play, seed):
    earliest = plan.earliest

    def both(world, ask, ahead, **options):
        with monkeypatch.context() as patch:
            patch.setattr(Departures, "_adds_a_place", lambda *_: True)
            patch.setattr(Earmark, "fills", lambda *_: set())
            plain = earliest(world, ask, ahead, **options)
        mark = earliest(world, ask, ahead, **options)
        assert (mark and mark.start) == (plain and plain.start)
        return mark

    monkeypatch.setattr(plan, "earliest", both)
    play(seed)


def test_pods_that_leave_a_node_at_one_moment_all_count_towards_a_promise(cluster):
    cluster.add_nodes(1, cpu=8)
    cluster.submit(pods(cpu=2).having(runs_at_most=100))
    cluster.submit(gang(2, cpu=3).having(runs_at_most=200))
    cluster.add_nodes(1, cpu=4)
    cluster.submit(gang(3, cpu=4))
    assert cluster.scheduler.views.promise().time == cluster.now + 200


def test_pods_inside_and_outside_the_quota_add_up_to_a_promise(cluster):
    cluster.reconfigure(config(queue("a", max={"cpu": 100}), queue("b")))
    cluster.add_nodes(1, cpu=4)
    for leaf, limit in (("b", 100), ("a", 200), ("b", 300)):
        cluster.submit(pods(cpu=1).having(queue=leaf, runs_at_most=limit))
    cluster.submit(gang(2, cpu=2).having(queue="a"))
    assert cluster.scheduler.views.promise().time == cluster.now + 300


def test_room_that_an_earmark_has_moved_from_is_used_at_once(cluster):
    one, two = {"n": "1"}, {"n": "2"}
    cluster.add_nodes(1, one, cpu=6)
    cluster.add_nodes(1, two, cpu=6)
    driver = cluster.submit(pods(on=one, cpu=2).having(runs_at_most=400))
    cluster.submit(pods(on=two, cpu=5).having(runs_at_most=500))
    cluster.submit(pods(cpu=6).having(runs_at_most=50))
    small = cluster.submit(pods(on=one, cpu=1).having(runs_at_most=2000))
    assert small.placed == 0

    cluster.manual = True
    driver.add(None, shape(one, cpu=1), controller="driver", runs_at_most=1000)
    cluster.submit(pods(on=two, cpu=1).having(runs_at_most=2000))
    cluster.manual = False
    cluster.settle()
    assert small.placed == 1


def test_what_a_queue_borrows_is_taken_from_its_lowest_priorities_first(cluster):
    leaves = queue("a"), queue("b", guaranteed={"cpu": 6}), queue("c")
    cluster.reconfigure(config(*leaves, properties={"dibs.preemption.priority": "cluster"}))
    cluster.allowed_evictions["few"] = 1
    for name in "12":
        cluster.add_nodes(1, {"n": name}, cpu=8)
    few = Needs(budget="few")
    for node, leaf, priority, cpu, traits in [
        ("1", "b", 2, 1, PLAIN),
        ("2", "b", 0, 3, PLAIN),
        ("1", "b", 2, 1, few),
        ("1", "b", 0, 3, few),
        ("2", "a", 4, 1, PLAIN),
        ("2", "b", 5, 1, PLAIN),
        ("1", "c", 3, 3, PLAIN),
        ("2", "b", 8, 2, PLAIN),
        ("2", "b", 9, 1, PLAIN),
    ]:
        work = pods(on={"n": node}, cpu=cpu)
        cluster.submit(work.having(queue=leaf, priority=priority, finite=False, traits=traits))
        cluster.advance(1)
    urgent = cluster.submit(gang(2, cpu=4).having(queue="a", priority=7))
    cluster.advance(120)
    assert urgent.placed == 2


def test_work_that_has_ended_is_freed_without_the_garbage_collector(cluster):
    def alive():
        return sum(isinstance(thing, Task | Gang) for thing in gc.get_objects())

    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 4}), queue("guest")))
    cluster.add_nodes(4, cpu=1)
    gc.collect()
    before = alive()
    gc.disable()
    try:
        victim = cluster.submit(gang(4, cpu=1).having(queue="guest"))
        driver = cluster.submit(gang_of(group("workers", 4, cpu=1), present=1).having(queue="owner"))
        hopeless = cluster.submit(
            gang_of(group("all", 9, cpu=1), style=Style.HARD, timeout=10).having(queue="guest")
        )
        plain = cluster.submit(pods(2, cpu=1).having(queue="guest"))
        cluster.advance(120)
        assert (victim.placed, driver.placed, driver.held) == (0, 1, 3)
        assert alive() > before
        cluster.delete(victim, driver, hopeless, plain)
        cluster.advance(1000)
        assert alive() == before
    finally:
        gc.enable()
