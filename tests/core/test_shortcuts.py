"""What only saves time or memory must change no answer."""

import gc
import re
from functools import partial
from math import inf

import pytest

from dibs_core import cycle
from dibs_core.backlog.backlog import Backlog
from dibs_core.backlog.waits import Waits
from dibs_core.cluster.fits import Fits
from dibs_core.cluster.frontier import Frontier
from dibs_core.cluster.node import Node
from dibs_core.cluster.summed import SummedRoom
from dibs_core.faults import ApplicationFault
from dibs_core.model.application import Gang, Task
from dibs_core.planning.earmarks import earliest
from dibs_core.planning.earmarks.backfill import BackfillFilter, Earmark
from dibs_core.planning.earmarks.departures import Departures
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.world import World
from dibs_core.records import PLAIN, Style
from tests.core.builders import Needs, config, gang, gang_of, group, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.machines.base import run
from tests.core.machines.crowd import crowd
from tests.core.machines.owners import OwnersMachine
from tests.core.machines.pools import PoolsMachine
from tests.core.shortcuts import Checks


def growth(seed):
    """A gang for one rack becomes feasible as a node joins, and ceases to as another scheduler uses that."""
    cluster, size = Cluster(), 2 + seed
    for rack in "ab":
        cluster.add_nodes(1, {"rack": rack}, cpu=size)
        cluster.submit(pods(cpu=size))
    cluster.submit(gang_of(group("all", 2, cpu=size), topology="rack"))
    (node,) = cluster.add_nodes(1, {"rack": "a"}, cpu=size)
    cluster.foreign(node, cpu=1)
    cluster.advance(5)


PLAYS = {
    "growth": growth,
    "crowd": crowd,
    "queues": partial(crowd, queues=[32]),
    "faults": run,
    "pools": partial(run, kind=PoolsMachine),
    "owners": partial(run, kind=OwnersMachine),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("play", PLAYS)
def test_every_shortcut_gives_the_plain_answer(monkeypatch, play, seed):
    Checks(monkeypatch)
    PLAYS[play](seed)


def stuck_at(value):
    return property(lambda _: value, lambda *_: None)


def screen_as_if_endless(world, plan, ask, shortest, screen=cycle.screen):
    return screen(world, plan, ask, inf)


def outdone_by_any(waits, blocker):
    return blocker.family in waits.turned_away


def one_place_fewer(backfill, most, places_left=BackfillFilter.places_left):
    return places_left(backfill, most + 1) - 1


def only_the_last_end(world, ask, charge, ends=earliest._charged_to_full_quotas):
    return iter(list(ends(world, ask, charge) or ())[::-1])


def never_recounted(fits, shape, fit, nodes, recount=Fits._recount):
    recount(fits, shape, fit, () if fit.total else nodes)


def counted_once(summed, node, room, count=SummedRoom.count):
    return node in summed._counted or count(summed, node, room)


LIES = [
    (BackfillFilter, "still_leaves", lambda *_: True, "crowd", "kept earmark's place is taken"),
    (Node, "revision", stuck_at(0), "crowd", "remembered room differs"),
    (Earmark, "fills", lambda mark, _: set(mark.places), "crowd", "not the earliest"),
    (Departures, "_adds_a_place", lambda *_: False, "crowd", "not the earliest"),
    (earliest, "_charged_to_full_quotas", only_the_last_end, "faults", "not the earliest"),
    (Plan, "stages", lambda *_: [1], "crowd", "another verdict"),
    (BackfillFilter, "places_left", one_place_fewer, "crowd", "another verdict"),
    (cycle, "screen", screen_as_if_endless, "crowd", "screened out could start"),
    (Waits, "cleared", lambda *_: False, "crowd", "screened out could start"),
    (Waits, "outdone", outdone_by_any, "crowd", "outdone could start"),
    (Plan, "_good_until", lambda _: inf, "crowd", "stale plan"),
    (Fits, "_changed", lambda *_: (), "crowd", "other nodes fit"),
    (Fits, "_recount", never_recounted, "crowd", "places are miscounted"),
    (Frontier, "admits", lambda *_: False, "crowd", "ruled out fits"),
    (Fits, "long_running_changed", lambda _: None, "faults", "lasting room is miscounted"),
    (SummedRoom, "count", counted_once, "owners", "sum of free room"),
    (World, "gains", stuck_at(0), "growth", "feasibility is out of date"),
    (World, "losses", stuck_at(0), "growth", "feasibility is out of date"),
    (Backlog, "regroup", lambda *_: None, "faults", "wrong lane"),
]


@pytest.mark.parametrize(("owner", "name", "lie", "play", "complaint"), LIES, ids=[lie[1] for lie in LIES])
def test_checks_notice_a_shortcut_that_lies(monkeypatch, owner, name, lie, play, complaint):
    monkeypatch.setattr(owner, name, lie, raising=owner is not World)

    def complaints():
        for seed in range(40):
            with monkeypatch.context() as patch:
                Checks(patch)
                try:
                    PLAYS[play](seed)
                except (AssertionError, ApplicationFault) as error:
                    yield str(error.__cause__ or error)

    assert any(re.search(complaint, text) for text in complaints())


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
