"""Who is evicted, how many, and what a preemptor waits for."""

from collections import Counter
from statistics import fmean

import pytest

from dibs_core.decisions import Evict
from dibs_core.lifecycle import eviction, preemption
from dibs_core.planning.preemption import leaving, victim_search
from dibs_core.records import NodeCondition, Window, Workload
from tests.core.builders import Needs, config, gang, gang_of, group, pods, queue, shape
from tests.core.machines import reclaiming
from tests.core.machines.reclaiming import Graceful

HOURS = 6 * 3600


@pytest.fixture
def cluster():
    return Graceful(config(queue("owner", guaranteed={"cpu": 1000}), queue("guest")))


def guarantee(cluster, **cpus):
    cluster.reconfigure(
        config(*(queue(name, guaranteed={"cpu": n} if n else {}) for name, n in cpus.items()))
    )


def borrow(cluster, work, then=100, queue="guest"):
    job = cluster.submit(work.having(queue=queue))
    cluster.advance(then)
    return job


def claim(cluster, work, queue="owner"):
    return borrow(cluster, work, 60, queue)


def evicted(cluster):
    calls = (call for call in cluster.decided if isinstance(call, Evict))
    return [pod for call in calls for victims in call.victims for pod in victims]


def spark(cluster, executors, labelled=False):
    job = borrow(cluster, pods(cpu=1).having(controller=None, driver=labelled))
    driver = job.pods[0]
    for _ in range(executors):
        job.add(size=shape(cpu=1), controller=None if labelled else driver.uid, driver=False)
    cluster.advance(100)
    return job


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize(("wanted", "left"), [(2, [3, 1]), (4, [1, 1]), (5, [1, 0]), (6, [0, 0])])
def test_executors_go_before_any_driver(cluster, labelled, wanted, left):
    cluster.add_nodes(1, cpu=6)
    old, new = spark(cluster, 3, labelled), spark(cluster, 1, labelled)
    job = claim(cluster, pods(cpu=wanted))
    assert [job.placed, old.placed, new.placed] == [1, *left]


def test_driver_takes_its_executors_with_it_and_their_room_is_used(cluster):
    cluster.add_nodes(1, {"disk": "ssd"}, cpu=1)
    job = borrow(cluster, pods(cpu=1).having(controller=None))
    cluster.add_nodes(1, cpu=2)
    job.add(size=shape(cpu=1), controller=job.pods[0].uid)
    sweep = borrow(cluster, pods(cpu=1))
    claim(cluster, gang_of(group("a", 1, {"disk": "ssd"}, cpu=1), group("b", 1, cpu=1)))
    assert (job.placed, sweep.placed) == (0, 1)


@pytest.mark.parametrize(("wanted", "left"), [(2, [28, 2, 1, 2]), (31, [0, 1, 1, 2]), (33, [0, 0, 0, 2])])
def test_sweeps_and_spare_replicas_go_before_a_services_only_pod_and_that_before_a_gang(
    cluster, wanted, left
):
    cluster.add_nodes(1, cpu=35)
    web, sweep = borrow(cluster, pods(2, cpu=1).having(finite=False)), borrow(cluster, pods(30, cpu=1))
    notebook, training = borrow(cluster, pods(cpu=1).having(finite=False)), borrow(cluster, gang(2, cpu=1))
    claim(cluster, pods(cpu=wanted))
    assert [sweep.placed, web.placed, notebook.placed, training.placed] == left


def test_least_work_goes_first_which_is_not_the_newest(cluster):
    cluster.add_nodes(10, cpu=1)
    small, large = borrow(cluster, gang(2, cpu=1), 600), borrow(cluster, gang(8, cpu=1), 600)
    claim(cluster, gang(2, cpu=1))
    assert (small.placed, large.placed) == (0, 8)


@pytest.mark.parametrize(("wanted", "left"), [(1, [3, 1]), (4, [4, 0])])
def test_one_large_victim_goes_where_that_costs_a_whole_sweep_less(cluster, wanted, left):
    cluster.add_nodes(1, cpu=8)
    small, large = borrow(cluster, pods(4, cpu=1), 600), borrow(cluster, pods(cpu=4), 600)
    job = claim(cluster, pods(wanted, cpu=1))
    assert [job.placed, small.placed, large.placed] == [wanted, *left]


def test_node_that_costs_least_in_all_is_emptied(cluster):
    cluster.add_nodes(1, cpu=4)
    oldest = borrow(cluster, pods(cpu=1), 300)
    cluster.add_nodes(1, {"is": "other"}, cpu=4)
    middling = borrow(cluster, pods(4, {"is": "other"}, cpu=1), 1000)
    newest = borrow(cluster, pods(3, cpu=1), 1)
    claim(cluster, pods(cpu=4))
    assert (oldest.placed, middling.placed, newest.placed) == (0, 4, 0)


