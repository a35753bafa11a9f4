"""Moving pods so that waiting work fits, and what a wait says of fragmentation."""

from dataclasses import replace

import pytest

from dibs_core import decisions as do
from dibs_core.config import Pool
from dibs_core.controls import Action
from dibs_core.lifecycle import berths
from tests.core.builders import Needs, config, gang, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.machines.moving import Moving

ENABLED = {"dibs.consolidate": "enabled"}


def gpus(count):
    return {"nvidia.com/gpu": count}


def scattered(counts=(3, 3, 1, 5), *queues, properties=ENABLED, size=1, **fields):
    """A Deployment with so many pods on each node of 8 GPUs."""
    cluster = Cluster(config(*queues, properties=properties))
    nodes = cluster.add_nodes(len(counts), **gpus(8))
    web = cluster.submit(pods(0).having(**{"finite": False, **fields}), "web")
    for node, count in zip(nodes, counts, strict=True):
        for _ in range(count):
            web.add(size=shape(**gpus(size)), node=node, started=cluster.now)
    return cluster, nodes, web


def moved(cluster):
    evictions = [d for d in cluster.decided if isinstance(d, do.Evict) and d.reason == "Consolidated"]
    return [pod for eviction in evictions for (pod,) in eviction.victims]


def test_one_pod_moves_so_that_a_whole_node_is_free():
    cluster, nodes, web = scattered()
    big = cluster.submit(pods(**gpus(8)))
    assert f"on {nodes[2]} is in the way" in big.wait.message
    assert "dibs expects to move that pod at" in big.wait.message
    assert big.wait.fixes == ()

    cluster.advance(30)
    assert [pod.node for pod in moved(cluster)] == [nodes[2]]
    assert "Moving 1 pod of team/web" in cluster.notices("Consolidating")[0].message
    web.add(size=shape(**gpus(1)))
    assert web.placed == 12

    cluster.advance(30)
    assert (big.nodes, len(moved(cluster))) == ([nodes[2]], 1)


def test_wait_names_the_pod_in_the_way_and_its_advice_works():
    cluster, nodes, _ = scattered(properties={})
    big = cluster.submit(pods(**gpus(8)))
    cluster.advance(600)
    assert "Enough is free, but it is fragmented: team/web-" in big.wait.message
    assert big.wait.fixes[0] == "Set dibs.consolidate to enabled on root.team, so that dibs moves that pod."
    assert not moved(cluster)

    cluster.reconfigure(config(queue("team", properties=ENABLED)))
    cluster.advance(60)
    assert big.nodes == [nodes[2]]


def test_notebooks_are_named_and_never_moved():
    cluster, nodes, _ = scattered((0, 0, 0, 0))
    notebook = pods(**gpus(1)).having(finite=False)
    notebooks = [cluster.submit(notebook.having(node=node), f"notebook-{node}") for node in nodes]
    big = cluster.submit(pods(**gpus(8)))
    cluster.advance(600)
    (named,) = [each for each in notebooks if f"{each.pods[0].name} on {each.nodes[0]}" in big.wait.message]
    assert big.wait.fixes[0] == f"Stop team/{named.pods[0].name} until this has started."
    assert not moved(cluster)

    cluster.delete(named)
    assert big.placed == 1


def test_free_room_that_no_pod_could_use_is_not_called_fragmentation():
    cluster, _, _ = scattered((1, 1, 1, 1), size=5)
    big = cluster.submit(pods(**gpus(8)))
    cluster.advance(600)
    assert "fragmented" not in big.wait.message
    assert not moved(cluster)


def test_node_whose_pods_have_nowhere_to_go_is_passed_over():
    cluster, nodes, web = scattered((0, 5, 5, 5))
    web.add(size=shape(**gpus(4)), node=nodes[0], started=cluster.now)
    big = cluster.submit(pods(**gpus(8)))
    cluster.advance(60)
    assert big.placed == 1
    assert [pod.node for pod in moved(cluster)] == big.nodes * 5


