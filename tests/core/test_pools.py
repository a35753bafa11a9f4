from collections import Counter
from dataclasses import replace

import pytest

from dibs_core.config import Limit, NodeSort, Pool
from dibs_core.decisions import Evict
from dibs_core.facts import NamespaceChanged
from dibs_core.records import NamespaceSpec, Reason
from dibs_core.resources import Resources
from tests.core.builders import Needs, config, gang, gang_of, group, pods, queue

GPU = "nvidia.com/gpu"
POOLS = (Pool("a100", {"model": "a100"}), Pool("h100", {"model": "h100"}))
H100 = {"model": "h100"}


def gpus(count=1):
    return {"cpu": 1, GPU: count}


def on(**amounts):
    return {f"{GPU}@{pool}": amount for pool, amount in amounts.items()}


def setup(cluster, *queues, nodes=2, **settings):
    """Nodes of 4 GPUs. Those of the later pool come first, so that arrival cannot explain an order."""
    cluster.reconfigure(config(*queues, **{"pools": POOLS, **settings}))
    for model in ("h100", "a100"):
        cluster.add_nodes(nodes, {"model": model}, cpu=8, **{GPU: 4})


def models(cluster, job):
    return dict(Counter(cluster.nodes[node].labels.get("model") for node in job.nodes))


def test_work_tries_nodes_in_no_pool_and_then_the_pools_in_order(cluster):
    setup(cluster, nodes=1)
    cluster.add_nodes(1, cpu=8, **{GPU: 4})
    assert models(cluster, cluster.submit(pods(10, **gpus()))) == {None: 4, "a100": 4, "h100": 2}
    assert {name: n for name, n in cluster.usage().items() if GPU in name} == {GPU: 10, **on(a100=4, h100=2)}


@pytest.mark.parametrize(
    "quota",
    [{"max": on(a100=2, h100=3)}, {"limits": (Limit(users=("*",), max=on(a100=2, h100=3)),)}],
    ids=["maximum", "limit"],
)
def test_each_pool_has_its_own_quota(cluster, quota):
    setup(cluster, queue("a", **quota))
    job = cluster.submit(pods(7, **gpus()).having(queue="a"))
    assert models(cluster, job) == {"a100": 2, "h100": 3}
    assert job.wait.reason is Reason.QUOTA_EXCEEDED
    assert f"{GPU}@a100" in job.wait.message and "There is room in pool h100, but" in job.wait.message

    cluster.finish(next(pod for pod in job.pods if cluster.nodes[pod.node].labels == H100))
    assert models(cluster, job) == {"a100": 2, "h100": 3}


@pytest.mark.parametrize(("size", "reason"), [(2, Reason.UNSCHEDULABLE), (3, Reason.QUOTA_EXCEEDED)])
def test_quota_of_a_pool_without_nodes_keeps_autoscalers_from_adding_one(cluster, size, reason):
    cluster.reconfigure(config(queue("a", max=on(h100=2)), pools=POOLS))
    cluster.add_nodes(1, {"model": "a100"}, cpu=8, **{GPU: 4})
    job = cluster.submit(gang_of(group("workers", size, H100, **gpus())).having(queue="a"))
    cluster.advance(5)
    assert job.wait.reason is reason

    cluster.reconfigure(config(queue("a", max=on(h100=3)), pools=POOLS))
    assert job.wait.reason is Reason.UNSCHEDULABLE
    cluster.add_nodes(1, H100, cpu=8, **{GPU: 4})
    assert job.placed == size


def test_namespace_annotation_names_a_pool(cluster):
    setup(cluster)
    cluster.tell(NamespaceChanged(NamespaceSpec("team", max=on(a100=1))))
    assert models(cluster, cluster.submit(pods(3, **gpus()))) == {"a100": 1, "h100": 2}


