import gc
from dataclasses import replace
from itertools import count

import pytest

from dibs_core.config import Limit
from dibs_core.decisions import Bind
from dibs_core.facts import PodChanged, PodGone
from dibs_core.records import Pod, Problem, Reason
from dibs_core.scheduler import Scheduler
from tests.core.builders import Needs, ToyRules, config, gang, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.promises import remembered


def running_driver(cluster, members=3):
    job = cluster.submit(gang(members, present=1, cpu=1))
    cluster.advance(1)
    return job


def test_restart_after_any_call_of_an_admission_or_a_swap_keeps_the_gang_whole_and_first():
    for calls in count():
        cluster = Cluster(manual=True)
        cluster.add_nodes(4, cpu=1)
        first, second = cluster.submit(gang(3, present=1, cpu=1)), None
        done = 0
        for step in range(40):
            cluster.now += 0.3
            second = second or (cluster.submit(gang(3, cpu=1)) if step else None)
            if first.placed and len(first.pods) < 3:
                first.add("workers")
            cluster.hear()
            cluster.decide()
            if cluster.calls:
                cluster.carry_out(cluster.calls[0])
                if (done := done + 1) == calls:
                    cluster.restart(list.reverse)
        cluster.settle()
        assert (first.placed, first.placeholders, second.placed, cluster.overcommitted) == (3, [], 0, [])
        if done < calls:
            break
    assert calls > 8


def test_half_admitted_gang_whose_room_was_taken_gives_its_placeholders_back(cluster):
    nodes = cluster.add_nodes(3, cpu=1)
    cluster.manual = True
    job = cluster.submit(gang(3, present=1, cpu=1))
    while job.held < 1:
        cluster.now += 0.3
        cluster.hear()
        cluster.decide()
        cluster.calls and cluster.carry_out(cluster.calls[0])
    cluster.foreign(next(node for node in nodes if not cluster.used(node)), cpu=1)
    cluster.manual = False
    cluster.restart()
    assert (job.placed, job.held) == (0, 0)


def test_placeholders_without_a_slot_number_are_adopted(cluster):
    cluster.add_nodes(3, cpu=1)
    job = running_driver(cluster)
    for pod in job.placeholders:
        cluster.pods[pod.uid] = replace(pod, slot=None, name=f"tg-{pod.uid}")
    before = job.placeholders
    cluster.restart()
    cluster.advance(5)
    assert job.placeholders == before
    job.add("workers")
    assert (job.placed, job.held) == (2, 1)


def test_denied_bind_backs_off_and_blocks_no_one(cluster):
    denied = cluster.submit(pods(cpu=1))
    cluster.refuse_binds.add(denied.pods[0].uid)
    cluster.add_nodes(1, cpu=1)
    cluster.advance(100)
    assert sum(isinstance(decision, Bind) for decision in cluster.decided) == 7
    assert (denied.wait.reason, "denied by policy" in denied.wait.message) == (Reason.BIND_REFUSED, True)
    assert cluster.submit(pods(cpu=1)).placed == 1


@pytest.mark.parametrize("mishap", [Cluster.lose_node, lambda c, node: c.change_node(node, taints="cordon")])
def test_placeholder_moves_off_a_node_that_is_lost_or_cordoned(cluster, mishap):
    cluster.add_nodes(4, cpu=1)
    job = running_driver(cluster)
    node = job.placeholders[0].node
    mishap(cluster, node)
    cluster.advance(1)
    assert (job.held, node in [pod.node for pod in job.placeholders]) == (2, False)


def test_member_is_not_bound_into_a_gap_that_another_scheduler_took(cluster):
    cluster.add_nodes(2, cpu=1)
    job = running_driver(cluster, 2)
    node = job.placeholders[0].node
    cluster.manual = True
    job.add("workers")
    cluster.hear()
    cluster.decide()
    cluster.carry_out(cluster.calls[0])
    cluster.manual = False
    thief = cluster.foreign(node, cpu=1)
    other = cluster.submit(pods(cpu=1).having(priority=9))
    assert job.placed == 1
    cluster.delete(thief)
    assert (job.placed, other.placed) == (2, 0)


def test_member_goes_elsewhere_when_a_finalizer_holds_its_placeholder(cluster):
    cluster.add_nodes(3, cpu=1)
    job = running_driver(cluster, 2)
    cluster.finalized.add(job.placeholders[0].uid)
    job.add("workers")
    assert job.placed == 1
    cluster.advance(5)
    assert job.placed == 2


@pytest.mark.parametrize(("timeout", "placed"), [("off", (1, 1)), ("2m", (2, 0))])
def test_repair_timeout_evicts_the_newer_of_two_short_gangs(cluster, timeout, placed):
    cluster.reconfigure(config(properties={"dibs.gang.repair.timeout": timeout}))
    cluster.add_nodes(4, cpu=1)
    older = cluster.submit(gang(2, cpu=1))
    cluster.advance(1)
    newer = cluster.submit(gang(2, cpu=1))
    for job in (older, newer):
        cluster.lose_node(job.nodes[0])
        job.add("workers")
        cluster.advance(1)
    cluster.advance(118)
    assert (older.placed, newer.placed) == (1, 1)
    cluster.advance(300)
    assert (older.placed, newer.placed) == placed