@pytest.mark.parametrize("work", [pods(cpu=8), pods(8, cpu=1), gang(8, cpu=1)], ids=["pod", "pods", "gang"])
@pytest.mark.parametrize(("others", "lost"), [(4, 6), (0, 8)])
def test_pod_that_would_fail_its_job_goes_last(cluster, work, others, lost):
    cluster.add_nodes(1, cpu=300 + others)
    cluster.change_node(next(iter(cluster.nodes)), allocatable=shape(cpu=300 + others, pods=400).size)
    for _ in range(others):
        borrow(cluster, pods(cpu=1).having(finite=False))
    sweep = borrow(cluster, pods(300, cpu=1))
    cluster.describe(sweep.name, Workload("Job j", fragility="It fails.", retries={sweep.controller: 6}))
    job = borrow(cluster, work, 70, "owner")
    assert (job.pending, 300 - sweep.placed, len(evicted(cluster))) == ([], lost, 8)
    cluster.restart()
    assert len(cluster.notices("FailsIfPreempted")) == 1


@pytest.mark.parametrize("stuck", [False, True])
@pytest.mark.parametrize("apart", [0, 10])
def test_two_preemptors_take_no_more_than_a_queue_borrows(cluster, stuck, apart):
    guarantee(cluster, a=4, b=4, c=4)
    for name in "bc":
        cluster.add_nodes(1, {"for": name}, cpu=4)
    borrower = borrow(cluster, pods(8, cpu=1), queue="a")
    cluster.finalized.update(pod.uid for pod in borrower.pods if stuck)
    for name in "bc":
        borrow(cluster, pods(1, {"for": name}, cpu=4), apart, name)
    cluster.advance(600)
    assert borrower.placed == 4


@pytest.mark.parametrize("ready", ["Unknown", "True"])
def test_pods_that_never_finish_terminating_are_not_borrowed(cluster, ready):
    guarantee(cluster, a=4, b=4, c=0)
    (dead,) = cluster.add_nodes(1, cpu=4)
    owner = borrow(cluster, pods(4, cpu=1), queue="a")
    cluster.add_nodes(1, cpu=4)
    guest = borrow(cluster, pods(4, cpu=1), queue="c")
    cluster.add_nodes(1, cpu=4)
    cluster.change_node(dead, taints="unreachable", conditions=(NodeCondition("Ready", ready, "", ""),))
    cluster.finalized.update(pod.uid for pod in owner.pods)
    cluster.terminate(owner)
    for _ in range(4):
        owner.add(size=shape(cpu=1))
    job = claim(cluster, pods(cpu=4), "b")
    assert (job.placed, owner.placed, guest.placed) == (1, 4, 0)


def test_victims_whose_evictions_are_slow_to_be_written_are_not_taken_for_stuck(cluster, monkeypatch):
    cluster.add_nodes(4, cpu=1)
    guest, calls = borrow(cluster, pods(4, cpu=1)), []
    with monkeypatch.context() as slow:
        slow.setattr(cluster, "evict", calls.append)
        job = claim(cluster, gang(2, cpu=1))
        cluster.advance(600)
    (call,) = calls
    cluster.evict(call)
    cluster.advance(30)
    assert (job.placed, guest.placed) == (2, 2)


@pytest.mark.parametrize("terminating", [True, False])
def test_guarantee_does_not_wait_for_a_long_grace_period_if_others_can_go(cluster, terminating):
    cluster.add_nodes(2, cpu=1)
    quick, slow = borrow(cluster, pods(cpu=1)), borrow(cluster, pods(cpu=1).having(grace=HOURS))
    if terminating:
        cluster.terminate(slow)
    job = claim(cluster, pods(cpu=1))
    assert (job.placed, quick.placed, len(evicted(cluster))) == (1, 0, 1)


def test_one_slow_victim_is_enough_even_after_a_restart_and_the_wait_names_it(cluster):
    cluster.add_nodes(2, cpu=1)
    old, new = (borrow(cluster, pods(cpu=1).having(grace=3600)) for _ in range(2))
    job = claim(cluster, pods(cpu=1))
    cluster.advance(600)
    cluster.restart()
    cluster.advance(600)
    assert f"needs the room of team/{new.name}, which may take until 14:50:30 UTC" in job.wait.message
    cluster.advance(2400)
    assert (job.placed, old.placed, len(evicted(cluster))) == (1, 1, 1)


