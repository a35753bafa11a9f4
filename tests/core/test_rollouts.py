"""The newest template decides a Deployment's or a StatefulSet's gang and queue."""

from dataclasses import replace

import pytest

from dibs_core.config import Acl, Limit, PlacementRule
from dibs_core.controls import Action
from dibs_core.lifecycle import rollouts
from dibs_core.records import Problem, Reason, Source
from tests.core import promises
from tests.core.builders import config, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.deployments import Deployment, StatefulSet
from tests.core.machines.base import run
from tests.core.machines.rollouts import RolloutsMachine

ONE, HUGE = shape(cpu=1), shape(cpu=64)
INVALID = Problem(Reason.INVALID_TASK_GROUPS, "Annotation dibs/min-member is invalid.")
GANGS = [{"source": Source.ALL}, {"source": Source.MIN_MEMBER, "count": 3}]
DECLARED = {"source": Source.TASK_GROUPS, "count": 3}

kinds = pytest.mark.parametrize("kind", [Deployment, StatefulSet])
restarts = pytest.mark.parametrize("restarts", [False, True])


def cluster_of(places, **b):
    """Only root.closed is closed, and no rule takes the pods that it refuses."""
    everyone = {"submit_acl": Acl(everyone=True)}
    queues = config(
        queue("a", **everyone),
        queue("b", **everyone, **b),
        queue("tiny", max={"cpu": 1}, **everyone),
        queue("owed", guaranteed={"cpu": 8}, properties={"preemption.delay": "1s"}, **everyone),
        queue("closed"),
    )
    root = replace(queues.root, submit_acl=Acl())
    cluster = Cluster(replace(queues, root=root, rules=(PlacementRule("provided"),)))
    cluster.add_nodes(places, cpu=1)
    return cluster


def running(kind, cluster, **template):
    web = kind(cluster, 3, ONE, queue="root.a", **template)
    web.roll()
    assert web.queues == ["root.a"] * 3
    return web


def charged(cluster):
    return [cluster.usage(path).get("cpu", 0) // 1000 for path in ("root.a", "root.b")]


def ends_clean(cluster, web):
    cluster.delete(web)
    cluster.describe(web.name, None)
    cluster.advance(100)
    assert promises.remembered(cluster.scheduler) == []


@kinds
@restarts
@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ({"size": HUGE}, {"size": ONE}),
        ({"size": HUGE, **DECLARED}, {"size": ONE}),
        ({"source": Source.MIN_MEMBER, "count": 30}, {"count": 3}),
        ({"source": Source.TASK_GROUPS, "count": 30}, {"source": Source.ALL, "count": 0}),
        ({"problem": INVALID}, {"problem": None}),
        ({"topology": "rack"}, {"topology": None}),
        ({"queue": "root.tiny"}, {"queue": "root.b"}),
        ({"queue": "root.closed"}, {"queue": "root.b"}),
    ],
)
def test_a_waiting_gang_that_is_corrected_runs(kind, restarts, wrong, right):
    cluster = cluster_of(4)
    web = kind(cluster, 3, **{"size": ONE, "queue": "root.b"} | wrong)
    web.roll()
    assert web.placed == 0

    def is_whole():
        if restarts:
            cluster.restart()
            cluster.advance(6)
        assert web.placed + web.held not in (1, 2)

    web.apply(**right)
    web.roll(is_whole)
    assert (web.queues, web.old, web.placeholders) == (["root.b"] * 3, [], [])
    assert cluster.notices("SettingIgnored") == []
    ends_clean(cluster, web)


def test_a_corrected_gang_still_waits_for_room_for_all_and_its_old_pods_say_why():
    cluster = cluster_of(2)
    web = Deployment(cluster, 3, HUGE, queue="root.a")
    web.apply(size=ONE)
    web.roll()
    reasons = [cluster.scheduler.explain(pod.uid, cluster.now).reason for pod in (*web.old, *web.new)]
    assert reasons == [Reason.SUPERSEDED] * 3 + [Reason.UNSCHEDULABLE]
    assert web.placed + web.held == 0


