"""Pods that name the application of another user."""

import gc
from dataclasses import replace

import pytest

from dibs_core.config import Acl, Config, Limit, PlacementRule, QueueConfig
from dibs_core.controls import Action
from dibs_core.lifecycle import guests
from dibs_core.queues.quota import Account
from dibs_core.queues.tree import Queue
from dibs_core.records import Reason, User
from tests.core.builders import amounts, config, gang, pods, queue, shape
from tests.core.machines.base import run
from tests.core.machines.tenants import TenantsMachine

SUE, BOB, ROBOT = User("sue"), User("bob"), User("robot")
ONE = shape(cpu=1)


def sent_by(user, **fields):
    return {"user": user, "runs_as": ROBOT.name, "queue": "root.ml", **fields}


def site(*users, bob=None):
    limits = [Limit(users=("bob",), max=amounts(cpu=bob))] if bob is not None else []
    limits.append(Limit(users=("*",), max=amounts(cpu=8)))
    ml = queue("ml", submit_acl=Acl(users=frozenset(users)), limits=tuple(limits))
    anyone = queue("default", submit_acl=Acl(everyone=True))
    return Config(QueueConfig("root", True, (ml, anyone)), (PlacementRule("provided"),))


def used(cluster, user):
    account = cluster.scheduler.views.tree.by_path["root.ml"].limits.get(f"user {user.name}")
    return account.used.get("cpu", 0) // 1000 if account else 0


def start(cluster, queues, work=None):
    cluster.reconfigure(queues)
    cluster.add_nodes(1, cpu=8)
    return cluster.submit((work or pods(cpu=1)).having(**sent_by(SUE)))


def test_a_copied_id_opens_no_queue_until_the_acl_does(cluster):
    job = start(cluster, site("sue"))
    job.add(size=ONE, **sent_by(BOB, controller=None, created=0))
    for _ in range(2):
        assert (job.placed, job.wait.reason) == (1, Reason.QUEUE_REJECTED)
        assert "root.ml is closed to its user bob" in job.wait.message
        assert "id of its own" in job.wait.fixes[0]
        cluster.restart()

    cluster.reconfigure(site("sue", "bob"))
    assert (job.placed, used(cluster, SUE), used(cluster, BOB)) == (2, 1, 1)


def test_a_copied_id_does_not_lead_into_a_queue_that_is_named_after_its_user(cluster):
    job = start(cluster, replace(config(), rules=(PlacementRule("user", create=True),)))
    job.add(size=ONE, **sent_by(BOB))
    assert job.wait.reason is Reason.QUEUE_REJECTED

    cluster.finish(job.pods[0])
    assert cluster.usage("root.bob")["cpu"] == 1000


def test_a_refused_pod_declares_no_gang_for_its_host(cluster):
    job = start(cluster, site("sue"))
    job.add("workers", ONE, **sent_by(BOB, gang=gang(4, cpu=1).spec))
    cluster.advance(5)
    assert (job.placeholders, used(cluster, SUE)) == ([], 1)


def test_a_guest_waits_for_its_own_limit_and_pays_its_own_bill(cluster):
    job = start(cluster, site("sue", "bob", bob=2))
    copies = [job.add(size=ONE, **sent_by(BOB)) for _ in range(3)]
    job.add(size=ONE)
    cluster.restart()
    assert (used(cluster, SUE), used(cluster, BOB)) == (2, 2)
    assert job.wait.reason is Reason.QUOTA_EXCEEDED and "user bob" in job.wait.message

    cluster.advance(100)
    assert {tab.payer.user: tab.pods for tab in cluster.scheduler.history.usage._tabs.values()} == {
        "sue": 2,
        "bob": 2,
    }
    cluster.finish(copies[0])
    assert job.placed == 4
    cluster.finish(job)
    assert used(cluster, SUE) == used(cluster, BOB) == 0