@pytest.mark.parametrize("limit", [{}, gpus(16)])
def test_room_and_quota_are_kept_until_the_replacement_comes(limit):
    cluster, _, web = scattered((1, 7), queue("team", max=limit))
    big = cluster.submit(pods(**gpus(8)))
    cluster.advance(30)
    rival = cluster.submit(pods(**gpus(1)).having(priority=100))
    cluster.advance(60)
    web.add(size=shape(**gpus(1)))
    assert (big.placed, web.placed, rival.placed) == (1, 8, 0)


def test_replacement_waits_for_the_quota_of_the_pod_that_it_replaces():
    cluster, _, web = scattered((2, 6), queue("web", max=gpus(8)), queue="root.web")
    big = cluster.submit(pods(**gpus(8)))
    cluster.advance(30)
    rival = cluster.submit(pods(**gpus(1)))
    for _ in range(2):
        web.add(size=shape(**gpus(1)))
    cluster.advance(30)
    assert (big.placed, web.placed, rival.placed) == (1, 8, 0)


def test_room_is_given_up_if_no_replacement_comes():
    cluster, _, _ = scattered((1, 7))
    cluster.submit(pods(**gpus(8)))
    cluster.advance(30)
    rival = cluster.submit(pods(**gpus(1)))
    cluster.advance(91)
    assert rival.placed == 1


def test_refused_eviction_keeps_no_room():
    cluster, _, web = scattered((1, 7))
    cluster.refuse_evictions.update(pod.uid for pod in web.pods)
    cluster.submit(pods(**gpus(8)))
    cluster.advance(31)
    assert moved(cluster)
    assert cluster.submit(pods(**gpus(1))).placed == 1


@pytest.mark.parametrize(
    ("properties", "fields"),
    [
        ({"preemption.policy": "disabled"}, {}),
        ({"dibs.consolidate": "disabled"}, {}),
        ({"dibs.preemption.minruntime": "1h"}, {}),
        ({}, {"traits": Needs(budget="team/web")}),
        ({}, {"evict_last": True}),
        ({}, {"priority": 1}),
        ({}, {"grace": 3600}),
        ({}, {"controller": None}),
    ],
)
def test_protected_pods_stay(properties, fields):
    cluster, _, _ = scattered((1, 7), queue("web", properties=properties), queue="root.web", **fields)
    cluster.allowed_evictions["team/web"] = 0
    big = cluster.submit(pods(**gpus(8)))
    cluster.advance(3000)
    assert not moved(cluster)
    assert "fragmented" in big.wait.message
    assert "dibs expects" not in big.wait.message


def test_pod_moves_when_its_minimum_run_time_is_over():
    cluster, _, _ = scattered(properties={**ENABLED, "dibs.preemption.minruntime": "1h"})
    big = cluster.submit(pods(**gpus(8)))
    cluster.advance(3600 + 330)
    assert big.placed == 1


def test_pods_of_a_queue_past_its_maximum_stay():
    cluster, _, _ = scattered((1, 7), queue("web", max=gpus(4)), queue="root.web")
    cluster.submit(pods(**gpus(8)))
    cluster.advance(600)
    assert not moved(cluster)


def test_pods_of_a_removed_queue_stay():
    cluster, _, _ = scattered((1, 7), queue("web"), queue="root.web")
    cluster.reconfigure(config(properties=ENABLED))
    cluster.submit(pods(**gpus(8)))
    cluster.advance(600)
    assert not moved(cluster)


def test_held_application_stays():
    cluster, _, web = scattered()
    cluster.control(web, Action.HOLD)
    cluster.submit(pods(**gpus(8)))
    cluster.advance(600)
    assert not moved(cluster)