def test_undoing_a_correction_brings_the_old_pods_back():
    cluster = cluster_of(2)
    web = Deployment(cluster, 3, ONE, queue="root.a")
    web.apply(size=HUGE, queue="root.b")
    web.roll()
    cluster.add_nodes(1, cpu=1)
    assert web.placed == 0

    web.undo()
    web.roll()
    assert (web.queues, web.old) == (["root.a"] * 3, [])


def test_waiting_pods_that_differ_only_in_their_image_start_with_the_gang():
    cluster = cluster_of(2)
    web = Deployment(cluster, 3, ONE, queue="root.a")
    web.apply(image=1)
    web.roll()
    cluster.add_nodes(1, cpu=1)
    assert web.placed == 3


@kinds
@restarts
@pytest.mark.parametrize("gang", [*GANGS, DECLARED, {"source": None}])
def test_a_rollout_moves_a_running_gang_to_another_queue_pod_by_pod(kind, restarts, gang):
    cluster = cluster_of(3 if kind is StatefulSet else 4)
    web, seen = running(kind, cluster, **gang), set()

    def look():
        if restarts:
            cluster.restart(list.reverse)
            cluster.advance(1)
        a, b = charged(cluster)
        assert (a - web.held, b) == (len(web.old), len(web.new)) or (a, b - web.held) == (0, len(web.new))
        seen.add(b)

    web.apply(queue="root.b")
    web.roll(look)
    assert (web.queues, charged(cluster)) == (["root.b"] * 3, [0, 3])
    assert seen >= {1, 2, 3}
    assert cluster.notices("SettingIgnored") == cluster.notices("UndeclaredTaskGroup") == []

    cluster.delete(web.pods[0])
    cluster.advance(1)
    assert web.held == (gang["source"] is not None), "it is a gang again"
    ends_clean(cluster, web)


@pytest.mark.parametrize(("guaranteed", "left"), [("root.a", 0), ("root.b", 3)])
def test_a_gang_that_has_moved_is_preempted_as_its_new_queues(guaranteed, left):
    cluster = cluster_of(4)
    queues = cluster.config
    children = [
        replace(each, guaranteed={"cpu": 3000}) if f"root.{each.name}" == guaranteed else each
        for each in queues.root.children
    ]
    cluster.reconfigure(replace(queues, root=replace(queues.root, children=tuple(children))))
    web = running(Deployment, cluster)
    web.apply(queue="root.b")
    web.roll()
    cluster.submit(pods(2, cpu=1).having(queue="root.owed"))
    cluster.advance(60)
    assert web.placed == left


@restarts
@pytest.mark.parametrize(
    ("to", "moved", "reason"),
    [("root.tiny", 1, Reason.QUOTA_EXCEEDED), ("root.closed", 0, Reason.QUEUE_REJECTED)],
)
def test_a_move_stops_at_a_quota_or_an_acl_and_can_be_undone(restarts, to, moved, reason):
    cluster = cluster_of(6)
    web = running(Deployment, cluster)
    web.apply(queue=to)
    web.roll()
    if restarts:
        cluster.restart()
    assert web.queues == ["root.a"] * (3 - moved) + [to] * moved
    assert web.wait.reason is reason

    cluster.delete(web.old[0])
    web.make(web.previous)
    cluster.advance(1)
    assert web.queues == ["root.a"] * (3 - moved) + [to] * moved, "the old template mends its loss"

    web.undo()
    web.roll(cluster.restart if restarts else lambda: None)
    assert (web.queues, web.old, charged(cluster)) == (["root.a"] * 3, [], [3, 0])
    ends_clean(cluster, web)


@pytest.mark.parametrize("order", [list.reverse, lambda facts: None])
def test_an_old_pod_that_is_terminating_at_a_restart_stays_charged_to_its_old_queue(order):
    cluster = cluster_of(6)
    web = running(Deployment, cluster)
    web.apply(queue="root.b")
    for _ in range(3):
        web.make()
    cluster.terminate(*web.old)
    cluster.restart(order)
    assert charged(cluster) == [3, 3]


def test_an_old_pod_that_terminates_while_a_start_lists_stays_charged_to_its_old_queue():
    cluster = cluster_of(6)
    web = running(Deployment, cluster)
    web.apply(queue="root.b")
    for _ in range(3):
        web.make()
    cluster.manual = True
    cluster.restart()
    cluster.terminate(*web.old)
    cluster.settle()
    assert charged(cluster) == [3, 3]


