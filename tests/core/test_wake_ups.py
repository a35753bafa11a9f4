"""Work that can start does, without waiting for some other change."""

import pytest

from dibs_core.backlog.backlog import Backlog
from dibs_core.backlog.waits import Waits
from dibs_core.lifecycle.timers import Chore, Timers
from tests.core import quiet
from tests.core.builders import pods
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