@pytest.mark.parametrize("limit", [0, 1])
def test_a_guest_takes_a_slot_only_within_its_own_limit(cluster, limit):
    job = start(cluster, site("sue", "bob", bob=limit), gang(2, present=1, cpu=1))
    cluster.advance(1)
    assert used(cluster, SUE) == 2
    job.add("workers", **sent_by(BOB))
    assert (job.placed, used(cluster, SUE), used(cluster, BOB)) == (1 + limit, 1, limit)


@pytest.mark.parametrize(("limit", "placed"), [(1, 0), (3, 3)])
def test_a_gang_of_two_users_starts_whole_or_not_at_all(cluster, limit, placed):
    cluster.reconfigure(site("sue", "bob", bob=limit))
    job = cluster.submit(gang(3, present=1, cpu=1).having(**sent_by(SUE)))
    job.add("workers", **sent_by(BOB))
    job.add("workers", **sent_by(BOB))
    cluster.add_nodes(1, cpu=8)
    assert (job.placed, used(cluster, BOB)) == (placed, 2 * bool(placed))


@pytest.mark.parametrize(
    ("made", "acts_for_sue"),
    [
        (lambda driver: {"controller": driver.uid}, True),
        (lambda driver: {"controller": driver.controller}, True),
        (lambda driver: {"controller": "launcher", "origin": driver.origin}, True),
        (lambda _: {"controller": "submitter", "role": "job", "group": "submitter", "origin": "other"}, True),
        (lambda _: {"controller": None, "runs_as": "any"}, True),
        (lambda _: {"controller": "workflow", "origin": "other"}, False),
        (lambda _: {"controller": None}, False),
        (lambda driver: sent_by(BOB, controller=driver.uid), False),
    ],
    ids=[
        "executor",
        "sibling",
        "launcher",
        "submitter",
        "sent by the driver",
        "workflow",
        "bare",
        "false owner",
    ],
)
def test_what_programs_make_for_a_user_is_that_users(cluster, made, acts_for_sue):
    job = start(cluster, site("sue"), pods(cpu=1).having(origin="train"))
    job.add(size=ONE, **{"user": ROBOT, "runs_as": ""} | made(job.pods[0]))
    cluster.advance(1)
    assert job.placed == used(cluster, SUE) == 1 + acts_for_sue


@pytest.mark.parametrize(
    "fields",
    [{"controller": None}, {"controller": "own"}, {"controller": "own", "finite": False}],
    ids=["bare", "of a Job", "of a Job of the class service"],
)
def test_a_guest_does_not_pass_the_hold_of_a_queue(cluster, fields):
    job = start(cluster, site("sue", "bob"))
    cluster.control("root.ml", Action.HOLD)
    job.add(size=ONE, **sent_by(BOB, **fields))
    assert job.wait.reason is Reason.HELD


def test_users_and_queues_that_have_gone_leave_no_accounts(cluster):
    def alive():
        gc.collect()
        return sum(isinstance(each, Account | Queue) for each in gc.get_objects())

    people = replace(queue("people", limits=(Limit(users=("*",), max=amounts(cpu=1)),)), parent=True)
    rule = PlacementRule("user", create=True, parent=PlacementRule("fixed", "root.people"))
    cluster.reconfigure(replace(config(people), rules=(rule,)))
    cluster.add_nodes(1, cpu=1)
    cluster.scheduler._ctx.registry.ended = type(cluster.scheduler._ctx.registry.ended)(maxlen=5)

    def come_and_go(names):
        for name in names:
            cluster.delete(cluster.submit(pods(cpu=1).having(user=f"user{name}")))
            cluster.advance(11)
        return alive()

    assert come_and_go(range(10)) >= come_and_go(range(10, 200))
    assert not cluster.scheduler.views.tree.by_path["root.people"].limits


@pytest.mark.parametrize("seed", [seed for seed in range(12) if seed % 4])
def test_promises_hold_while_tenants_copy_and_change_ids(seed):
    assert run(seed, TenantsMachine).done["copy_id"]


def test_checks_notice_a_core_that_charges_guests_to_their_host(monkeypatch):
    monkeypatch.setattr(guests, "follow", lambda *_: None)
    with pytest.raises(AssertionError, match="exceeds a quota"):
        [run(seed, TenantsMachine) for seed in range(1, 60)]
