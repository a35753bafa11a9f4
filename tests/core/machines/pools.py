"""The state machine with pools, GPUs, relabelling, maintenance, reservations and preemption for priority."""

from dataclasses import replace

from dibs_core.config import NodeSort, Pool
from dibs_core.decisions import Bind
from dibs_core.records import Window
from tests.core import promises
from tests.core.cluster import Cluster
from tests.core.machines.base import Machine

GPU = "x/gpu"
POOLS = (Pool("p", {"rack": "r0"}, NodeSort(True, {GPU: 1})), Pool("q", {"rack": "r1"}))


class Watchful(Cluster):
    def decide(self, budget=200):
        known = len(self.decided)
        super().decide(budget)
        for call in self.decided[known:]:
            window = isinstance(call, Bind) and call.node in self.nodes and self.nodes[call.node].window
            assert not (window and window.start <= self.now < window.end), "a pod starts within a window"
            # A marker, which only shows autoscalers that a node is being emptied, is bound in no queue.
            if isinstance(call, Bind) and call.queue and call.node in self.nodes:
                begun = [each for each in self.nodes[call.node].reservations if each.covers(self.now)]
                assert all(each.admits(call.queue) for each in begun), "a pod enters another's reservation"


class PoolsMachine(Machine):
    def __init__(self, seed):
        super().__init__(seed, cluster=Watchful)

    def actions(self):
        return (
            super().actions()
            | {self.plan_maintenance: 0.7, self.reserve: 0.7}
            | ({self.relabel: 0.6} if self.mode == "stormy" else {})
        )

    def queues(self):
        random, pools = self.random, self.random.choice([POOLS, POOLS, POOLS[1:]])

        def pooled():
            name = random.choice([GPU, "cpu"])
            amount = random.randint(0, 5) * (1000 if name == "cpu" else 1)
            return {f"{name}@{random.choice(pools).name}": amount} if random.random() < 0.5 else {}

        def vary(queue):
            urgency = {"dibs.preemption.priority": random.choice(["disabled", "queue", "cluster"])}
            return replace(
                queue,
                children=tuple(map(vary, queue.children)),
                max={**queue.max, **pooled()},
                guaranteed={**queue.guaranteed, **pooled()},
                properties={**queue.properties, **urgency},
            )

        config = super().queues()
        root = replace(config.root, children=tuple(map(vary, config.root.children)))
        return replace(config, root=root, pools=pools)

    def size(self):
        return super().size() | {GPU: self.random.choice([0, 1, 1, 2])}

    def room(self, cpu):
        return {"cpu": cpu, GPU: cpu}

    def relabel(self):
        self.reloaded = True
        for node in self.pick(self.cluster.nodes):
            self.cluster.change_node(node, labels={"rack": f"r{self.random.randint(0, 1)}"})

    def plan_maintenance(self):
        """It voids the promises that have been given."""
        cluster, start = self.cluster, self.cluster.now + self.random.choice([0, 50, 400])
        for node in self.pick(cluster.nodes):
            cluster.settle()
            cluster.change_node(node, window=Window(start, start + self.random.choice([30, 300])))
            cluster.settle()
            self.promised.clear()

    def reserve(self):
        cluster, start = self.cluster, self.cluster.now + self.random.choice([0, 50, 400])
        path = self.random.choice(sorted(cluster.config.queues))
        window = Window(start, start + self.random.choice([30, 300]), path)
        for node in [*self.pick(cluster.nodes), *self.pick(cluster.nodes)]:
            cluster.settle()
            cluster.change_node(node, reservations=(window,))
            cluster.settle()
            self.promised.clear()

    def check(self):
        super().check()
        cluster, pools = self.cluster, {}
        for pod in promises.bound_pods(cluster) if self.mode != "stormy" else ():
            if pod.group and GPU in pod.shape.size:
                pool = cluster.config.pool_of(cluster.nodes[pod.node].labels)
                assert pools.setdefault((pod.application, pod.group), pool) == pool, "a group is in two pools"

    def drain(self):
        self.cluster.advance(700)
        super().drain()

    def feasible(self, job):
        """Judged pool by pool, by counting."""
        if not super().feasible(job):
            return False
        cluster, pod = self.cluster, job.pods[0]
        number = sum(group.count for group in job.work.spec.groups) if job.work.spec else 1
        parts = pod.queue.split(".")
        maxima = [cluster.config.queues[".".join(parts[:end])].max for end in range(2, len(parts) + 1)]
        for pool in ("", "p", "q"):
            room = sum(
                pod.shape.size.copies(
                    {name: n - cluster.used(node.name).get(name, 0) for name, n in node.allocatable.pairs}
                )
                for node in cluster.nodes.values()
                if cluster.config.pool_of(node.labels) == pool and not node.taints
                if all(node.labels[key] == value for key, value in pod.shape.selector)
            )
            allowed = all(
                n * number <= most.get(f"{name}@{pool}", 10**9)
                for most in maxima
                for name, n in pod.shape.size.pairs
            )
            if room >= number and allowed:
                return True
        return False