def test_quota_that_is_freed_opens_room_that_was_free_all_along(cluster):
    setup(cluster, queue("a", max=on(a100=4)))
    cluster.submit(pods(2, H100, **gpus(4)))
    small = cluster.submit(pods(2, **gpus()).having(queue="a"))
    job = cluster.submit(pods(**gpus(3)).having(queue="a"))
    assert "in pool h100" in job.wait.message and "room in pool a100, but it would exceed" in job.wait.message
    cluster.finish(small.pods[0])
    assert models(cluster, job) == {"a100": 1}


def test_wait_names_the_pool_that_is_short_and_none_that_the_pods_have_chosen_against(cluster):
    setup(cluster)
    cluster.add_nodes(1, {"model": "a100"}, cpu=8, **{GPU: 4})
    wait = cluster.submit(gang(3, on=H100, **gpus(4))).wait
    assert "in pool h100; 2 fit now" in wait.message and "Of 2 nodes that it selects" in wait.message
    assert "a100" not in wait.message and "selector" not in wait.message
    more_nodes = f"Add nodes that suit it in pool h100, with room for 1 x (cpu 1, {GPU} 4)."
    assert wait.fixes == (more_nodes, "Ask for less.")


def test_group_of_gpus_stays_in_one_pool_but_one_of_cpus_need_not(cluster):
    setup(cluster)
    blocker = cluster.submit(pods(**gpus(4)))
    assert cluster.submit(gang(3, **gpus(4))).placed == 0
    assert models(cluster, cluster.submit(gang(2, **gpus(4)))) == {"h100": 2}
    cluster.finish(blocker)
    assert models(cluster, cluster.submit(gang(4, cpu=6))) == {"a100": 2, "h100": 2}


@pytest.mark.parametrize(("workers", "wanted"), [(1, {"h100": 2}), (2, {"a100": 1, "h100": 2})])
def test_groups_share_a_pool_unless_none_could_ever_hold_them(cluster, workers, wanted):
    setup(cluster)
    cluster.submit(pods(**gpus(4)))
    job = cluster.submit(gang_of(group("chief", 1, **gpus(3)), group("workers", workers, **gpus(4))))
    assert models(cluster, job) == wanted


@pytest.mark.parametrize("restart", [False, True])
def test_later_member_follows_its_group(cluster, restart):
    setup(cluster)
    blocker = cluster.submit(pods(2, **gpus(4)))
    job = cluster.submit(gang(2, **gpus(4)))
    cluster.finish(blocker)
    if restart:
        cluster.restart()
    job.add("workers")
    assert models(cluster, job) == {"h100": 2}
    cluster.add_nodes(1, H100, cpu=8, **{GPU: 4})
    assert models(cluster, job) == {"h100": 3}


def test_gang_that_spans_pools_keeps_within_the_quota_of_each(cluster):
    setup(cluster, queue("a", max={"cpu@a100": 3, "cpu@h100": 4}))
    big = cluster.submit(gang(8, cpu=1).having(queue="a"))
    assert big.placed == 0 and "its quota in their pool" in big.wait.message
    assert models(cluster, cluster.submit(gang(7, cpu=1).having(queue="a"))) == {"a100": 3, "h100": 4}


def test_pool_that_a_quota_closes_does_not_hide_the_quota_of_the_other(cluster):
    setup(cluster, queue("a", max={"cpu@a100": 0, "cpu@h100": 4}))
    cluster.submit(pods(cpu=1).having(queue="a"))
    wait = cluster.submit(gang(4, cpu=1).having(queue="a")).wait
    assert (wait.reason, wait.short) == (Reason.QUOTA_EXCEEDED, {"cpu@h100": 1000})


@pytest.mark.parametrize("work", [pods(6, **gpus()), gang(4, **gpus())])
def test_pool_within_the_guarantee_goes_before_one_where_it_borrows(cluster, work):
    setup(cluster, queue("a", guaranteed=on(h100=4)))
    assert models(cluster, cluster.submit(work.having(queue="a")))["h100"] == 4


