"""A control follows what it was put on, and a running pod stays where it is charged."""

from dataclasses import replace

import pytest

from dibs_core import facts
from dibs_core.controls import Action
from dibs_core.records import NO_CHECKPOINT, Reason
from tests.core.builders import config, gang, pods, queue, shape

HOLD, BOOST = Action.HOLD, Action.BOOST


def is_held(cluster, pod):
    wait = cluster.scheduler.explain(pod.uid, cluster.now)
    return wait is not None and wait.reason is Reason.HELD


@pytest.mark.parametrize(
    "change",
    [
        {"application": "other"},
        {"application": "other", "controller": None},
        {"application": "other", "queue": "root.b"},
        {"placeholder": True, "group": "workers"},
    ],
    ids=["id", "owner", "queue", "placeholder"],
)
@pytest.mark.parametrize("order", [list.reverse, lambda _: None], ids=["controls first", "pods first"])
def test_relabelling_lifts_no_hold_even_across_a_restart(cluster, change, order):
    cluster.reconfigure(config(queue("b")))
    job = cluster.submit(pods(cpu=1))
    (pod,) = job.pods
    cluster.control(job, HOLD)
    cluster.add_nodes(1, cpu=1)

    cluster.change(pod, **change)
    assert is_held(cluster, pod)
    cluster.restart(order)
    assert is_held(cluster, pod)
    assert cluster.scheduler.in_force(cluster.controls["team", job.name])

    cluster.control(job, None)
    if "application" in change:
        assert cluster.pods[pod.uid].node and cluster.pods[pod.uid].checkpoint == NO_CHECKPOINT
        assert cluster.scheduler.views.application(("team", "other")).running


def test_a_hold_finds_a_pod_that_was_relabelled_while_no_dibs_ran(cluster):
    job = cluster.submit(pods(cpu=1))
    (pod,) = job.pods
    cluster.control(job, HOLD)
    key = "team", job.name
    cluster.controls[key] = replace(cluster.controls[key], uids=frozenset([pod.uid]))
    cluster.pods[pod.uid] = replace(pod, application="other", controller=None)
    cluster.restart()
    cluster.add_nodes(1, cpu=1)
    assert is_held(cluster, pod)

    cluster.tell(facts.ControlsChanged(()))
    assert cluster.pods[pod.uid].node


def test_the_next_pod_of_a_held_job_does_not_start_by_dropping_its_owner(cluster):
    cluster.add_nodes(1, cpu=1)
    job = cluster.submit(pods(2, cpu=1).having(independent=True))
    cluster.control(job, HOLD)
    cluster.add_nodes(1, cpu=1)
    cluster.change(job.pending[0], controller=None, independent=False)
    cluster.restart()
    assert job.wait.reason is Reason.HELD


def test_a_running_pod_does_not_move_to_the_application_that_it_names_at_a_restart(cluster):
    cluster.reconfigure(config(queue("a"), queue("b")))
    cluster.add_nodes(1, cpu=3)
    host = cluster.submit(pods(cpu=1).having(queue="root.a"))
    cluster.advance(1)
    job = cluster.submit(pods(cpu=2).having(queue="root.b"))
    cluster.change(job.pods[0], application=host.name)
    cluster.restart()
    assert (cluster.usage("root.a")["cpu"], cluster.usage("root.b")["cpu"]) == (1000, 2000)


@pytest.mark.parametrize(
    ("made", "joins"),
    [
        (lambda job: {}, True),
        (lambda job: {"controller": "launcher", "origin": "train"}, True),
        (lambda job: {"controller": job.pods[0].uid}, True),
        (lambda job: {"controller": None, "origin": ""}, False),
        (lambda job: {"controller": "another", "origin": "another"}, False),
    ],
    ids=["sibling", "launcher", "executor", "bare", "another job"],
)
def test_a_later_pod_joins_a_boost_only_if_the_boosted_owner_made_it(cluster, made, joins):
    cluster.add_nodes(1, cpu=3)
    running, older = cluster.submit(pods(cpu=3)), cluster.submit(pods(cpu=2))
    cluster.advance(1)
    boosted = cluster.submit(pods(cpu=1).having(origin="train"))
    cluster.control(boosted, BOOST)
    cluster.advance(1)
    boosted.add(size=shape(cpu=2), **made(boosted))
    cluster.restart()

    cluster.finish(running)
    assert (boosted.placed, older.placed) == ((2, 0) if joins else (1, 1))


def test_a_later_pod_cannot_make_a_large_gang_of_a_boosted_application(cluster):
    cluster.add_nodes(1, cpu=3)
    running, older = cluster.submit(pods(cpu=3)), cluster.submit(pods(cpu=3))
    cluster.advance(1)
    boosted = cluster.submit(pods(cpu=1))
    cluster.control(boosted, BOOST)
    boosted.add("workers", shape(cpu=1), controller=None, gang=gang(3, cpu=1).spec)
    cluster.advance(1)
    cluster.finish(running)
    assert older.placed == 1


def test_a_running_pod_that_names_another_queue_and_hides_its_own_stays_in_it(cluster):
    cluster.reconfigure(config(queue("a"), queue("b")))
    cluster.add_nodes(1, cpu=1)
    job = cluster.submit(pods(cpu=1).having(queue="root.a"))
    cluster.change(job.pods[0], queue="root.b", admitted_to="")
    cluster.restart()
    assert cluster.usage("root.a")["cpu"] == 1000