@pytest.mark.parametrize(("left", "held"), [(6, 3), (4, 1), (3, 0)])
def test_placeholders_leave_a_tight_resource_quota_to_the_real_members(cluster, left, held):
    cluster.add_nodes(4, cpu=1)
    cluster.allow("team", cpu=left)
    job, other = running_driver(cluster, 4), cluster.submit(pods(cpu=1).having(namespace="other"))
    assert (job.placed, job.held, other.placed) == (1, held, 0)

    cluster.allow("team", cpu=2)
    assert (job.held, other.placed) == (max(0, held - 1), 0)
    for _ in range(3):
        job.add("workers")
    assert job.placed == 4


def test_node_with_an_unreadable_pod_takes_nothing_new(cluster):
    (node,) = cluster.add_nodes(1, cpu=4)
    odd = Pod("odd", "other", "odd", shape(), node=node, problem=Problem(Reason.UNSUPPORTED, "unreadable"))
    cluster.put(odd)
    job = cluster.submit(pods(cpu=1))
    assert "1 runs a pod that dibs cannot read" in job.wait.message
    cluster.delete(odd)
    assert job.placed == 1


def test_standby_forgets_what_has_gone():
    standby = Scheduler(config(), ToyRules({}))
    pod = Pod("a", "team", "a", shape(cpu=1), application="a")
    for fact in (
        PodChanged(pod),
        PodChanged(replace(pod, node="n")),
        PodChanged(replace(pod, node="n", leaves_by=9)),
    ):
        standby.apply(fact)
    standby.apply(PodGone("a"))
    assert (remembered(standby), standby.views.allocated(), standby.views.free("n")) == ([], {}, {})


def test_slot_of_a_lost_member_outlasts_a_restart(cluster):
    cluster.add_nodes(2, cpu=1)
    job, other = cluster.submit(gang(2, cpu=1)), cluster.submit(pods(cpu=1))
    cluster.advance(2000)
    cluster.delete(job.pods[0])
    cluster.advance(1)
    cluster.restart()
    cluster.advance(58)
    assert (job.held, other.placed) == (1, 0)
    cluster.advance(2)
    assert (job.held, other.placed) == (0, 1)


def test_nothing_is_kept_of_applications_beyond_the_last_thousand(cluster):
    cluster.add_nodes(2, cpu=1)

    def objects_after(applications):
        for at in range(applications):
            job = cluster.submit(gang(2, present=1, cpu=1).having(namespace=f"team{at % 7}"))
            cluster.advance(1)
            job.add("workers")
            cluster.delete(job)
        cluster.decided.clear()
        gc.collect()
        return len(gc.get_objects())

    full = objects_after(1100)
    assert objects_after(700) - full < 100


def test_own_bound_pod_of_unreadable_size_closes_its_node(cluster):
    (node,) = cluster.add_nodes(1, cpu=4)
    odd = cluster.submit(pods().having(node=node, problem=Problem(Reason.UNSUPPORTED, "unreadable")))
    job = cluster.submit(pods(cpu=1))
    assert job.placed == 0
    cluster.finish(odd)
    assert job.placed == 1


@pytest.mark.parametrize("known", [True, False], ids=["budget seen", "eviction refused"])
def test_repair_timeout_never_goes_past_a_disruption_budget_and_says_so(cluster, known):
    cluster.reconfigure(config(properties={"dibs.gang.repair.timeout": "1m"}))
    cluster.allowed_evictions["db"] = 0 if known else 9
    cluster.add_nodes(3, cpu=1)
    job = cluster.submit(gang(3, cpu=1))
    cluster.change(job.pods[1], traits=Needs(budget="db"))
    cluster.refuse_evictions = set() if known else {job.pods[1].uid}
    cluster.lose_node(job.pods[2].node)
    job.add("workers")
    cluster.submit(pods(cpu=1))
    cluster.advance(600)
    (notice,) = cluster.notices("EvictionBlocked")
    assert (job.placed, "cannot be evicted whole" in notice.message, "budget" in notice.message) == (
        2,
        True,
        True,
    )

    cluster.allowed_evictions["db"], cluster.refuse_evictions = 1, set()
    cluster.advance(200)
    assert job.placed == 0


def test_limit_that_a_reload_removes_is_gone_from_its_account(cluster):
    cluster.reconfigure(config(queue("team", limits=(Limit(users=("ann",), max={"cpu": 1000}),))))
    cluster.add_nodes(1, cpu=2)
    job = cluster.submit(pods(2, cpu=1).having(user="ann"))
    cluster.reconfigure(config(queue("team")))
    limits = cluster.scheduler.views.tree.by_path["root.team"].limits
    assert (job.placed, [account.limit for account in limits.values() if account.limit]) == (2, [])
