"""What marks a node or a queue, and what does not."""

import json
import re

import pytest

from dibs.web.pace import Pace
from dibs_core.config import Limit
from dibs_shim.rules.taints import NodeTaints, Taint
from tests.app.test_views import look
from tests.core.builders import amounts, config, pods, queue
from tests.core.cluster import Cluster

GPU = "nvidia.com/gpu"


def answer(monkeypatch, cluster, route):
    [(_, _, text)] = look(monkeypatch, cluster, [f"/ws/v1/dibs/{route}"], Pace())
    return json.loads(text)


@pytest.mark.parametrize(
    ("offered", "taint", "state"),
    [
        (GPU, (GPU, "present", "NoSchedule"), "Ready"),
        ("nvidia.com/mig-1g.10gb", (GPU, "", "NoSchedule"), "Ready"),
        ("google.com/tpu", ("google.com/tpu", "present", "NoSchedule"), "Ready"),
        (GPU, ("sku", "gpu", "NoSchedule"), "Ready"),
        (GPU, (GPU, "unhealthy", "NoSchedule"), "Tainted"),
        (GPU, (GPU, "", "NoExecute"), "Tainted"),
        (GPU, ("broken", "gpu", "NoSchedule"), "Tainted"),
        ("memory", (GPU, "", "NoSchedule"), "Tainted"),
    ],
)
def test_the_taint_that_only_guards_a_nodes_devices_is_no_mark(monkeypatch, offered, taint, state):
    cluster = Cluster()
    cluster.add_nodes(1, cpu=4, **{offered: 8})
    cluster.change_node(next(iter(cluster.nodes)), taints=NodeTaints((Taint(*taint),)))
    assert answer(monkeypatch, cluster, "nodes")[0]["states"] == [state]


def test_only_what_a_node_no_longer_offers_is_set_apart(monkeypatch):
    cluster = Cluster()
    cluster.add_nodes(1, **{GPU: 8})
    cluster.submit(pods(3, **{GPU: 2}))
    [node] = cluster.nodes.values()
    cluster.change_node(node.name, allocatable=node.allocatable.beyond(amounts(**{GPU: 5})))
    assert [view["unbacked"] for view in answer(monkeypatch, cluster, "queues")] == [{GPU: 3}] * 2


@pytest.mark.parametrize(
    ("parent", "leaf", "cpus", "marks"),
    [
        ({}, {"max": {"cpu": 4}}, 2, [{}, {"cpu": ["blocked by maximum"]}]),
        ({}, {"max": {"cpu": 4}}, 5, [{}, {"cpu": ["blocked by maximum"]}]),
        ({"max": {"cpu": 4}}, {}, 2, [{"cpu": ["blocked by maximum"]}, {}]),
        ({}, {"max": {"cpu": 100}}, 6, [{}, {}]),
        (
            {},
            {"limits": (Limit(users=("*",), max=amounts(cpu=4)),)},
            2,
            [{}, {"cpu": ["blocked by a limit"]}],
        ),
        ({"max_applications": 1}, {}, 2, [{"applications": ["at maxapplications"]}, {}]),
    ],
)
def test_the_queue_whose_quota_keeps_work_waiting_is_marked(monkeypatch, parent, leaf, cpus, marks):
    cluster = Cluster(config(queue("org", queue("a", **leaf), **parent)))
    cluster.add_nodes(1, cpu=8)
    jobs = [cluster.submit(pods(cpu=size).having(queue="root.org.a")) for size in (3, cpus)]
    assert [job.placed for job in jobs] == [1, 0]
    assert [view["standing"] for view in answer(monkeypatch, cluster, "queues")[1:]] == marks


def test_a_mark_is_searched_for_as_a_whole(monkeypatch):
    cluster = Cluster(config(queue("data"), queue("full", max={"cpu": 2})))
    cluster.add_nodes(1, cpu=8)
    for leaf in ("data", "full"):
        cluster.submit(pods(cpu=2).having(queue=leaf))
    cluster.reconfigure(config(queue("data", max={"cpu": 1}), queue("full", max={"cpu": 2})))
    paths = ["/?view=queues&q=at+maximum", "/?view=queues&q=over+maximum"]
    found = [
        re.findall('<tr data-key="(.*?)"', text) for _, _, text in look(monkeypatch, cluster, paths, Pace())
    ]
    assert found == [["root.full"], ["root.data"]]
