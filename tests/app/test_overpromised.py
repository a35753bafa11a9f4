"""Guarantees that add up to more than the nodes have draw a warning."""

from dataclasses import replace
from pathlib import Path

import pytest

from dibs.web.views.absent import overpromised
from dibs_core.config import PlacementRule, Pool, Template
from dibs_shim.queuefile import load
from tests.core.builders import config, pods, queue
from tests.core.cluster import Cluster

GPU = "nvidia.com/gpu"


def warnings(cluster):
    views = cluster.scheduler.views
    return overpromised(views.tree.root, views.capacity())


def with_32_gpus(*queues):
    cluster = Cluster(config(*queues, pools=(Pool("h100", {"model": "h100"}),)))
    cluster.add_nodes(1, {"model": "h100"}, **{GPU: 8})
    cluster.add_nodes(3, **{GPU: 8})
    return cluster


def teams(count, resource=GPU):
    return [queue(f"team-{n}", guaranteed={resource: 8}) for n in range(count)]


@pytest.mark.parametrize(
    ("queues", "said"),
    [
        (teams(43), f"{GPU} 344, but the nodes have 32"),
        ([queue("org", *teams(4)), *teams(1)], f"{GPU} 40, but the nodes have 32"),
        ([queue("org", *teams(2), guaranteed={GPU: 33})], f"{GPU} 33, but the nodes have 32"),
        (teams(2, f"{GPU}@h100"), f"{GPU}@h100 16, but the nodes have 8"),
    ],
)
def test_guarantees_beyond_the_nodes_are_summed(queues, said):
    (warning,) = warnings(with_32_gpus(*queues))
    assert warning.startswith(f"the guarantees add up to {said}, so they cannot all be kept")


def test_parent_and_children_count_once():
    assert warnings(with_32_gpus(queue("org", *teams(4), guaranteed={GPU: 32}))) == []


def test_queues_that_rules_make_count_as_they_come():
    cluster = with_32_gpus(queue("org", queue("own"), template=Template(guaranteed={GPU: 20})))
    cluster.reconfigure(replace(cluster.config, rules=(PlacementRule("provided", create=True),)))
    cluster.submit(pods().having(queue="root.org.a"))
    assert warnings(cluster) == []
    cluster.submit(pods().having(queue="root.org.b"))
    assert f"{GPU} 40," in warnings(cluster)[0]


def test_starting_file_draws_none_on_the_sandboxs_nodes():
    cluster = Cluster(load(Path(__file__).parents[2] / "queues.yaml").config)
    cluster.add_nodes(4, cpu=4, memory="1Gi")
    assert warnings(cluster) == []
