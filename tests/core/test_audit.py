"""The recount notices books that are wrong."""

import pytest

from tests.core.builders import pods
from tests.core.cluster import Cluster


@pytest.mark.parametrize(
    ("tally", "fault"),
    [
        (lambda world: next(iter(world.nodes)).free, "free, but the books say"),
        (lambda world: next(iter(world.nodes)).free_after_finite, "free, but the books say"),
        (lambda world: world.tree.root.account.used, "root uses"),
        (lambda world: world.tree.root.account.long_running, "root uses"),
    ],
)
def test_a_figure_that_is_off_is_named_and_a_zero_is_not(tally, fault):
    cluster = Cluster()
    cluster.add_nodes(1, cpu=4)
    cluster.submit(pods(3, cpu=1))
    amounts = tally(cluster.scheduler._ctx.world)
    amounts["example.com/unused"] = 0
    assert cluster.scheduler.audit() == []

    amounts["cpu"] = amounts.get("cpu", 0) + 1
    [found] = cluster.scheduler.audit()
    assert fault in found
