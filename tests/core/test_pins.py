"""Pods that are pinned to few nodes take a shorter way, which must lead to the same answers."""

from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from dibs.simulate.cluster import VirtualCluster
from dibs_core.backlog.pinned import ByPin
from dibs_core.config import Pool, QueueConfig
from dibs_core.facts import NodeGone, RulesChanged
from dibs_core.resources import CPU
from dibs_shim.rules.labels import equal_to
from dibs_shim.rules.taints import NodeTaints, Taint
from dibs_shim.rules.volumes import Volumes
from perf.driver import START
from perf.turns.pinned import PINNINGS
from perf.turns.scene import HOST, REQUIRED, ZONE, Scene

BROKEN = NodeTaints(hard=(Taint("broken", "", "NoSchedule"),))


class Pinned(VirtualCluster):
    """With the real rules. A pod fills its node, so no earmark keeps a free node from anyone."""

    def __init__(self, nodes, pools=False):
        self.scene = scene = Scene(1, "pinned")
        scene.add_nodes(nodes)
        scene.pools += [Pool("first", {ZONE: "zone-0"})] * pools
        most = {CPU: 10**9} | ({f"{CPU}@first": 10**9} if pools else {})
        self.queues = scene.add_queues([QueueConfig("free"), QueueConfig("limited", max=most)])
        self.rules = scene.translator.rules
        super().__init__(scene.config(), self.rules, START)
        self.all_nodes = [
            replace(node, labels={**node.labels, "rack": f"rack-{at // 3}"})
            for at, node in enumerate(scene.nodes)
        ]
        for node in self.all_nodes:
            self.set_node(node)

    def rest(self):
        while True:
            self.hear()
            for call in self.decide():
                self.carry_out(call)
            if self.at_rest:
                return

    def lose(self, name):
        if self.nodes.pop(name, None):
            self.unheard.append(NodeGone(name))
        for pod in [pod for pod in self.pods.values() if pod.node == name]:
            self.remove(pod.uid)

    def move_volume(self, node, to):
        volumes = self.rules.volumes
        if volume := volumes._storage.volumes.get(f"disk-{node.name}"):
            volumes.set_volume(volume.name, replace(volume, places=(equal_to({HOST: to.name}),)))
            self.unheard.append(RulesChanged())

    def with_two_terms(self, queue, node, other):
        rack = {"key": "rack", "operator": "In", "values": [node.labels["rack"], "rack-none"]}
        but = {"key": HOST, "operator": "NotIn", "values": [node.name]}
        name = {"key": "metadata.name", "operator": "In", "values": [other.name]}
        terms = [{"matchExpressions": [but, rack]}, {"matchFields": [name]}]
        affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
        selector = {ZONE: other.labels[ZONE]}
        return self.scene.copy(self.scene.template("16", queue, affinity=affinity, nodeSelector=selector))

    def check(self):
        eligible = self.scheduler._ctx.world.nodes.eligible
        taken = [pod.node for pod in self.pods.values() if pod.node]
        assert len(taken) == len(set(taken)) and not self.scheduler.audit()
        for pod in (pod for pod in self.pods.values() if not pod.node):
            selector, rule = pod.shape.selector, self.rules.filter(pod.shape, pod.traits)
            refusals = {name: self.rules.static_filter(selector, node) for name, node in self.nodes.items()}
            suited = {name for name, refusal in refusals.items() if refusal is None}
            assert {node.name for node in eligible.nodes(selector)} == suited
            assert eligible.refused(selector) == Counter(filter(None, refusals.values()))
            free = [self.nodes[name] for name in suited - set(taken)]
            assert all(rule and rule(node) for node in free), "a pod waits for a node that is free"


def churn(seed):
    random, cluster = Random(seed), Pinned(48, pools=seed % 2)
    for _ in range(150):
        (node, other), queue = random.sample(cluster.all_nodes[:9], 2), random.choice(cluster.queues)
        match random.choice(["submit"] * 3 + ["end", "lose", "join", "join", "change", "move"] * 2):
            case "submit":
                way = random.choice([*PINNINGS.values(), PINNINGS["local volume"], None])
                pod = way(cluster.scene, queue, node) if way else cluster.with_two_terms(queue, node, other)
                cluster.store(replace(pod, finite=random.random() < 0.5))
                cluster.unheard.append(RulesChanged())
            case "end" if running := [pod for pod in cluster.pods.values() if pod.node]:
                cluster.remove(random.choice(running).uid)
            case "lose":
                cluster.lose(node.name)
            case "join":
                cluster.set_node(node)
            case "change":
                labels = {**node.labels, "rack": other.labels["rack"]}
                cluster.set_node(replace(node, labels=labels, taints=random.choice([BROKEN, NodeTaints()])))
            case "move":
                cluster.move_volume(node, other)
        cluster.now += 1
        cluster.rest()
        cluster.check()


@pytest.mark.parametrize("seed", range(6))
def test_pinned_pods_start_as_soon_as_they_can_while_nodes_and_volumes_come_go_and_change(seed):
    churn(seed)


@pytest.mark.parametrize(
    "lie",
    [
        (ByPin, "near", lambda self, nodes: self._anywhere),
        (Volumes, "moves", property(lambda self: 0, lambda self, moves: None)),
    ],
)
def test_the_check_notices_a_lost_wake_up(monkeypatch, lie):
    monkeypatch.setattr(*lie, raising=False)
    with pytest.raises(AssertionError, match="waits for a node that is free"):
        list(map(churn, range(6)))


def test_the_wait_for_a_local_volume_is_about_its_node():
    cluster = Pinned(16)
    scene, (queue, _) = cluster.scene, cluster.queues
    for node in cluster.all_nodes:
        cluster.store(PINNINGS["hostname"](scene, queue, node))
    cluster.store(pod := PINNINGS["local volume"](scene, queue, cluster.all_nodes[5]))
    cluster.rest()
    message = cluster.scheduler.explain(pod.uid, cluster.now).message
    assert "15 cannot reach the volume of claim disk-node-5" in message.replace(" nodes", "")


def test_a_large_gang_with_a_local_volume_each_starts_at_its_first_try():
    cluster = Pinned(600)
    scene, (queue, _) = cluster.scene, cluster.queues
    nodes = Random(0).sample(cluster.all_nodes, 500)
    members = scene.gang(len(nodes), "16", queue)
    for member, node in zip(members, nodes, strict=True):
        cluster.store(replace(member, traits=PINNINGS["local volume"](scene, queue, node).traits))
    cluster.rest()
    assert [cluster.pods[member.uid].node for member in members] == [node.name for node in nodes]