def test_start_is_promised_in_the_pool_that_frees_first_and_backfill_keeps_off_it(cluster):
    setup(cluster)
    cluster.submit(pods(2, **gpus(4)).having(runs_at_most=9000))
    cluster.submit(pods(**gpus(4)).having(runs_at_most=600))
    job = cluster.submit(gang(2, **gpus(4)))
    assert cluster.scheduler.views.promise().time == cluster.now + 600
    long, short = (cluster.submit(pods(**gpus()).having(runs_at_most=time)) for time in (700, 500))
    assert (long.placed, short.placed) == (0, 1)
    cluster.advance(600)
    assert models(cluster, job) == {"h100": 2}


def test_head_earmarks_its_quota_in_a_pool(cluster):
    setup(cluster, queue("a", max=on(h100=4)))
    cluster.submit(pods(2, H100, **gpus()).having(queue="a", runs_at_most=600))
    head = cluster.submit(gang(4, on=H100, **gpus()).having(queue="a"))
    same, other = (cluster.submit(pods(1, where, **gpus()).having(queue="a")) for where in (H100, None))
    assert (same.placed, models(cluster, other)) == (0, {"a100": 1})
    cluster.advance(600)
    assert head.placed == 4


def test_relabelling_and_reloading_move_charges_and_evict_nothing(cluster):
    setup(cluster, queue("a", max=on(a100=4, h100=0)), nodes=1)
    job = cluster.submit(pods(5, **gpus()).having(queue="a"))
    cluster.change_node(job.nodes[0], labels=H100)
    assert {name: n for name, n in cluster.usage("root.a").items() if GPU in name} == {GPU: 4, **on(h100=4)}
    cluster.reconfigure(replace(cluster.config, pools=(Pool("a100"), POOLS[1])))
    assert (cluster.usage("root.a")[f"{GPU}@a100"], job.placed) == (4, 4)
    cluster.reconfigure(config(queue("a")))
    assert job.placed == 5 and not any("@" in name for name in cluster.usage())
    assert not [call for call in cluster.decided if isinstance(call, Evict)]


def test_pool_has_its_own_sort_policy(cluster):
    sorts = NodeSort(False, {"cpu": 1}), NodeSort(True, {GPU: 1})
    setup(cluster, pools=tuple(replace(pool, sort=sort) for pool, sort in zip(POOLS, sorts, strict=True)))
    spread, packed = (cluster.submit(pods(2, {"model": model}, **gpus())) for model in ("a100", "h100"))
    assert (len(set(spread.nodes)), len(set(packed.nodes))) == (2, 1)


def test_share_counts_a_scarce_pool_for_more(cluster):
    setup(cluster, queue("a"), queue("b"), nodes=1)
    cluster.add_nodes(3, {"model": "a100"}, cpu=8, **{GPU: 4})
    cluster.submit(pods(1, H100, **gpus(3)).having(queue="a"))
    cluster.submit(pods(**gpus(4)).having(queue="b"))
    cluster.manual = True
    jobs = [cluster.submit(pods(3, **gpus(4)).having(queue=name)) for name in "ab"]
    cluster.manual = False
    cluster.settle()
    assert jobs[1].placed >= 2


@pytest.mark.parametrize(("key", "charged"), [("claim", 2), (None, 6)])
def test_shared_charge_is_paid_once_and_until_the_last_sharer_goes(cluster, key, charged):
    setup(cluster, queue("a", max={"x/devices@a100": charged, "x/devices@h100": 0}))
    traits = Needs(charges=((key, Resources({"x/devices": 2})),))
    first, second = (
        cluster.submit(work.having(queue="a", traits=traits)) for work in (gang(2, cpu=1), pods(cpu=1))
    )
    assert (first.placed, second.placed, cluster.usage()["x/devices@a100"]) == (2, 1, charged)
    cluster.finish(first)
    assert cluster.usage()["x/devices"] == 2
    cluster.finish(second)
    assert cluster.usage() == {}


