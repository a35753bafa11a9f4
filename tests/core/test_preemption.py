from random import Random

import pytest

from dibs_core.config import Limit
from dibs_core.decisions import Evict
from dibs_core.records import Source, Style
from dibs_core.resources import Resources
from tests.core.builders import Needs, config, gang, gang_of, group, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.machines.contention import Contention
from tests.core.machines.controls import ControlsMachine
from tests.core.machines.sharing import Hungry
from tests.core.owners import Owner


def teams(cluster, nodes=4, owner=None, guest=None, **settings):
    owner = queue("owner", **{"guaranteed": {"cpu": 4}, **(owner or {})})
    cluster.reconfigure(config(owner, queue("guest", **guest or {}), **settings))
    cluster.add_nodes(nodes, cpu=1)


def borrow(cluster, work):
    cluster.advance(1)
    return cluster.submit(work.having(queue="guest"))


def claim(cluster, work):
    job = cluster.submit(work.having(queue="owner"), "claim")
    cluster.advance(30)
    return job


def evictions(cluster):
    return [decision for decision in cluster.decided if isinstance(decision, Evict)]


def test_owner_gets_its_room_back_after_the_delay_and_when_the_victims_are_gone(cluster):
    teams(cluster)
    old, new = borrow(cluster, gang(2, cpu=1)), borrow(cluster, gang(2, cpu=1))
    job = cluster.submit(gang(2, cpu=1).having(queue="owner"), "claim")
    cluster.advance(29)
    assert evictions(cluster) == []
    cluster.advance(1)
    assert (old.placed, new.placed, job.placed) == (2, 0, 0)
    assert "team/claim" in evictions(cluster)[0].message
    assert f"team/{new.name}" in cluster.notices("Preempting")[0].message

    old.add("workers", priority=9)
    cluster.advance(30)
    assert (old.placed, job.placed, len(evictions(cluster))) == (2, 2, 1)


def test_nobody_is_evicted_if_the_gang_would_still_not_fit(cluster):
    teams(cluster)
    cluster.foreign(next(iter(cluster.nodes)), cpu=1)
    borrow(cluster, pods(3, cpu=1))
    claim(cluster, gang(4, cpu=1))
    assert evictions(cluster) == []


@pytest.mark.parametrize(("wanted", "left"), [(1, [3, 0]), (2, [2, 0]), (3, [0, 1]), (4, [0, 0])])
def test_loose_pods_go_before_gangs_and_none_that_the_plan_can_do_without(cluster, wanted, left):
    teams(cluster)
    elastic = borrow(cluster, gang(2, cpu=1))
    elastic.add("workers")
    loose = borrow(cluster, pods(cpu=1))
    claim(cluster, gang(wanted, cpu=1))
    assert [elastic.placed, loose.placed] == left


@pytest.mark.parametrize(
    ("setup", "victim", "preemptor"),
    [
        ({"preemption": False}, {}, {}),
        ({"guest": {"properties": {"preemption.policy": "disabled"}}}, {}, {}),
        ({"guest": {"properties": {"priority.offset": "1"}}}, {}, {}),
        ({"guest": {"guaranteed": {"cpu": 3}}}, {}, {}),
        ({"owner": {"properties": {"preemption.policy": "fence"}}}, {}, {}),
        ({"owner": {"properties": {"preemption.delay": "5m"}}}, {}, {}),
        ({"owner": {"guaranteed": {"cpu": 1}}}, {}, {}),
        ({"owner": {"guaranteed": {}}}, {}, {"priority": 9}),
        ({}, {"priority": 1}, {}),
        ({}, {"daemon": True}, {}),
        ({}, {"traits": Needs(budget="one")}, {}),
        ({}, {}, {"preempts": False}),
    ],
)
def test_what_protects_a_victim(cluster, setup, victim, preemptor):
    cluster.allowed_evictions["one"] = 1
    teams(cluster, **setup)
    guest = borrow(cluster, pods(4, cpu=1).having(**victim))
    claim(cluster, gang(2, cpu=1).having(**preemptor))
    assert guest.placed == 4