@pytest.mark.parametrize("work", [pods(cpu=1), gang(2, cpu=1)], ids=["pod", "gang"])
@pytest.mark.parametrize("mishap", ["cordoned", "deleted", "maintained", "taken"])
def test_preemptor_plans_again_when_its_node_can_no_longer_serve(cluster, work, mishap):
    cluster.add_nodes(3, cpu=1)
    borrow(cluster, pods(3, cpu=1).having(grace=100))
    job = borrow(cluster, work, 35, "owner")
    node = job.wait.node
    if mishap == "cordoned":
        cluster.change_node(node, taints="cordoned")
    elif mishap == "deleted":
        cluster.finalized.update(pod.uid for pod in evicted(cluster) if pod.node == node)
        cluster.lose_node(node)
    elif mishap == "maintained":
        cluster.change_node(node, window=Window(cluster.now, cluster.now + HOURS))
    else:
        cluster.foreign(node, cpu=1)
        cluster.advance(15)
    assert len(evicted(cluster)) == len(job.pods) + 1
    cluster.advance(100)
    assert not job.pending and node not in job.nodes


@pytest.mark.parametrize("order", [1, -1])
def test_pod_that_a_rule_keeps_it_from_goes_rather_than_a_bystander(cluster, order):
    guarantee(cluster, owner=1, guest=1)
    cluster.add_nodes(1, cpu=4)
    work = [pods(cpu=1).having(traits=Needs(apart="x")), pods(cpu=1)][::order]
    rival, bystander = [borrow(cluster, each) for each in work][::order]
    job = cluster.submit(pods(cpu=1).having(queue="owner", traits=Needs(apart="x")))
    assert job.wait.message.endswith(f"expects to evict pods of team/{rival.name}.")
    cluster.advance(60)
    assert (job.placed, rival.placed, bystander.placed) == (1, 0, 1)


def test_many_victims_are_booked_over_several_turns_and_evicted_in_one_call(cluster, monkeypatch):
    monkeypatch.setattr(eviction, "_AT_ONCE", 2)
    cluster.add_nodes(1, cpu=9)
    guest = borrow(cluster, pods(9, cpu=1))
    job = claim(cluster, pods(cpu=7))
    calls = [call for call in cluster.decided if isinstance(call, Evict)]
    assert (job.placed, guest.placed, len(calls)) == (1, 2, 1)


@pytest.fixture
def pausing(cluster, monkeypatch):
    """A search that pauses after each place, for a gang of six. Six of the guest's ten pods are borrowed."""
    monkeypatch.setattr(preemption, "TO_EVICT", victim_search.TO_EVICT._replace(steps_per_turn=1))
    guarantee(cluster, owner=6, guest=4)
    cluster.add_nodes(10, cpu=1)
    guests = [borrow(cluster, pods(cpu=1)) for _ in range(10)]
    job = cluster.submit(gang(6, cpu=1).having(queue="owner"))
    cluster.advance(29)
    cluster.now += 1
    for _ in range(5):
        cluster.decide()
    assert evicted(cluster) == []
    return job, guests


@pytest.mark.parametrize("ending", [None, 0, 9])
@pytest.mark.parametrize("how", ["finish", "terminate"])
def test_search_that_pauses_minds_what_has_ended_meanwhile(cluster, pausing, ending, how):
    job, guests = pausing
    if ending is not None:
        getattr(cluster, how)(guests[ending])
    cluster.advance(30)
    assert (job.placed, sum(guest.placed for guest in guests)) == (6, 4)


def test_search_that_pauses_evicts_nobody_for_an_ask_that_has_gone(cluster, pausing):
    cluster.delete(pausing[0])
    assert evicted(cluster) == []


def test_crowd_of_preemptors_keeps_guarantees_and_evicts_nobody_in_vain():
    seen = sum((reclaiming.noting(seed, reclaiming.Crowd).seen for seed in range(40)), Counter())
    assert min(
        seen[what] for what in ("kept", "side by side", "beside a slow pod", "slow victims", "straddled")
    )


def test_harm_is_within_a_tenth_of_the_best_set_of_victims():
    gravest, total = zip(*reclaiming.against_the_best(range(70)), strict=True)
    assert len(total) > 20 and max(fmean(gravest), fmean(total)) <= 1.1


@pytest.mark.parametrize("seed", [7101, 7961, 8030, 8182, 8875, 9946, 10454])
def test_first_victims_do_not_use_up_what_a_queue_borrows_where_later_ones_need_it(seed):
    ours, best = reclaiming.Lone(seed).run()
    assert list(map(bool, ours[:2])) == list(map(bool, best[:2]))


@pytest.mark.parametrize(
    ("complaint", "owner", "name", "broken"),
    [
        ("below its guarantee", leaving.Borrowing, "__init__", lambda self, _: setattr(self, "_less", {})),
        ("evicts again", preemption, "is_coming", lambda *_: False),
        ("in vain", victim_search, "SOON", HOURS),
    ],
)
def test_crowd_notices_a_core_that_is_broken_on_purpose(monkeypatch, complaint, owner, name, broken):
    monkeypatch.setattr(owner, name, broken)
    if name == "is_coming":
        monkeypatch.setattr(victim_search, name, broken)
    with pytest.raises(AssertionError, match=complaint):
        [reclaiming.noting(seed, reclaiming.Crowd) for seed in range(100)]