def evicted(cluster):
    return [
        pod.application
        for call in cluster.decided
        if isinstance(call, Evict)
        for pods in call.victims
        for pod in pods
    ]


@pytest.mark.parametrize("theirs", [{}, {GPU: 16}, on(a100=8)])
def test_guarantee_in_a_pool_is_taken_back_in_that_pool_and_for_good(cluster, theirs):
    setup(cluster, queue("a", guaranteed=on(h100=4)), queue("b", guaranteed=theirs))
    cluster.submit(pods(4, **gpus(4)).having(queue="b"))
    job = cluster.submit(gang(2, **gpus(2)).having(queue="a"))
    cluster.advance(60)
    cluster.submit(pods(**gpus(4)).having(queue="b"))
    cluster.advance(200)
    assert (models(cluster, job), len(evicted(cluster))) == ({"h100": 2}, 1)


def test_free_room_in_another_pool_is_taken_before_anyone_is_evicted(cluster):
    setup(cluster, queue("a", guaranteed=on(h100=4)))
    cluster.submit(pods(2, H100, **gpus(4)))
    job = cluster.submit(pods(**gpus(4)).having(queue="a"))
    assert models(cluster, job) == {"a100": 1}

    bound = cluster.submit(pods(1, H100, **gpus(4)).having(queue="a"))
    cluster.advance(60)
    assert (models(cluster, bound), job.placed) == ({"h100": 1}, 1)


def test_plain_guarantee_takes_what_is_borrowed_and_not_what_a_pool_guarantees(cluster):
    setup(cluster, queue("a", guaranteed=on(h100=4)), queue("b", guaranteed={GPU: 8}), nodes=1)
    borrowing, owned = (
        cluster.submit(pods(1, {"model": model}, **gpus(4)).having(queue="a")) for model in ("a100", "h100")
    )
    job = cluster.submit(pods(2, **gpus(4)).having(queue="b"))
    cluster.advance(200)
    assert (borrowing.placed, owned.placed, job.placed) == (0, 1, 1)


def test_head_that_finds_no_victim_does_not_keep_the_guarantee_from_later_work(cluster):
    setup(cluster, queue("a", guaranteed={GPU: 4}), queue("b", guaranteed=on(h100=4)), nodes=1)
    cluster.submit(pods(2, **gpus(4)).having(queue="b"))
    head, later = (cluster.submit(pods(1, where, **gpus(4)).having(queue="a")) for where in (H100, None))
    cluster.advance(90)
    assert (head.placed, models(cluster, later)) == (0, {"a100": 1})


def test_wait_names_the_maximum_that_closes_a_pool_with_room(cluster):
    setup(cluster, queue("a", max=on(a100=0)), nodes=1)
    message = cluster.submit(pods(2, **gpus(4)).having(queue="a")).wait.message
    assert f"There is room in pool a100, but it would exceed queue root.a ({GPU}@a100 0)." in message


def test_wait_says_which_part_of_the_guarantee_keeps_it_from_preempting(cluster):
    setup(cluster, queue("a", guaranteed={**on(h100=4), "cpu": 1}), nodes=1)
    cluster.submit(pods(1, {"model": "a100"}, **gpus(4)).having(queue="a"))
    cluster.submit(pods(**gpus(4)))
    message = cluster.submit(pods(1, H100, **gpus(4)).having(queue="a")).wait.message
    assert "It cannot claim the guarantee of root.a, which it would exceed (cpu 1)." in message


def test_wait_does_not_speak_of_a_guarantee_in_another_pool(cluster):
    setup(cluster, queue("a", guaranteed=on(h100=4)), nodes=1)
    cluster.submit(pods(2, **gpus(4)))
    job = cluster.submit(pods(1, {"model": "a100"}, **gpus(4)).having(queue="a"))
    assert "guarantee" not in job.wait.message
