"""Work prefers the nodes that have no maintenance which it might overrun."""

import pytest

from dibs_core.config import Pool
from dibs_core.records import Window
from tests.core.builders import config, gang, pods, queue
from tests.core.cluster import Cluster

DAY = 86_400


def with_windows(cluster, **labels):
    nodes = cluster.add_nodes(4, labels, cpu=1)
    for node in nodes[:2]:
        cluster.change_node(node, window=Window(cluster.now + 3 * DAY, cluster.now + 4 * DAY))
    return nodes[:2], nodes[2:]


@pytest.mark.parametrize("work", [gang(2, cpu=1), pods(2, cpu=1).having(finite=False)])
@pytest.mark.parametrize("pools", [(), (Pool("p", {"pool": "p"}),)])
def test_work_that_might_overrun_a_window_takes_those_nodes_last(work, pools):
    cluster = Cluster(config(queue("team", max={"cpu@p": 9} if pools else {}), pools=pools))
    doomed, clear = with_windows(cluster, pool="p")
    assert (cluster.submit(work).nodes, cluster.submit(work).nodes) == (clear, doomed)


def test_work_that_ends_before_the_window_is_not_kept_from_it(cluster):
    doomed, _ = with_windows(cluster)
    assert cluster.submit(gang(2, cpu=1).having(runs_at_most=DAY)).nodes == doomed


def test_a_window_that_is_over_counts_no_more(cluster):
    doomed, clear = with_windows(cluster)
    cluster.change_node(clear[0], window=Window(cluster.now + 9 * DAY, cluster.now + 10 * DAY))
    cluster.submit(pods(cpu=1).having(finite=False))
    cluster.advance(4 * DAY)
    assert cluster.submit(gang(2, cpu=1)).nodes == doomed
