from collections import Counter

import pytest

from dibs_core.budgets import Budget, Period
from dibs_core.config import Pool
from dibs_core.decisions import Evict
from dibs_core.lifecycle import preemption
from tests.core import promises
from tests.core.builders import config, gang, pods, queue

GPU = "x/gpu"
FAIR = {"dibs.preemption.fairshare": "enabled"}


def team(name, *children, gpus=0, weight=None, **settings):
    properties = settings.pop("properties", {}) | ({"dibs.weight": str(weight)} if weight else {})
    return queue(name, *children, guaranteed={GPU: gpus} if gpus else {}, properties=properties, **settings)


def share(cluster, *teams, nodes=8, properties=FAIR, **settings):
    cluster.reconfigure(config(*teams, properties=properties, **settings))
    cluster.add_nodes(nodes, cpu=64, **{GPU: 8})


def submit(cluster, leaf, count, gpus=1, **fields):
    cluster.advance(4)
    return cluster.submit(pods(count, **{GPU: gpus}).having(queue=f"root.{leaf}", **fields))


def settle(cluster, *jobs):
    """Their owners make the evicted pods again."""
    for _ in range(8):
        cluster.advance(30)
        for job in jobs:
            for group, size in job.work.pods[len(job.pods) :]:
                job.add(group, size)
    return held(cluster)


def held(cluster):
    found = Counter()
    for pod in promises.bound_pods(cluster):
        found[pod.queue.rpartition(".")[2]] += pod.shape.size.get(GPU, 0)
    return dict(found)


def evicted(cluster):
    calls = (call for call in cluster.decided if isinstance(call, Evict))
    return Counter(call.reason for call in calls for pods in call.victims for _ in pods)


@pytest.mark.parametrize(
    ("properties", "a", "b", "expected"),
    [
        ({}, {"gpus": 8}, {"gpus": 8}, (56, 8)),
        (FAIR, {"gpus": 8}, {"gpus": 8}, (32, 32)),
        (FAIR, {"gpus": 8, "weight": 3}, {"gpus": 8, "weight": 1}, (44, 20)),
        (FAIR, {"gpus": 8}, {"gpus": 8, "weight": 3}, (20, 44)),
        (FAIR, {"gpus": 24}, {"gpus": 8}, (48, 16)),
        (FAIR, {}, {}, (32, 32)),
        (FAIR, {}, {"max": {GPU: 12}}, (52, 12)),
        ({}, {}, {"properties": FAIR}, (32, 32)),
        ({}, {"properties": FAIR}, {"gpus": 8, "weight": 1}, (56, 8)),
    ],
)
def test_teams_reach_their_shares_and_no_pod_goes_twice(cluster, properties, a, b, expected):
    share(cluster, team("a", **a), team("b", **b), properties=properties)
    jobs = submit(cluster, "a", 35, gpus=2), submit(cluster, "b", 35, gpus=2)
    assert settle(cluster, *jobs) == dict(zip("ab", expected, strict=True))
    assert evicted(cluster).total() == (64 - expected[0]) // 2


def test_guarantee_goes_first_and_each_eviction_names_its_ground(cluster):
    share(cluster, team("a", gpus=8), team("b", gpus=8))
    settle(cluster, submit(cluster, "a", 8, gpus=8), submit(cluster, "b", 8, gpus=8))
    assert evicted(cluster) == {"Preempted": 1, "PreemptedForFairShare": 3}
    assert cluster.notices("Preempting")[-1].message.endswith("to give root.b its fair share.")


@pytest.mark.parametrize(
    ("idle", "expected"),
    [(pods(1, **{GPU: 8}), {"a": 32, "b": 24, "c": 8}), (pods(9, **{GPU: 9}), {"a": 32, "b": 32})],
    ids=["wants little", "can never run"],
)
def test_what_a_team_cannot_use_goes_to_the_others(cluster, idle, expected):
    share(cluster, team("a"), team("b"), team("c"))
    jobs = submit(cluster, "a", 8, gpus=8), submit(cluster, "b", 8, gpus=8)
    assert settle(cluster, *jobs, cluster.submit(idle.having(queue="c"))) == expected


def test_room_of_other_schedulers_is_not_divided(cluster):
    share(cluster, team("a"), team("b"))
    for node in list(cluster.nodes)[:4]:
        cluster.foreign(node, **{GPU: 8})
    settle(cluster, a := submit(cluster, "a", 8, gpus=8), b := submit(cluster, "b", 8, gpus=8))
    assert (a.placed, b.placed) == (2, 2)


def test_a_parent_divides_its_own_share(cluster):
    share(cluster, team("org", team("a", weight=3), team("b")), team("c"))
    jobs = [submit(cluster, leaf, 16, gpus=4) for leaf in ("org.a", "org.b", "c")]
    assert settle(cluster, *jobs) == {"a": 24, "b": 8, "c": 32}


def test_the_property_reaches_only_the_siblings_of_queues_that_have_it(cluster):
    org = team("org", team("a", properties=FAIR), team("b", properties=FAIR))
    share(cluster, org, team("c"), properties={})
    jobs = submit(cluster, "c", 4, 8), submit(cluster, "org.a", 8, 8), submit(cluster, "org.b", 8, 8)
    assert settle(cluster, *jobs) == {"a": 16, "b": 16, "c": 32}


