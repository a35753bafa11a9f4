"""Every legal move is taken: the rare ones by a scenario each, since seeds drift, and the rest by seeds."""

from itertools import takewhile

import pytest

from dibs_core.model import states
from dibs_core.model.states import Backing, SlotState, Stage
from dibs_core.records import Outcome
from tests.core.builders import config, gang, queue, shape
from tests.core.machines.base import run


@pytest.fixture
def taken(monkeypatch):
    """Moves by their kind of state, since states of two kinds may have one name."""
    moves = set()

    def moved(table, old, new, app, real=states.moved):
        moves.add((type(old), old, new))
        return real(table, old, new, app)

    monkeypatch.setattr(states, "moved", moved)
    return moves


def reserving(cluster):
    """Its one placeholder has been asked for, and does not show up."""
    cluster.add_nodes(2, cpu=1)
    cluster.slow_placeholders = True
    job = cluster.submit(gang(2, present=1, cpu=1))
    cluster.advance(5)
    assert (job.placed, job.held) == (0, 0)
    return job


def overdue(cluster):
    job = reserving(cluster)
    cluster.advance(40)
    assert (job.placed, job.held) == (1, 0)
    cluster.slow_placeholders = False
    return job


def placeholder_comes_late(cluster):
    job = overdue(cluster)
    cluster.settle()
    assert job.held == 1


def placeholder_is_refused_late(cluster):
    job = overdue(cluster)
    cluster.refuse_placeholders = "forbidden"
    cluster.settle()
    job.add("workers")
    assert job.placed == 2


def member_comes_before_its_late_placeholder(cluster):
    job = overdue(cluster)
    job.add("workers")
    assert (job.placed, job.placeholders) == (2, [])


def member_turns_up_bound(cluster):
    job = reserving(cluster)
    job.add("workers", node=max(cluster.nodes), admitted_at=cluster.now, started=cluster.now)
    assert job.placed == 2


def node_is_lost_before_the_barrier_opens(cluster):
    cluster.add_nodes(3, cpu=1)
    cluster.slow_placeholders = True
    cluster.allow("team", cpu=3)
    job = cluster.submit(gang(3, present=1, cpu=1))
    cluster.advance(5)
    cluster.lose_node(min(cluster.nodes))
    assert cluster.usage() == {}
    assert job.placed == 0


def lost_member_is_never_replaced(cluster):
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(2, cpu=1))
    cluster.finish(job.pods[0], outcome=Outcome.FAILED)
    cluster.advance(3600)
    assert cluster.usage()["cpu"] == 1000
    return job


def unlike_pod_takes_a_forfeited_slot(cluster):
    cluster.reconfigure(config(properties={"dibs.gang.mismatch": "release"}))
    job = lost_member_is_never_replaced(cluster)
    job.add("workers", shape(cpu="500m"))
    assert job.placed == 2


def replacement_comes_after_the_room_is_gone(cluster):
    job = lost_member_is_never_replaced(cluster)
    job.add("workers")
    assert job.placed == 2


def replacement_is_unlike_the_lost_member(cluster):
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(2, cpu=1))
    cluster.finish(job.pods[0], outcome=Outcome.FAILED)
    cluster.reconfigure(config(properties={"dibs.gang.mismatch": "release"}))
    job.add("workers", shape(cpu="500m"))
    assert job.placed == 2


def recovering(cluster):
    """It lost a member before the start, and its ask for that slot has yet to be tried."""
    cluster.add_nodes(2, cpu=1)
    job = cluster.submit(gang(2, cpu=1).having(queue="a"))
    cluster.manual = True
    cluster.delete(job.pods[0])
    cluster.restart()
    app = cluster.scheduler._ctx.registry.apps["team", job.name]
    for _ in range(20):
        if not (app.gang and app.gang.running):
            cluster.decide(budget=1)
    assert app.gang.stage is Stage.RECOVERING
    return job


def last_member_is_lost_during_recovery(cluster):
    job = recovering(cluster)
    (last,) = job.pods
    job.add("workers")
    cluster.delete(last)
    cluster.manual = False
    cluster.advance(5)
    assert job.placed + job.held == 2


def gang_is_preempted_during_recovery(cluster):
    """Both gangs are short at the start, and the one with the guarantee is mended first."""
    cluster.reconfigure(config(queue("a", guaranteed={"cpu": 2}), queue("b")))
    cluster.add_nodes(5, cpu=1)
    owner = cluster.submit(gang(2, cpu=1).having(queue="a"))
    borrower = cluster.submit(gang(3, cpu=1).having(queue="b"))
    cluster.manual = True
    for node in (owner.nodes[0], *borrower.nodes[:2]):
        cluster.lose_node(node)
    owner.add("workers")
    cluster.now += 60
    cluster.manual = False
    cluster.restart()
    cluster.advance(60)
    assert (owner.placed, borrower.placed) == (2, 0)


RARE = {
    (Stage.RECOVERING, Stage.EVICTED): gang_is_preempted_during_recovery,
    (Stage.RESERVING, Stage.RECOVERING): member_turns_up_bound,
    (Stage.RESERVING, Stage.WAITING): node_is_lost_before_the_barrier_opens,
    (Stage.RECOVERING, Stage.WAITING): last_member_is_lost_during_recovery,
    (SlotState.REPLACING, SlotState.EXPIRED): replacement_is_unlike_the_lost_member,
    (SlotState.REPLACING, SlotState.FORFEITED): lost_member_is_never_replaced,
    (SlotState.FORFEITED, SlotState.HELD): replacement_comes_after_the_room_is_gone,
    (SlotState.FORFEITED, SlotState.EXPIRED): unlike_pod_takes_a_forfeited_slot,
    (Backing.REQUESTED, Backing.OVERDUE): overdue,
    (Backing.OVERDUE, Backing.PRESENT): placeholder_comes_late,
    (Backing.OVERDUE, Backing.SKIPPED): placeholder_is_refused_late,
    (Backing.OVERDUE, Backing.NONE): member_comes_before_its_late_placeholder,
    (Backing.SKIPPED, Backing.NONE): node_is_lost_before_the_barrier_opens,
}


@pytest.mark.parametrize(("old", "new"), RARE)
def test_scenario_takes_its_rare_move(cluster, taken, old, new):
    RARE[old, new](cluster)
    assert (type(old), old, new) in taken


def test_simulation_takes_every_other_legal_move(taken):
    tables = (states.GANG_MOVES, states.SLOT_MOVES, states.PLACEHOLDER_MOVES, states.ASK_MOVES)
    legal = {(type(old), old, new) for table in tables for old in table for new in table[old]}
    common = legal - {(type(old), old, new) for old, new in RARE}
    for seed in takewhile(lambda _: common - taken, range(3, 400, 4)):
        run(seed)
    assert not common - taken
