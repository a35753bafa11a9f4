"""A gang that loses a member is made whole, or gives its room back."""

import pytest

from dibs_core.decisions import Evict
from dibs_core.records import NodeCondition, Reason, Source
from tests.core.builders import Needs, config, gang, pods, queue, shape
from tests.core.owners import Owner, role

FRAGILE = {"fragility": "It has no policy.", "retries": 0}
DOWN = {"taints": "unreachable", "conditions": (NodeCondition("Ready", "Unknown", "", ""),)}


def job(cluster, size, leaf="", topology=None, fields=None, retries=None, **said):
    """A Job with dibs/min-member, whose pods each take a node of 1 CPU."""
    said = {"lockstep": True, "wanted": size, "remaining": True, "started": cluster.now} | said
    fields = {"queue": leaf, **(fields or {})}
    owner = Owner(
        cluster, role("w", size, cpu=1), source=Source.MIN_MEMBER, count=size, fields=fields, **said
    )
    owner.change(retries={} if retries is None else {owner.controller: retries})
    owner.policy = {"topology": topology}
    owner.make("w", size)
    return owner


def replace_lost(*owners):
    for owner in owners:
        owner.make("w", owner.count - len(owner.pods))


def requeued(cluster):
    return [call.victims[0][0].application for call in cluster.decided if isinstance(call, Evict)]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("pause", [80, 600])
def test_drained_members_slots_are_kept_while_the_job_controller_pauses(cluster, pause, restart):
    nodes = cluster.add_nodes(4, cpu=4)
    train = job(cluster, 16)
    cluster.advance(2000)
    cluster.manual = True
    cluster.change_node(nodes[0], taints="cordon")
    cluster.terminate(*(pod for pod in train.pods if pod.node == nodes[0]))
    cluster.add_nodes(1, cpu=4)
    other = cluster.submit(pods(4, cpu=1))
    cluster.manual = False
    cluster.advance(pause / 2)
    if restart:
        cluster.restart()
    cluster.advance(pause / 2)
    replace_lost(train)
    assert (train.placed, other.placed, requeued(cluster)) == (16, 0, [])


@pytest.mark.parametrize("restart", [False, True])
def test_gang_whose_node_goes_while_it_is_bound_gives_its_room_back(cluster, restart):
    nodes = cluster.add_nodes(2, cpu=1)
    cluster.manual = True
    train, other = job(cluster, 2), cluster.submit(pods(cpu=1))
    cluster.hear()
    cluster.decide()
    cluster.lose_node(nodes[0])
    cluster.manual = False
    cluster.settle()
    cluster.advance(100)
    if restart:
        cluster.restart()
    assert (train.placed, other.placed) == (1, 0)
    assert "it is requeued where that helps" in train.wait.message
    cluster.advance(300)
    assert (train.placed, other.placed) == (0, 1)


def test_gang_whose_later_role_outgrows_its_room_gives_its_room_back(cluster):
    cluster.add_nodes(2, cpu=1)
    roles = role("leader", 1, cpu=1), role("w", 1, cpu=1)
    train = Owner(cluster, *roles, source=Source.ALL, lockstep=True, wanted=2)
    train.make("leader", 1)
    cluster.advance(10)
    other = cluster.submit(pods(cpu=1))
    train.make("w", 1, size=shape(cpu=2))
    assert (train.placed, other.placed) == (1, 0)
    cluster.advance(400)
    assert (train.placed, other.placed) == (0, 1)


def test_slot_is_given_up_once_its_owner_no_longer_owes_the_pod(cluster):
    cluster.add_nodes(2, cpu=1)
    train, other = job(cluster, 2), cluster.submit(pods(cpu=1))
    cluster.delete(train.pods[0])
    cluster.advance(200)
    assert (train.held, other.placed) == (1, 0)
    train.change(wanted=1)
    cluster.advance(60)
    assert (train.held, other.placed) == (0, 1)


def test_lost_members_that_had_no_room_at_a_restart_still_go_first(cluster):
    cluster.add_nodes(4, cpu=1)
    train = job(cluster, 4)
    cluster.advance(2000)
    for node in train.nodes[:2]:
        cluster.lose_node(node)
    other = cluster.submit(pods(2, cpu=1))
    cluster.restart()
    cluster.manual = True
    cluster.add_nodes(2, cpu=1)
    cluster.manual = False
    cluster.advance(100)
    replace_lost(train)
    assert (train.placed, other.placed) == (4, 0)