def test_siblings_divide_what_their_parent_has_although_its_share_is_more(cluster):
    org = team("org", team("a", properties=FAIR), team("b", properties=FAIR))
    share(cluster, org, team("c"), properties={})
    jobs = submit(cluster, "c", 6, 8), submit(cluster, "org.a", 8, 8), submit(cluster, "org.b", 8, 8)
    assert settle(cluster, *jobs) == {"a": 8, "b": 8, "c": 48}


def test_siblings_divide_their_parents_maximum(cluster):
    share(cluster, team("org", team("a"), team("b"), max={GPU: 32}))
    assert settle(cluster, submit(cluster, "org.a", 8, 8), submit(cluster, "org.b", 8, 8)) == {
        "a": 16,
        "b": 16,
    }


def test_each_pool_is_divided_among_those_that_can_use_it(cluster):
    pools = Pool("fast", {"pool": "fast"}), Pool("slow", {"pool": "slow"})
    cluster.reconfigure(config(team("a"), team("b"), properties=FAIR, pools=pools))
    cluster.add_nodes(2, {"pool": "fast"}, **{GPU: 8})
    cluster.add_nodes(6, {"pool": "slow"}, **{GPU: 8})
    first = submit(cluster, "a", 16, gpus=4)
    picky = cluster.submit(pods(8, on={"pool": "fast"}, **{GPU: 4}).having(queue="b"))
    assert settle(cluster, first, picky) == {"a": 56, "b": 8}


def test_cpus_that_come_with_gpus_do_not_count_against_the_share(cluster):
    share(cluster, team("a", gpus=24), team("b", gpus=8))
    jobs = [cluster.submit(pods(12, cpu=64, **{GPU: 8}).having(queue=leaf)) for leaf in "ba"]
    assert settle(cluster, *jobs) == {"a": 48, "b": 16}


def test_gang_that_straddles_its_share_stays_and_the_wait_says_so(cluster):
    share(cluster, team("a"), team("b"))
    cluster.submit(gang(8, **{GPU: 8}).having(queue="a"))
    job = submit(cluster, "b", 4, gpus=8)
    assert settle(cluster) == {"a": 64}
    assert "within the fair share of root.b (x/gpu 32), but evicting only what" in job.wait.message


def test_waits_say_when_it_preempts_what_protects_and_where_the_share_ends(cluster):
    share(cluster, team("a", properties={"dibs.preemption.minruntime": "10m"}), team("b"))
    first, job = submit(cluster, "a", 8, gpus=8), submit(cluster, "b", 8, gpus=8)
    assert (
        f"fair share of root.b (x/gpu 32), but team/{first.name} has a minimum run time" in job.wait.message
    )
    cluster.reconfigure(config(team("a"), team("b"), properties=FAIR))
    assert "fair share of root.b (x/gpu 32), so it preempts at" in job.wait.message
    settle(cluster, first, job)
    assert "It would take root.b past its fair share (x/gpu 32)" in job.wait.message
    too_large = submit(cluster, "b", 1, gpus=99).wait.message
    assert "large enough" in too_large and "fair share" not in too_large


def test_higher_priority_is_not_evicted_for_a_share(cluster):
    share(cluster, team("a"), team("b"))
    assert settle(cluster, submit(cluster, "a", 8, 8, priority=1), submit(cluster, "b", 8, 8)) == {"a": 64}


@pytest.mark.parametrize("properties", [{}, FAIR], ids=["weights alone", "with preemption"])
def test_room_that_comes_free_goes_by_weight_and_needs_no_eviction(cluster, properties):
    share(cluster, team("a", weight=3), team("b"), properties=properties | {"preemption.delay": "1h"})
    jobs = [cluster.submit(pods(**{GPU: 8}).having(queue=leaf)) for leaf in "b" * 20 + "a" * 30]
    for _ in range(2):
        for job in [job for job in jobs if job.placed]:
            cluster.delete(job)
            cluster.advance(1)
    assert (held(cluster), evicted(cluster)) == ({"a": 48, "b": 16}, {})


def test_share_grows_when_a_siblings_work_stops_waiting(cluster):
    share(cluster, team("a"), team("b"), team("c"), nodes=6)
    jobs = submit(cluster, "a", 6, gpus=8), submit(cluster, "b", 6, gpus=8)
    meek = submit(cluster, "c", 6, gpus=8, preempts=False)
    cluster.advance(30)
    cluster.advance(30)
    cluster.delete(meek)
    assert settle(cluster, *jobs) == {"a": 24, "b": 24}


def test_queue_whose_budget_is_spent_has_no_claim_and_gives_way(cluster):
    budget = Budget(Period.MONTH, {GPU: 1})
    share(cluster, team("a", budget=budget), team("b"))
    first = submit(cluster, "a", 8, gpus=8)
    cluster.advance(3600)
    assert settle(cluster, first, submit(cluster, "b", 8, gpus=8)) == {"b": 64}


@pytest.mark.parametrize("ending", [0, 3])
def test_search_that_pauses_takes_no_queue_below_its_share(cluster, monkeypatch, ending):
    monkeypatch.setattr(preemption, "TO_EVICT", preemption.TO_EVICT._replace(steps_per_turn=1))
    share(cluster, team("a"), team("b"))
    holders = [submit(cluster, "a", 1, gpus=8) for _ in range(8)]
    job = cluster.submit(gang(4, **{GPU: 8}).having(queue="b"))
    cluster.advance(29)
    cluster.now += 1
    for _ in range(3):
        cluster.decide()
    assert not evicted(cluster)
    cluster.finish(*holders[:ending])
    assert (settle(cluster), job.placed) == ({"a": 32, "b": 32}, 4)
