"""Whether only the pods of a node bear on its verdict. A search for victims then looks at no other nodes."""

import pytest

from tests.integration.manifests import claim
from tests.shim.rules.test_node_rules import X, away, four_nodes, near, spread, term
from tests.shim.rules.test_volume_rules import bound, user
from tests.shim.world import HOST, ZONE


@pytest.mark.parametrize(
    ("fields", "local"),
    [
        ({}, True),
        ({"affinity": away(term("x"))}, True),
        ({"affinity": away(term("x"), term("y", ZONE))}, False),
        ({"affinity": near(term("x"))}, False),
        ({"topologySpreadConstraints": spread(HOST)}, False),
    ],
)
def test_its_own_rules(fields, local):
    world = four_nodes()
    assert world.rules.is_local(world.pod(**fields).traits) is local


@pytest.mark.parametrize(("key", "local"), [(HOST, True), (ZONE, False)])
def test_anti_affinity_of_others(key, local):
    world = four_nodes()
    world.place("a", affinity=away(term("x", key)))
    assert world.rules.is_local(world.pod(labels=X).traits) is local
    assert world.rules.is_local(world.pod().traits)


@pytest.mark.parametrize(
    ("objects", "local"),
    [(bound("c"), True), (bound("c", modes=["ReadWriteOncePod"]), False), ([claim("c", "ebs")], False)],
)
def test_volumes(objects, local):
    world = four_nodes()
    world.put(*objects)
    assert world.rules.is_local(user(world, "c").traits) is local


def test_two_nodes_with_one_host_name():
    world = four_nodes()
    world.add_node("twin", {HOST: "a"})
    assert not world.rules.is_local(world.pod(affinity=away(term("x"))).traits)