def test_gang_that_cannot_be_mended_in_its_rack_is_requeued_and_runs_in_another(cluster):
    cluster.add_nodes(2, {"rack": "a"}, cpu=1)
    train = job(cluster, 2, topology="rack")
    empty = cluster.add_nodes(2, {"rack": "b"}, cpu=1)
    cluster.lose_node(train.nodes[0])
    replace_lost(train)
    cluster.advance(299)
    assert (train.placed, "it is requeued where that helps" in train.wait.message) == (1, True)
    cluster.advance(40)
    replace_lost(train)
    assert train.nodes == empty


@pytest.mark.parametrize("together", [True, False], ids=["at once", "node by node"])
@pytest.mark.parametrize("lockstep", [True, False])
@pytest.mark.parametrize("gangs", [2, 20])
def test_spares_make_as_many_gangs_whole_as_they_can_oldest_first(cluster, gangs, lockstep, together):
    cluster.reconfigure(config(queue("a"), queue("b")))
    cluster.add_nodes(4 * gangs, cpu=1)
    jobs = []
    for at in range(gangs):
        jobs.append(job(cluster, 4, "ab"[at % 2], lockstep=lockstep))
        cluster.advance(1)
    cluster.add_nodes(gangs, cpu=1)
    cluster.manual = together
    for node in [each.nodes[at] for at in (0, 1) for each in reversed(jobs)]:
        cluster.lose_node(node)
    cluster.manual = False
    cluster.advance(10)
    replace_lost(*jobs)
    placed = [each.placed for each in jobs]
    assert sorted(placed) == [2] * (gangs // 2) + [4] * (gangs // 2)
    if together or gangs == 2:
        assert placed == sorted(placed, reverse=True)


def test_gangs_that_lack_least_are_made_whole_first(cluster):
    cluster.add_nodes(9, cpu=1)
    older, *newer = (job(cluster, 3) for _ in range(3))
    cluster.add_nodes(2, cpu=1)
    cluster.manual = True
    for node in (*older.nodes[:2], *(each.nodes[0] for each in newer)):
        cluster.lose_node(node)
    replace_lost(older, *newer)
    cluster.manual = False
    cluster.settle()
    assert [each.placed for each in (older, *newer)] == [1, 3, 3]


@pytest.mark.parametrize(("lockstep", "placed"), [(True, 2), (False, 3)])
def test_only_a_gang_that_works_while_short_takes_a_part_of_what_it_lacks(cluster, lockstep, placed):
    cluster.add_nodes(4, cpu=1)
    train = job(cluster, 4, lockstep=lockstep)
    for node in train.nodes[:2]:
        cluster.lose_node(node)
    replace_lost(train)
    cluster.add_nodes(1, cpu=1)
    assert (train.placed, train.wait.reason) == (placed, Reason.UNSCHEDULABLE)


def test_many_short_gangs_are_repaired_at_the_same_time_and_no_more_are_evicted_than_needed(cluster):
    cluster.manual = True
    cluster.add_nodes(4 * 60, cpu=1)
    jobs = [job(cluster, 4) for _ in range(60)]
    cluster.settle()
    for node in [node for each in jobs for node in each.nodes[:2]]:
        cluster.lose_node(node)
    replace_lost(*jobs)
    cluster.manual = False
    cluster.settle()
    cluster.advance(300 + 35)
    assert [each.placed for each in jobs] == [4] * 30 + [0] * 30


def test_short_gang_is_left_while_its_eviction_would_help_no_one(cluster):
    cluster.add_nodes(3, cpu=1)
    train = job(cluster, 3)
    cluster.lose_node(train.nodes[0])
    replace_lost(train)
    hopeless = cluster.submit(pods(cpu=2))
    cluster.advance(3600)
    assert (train.placed, hopeless.placed, cluster.wake_at) == (2, 0, None)
    assert "no other work waits for its room" in train.wait.message

    other = cluster.submit(pods(cpu=1))
    cluster.advance(31)
    assert (train.placed, other.placed) == (0, 1)


def test_short_gang_gives_way_to_a_head_that_needs_other_room_too(cluster):
    cluster.reconfigure(config(queue("a"), queue("b")))
    cluster.add_nodes(3, {"gpu": "yes"}, cpu=1)
    train = job(cluster, 3, "a", fields={"traits": Needs(apart="train")})
    cluster.add_nodes(1, cpu=1)
    cluster.submit(pods(cpu=1).having(queue="b", traits=Needs(apart="train"), finite=True))
    cluster.lose_node(train.nodes[0])
    replace_lost(train)
    cluster.submit(gang(3, cpu=1).having(queue="b"))
    cluster.advance(301)
    assert requeued(cluster) == [train.name]


@pytest.mark.parametrize("restart", [False, True])
def test_requeued_gang_keeps_its_place_in_line(cluster, restart):
    cluster.add_nodes(3, cpu=1)
    train = job(cluster, 3)
    cluster.advance(10)
    later = cluster.submit(gang(3, cpu=1))
    cluster.lose_node(train.nodes[0])
    replace_lost(train)
    filler = cluster.submit(pods(2, cpu=1))
    cluster.advance(400)
    replace_lost(train)
    assert (train.placed, filler.placed) == (0, 2)
    if restart:
        cluster.restart()
    cluster.add_nodes(1, cpu=1)
    cluster.finish(filler)
    assert (train.placed, later.placed) == (3, 0)


def test_restart_does_not_put_off_the_repair(cluster):
    cluster.add_nodes(2, cpu=1)
    train, other = job(cluster, 2), cluster.submit(pods(cpu=1))
    cluster.lose_node(train.nodes[0])
    replace_lost(train)
    cluster.advance(200)
    cluster.restart()
    cluster.advance(131)
    assert (train.placed, other.placed) == (0, 1)


@pytest.mark.parametrize(
    ("settings", "said", "fields", "left", "why"),
    [
        ({}, {"lockstep": False}, {}, True, "dibs.gang.repair.timeout is off"),
        ({"dibs.gang.repair.timeout": "off"}, {}, {}, True, "dibs.gang.repair.timeout is off"),
        ({}, FRAGILE, {}, True, "its Job would fail. It has no policy."),
        ({}, FRAGILE | {"retries": 1}, {}, False, ""),
        ({}, {}, {"controller": None}, True, "no owner would make its pods again"),
        ({"dibs.gang.repair.timeout": "5m"}, FRAGILE, {}, False, ""),
        ({"dibs.gang.repair.timeout": "5m"}, {"lockstep": False}, {}, False, ""),
    ],
)
def test_default_requeues_only_lockstep_gangs_that_come_back(cluster, settings, said, fields, left, why):
    cluster.reconfigure(config(properties=settings))
    cluster.add_nodes(2, cpu=1)
    train, other = job(cluster, 2, fields=fields, **said), cluster.submit(pods(cpu=1))
    cluster.lose_node(train.nodes[0])
    replace_lost(train)
    cluster.advance(1000)
    assert (train.placed, other.placed, why in train.wait.message) == (left, not left, True)
    assert len(cluster.notices("EvictionBlocked")) == (left and "off" not in why)


def kill(cluster, node):
    """Its pods are evicted, and no kubelet ends them."""
    cluster.change_node(node, **DOWN)
    stuck = [pod for pod in cluster.pods.values() if pod.node == node]
    cluster.finalized.update(pod.uid for pod in stuck)
    cluster.terminate(*stuck)
    return stuck


@pytest.mark.parametrize("restart", [False, True])
def test_member_that_is_stuck_on_a_dead_node_does_not_keep_its_replacement_out_of_the_quota(cluster, restart):
    cluster.reconfigure(config(queue("a", max={"cpu": 2})))
    cluster.add_nodes(2, cpu=1)
    train = job(cluster, 2, "a")
    (stuck,) = kill(cluster, train.nodes[0])
    if restart:
        cluster.restart()
    replace_lost(train)
    assert f"Pod {stuck.name} is stuck terminating on node {stuck.node}" in train.wait.message
    cluster.add_nodes(1, cpu=1)
    assert (train.placed, cluster.usage("root.a")["cpu"]) == (2, 2000)


@pytest.mark.parametrize("order", ["node first", "pod first"])
def test_plain_pod_that_is_stuck_on_a_dead_node_frees_its_quota(cluster, order):
    cluster.reconfigure(config(queue("a", max={"cpu": 1})))
    cluster.add_nodes(2, cpu=1)
    first, second = (cluster.submit(pods(cpu=1).having(queue="a")) for _ in range(2))
    (node,) = first.nodes
    if order == "pod first":
        cluster.terminate(first)
    assert second.placed == 0
    kill(cluster, node)
    assert second.placed == 1


def test_gang_whose_owner_waits_for_a_stuck_pod_gives_its_room_back_and_says_what_to_do(cluster):
    cluster.add_nodes(4, cpu=1)
    train, other = job(cluster, 3), cluster.submit(gang(2, cpu=1))
    (stuck,) = kill(cluster, train.nodes[0])
    assert stuck.name in cluster.notices("MemberStuck")[0].message
    cluster.advance(899)
    assert (train.placed, train.held, other.placed) == (2, 1, 0)
    cluster.advance(32)
    assert other.placed == 2
    cluster.finish(other)

    train.make("w", 2)
    cluster.advance(10)
    assert (train.placed, train.held, train.wait.reason) == (0, 0, Reason.WAITING_FOR_MEMBERS)
    assert stuck.node in train.wait.message and "out-of-service" in train.wait.fixes[0]
    cluster.delete(stuck)
    replace_lost(train)
    assert train.placed == 3