@pytest.mark.parametrize("restart", [False, True])
def test_no_pod_moves_twice_within_an_hour(restart):
    cluster, nodes, web = scattered((1, 7))
    first = cluster.submit(pods(**gpus(8)))
    cluster.advance(30)
    replacement = web.add(size=shape(**gpus(1)))
    cluster.advance(30)
    cluster.delete(*(pod for pod in web.pods if pod.uid != replacement.uid))
    cluster.finish(first)
    web.add(size=shape(**gpus(1)), node=nodes[0], evict_last=True)
    if restart:
        cluster.restart()
    second = cluster.submit(pods(**gpus(8)))
    cluster.advance(3500)
    assert len(moved(cluster)) == 1

    cluster.advance(500)
    assert second.nodes == [nodes[1]]


def test_gang_gathers_many_nodes_at_once():
    cluster, _, web = scattered((2, 2, 1, 1) * 10)
    train = cluster.submit(gang(30, **gpus(8)))
    cluster.advance(30)
    for _ in moved(cluster):
        web.add(size=shape(**gpus(1)))
    cluster.advance(30)
    assert (train.placed, web.placed, len(moved(cluster))) == (30, 60, 40)


def test_search_for_a_large_gang_goes_on_over_several_turns():
    cluster, nodes, web = scattered((0,) * 200)
    cluster.manual = True
    for node in nodes * 3:
        web.add(size=shape(**gpus(1)), node=node, started=cluster.now)
    train = cluster.submit(gang(100, **gpus(8)))
    cluster.advance(31)
    for _ in moved(cluster):
        web.add(size=shape(**gpus(1)))
    cluster.advance(30)
    assert (train.placed, web.placed, len(moved(cluster))) == (100, 600, 300)


def test_move_goes_before_preemption():
    cluster, _, web = scattered((1, 7), queue("owner", guaranteed=gpus(8)))
    big = cluster.submit(pods(**gpus(8)).having(queue="root.owner"))
    cluster.advance(60)
    assert [d.reason for d in cluster.decided if isinstance(d, do.Evict)] == ["Consolidated"]
    web.add(size=shape(**gpus(1)))
    assert (big.placed, web.placed) == (1, 8)


def test_pod_moves_only_within_its_pool():
    cluster, nodes, _ = scattered((1, 7))
    for node, model in zip(nodes, "ab", strict=True):
        cluster.change_node(node, labels={"model": model})
    pools = tuple(Pool(model, {"model": model}) for model in "ab")
    cluster.reconfigure(replace(cluster.config, pools=pools))
    cluster.submit(pods(**gpus(8)))
    cluster.advance(600)
    assert not moved(cluster)


def test_in_seeded_churn_moving_ends_and_every_moved_pod_gets_its_room():
    assert sum(Moving(seed).play()["moves"] for seed in range(8)) > 10


def test_seeded_churn_notices_when_no_room_is_kept(monkeypatch):
    monkeypatch.setattr(berths, "keep", lambda *_: None)
    with pytest.raises(AssertionError, match=r"a moved pod has no room|moved twice"):
        all(Moving(seed).play() is not None for seed in range(8))


@pytest.mark.parametrize("counts", [(0, 0, 1), (3, 0, 1), (3, 0, 2)])
def test_moved_pods_keep_their_place_among_the_applications_when_the_rest_of_theirs_ends(counts):
    queues = queue("few", max_applications=1), queue("open")
    cluster, nodes, web = scattered(counts, *queues, queue="few", finite=True)
    for node in nodes[:2]:
        cluster.foreign(node, **gpus(1))
    cluster.submit(pods(**gpus(8)).having(queue="open"))
    rival = cluster.submit(pods(cpu=0).having(queue="few"))
    cluster.advance(30)
    assert len(moved(cluster)) == counts[2]

    cluster.finish(web)
    cluster.advance(30)
    for _ in moved(cluster):
        web.add(size=shape(**gpus(1)))
    assert (web.placed, rival.placed) == (counts[2], 0)
