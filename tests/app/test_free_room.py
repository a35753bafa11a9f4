"""Free devices on the Nodes page, in the route and in `dibs nodes`."""

import json

import pytest
from pydantic import TypeAdapter

from dibs.observe.tables import node_table
from dibs.web.pace import Pace
from dibs.web.views.records import NodeView
from dibs_core.records import Window
from dibs_shim.rules.taints import NodeTaints, Taint
from tests.app.test_views import look
from tests.core.cluster import Cluster

GPU = "nvidia.com/gpu"


@pytest.fixture
def cluster():
    cluster = Cluster()
    nodes = cluster.add_nodes(4, cpu=64, memory="64Gi", **{GPU: 8, "vpc.amazonaws.com/pod-eni": 38})
    for node, gpus, cpu in zip(nodes, (8, 3, 1, 0), (8, 4, 64, 1), strict=True):
        cluster.foreign(node, cpu=cpu, **{GPU: gpus})
    cluster.change_node(nodes[3], window=Window(cluster.now - 1, cluster.now + 3600))
    return cluster


def test_largest_pod_is_on_an_open_node_that_has_cpu_left(monkeypatch, cluster):
    own, page = (
        text for _, _, text in look(monkeypatch, cluster, ["/ws/v1/dibs/nodes", "/?view=nodes"], Pace())
    )
    table = "\n".join(node_table(TypeAdapter(list[NodeView]).validate_json(own)))
    for text in (page, table):
        assert f"cpu 60, memory 64Gi, {GPU} 5 on " in text
        assert f"{GPU} 12" in text
    assert f">0 {GPU} free" in page
    assert "pod-eni free" not in page


@pytest.mark.parametrize("broken", [0, 1])
def test_of_equal_nodes_the_largest_pod_is_on_an_untainted_one(monkeypatch, broken):
    cluster = Cluster()
    nodes = cluster.add_nodes(2, cpu=64, memory="64Gi", **{GPU: 8})
    cluster.change_node(nodes[broken], taints=NodeTaints((Taint("broken", "", "NoSchedule"),)))
    ((_, _, own),) = look(monkeypatch, cluster, ["/ws/v1/dibs/nodes"], Pace())
    table = "\n".join(node_table(TypeAdapter(list[NodeView]).validate_json(own)))
    assert f"{GPU} 8 on {nodes[1 - broken]}" in table


@pytest.mark.parametrize(("least", "found"), [("", 4), ("1", 3), ("6", 2), ("9", 0)])
def test_nodes_are_filtered_by_their_free_devices(monkeypatch, cluster, least, found):
    paths = f"/ws/v1/dibs/nodes?free={least}", f"/?view=nodes&free={least}"
    own, page = (text for _, _, text in look(monkeypatch, cluster, paths, Pace()))
    assert len(json.loads(own)) == page.count('<a class="tile') == found


@pytest.mark.parametrize("least", ["-1", "many", "0.5", "9" * 5000])
def test_filter_that_is_no_number_is_refused(monkeypatch, cluster, least):
    paths = f"/ws/v1/dibs/nodes?free={least}", f"/?view=nodes&free={least}"
    for _, _, text in look(monkeypatch, cluster, paths, Pace()):
        assert "must be a whole number of devices" in text
