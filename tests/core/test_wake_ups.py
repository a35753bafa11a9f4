"""Work that can start does, without waiting for some other change."""

import pytest

from dibs_core.backlog.backlog import Backlog
from dibs_core.backlog.waits import Waits
from dibs_core.lifecycle import promises
from dibs_core.lifecycle.timers import Chore, Timers
from tests.core import quiet
from tests.core.builders import config, gang, pods, queue, shape
from tests.core.machines.base import run
from tests.core.machines.crowd import crowd


@pytest.mark.parametrize("seed", range(4))
def test_no_wake_up_is_lost_among_many_queues(seed):
    crowd(seed, queues=[32], check=quiet.Watch(fresh_every=40))


def without_replanning(timers, time, subject, at=Timers.at):
    if subject is not Chore.REPLAN:
        at(timers, time, subject)


@pytest.mark.parametrize(
    ("owner", "name", "broken"),
    [
        (Waits, "_reached", lambda *_: []),
        (Waits, "outdone", lambda waits, blocker: blocker.family in waits.turned_away),
        (Backlog, "loosen", lambda _: None),
        (Timers, "at", without_replanning),
    ],
)
def test_check_notices_a_core_that_sleeps_through_a_change(monkeypatch, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    with pytest.raises(AssertionError, match="a wake-up is lost"):
        [(crowd(seed, check=quiet.Watch(fresh_every=1000)), run(4 * seed + 1)) for seed in range(20)]


def test_check_notices_a_pod_that_is_never_put_in_line(cluster, monkeypatch):
    cluster.add_nodes(1, cpu=1)
    with monkeypatch.context() as patch:
        patch.setattr(Backlog, "put", lambda *_: None)
        cluster.submit(pods(cpu=1))
    with pytest.raises(AssertionError, match="a fresh core starts"):
        quiet.Watch(fresh_every=1)(cluster)


def test_head_starts_when_its_room_comes_together_with_earlier_work_that_can_never_fit(cluster):
    cluster.add_nodes(1, cpu=4)
    first = cluster.submit(pods(cpu=4))
    head = cluster.submit(pods(cpu=4))

    cluster.manual = True
    cluster.finish(first)
    cluster.submit(pods(cpu=5).having(priority=1))
    cluster.manual = False
    cluster.settle()
    assert head.placed == 1


def test_kept_earmark_moves_within_an_hour_to_room_that_has_come_early(cluster, monkeypatch):
    monkeypatch.setattr(promises, "_WORTH_KEEPING", 0)
    cluster.reconfigure(config(queue("a"), queue("b"), queue("c")))
    one, two, other = {"kind": "x", "n": "1"}, {"kind": "x", "n": "2"}, {"kind": "y"}
    for labels in (one, two, other):
        cluster.add_nodes(1, labels, cpu=4)

    def submit(leaf, on, cpu, limit):
        return cluster.submit(pods(on=on, cpu=cpu).having(queue=leaf, runs_at_most=limit))

    submit("a", other, 4, 90_000)
    submit("a", one, 3, 80_000)
    submit("a", two, 2, 50_000)
    early = submit("a", two, 2, 90_000)
    submit("a", other, 4, 100)
    submit("b", {"kind": "x"}, 4, 100)
    small = submit("c", one, 1, 100_000)
    assert small.placed == 0

    cluster.finish(early)
    cluster.advance(3600)
    assert small.placed == 1


def test_late_member_stops_waiting_for_the_count_of_applications_once_its_own_has_started(cluster):
    cluster.reconfigure(config(queue("a", max_applications=1, properties={"dibs.gang.mismatch": "release"})))
    cluster.add_nodes(1, cpu=2)
    first = cluster.submit(pods(cpu=1).having(queue="a"))
    job = cluster.submit(gang(2, present=0, cpu=2).having(queue="a"))
    job.add("workers", shape(cpu=3))
    cluster.advance(1)
    job.add("workers", shape(cpu=1))
    assert job.placed == 0

    # The large member fits for the first time, and so starts ahead of the small one, which is the head.
    cluster.manual = True
    cluster.finish(first)
    cluster.manual = False
    cluster.add_nodes(1, cpu=3)
    assert job.placed == 2


def test_earmarks_stop_counting_on_the_end_of_an_application_that_gets_a_waiting_pod(cluster):
    cluster.reconfigure(config(queue("a", max_applications=2, max={"cpu": 3})))
    cluster.add_nodes(1, cpu=8)
    short = cluster.submit(pods(cpu=1).having(queue="a", runs_at_most=100))
    sweep = cluster.submit(pods(cpu=1).having(queue="a", runs_at_most=1000, independent=True))
    cluster.submit(pods(cpu=2).having(queue="a"))
    cluster.advance(1)
    sweep.add(size=shape(cpu=1), runs_at_most=500)
    assert sweep.placed == 1

    short.add(size=shape(cpu=9))
    assert sweep.placed == 2
