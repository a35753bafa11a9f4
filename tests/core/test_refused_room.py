"""Preempting where many nodes have room by count, and a rule that is costly to ask refuses them."""

from collections import Counter

import pytest

from dibs_core.decisions import Evict
from tests.core.builders import Needs, ToyRules, config, gang, pods, queue
from tests.core.cluster import Cluster

NODES = 400


@pytest.fixture
def cluster(monkeypatch):
    """As with shares of 60% of two GPUs, a node takes two pods, and has room for more by count."""

    def two_to_a_node(rules, shape, traits):
        def refusal(node):
            rules.spend(100)
            return "have no share left" if rules.placed["gpu", node.name] >= 2 else None

        return refusal if getattr(traits, "apart", None) else None

    monkeypatch.setattr(ToyRules, "filter", two_to_a_node)
    monkeypatch.setattr(Needs, "exclusion", None)
    return Cluster(config(queue("owner", guaranteed={"cpu": 1000}), queue("guest")), manual=True)


def sharing(work, **fields):
    return work.having(traits=Needs(apart="gpu"), **fields)


@pytest.mark.parametrize(("members", "vacant"), [(1, 0), (2, 0), (4, 0), (4, 3), (15, 0), (40, 0)])
def test_it_evicts_one_pod_for_each_place_that_it_lacks(cluster, members, vacant):
    nodes = cluster.add_nodes(NODES, cpu=16)
    # The victims' nodes are the fullest, and so come last by the sort policy.
    for at, node in enumerate(nodes * 2):
        if at >= vacant:
            priority = 0 if at % NODES >= NODES - 30 else 9
            size = 1 if priority else 4
            cluster.submit(sharing(pods(cpu=size), queue="guest", node=node, priority=priority))
    work = gang(members, cpu=1) if members > 1 else pods(cpu=1)
    cluster.manual = False
    claim = cluster.submit(sharing(work, queue="owner"))
    cluster.advance(120)
    assert claim.placed == members
    assert max(Counter(pod.node for pod in cluster.pods.values()).values()) == 2
    evicted = sum(len(unit) for call in cluster.decided if isinstance(call, Evict) for unit in call.victims)
    assert evicted == members - vacant