def test_priority_fence_hides_the_priority_of_its_pods(cluster):
    teams(cluster, guest={"properties": {"priority.policy": "fence"}})
    guest = borrow(cluster, pods(4, cpu=1).having(priority=9, finite=False))
    claim(cluster, gang(2, cpu=1))
    assert guest.placed == 2


@pytest.mark.parametrize("shield", [{"evict_last": True}, {"traits": Needs(budget="none")}])
def test_protected_pods_are_passed_over_for_older_ones(cluster, shield):
    cluster.allowed_evictions["none"] = 0
    teams(cluster, nodes=2)
    old, new = borrow(cluster, pods(cpu=1)), borrow(cluster, pods(cpu=1).having(**shield))
    claim(cluster, pods(cpu=1))
    assert (old.placed, new.placed) == (0, 1)


def test_refused_eviction_leads_to_another_plan(cluster):
    teams(cluster)
    old, new = borrow(cluster, gang(2, cpu=1)), borrow(cluster, gang(2, cpu=1))
    cluster.refuse_evictions.add(new.pods[0].uid)
    job = claim(cluster, gang(2, cpu=1))
    cluster.advance(30)
    assert (old.placed, new.placed, job.placed) == (0, 2, 2)


def test_few_allowed_victims_are_taken_from_one_node(cluster):
    teams(cluster, nodes=0, guest={"guaranteed": {"cpu": 4}})
    cluster.add_nodes(3, cpu=2)
    guests = [borrow(cluster, pods(cpu=1)) for _ in range(6)]
    job = claim(cluster, pods(cpu=2))
    cluster.advance(30)
    assert (job.placed, sum(guest.placed for guest in guests)) == (1, 4)


def test_many_single_pods_preempt_side_by_side_up_to_the_guarantee(cluster):
    teams(cluster, nodes=8)
    guest = borrow(cluster, pods(8, cpu=1))
    job = claim(cluster, pods(6, cpu=1))
    cluster.advance(30)
    assert (job.placed, guest.placed) == (4, 4)


def test_sibling_is_preempted_when_the_parents_max_is_full(cluster):
    org = queue("org", queue("a", guaranteed={"cpu": 1}), queue("b"), max={"cpu": 2})
    cluster.reconfigure(config(org))
    cluster.add_nodes(4, cpu=1)
    sibling = cluster.submit(pods(2, cpu=1).having(queue="root.org.b"))
    outsider = cluster.submit(pods(cpu=1))
    job = cluster.submit(pods(cpu=1).having(queue="root.org.a"))
    cluster.advance(60)
    assert (job.placed, sibling.placed, outsider.placed) == (1, 1, 1)


