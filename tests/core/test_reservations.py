from dataclasses import replace

import pytest

from dibs_core.decisions import Evict, NodeWarning
from dibs_core.records import Window
from tests.core.builders import Needs, config, gang, pods, queue

HOUR, DAY = 3600, 86_400


def reserve(cluster, nodes, start, hours=2, path="root.ml"):
    window = Window(cluster.now + start, cluster.now + start + hours * HOUR, path, len(nodes))
    for node in nodes:
        cluster.change_node(node, reservations=(*cluster.nodes[node].reservations, window))
    return window


def evicted(cluster):
    calls = (call for call in cluster.decided if isinstance(call, Evict))
    return [(pod.node, call.reason) for call in calls for victims in call.victims for pod in victims]


@pytest.fixture(autouse=True)
def queues(cluster):
    shields = {"preemption.policy": "disabled", "dibs.preemption.minruntime": "1000h"}
    web = queue("web", guaranteed={"cpu": 100}, properties=shields)
    cluster.reconfigure(config(queue("ml", queue("a"), queue("b", max={"cpu": 1})), queue("mlops"), web))


def ours(work, **fields):
    return work.having(queue="root.ml.a", **fields)


def theirs(work, **fields):
    return work.having(queue="root.mlops", **fields)


def test_short_work_fills_the_nodes_until_the_start_and_then_only_their_queue_enters(cluster):
    cluster.add_nodes(2, cpu=1)
    reserve(cluster, list(cluster.nodes), HOUR)
    long, short = (cluster.submit(theirs(pods(2, cpu=1), runs_at_most=t)) for t in (2 * HOUR, 600))
    assert (long.placed, short.placed) == (0, 2)
    assert "2 are reserved for root.ml while it would still run" in long.wait.message
    assert "estimated to start" in long.wait.message and "when the reservation of" in long.wait.message

    cluster.advance(HOUR)
    late = cluster.submit(theirs(pods(cpu=1), runs_at_most=1))
    assert late.wait.reason == "Unschedulable" and "An autoscaler adds none" in late.wait.fixes[-1]
    own = cluster.submit(ours(gang(2, cpu=1), finite=False))
    assert (own.placed, late.placed, evicted(cluster)) == (2, 0, [])
    cluster.finish(own)
    assert not long.placed
    cluster.advance(2 * HOUR)
    assert long.placed == 2


@pytest.mark.parametrize("restart", [False, True])
def test_what_overruns_goes_only_when_its_room_is_needed_whatever_protects_it(cluster, restart):
    nodes = cluster.add_nodes(4, cpu=1)
    reserve(cluster, nodes[:3], 2 * DAY)
    web = cluster.submit(pods(4, cpu=1).having(queue="root.web", finite=False, priority=1000))
    cluster.advance(2 * DAY + 60)
    assert (web.placed, evicted(cluster)) == (4, [])
    if restart:
        cluster.restart()

    too_large = cluster.submit(ours(gang(4, cpu=1)))
    cluster.advance(120)
    assert evicted(cluster) == [] and "would not make room" in too_large.wait.message
    own = cluster.submit(ours(gang(2, cpu=1)))
    assert "expects to evict pods of" in own.wait.message
    cluster.advance(120)
    assert sorted(evicted(cluster)) == [(node, "PreemptedByReservation") for node in sorted(own.nodes)]
    assert own.placed == 2 and set(own.nodes) < set(nodes[:3])


@pytest.mark.parametrize("work", [gang(3, cpu=1), pods(3, cpu=1)])
@pytest.mark.parametrize("lasting", [{"finite": False}, {"runs_at_most": 30 * DAY}])
def test_work_that_waits_for_its_reservation_is_told_so_and_starts_on_time(cluster, work, lasting):
    nodes = cluster.add_nodes(3, cpu=1)
    cluster.submit(theirs(gang(3, cpu=1), **lasting))
    window = reserve(cluster, nodes, DAY)
    own = cluster.submit(ours(work))
    assert "has 3 nodes reserved from" in own.wait.message
    assert "when its reservation has begun" in own.wait.message
    assert cluster.scheduler.views.start(own.pods[0].uid, cluster.now).time == window.start + 30
    cluster.advance(DAY - 1)
    assert evicted(cluster) == []
    cluster.advance(32)
    assert own.placed == 3


def test_reservation_that_is_made_while_its_work_waits_behind_others_starts_it(cluster):
    nodes = cluster.add_nodes(2, cpu=1)
    cluster.submit(theirs(pods(cpu=1), runs_at_most=HOUR))
    head = cluster.submit(theirs(gang(2, cpu=1), runs_at_most=HOUR))
    own = cluster.submit(ours(pods(cpu=1)))
    assert "starts by" in head.wait.message and not own.placed
    reserve(cluster, nodes, 0)
    assert own.placed and "starts by" not in head.wait.message


def test_queue_fills_its_own_nodes_first(cluster):
    nodes = cluster.add_nodes(5, cpu=1)
    reserve(cluster, nodes[2:4], 0)
    assert sorted(cluster.submit(ours(gang(2, cpu=1))).nodes) == nodes[2:4]
    assert cluster.submit(ours(pods(cpu=1))).placed


def test_quotas_budgets_and_maintenance_hold_within_a_reservation(cluster):
    nodes = cluster.add_nodes(3, cpu=1)
    cluster.allowed_evictions["kept"] = 0
    cluster.submit(theirs(pods(2, cpu=1), finite=False, traits=Needs(budget="kept")))
    reserve(cluster, nodes, 0)
    cluster.change_node(nodes[2], window=Window(cluster.now, cluster.now + HOUR))
    over = cluster.submit(gang(2, cpu=1).having(queue="root.ml.b"))
    own = cluster.submit(ours(pods(cpu=1)))
    cluster.advance(600)
    assert (evicted(cluster), over.wait.reason, own.placed) == ([], "QuotaExceeded", 0)
    assert "protects" in own.wait.message and "1 is under maintenance" in own.wait.message


def test_nothing_is_evicted_where_preemption_is_off(cluster):
    cluster.reconfigure(replace(cluster.config, preemption=False))
    nodes = cluster.add_nodes(1, cpu=1)
    cluster.submit(theirs(pods(cpu=1), finite=False))
    reserve(cluster, nodes, 0)
    own = cluster.submit(ours(pods(cpu=1)))
    cluster.advance(600)
    assert evicted(cluster) == [] and "preemption is disabled" in own.wait.message


def test_one_node_serves_two_queues_in_turn(cluster):
    nodes = cluster.add_nodes(1, cpu=1)
    reserve(cluster, nodes, 0, hours=48)
    reserve(cluster, nodes, 2 * DAY, path="root.mlops")
    first, second = cluster.submit(ours(pods(cpu=1), finite=False)), cluster.submit(theirs(pods(cpu=1)))
    assert (first.placed, second.placed) == (1, 0)
    cluster.advance(2 * DAY + 31)
    assert second.placed


def test_lost_node_is_reported_and_is_still_missed_after_a_restart(cluster):
    nodes = cluster.add_nodes(2, cpu=1)
    window = reserve(cluster, nodes, HOUR)
    cluster.lose_node(nodes[0])
    warnings = [call.reason for call in cluster.decided if isinstance(call, NodeWarning)]
    assert warnings == ["ReservedNodeLost"]
    cluster.restart()
    assert cluster.scheduler.views.reserved(window) == (1, 2)
    assert "of which 1 is lost" in cluster.submit(ours(gang(2, cpu=1))).wait.message
