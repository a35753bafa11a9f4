"""The check that follows every fault can fail: here the test itself plays a bad scheduler."""

import pytest

from tests.integration.faults.promises import Promises
from tests.integration.faults.workloads import WHOLE_NODE, gang
from tests.integration.manifests import pod


@pytest.fixture
def promises(cluster):
    return Promises(cluster)


def placeholder(name, app, node):
    return pod(
        name, app=app, group="workers", labels={"dibs/placeholder": "true"}, nodeName=node, **WHOLE_NODE
    )


def test_partial_doubled_and_leaked_gangs_are_found(cluster, promises):
    cluster.add_nodes(4)

    cluster.create(gang("a", 2, nodeName="node-1")[0])
    cluster.create(*gang("b", 1, nodeName="node-2"), placeholder("b-again", "b", "node-3"))
    cluster.create(placeholder("c-left", "c", "node-4"))

    assert promises.faults() == ["a is partial", "b is doubled", "c is leaked"]


def test_a_gang_that_starts_out_of_turn_is_found(cluster, promises):
    cluster.add_nodes(1)
    cluster.create(*gang("first", 1), *gang("second", 1, nodeName="node-1"))

    with pytest.raises(AssertionError, match="out of order"):
        promises.check()