@pytest.mark.parametrize("preemption", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_sibling_queues_converge_on_their_guarantees_under_steady_demand(cluster, seed, preemption):
    random = Random(seed)
    shares = {name: random.randint(1, 8) for name in "abc"}
    queues = (queue(name, guaranteed={"cpu": share}) for name, share in shares.items())
    cluster.reconfigure(config(*queues, preemption=preemption))
    cluster.add_nodes(sum(shares.values()), cpu=1)
    for minute in range(30):
        for name in shares:
            while sum(pod.queue == name for pod in cluster.scheduler.waiting()) < 12:
                cluster.submit(pods(cpu=1).having(queue=name, runs_at_most=random.randint(100, 400)))
        cluster.advance(60)
        if minute == 14:
            early = len(evictions(cluster))
        if minute > 14:
            assert {name: cluster.usage(f"root.{name}")["cpu"] // 1000 for name in shares} == shares
    assert len(evictions(cluster)) == early


def test_room_promised_to_a_borrower_goes_to_its_owner_after_the_delay(cluster):
    teams(cluster)
    running = borrow(cluster, pods(cpu=1).having(runs_at_most=86400))
    assert "starts by" in borrow(cluster, gang(4, cpu=1)).wait.message
    job = claim(cluster, gang(2, cpu=1))
    assert (job.placed, running.placed) == (2, 1)


def test_like_pods_behind_a_head_too_big_for_the_guarantee_all_preempt(cluster):
    teams(cluster, nodes=8)
    borrow(cluster, pods(8, cpu=1))
    cluster.submit(gang(8, cpu=1).having(queue="owner"))
    jobs = [cluster.submit(pods(cpu=1).having(queue="owner")) for _ in range(4)]
    cluster.advance(60)
    assert [job.placed for job in jobs] == [1] * 4


@pytest.mark.parametrize(
    ("guaranteed", "held", "wanted", "placed"),
    [
        ({"gpu": 2}, [pods(8, cpu=1)], pods(2, cpu=1), 2),
        ({"gpu": 2, "cpu": 2}, [pods(4, cpu=1), pods(2, cpu=1, gpu=1)], pods(2, cpu=1, gpu=1), 0),
    ],
)
def test_guarantee_is_judged_on_the_resource_that_is_short(cluster, guaranteed, held, wanted, placed):
    teams(cluster, nodes=0, owner={"guaranteed": {"cpu": 4, "gpu": 2}}, guest={"guaranteed": guaranteed})
    cluster.add_nodes(1, cpu=8, gpu=2)
    for work in held:
        borrow(cluster, work)
    job = claim(cluster, wanted)
    cluster.advance(30)
    assert (job.placed, len(evictions(cluster))) == (placed, placed)


def test_single_pods_do_not_shield_a_gang(cluster):
    teams(cluster, nodes=6, guest={"guaranteed": {"cpu": 2}})
    singles, victim = borrow(cluster, pods(2, cpu=1)), borrow(cluster, gang(4, cpu=1))
    claim(cluster, gang(4, cpu=1))
    assert (singles.placed, victim.placed) == (2, 0)


def test_gang_that_needs_one_rack_takes_its_victims_from_one(cluster):
    teams(cluster, nodes=0, guest={"guaranteed": {"cpu": 8}})
    for at in range(12):
        cluster.add_nodes(1, {"rack": str(at % 3)}, cpu=1)
        borrow(cluster, pods(cpu=1))
    job = claim(cluster, gang_of(group("workers", 4, cpu=1), topology="rack"))
    cluster.advance(30)
    assert job.placed == 4


def test_nobody_is_evicted_for_maxapplications(cluster):
    cluster.reconfigure(
        config(queue("org", queue("a", guaranteed={"cpu": 4}), queue("b"), max_applications=1))
    )
    cluster.add_nodes(1, cpu=100)
    cluster.submit(pods(cpu=1).having(queue="root.org.b"))
    cluster.submit(pods(cpu=1).having(queue="root.org.a"))
    cluster.advance(100)
    assert evictions(cluster) == []


def test_asking_why_does_not_move_an_eviction():
    def evictions(ask):
        cluster = Cluster(config(queue("owner", guaranteed={"cpu": 1})))
        cluster.add_nodes(1, cpu=1)
        cluster.refuse_evictions.add(cluster.submit(pods(cpu=1)).pods[0].uid)
        job = cluster.submit(pods(cpu=1).having(queue="root.owner"))
        cluster.now += 30
        cluster.decide()
        cluster.carry_out(cluster.calls[-1])
        if ask:
            cluster.scheduler.explain(job.pods[0].uid, cluster.now + 14)
        cluster.refuse_evictions.clear()
        while not job.placed:
            cluster.advance(1)
        return cluster.now

    assert evictions(ask=True) == evictions(ask=False)


GPU = "nvidia.com/gpu"
URGENT = {"dibs.preemption.priority": "queue"}


def gpu_node(cluster, owner, guest):
    teams(cluster, nodes=0, owner={"guaranteed": owner}, guest={"guaranteed": guest})
    cluster.add_nodes(1, cpu=64, **{GPU: 8})


@pytest.mark.parametrize("owner", [{GPU: 8, "cpu": 64}, {GPU: 8}])
@pytest.mark.parametrize("cpu", [4, 40])
def test_queue_within_its_cpus_gives_back_the_gpus_that_it_borrows_for_good(cluster, owner, cpu):
    gpu_node(cluster, owner, {"cpu": 64})
    work = pods(cpu=40, **{GPU: 8})
    borrow(cluster, work)
    job = claim(cluster, pods(cpu=cpu, **{GPU: 8}))
    cluster.advance(30)
    cluster.restart()
    again = borrow(cluster, work)
    cluster.advance(300)
    assert (job.placed, again.placed, len(evictions(cluster))) == (1, 0, 1)


def test_two_queues_within_their_gpus_do_not_evict_each_other_for_cpus(cluster):
    gpu_node(cluster, {GPU: 4}, {GPU: 4})
    borrow(cluster, pods(cpu=40, **{GPU: 4}))
    job = claim(cluster, pods(cpu=40, **{GPU: 4}))
    assert evictions(cluster) == []
    assert "is within all that the guarantee of root.guest names" in job.wait.message


@pytest.mark.parametrize("restarts", [False, True])
def test_three_queues_that_are_guaranteed_different_things_do_not_evict_in_a_ring(cluster, restarts):
    kinds = ["cpu", "memory", "ephemeral-storage"]
    cluster.reconfigure(config(*(queue(name, guaranteed={name: 1}) for name in kinds)))
    cluster.add_nodes(1, **dict.fromkeys(kinds, 1))
    work = [pods(**{kinds[at]: 1, kinds[at - 1]: 1}).having(queue=kinds[at]) for at in range(3)]
    jobs = list(map(cluster.submit, work))
    for _ in range(20):
        cluster.advance(61)
        if restarts:
            cluster.restart()
        jobs = [job if job.pods else cluster.submit(job.work) for job in jobs]
    assert len(evictions(cluster)) == 1


def test_two_guarantees_and_a_priority_do_not_evict_in_a_ring():
    assert Contention(7181).run().seen["evictions"] < 10


def test_nomination_that_adds_nothing_to_a_quota_outlasts_the_others_there():
    assert ControlsMachine(12063).run().bound


def test_later_preemptors_on_a_node_do_not_leave_an_earlier_one_to_wait_for_their_victims():
    assert Hungry(7012).run().seen["evictions"]


@pytest.mark.parametrize("work", [gang(4, **{GPU: 8}), pods(**{GPU: 32})], ids=["gang", "pod"])
def test_work_that_straddles_its_guarantee_goes_and_does_not_come_back(cluster, work):
    teams(cluster, nodes=0, owner={"guaranteed": {GPU: 24}}, guest={"guaranteed": {GPU: 8}})
    cluster.add_nodes(1, **{GPU: 32})
    borrow(cluster, work)
    job = claim(cluster, pods(**{GPU: 1}))
    cluster.advance(30)
    again = borrow(cluster, work)
    cluster.advance(300)
    assert (job.placed, again.placed, len(evictions(cluster))) == (1, 0, 1)


def test_straddling_gang_goes_after_work_of_a_higher_priority_that_only_borrows(cluster):
    teams(cluster, guest={"guaranteed": {"cpu": 1}})
    outsider = cluster.submit(pods(2, cpu=1).having(priority=5))
    straddler = borrow(cluster, gang(2, cpu=1))
    claim(cluster, gang(2, cpu=1).having(priority=5))
    assert (outsider.placed, straddler.placed) == (0, 2)


def test_lowest_priority_goes_first_even_if_it_is_an_old_gang(cluster):
    teams(cluster, nodes=0)
    cluster.add_nodes(1, cpu=4)
    low, high = borrow(cluster, gang(2, cpu=1)), borrow(cluster, pods(cpu=2).having(priority=5))
    claim(cluster, pods(cpu=2).having(priority=9))
    assert (low.placed, high.placed) == (0, 1)


def test_queue_gets_its_gpus_although_a_sibling_makes_their_parent_borrow_cpus(cluster):
    both = {"cpu": 2, GPU: 2}
    cluster.reconfigure(config(queue("org", queue("a"), queue("b", guaranteed=both), guaranteed=both)))
    cluster.add_nodes(1, cpu=16, **{GPU: 2})
    sibling = cluster.submit(pods(8, cpu=1).having(queue="root.org.a"))
    cluster.submit(pods(**{GPU: 2}))
    job = cluster.submit(pods(cpu=1, **{GPU: 2}).having(queue="root.org.b"))
    cluster.advance(60)
    assert (job.placed, sibling.placed) == (1, 8)


@pytest.mark.parametrize(
    ("setup", "victim", "said", "fix", "cure"),
    [
        (
            {},
            {"priority": 7},
            "ranks higher, with priority 7",
            "priority.policy to fence on root.guest",
            {"priority.policy": "fence"},
        ),
        (
            {"priority.offset": "3"},
            {},
            "ranks higher",
            "priority.offset to 0 and priority.policy",
            {"priority.policy": "fence"},
        ),
        (
            {"preemption.policy": "disabled"},
            {},
            "preemption.policy: disabled on root.guest",
            "to default",
            {},
        ),
        (
            {"dibs.preemption.minruntime": "1h"},
            {},
            "minimum run time until 14:46:41 UTC",
            "minruntime to 0s",
            {},
        ),
        ({}, {"traits": Needs(budget="db")}, "disruption budget db protects", "budget db allow", {}),
    ],
)
def test_wait_names_the_unmet_guarantee_and_the_protection_and_its_advice_works(
    cluster, setup, victim, said, fix, cure
):
    cluster.allowed_evictions["db"] = 0
    teams(cluster, guest={"properties": setup})
    guest = borrow(cluster, pods(4, cpu=1).having(**victim))
    job = claim(cluster, gang(2, cpu=1))
    assert "unmet guarantee of root.owner (cpu 4)" in job.wait.message
    assert said in job.wait.message and fix in job.wait.fixes[0] and guest.placed == 4

    cluster.allowed_evictions["db"] = 2
    teams(cluster, nodes=0, guest={"properties": cure})
    cluster.advance(45)
    assert job.placed == 2


@pytest.mark.parametrize(
    ("setup", "preemptor", "said"),
    [
        ({"preemption": False}, {}, "preemption is disabled in the queue file"),
        ({}, {"preempts": False}, "preemptionPolicy: Never"),
        ({"owner": {"properties": {"preemption.policy": "fence"}}}, {}, "outside the fence of root.owner"),
        ({"guest": {"guaranteed": {"cpu": 4}}}, {}, "would not make room"),
    ],
)
def test_wait_says_why_the_preemptor_itself_may_not(cluster, setup, preemptor, said):
    teams(cluster, **setup)
    borrow(cluster, pods(4, cpu=1))
    assert said in claim(cluster, gang(2, cpu=1).having(**preemptor)).wait.message


@pytest.mark.parametrize("holder", [{"runs_at_most": 4 * 3600}, {"finite": False}])
def test_wait_says_when_it_will_preempt_and_whom(cluster, holder):
    teams(cluster)
    old, new = (borrow(cluster, gang(2, cpu=1).having(**holder)) for _ in range(2))
    message = cluster.submit(gang(2, cpu=1).having(queue="owner")).wait.message
    assert message.endswith(f"so it preempts at 13:47:12 UTC, and expects to evict pods of team/{new.name}.")
    cluster.advance(30)
    assert (old.placed, new.placed) == (2, 0)


def test_wait_keeps_a_promise_that_comes_before_the_preemption(cluster):
    teams(cluster)
    borrow(cluster, gang(4, cpu=1).having(runs_at_most=20))
    message = cluster.submit(gang(2, cpu=1).having(queue="owner")).wait.message
    assert "starts by" in message and "preempts" not in message


def test_minimum_run_time_ends_and_a_restart_or_a_new_member_does_not_prolong_it(cluster):
    teams(cluster, guest={"properties": {"dibs.preemption.minruntime": "10m"}})
    guest = borrow(cluster, gang(4, cpu=1))
    job = claim(cluster, pods(cpu=1))
    cluster.advance(500)
    cluster.restart()
    cluster.delete(guest.pods[0])
    guest.add("workers")
    cluster.advance(69)
    assert guest.placed == 4
    cluster.advance(46)
    assert job.placed == 1


@pytest.mark.parametrize(
    "quota", [{}, {"max": {"cpu": 2}}, {"limits": (Limit(users=("*",), max={"cpu": 2000}),)}]
)
def test_urgent_work_evicts_the_lowest_priority_of_its_own_queue(cluster, quota):
    cluster.reconfigure(config(queue("owner", properties=URGENT, **quota)))
    cluster.add_nodes(4 if quota else 2, cpu=1)
    low, middle = (cluster.submit(pods(cpu=1).having(queue="owner", priority=p)) for p in (1, 2))
    job = claim(cluster, pods(cpu=1).having(priority=3))
    assert job.wait.node in cluster.nodes
    cluster.advance(30)
    assert (low.placed, middle.placed, job.placed) == (0, 1, 1)
    (eviction,) = evictions(cluster)
    assert eviction.reason == "PreemptedByPriority" and "higher priority (3)" in eviction.message


@pytest.mark.parametrize(
    ("reach", "owner", "guest", "priority", "placed"),
    [
        ("queue", {}, {}, 9, 0),
        ("cluster", {}, {}, 9, 2),
        ("cluster", {}, {}, 0, 0),
        ("cluster", {"preemption.policy": "fence"}, {}, 9, 0),
        ("cluster", {"priority.policy": "fence"}, {}, 9, 0),
        ("cluster", {}, {"guaranteed": {"cpu": 2}}, 9, 2),
        ("cluster", {}, {"guaranteed": {"cpu": 3}}, 9, 0),
        ("cluster", {}, {"properties": {"preemption.policy": "disabled"}}, 9, 0),
        ("cluster", {}, {"properties": {"dibs.preemption.minruntime": "1h"}}, 9, 0),
    ],
)
def test_priority_takes_from_other_queues_only_what_they_borrow(
    cluster, reach, owner, guest, priority, placed
):
    teams(
        cluster,
        owner={"guaranteed": {}, "properties": {"dibs.preemption.priority": reach, **owner}},
        guest=guest,
    )
    borrow(cluster, gang(2, cpu=1))
    borrow(cluster, gang(2, cpu=1))
    job = claim(cluster, gang(2, cpu=1).having(priority=priority))
    cluster.advance(30)
    assert (job.placed, len(evictions(cluster))) == (placed, placed // 2)


def test_application_does_not_evict_its_own_pods(cluster):
    teams(cluster, nodes=1, owner={"properties": URGENT})
    job = claim(cluster, pods(cpu=1))
    job.add(size=job.pods[0].shape, priority=5)
    cluster.advance(100)
    assert evictions(cluster) == []


def test_wait_advises_priority_preemption_where_it_would_help(cluster):
    teams(cluster, owner={"guaranteed": {}})
    claim(cluster, gang(4, cpu=1))
    job = cluster.submit(pods(cpu=1).having(queue="owner", priority=5))
    assert job.wait.fixes[0].startswith("Set dibs.preemption.priority to queue on root.owner")
    teams(cluster, nodes=0, owner={"guaranteed": {}, "properties": URGENT})
    cluster.advance(60)
    assert job.placed == 1


def test_priority_does_not_take_room_that_an_earlier_head_awaits(cluster):
    teams(cluster, nodes=2, owner={"guaranteed": {}, "properties": URGENT})
    cluster.submit(pods(2, cpu=1).having(queue="owner", runs_at_most=600))
    head = borrow(cluster, gang(2, cpu=1).having(priority=9))
    claim(cluster, pods(cpu=1).having(priority=5))
    cluster.advance(570)
    assert (head.placed, evictions(cluster)) == (2, [])


@pytest.mark.parametrize("backlog", [0, 1])
@pytest.mark.parametrize("cpu", [1, 2, 4])
def test_pod_group_preempts_for_its_pods_and_its_min_resources(cluster, cpu, backlog):
    teams(cluster)
    borrow(cluster, pods(4 + backlog, cpu=1))
    total = Resources({"cpu": 1000 * cpu})
    job = Owner(cluster, source=Source.POD_GROUP, min_member=2, min_resources=total, queue="root.owner")
    job.make(number=2, size=shape(cpu=1))
    cluster.advance(100)
    assert (job.placed, len(evictions(cluster))) == (2, 1)


def test_gang_does_not_time_out_while_its_victims_leave(cluster):
    teams(cluster)
    borrow(cluster, gang(4, cpu=1))
    job = claim(cluster, gang_of(group("workers", 2, cpu=1), timeout=40, style=Style.HARD))
    cluster.advance(30)
    assert job.placed == 2


def test_gang_times_out_once_its_victims_prove_stuck(cluster):
    teams(cluster)
    cluster.finalized.update(pod.uid for pod in borrow(cluster, gang(4, cpu=1)).pods)
    job = claim(cluster, gang_of(group("workers", 2, cpu=1), timeout=40, style=Style.HARD))
    cluster.advance(600)
    assert job.pods == []


@pytest.mark.parametrize("refused", ["placeholders", "binds"])
def test_preemptor_that_the_server_refuses_evicts_ever_more_seldom(cluster, refused):
    def run(minutes):
        for _ in range(6 * minutes):
            cluster.advance(10)
            for _ in range(4 - len(guest.pods)):
                guest.add("workers")

    teams(cluster)
    guest = borrow(cluster, gang(4, cpu=1))
    job = cluster.submit(gang(2, present=1 + (refused == "binds"), cpu=1).having(queue="owner"))
    if refused == "binds":
        cluster.refuse_binds.update(pod.uid for pod in job.pods)
    else:
        cluster.refuse_placeholders = "denied by policy"
    run(60)
    assert len(evictions(cluster)) <= 6

    cluster.refuse_binds, cluster.refuse_placeholders = set(), None
    run(62)
    assert job.placed == len(job.pods)


def test_work_that_asks_for_nothing_guaranteed_gains_no_right_from_a_preemptor_of_its_queue(cluster):
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 1})))
    cluster.add_nodes(1, cpu=1, memory=1)
    borrowers = [cluster.submit(pods(**{name: 1}).having(finite=False)) for name in ("cpu", "memory")]
    jobs = [cluster.submit(pods(**{name: 1}).having(queue="owner")) for name in ("cpu", "memory")]
    cluster.advance(120)
    assert [job.placed for job in (*borrowers, *jobs)] == [0, 1, 1, 0]


