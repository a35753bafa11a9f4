"""Two preemptors under one maximum, whose victims leave at different times."""

import pytest

from tests.core.builders import config, pods, queue
from tests.core.cluster import Cluster

BY_PRIORITY = {"dibs.preemption.priority": "queue"}


@pytest.mark.parametrize(
    ("resource", "most"),
    [("memory", {"cpu": 1, "memory": 1}), ("cpu", {"cpu": 2})],
    ids=["another resource", "the same"],
)
def test_the_first_keeps_its_room_while_the_victims_of_the_second_are_leaving(resource, most):
    cluster = Cluster(config(queue("team", max=most, properties=BY_PRIORITY)))
    cluster.add_nodes(2, cpu=1, memory=1)
    sizes = {"cpu": 1}, {resource: 1}
    for size in sizes:
        cluster.submit(pods(**size))
    first = cluster.submit(pods(**sizes[0]).having(priority=1))
    cluster.advance(15)
    second = cluster.submit(pods(**sizes[1]).having(priority=1))
    cluster.advance(20)
    assert first.wait.node

    for _ in range(60):
        cluster.advance(1)
        assert first.placed or first.wait.node
    assert (first.placed, second.placed) == (1, 1)