def test_a_gang_that_loses_all_in_the_middle_of_a_move_starts_whole_in_the_new_queue():
    cluster = cluster_of(4, max={"cpu": 2})
    web = running(Deployment, cluster)
    web.apply(queue="root.b")
    web.roll()
    lost = [pod for pod in web.pods if pod.node]
    cluster.manual = True
    cluster.delete(*lost)
    for template in (web.previous, web.template, web.template):
        web.make(template)
    cluster.advance(10)
    assert (web.placed, web.held) == (0, 0)


@kinds
@restarts
def test_a_held_gang_does_not_get_away_by_a_move(kind, restarts):
    cluster = cluster_of(4)
    web = running(kind, cluster)
    controller, web.controller = web.controller, web.pods[0].controller
    cluster.control(web, Action.HOLD)
    web.controller = controller
    web.apply(queue="root.b")
    web.roll(cluster.restart if restarts else lambda: None)
    assert web.wait.reason is Reason.HELD

    cluster.control(web, None)
    web.roll()
    assert web.queues == ["root.b"] * 3


@restarts
@pytest.mark.parametrize("started", [False, True])
def test_a_move_by_another_user_counts_against_that_users_limit(restarts, started):
    cluster = cluster_of(4, limits=(Limit(users=("ann",), max={"cpu": 2000}),))
    web = running(Deployment, cluster) if started else Deployment(cluster, 3, HUGE, queue="root.a")
    web.apply(queue="root.b", user="ann", size=ONE)
    web.roll(cluster.restart if restarts else lambda: None)
    assert web.queues == ["root.a", "root.b", "root.b"] * started
    assert cluster.scheduler.explain(web.new[-1].uid, cluster.now).reason is Reason.QUOTA_EXCEEDED


@pytest.mark.parametrize(
    ("kind", "restarts"), [(Deployment, False), (Deployment, True), (StatefulSet, False)]
)
def test_a_rollout_that_changes_only_the_service_account_counts_against_its_limit(restarts, kind):
    cluster = cluster_of(4, limits=(Limit(users=("ann",), max={"cpu": 2000}),))
    web = kind(cluster, 3, ONE, queue="root.b")
    web.work.fields |= {"runs_as": "", "origin": web.name}
    web.apply(image=1)
    web.roll()
    web.apply(user="ann")
    web.roll(cluster.restart if restarts else lambda: None)
    cluster.advance(1)
    assert sum(bool(pod.node) for pod in web.new) == 2
    assert web.wait.reason is Reason.QUOTA_EXCEEDED


def test_a_running_deployment_is_given_a_gang_on_one_spare_place():
    cluster = cluster_of(4)
    web = running(Deployment, cluster, source=None)
    old = web.pods
    cluster.delete(*old)
    for pod in old:
        cluster.put(replace(pod, application="web-hash0~abc123"))
    web.apply(source=Source.ALL)
    for placed, pod in enumerate(old, 1):
        web.make()
        cluster.advance(1)
        assert (web.placed, web.held) == (placed, 0)
        cluster.delete(pod)

    cluster.delete(web.pods[0])
    cluster.advance(1)
    assert web.held == 1


def test_a_queue_that_has_been_closed_still_takes_the_rollout_of_what_runs_in_it():
    cluster = cluster_of(4)
    web = running(Deployment, cluster)
    root = cluster.config.root
    cluster.reconfigure(replace(cluster.config, root=replace(root, children=root.children[1:])))
    web.apply(image=1)
    web.roll()
    assert (web.queues, web.old) == (["root.a"] * 3, [])


@pytest.mark.parametrize("seed", range(12))
def test_promises_hold_while_services_are_corrected_moved_and_undone(seed):
    assert run(seed, RolloutsMachine).done["apply"]


def test_checks_notice_a_core_that_ignores_rollouts(monkeypatch):
    monkeypatch.setattr(rollouts, "review", lambda ctx, owner: 1)
    with pytest.raises(AssertionError, match=r"another queue|is stuck|exceeds a quota"):
        [run(seed, RolloutsMachine) for seed in range(12)]
