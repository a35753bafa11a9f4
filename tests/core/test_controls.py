"""Holds and boosts."""

import pytest

from dibs_core.controls import Action
from dibs_core.decisions import Evict
from dibs_core.lifecycle import controls
from dibs_core.records import Reason, Style
from tests.core.builders import config, gang, gang_of, group, pods, queue
from tests.core.machines.base import run
from tests.core.machines.controls import ControlsMachine
from tests.core.owners import INFERRING, Owner, role

HOLD, BOOST = Action.HOLD, Action.BOOST
either = pytest.mark.parametrize("work", [pods(cpu=2), gang(2, cpu=1)], ids=["pod", "gang"])


def line_up(cluster, *works):
    """The first of the jobs fills the cluster."""
    cluster.add_nodes(1, cpu=2)
    return [cluster.submit(work) for work in (pods(cpu=2), *works)]


@either
def test_held_work_blocks_no_one_and_keeps_its_place(cluster, work):
    running, held, second, third = line_up(cluster, work, work, work)
    cluster.control(held, HOLD, "bad input")
    assert held.wait.reason is Reason.HELD
    assert held.wait.message.startswith("Held since 1970-01-12 13:46 UTC: bad input.")
    cluster.finish(running)
    assert (bool(held.placed), bool(second.placed)) == (False, True)

    cluster.control(held, None)
    cluster.finish(second)
    assert (bool(held.placed), bool(third.placed)) == (True, False)
    story = [line for _, line in cluster.scheduler.views.application(("team", held.name)).story]
    assert story[:2] == ["Held since 1970-01-12 13:46 UTC: bad input.", "Released."]


def test_a_queues_hold_covers_what_comes_later_below_it_and_outlasts_a_restart(cluster):
    cluster.reconfigure(config(queue("org", queue("a")), queue("b")))
    cluster.add_nodes(1, cpu=4)
    cluster.control("root.org", HOLD)
    inside, outside = (cluster.submit(pods(cpu=1).having(queue=path)) for path in ("root.org.a", "root.b"))
    cluster.control(inside, BOOST)
    cluster.restart()
    assert (inside.placed, outside.placed) == (0, 1)
    assert inside.wait.fixes == ("An operator can run: dibs release queue/root.org",)
    cluster.control("root.org", None)
    assert inside.placed == 1


def test_a_hold_never_catches_a_later_application_of_the_same_id(cluster):
    first = cluster.submit(pods(cpu=1), name="nightly")
    cluster.control(first, HOLD)
    cluster.delete(first)
    later = cluster.submit(pods(cpu=1), name="nightly")
    cluster.restart()
    cluster.add_nodes(1, cpu=1)
    assert later.placed == 1
    assert not cluster.scheduler.in_force(cluster.controls["team", "nightly"])


@pytest.mark.parametrize("same_owner", [True, False])
def test_a_hold_stays_with_an_owner_that_restarts_its_gang_under_new_controllers(cluster, same_owner):
    cluster.reconfigure(INFERRING)
    cluster.add_nodes(2, cpu=1)
    job = Owner(cluster, role("w", 2, cpu=1))
    job.make("w", 2)
    cluster.advance(5)
    cluster.control(job, HOLD)
    cluster.delete(job)
    cluster.advance(10)
    if not same_owner:
        job.change(created=cluster.now)
    assert cluster.scheduler.in_force(cluster.controls["team", job.name]) == same_owner
    job.make("w", 2, controller="again")
    cluster.advance(61)
    assert (job.placed, bool(cluster.usage())) == ((0, False) if same_owner else (2, True))


def test_a_running_gang_gets_its_members_but_a_job_not_its_next_pods(cluster):
    cluster.add_nodes(1, cpu=3)
    ganged = cluster.submit(gang(2, present=1, cpu=1))
    cluster.advance(1)
    job = cluster.submit(pods(2, cpu=1).having(independent=True))
    cluster.control("root", HOLD)
    ganged.add("workers")
    cluster.finish(next(pod for pod in job.pods if pod.node))
    assert (ganged.placed, job.placed, job.wait.reason) == (2, 0, Reason.HELD)


def test_a_held_gang_does_not_time_out(cluster):
    running, held = line_up(cluster, gang_of(group("all", 2, cpu=1), style=Style.HARD, timeout=60))
    cluster.control(held, HOLD)
    cluster.advance(600)
    cluster.finish(running)
    cluster.control(held, None)
    assert held.placed == 2


@either
@pytest.mark.parametrize("path", ["root.a", "root.b"])
def test_boosted_work_goes_before_older_work_of_higher_priority(cluster, work, path):
    cluster.reconfigure(config(queue("a"), queue("b")))
    running, older, late = line_up(cluster, work.having(queue="root.a", priority=9), work.having(queue=path))
    cluster.change(running.pods[0], priority=9)
    cluster.control(late, BOOST, "deadline")
    assert "Boosted since" in late.wait.message
    assert f"An operator has boosted team/{late.name}" in older.wait.message
    cluster.finish(running)
    assert (bool(older.placed), bool(late.placed)) == (False, True)


@either
def test_a_released_boost_goes_back_to_its_place_despite_its_promise(cluster, work):
    cluster.add_nodes(1, cpu=2)
    running, older, late = (cluster.submit(work.having(runs_at_most=600)) for _ in range(3))
    cluster.control(late, BOOST)
    assert cluster.scheduler.views.promise().key[1] == late.name
    cluster.control(late, None)
    cluster.finish(running)
    assert (bool(older.placed), bool(late.placed)) == (True, False)


def test_a_boost_neither_passes_a_quota_nor_evicts(cluster):
    cluster.reconfigure(config(queue("a"), queue("small", max={"cpu": 1})))
    running, plain, limited = line_up(
        cluster, *(pods(cpu=2).having(queue=q) for q in ("root.a", "root.small"))
    )
    cluster.control(limited, BOOST)
    cluster.control(plain, BOOST)
    cluster.advance(3600)
    assert running.placed and not any(isinstance(call, Evict) for call in cluster.decided)
    cluster.finish(running)
    cluster.finish(plain)
    assert limited.wait.reason is Reason.QUOTA_EXCEEDED


def test_work_that_a_boost_keeps_from_preempting_is_told_so(cluster):
    cluster.reconfigure(config(properties={"dibs.preemption.priority": "queue"}))
    running, boosted = line_up(cluster, pods(cpu=2))
    cluster.control(boosted, BOOST)
    urgent = cluster.submit(pods(cpu=2).having(priority=9))
    cluster.advance(60)
    assert running.placed and "but that would not make room beside the boosted" in urgent.wait.message


@pytest.mark.parametrize("seed", [seed for seed in range(32) if seed % 4])
def test_promises_hold_while_an_operator_holds_and_boosts(seed):
    assert run(seed, ControlsMachine).done["operate"]


def test_checks_notice_a_core_that_ignores_holds(monkeypatch):
    monkeypatch.setattr(controls, "follow", lambda *_: None)
    with pytest.raises(AssertionError, match="held"):
        [run(seed, ControlsMachine) for seed in range(1, 20)]