def test_second_preemptor_on_a_node_waits_for_its_own_victim(cluster):
    urgent = queue("urgent", properties={"dibs.preemption.priority": "queue"})
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 1}), urgent))
    cluster.add_nodes(1, cpu=2)
    for path in ("urgent", "team"):
        cluster.submit(pods(cpu=1).having(queue=path, finite=False))
        cluster.advance(1)
    first = cluster.submit(pods(cpu=1).having(queue="owner"))
    cluster.advance(10)
    second = cluster.submit(pods(cpu=1).having(queue="urgent", priority=5))
    cluster.advance(51)
    assert (first.placed, second.placed) == (1, 0)
    cluster.advance(10)
    assert second.placed == 1


def test_large_victim_goes_where_a_small_one_would_only_end_the_borrowing(cluster):
    cluster.reconfigure(config(queue("owner", guaranteed={"cpu": 3}), queue("b", guaranteed={"cpu": 3})))
    cluster.add_nodes(1, cpu=5)
    large = cluster.submit(pods(cpu=3).having(queue="b"))
    cluster.advance(1)
    small = cluster.submit(pods(cpu=2).having(queue="b"))
    job = cluster.submit(pods(cpu=3).having(queue="owner"))
    cluster.advance(61)
    assert (job.placed, small.placed, large.placed) == (1, 1, 0)
