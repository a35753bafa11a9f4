"""Karpenter removes the nodes that it finds idle, but none that a gang has or is about to get."""

from tests.integration.history import name_of, node_of
from tests.integration.manifests import gang, job, pod, queue, queue_file, template

JOB = job("train", 2, cpu=1, min_member=2)
SERVICE = {
    "apiVersion": "apps/v1",
    "kind": "Deployment",
    "metadata": {"name": "train"},
    "spec": {
        "replicas": 2,
        "selector": {"matchLabels": {"app": "train"}},
        "template": template(cpu=1, min_member=2, labels={"app": "train"}, restartPolicy="Always"),
    },
}


def nodes_of(cluster, prefix):
    return {node_of(found) for found in cluster.pods(prefix)}


def run_on_idle_nodes(cluster, karpenter, owner, **properties):
    """A gang of two whose members have a node each to themselves, and would both fit on one."""
    karpenter.offer()
    cluster.start_dibs(queue_file(queue("default"), properties=properties))
    cluster.create(pod("filler-0", cpu="2500m"), pod("filler-1", cpu="2500m"))
    karpenter.wait_for(lambda: None not in nodes_of(cluster, "filler"))
    cluster.create(owner)
    members = cluster.wait_pods("train", 2, "Running")
    assert len(nodes_of(cluster, "train")) == 2
    cluster.delete("Pod", "filler-0", "filler-1", gracePeriodSeconds=0)
    return members


def evicted(cluster):
    def by_eviction(found):
        return any(c.get("reason") == "EvictionByEvictionAPI" for c in found["status"].get("conditions", []))

    return cluster.history.ever(by_eviction)


def test_without_protection_a_running_gang_loses_a_member(cluster, karpenter):
    members = run_on_idle_nodes(cluster, karpenter, JOB, **{"dibs.gang.protect": "disabled"})

    karpenter.wait_for(lambda: set(evicted(cluster)) & set(members))


def test_a_running_gang_keeps_its_idle_nodes_until_it_ends(cluster, karpenter):
    members = run_on_idle_nodes(cluster, karpenter, JOB)
    nodes = nodes_of(cluster, "train")

    karpenter.give_it_a_chance()

    assert karpenter.dropped == []
    assert evicted(cluster) == []

    cluster.finish(*members)
    karpenter.wait_for(lambda: nodes.intersection(karpenter.dropped))


def test_a_service_is_consolidated_and_whole_again(cluster, karpenter):
    run_on_idle_nodes(cluster, karpenter, SERVICE)

    karpenter.wait_for(lambda: len(cluster.api.items("Node")) == 1)

    cluster.wait_pods("train", 2, "Running")
    assert (len(evicted(cluster)), len(karpenter.bought)) == (1, 2)


def test_the_nodes_that_a_gang_empties_are_there_when_its_slowest_victim_has_left(cluster, karpenter):
    karpenter.offer(most=2)
    queues = queue("owner", guaranteed={"cpu": 6}), queue("borrower")
    cluster.start_dibs(queue_file(*queues, properties={"preemption.delay": "100ms"}))
    cluster.create(pod("victim-quick", cpu=3, queue="borrower"))
    cluster.create(pod("victim-slow", cpu=3, queue="borrower", lingers=60))
    karpenter.wait_for(lambda: None not in nodes_of(cluster, "victim"))
    nodes = nodes_of(cluster, "victim")

    cluster.create(*gang("train", 2, cpu=3, queue="owner"))

    karpenter.wait_for(lambda: karpenter.dropped or None not in nodes_of(cluster, "train"))
    assert (karpenter.dropped, nodes_of(cluster, "train")) == ([], nodes)
    cluster.wait_for(lambda: set(map(name_of, cluster.items("Pod"))) == {"train-0", "train-1"})
