"""A seeded simulation of nested queues that evict for fair shares, with gangs and pools.

Its checks work from the pods. `python -m tests.core.machines.sharing RUNS` runs it long.
"""

import re
import sys
from collections import Counter
from dataclasses import replace

from dibs_core.resources import Tally
from tests.core import promises
from tests.core.builders import config, gang, pods, queue
from tests.core.machines.contention import GPU, LEAVES, POOLS, Contention

FAIR = {"dibs.preemption.fairshare": "enabled"}
REASON = "PreemptedForFairShare"


class Sharing(Contention):
    """The queues and the work that contend for guarantees, with weights and fair shares on top."""

    def queues(self):
        def weighted(spec):
            weight = {"dibs.weight": self.random.choice("123")} if self.random.random() < 0.4 else {}
            children = tuple(map(weighted, spec.children))
            # Small guarantees leave more to be divided.
            guaranteed = {name: amount // 3 for name, amount in spec.guaranteed.items() if amount >= 3}
            return replace(
                spec, children=children, guaranteed=guaranteed, properties=spec.properties | weight
            )

        plain = super().queues()
        return config(*map(weighted, plain.root.children), properties=FAIR, pools=plain.pools)

    def submit(self):
        super().submit()
        super().submit()

    def check_eviction(self, call):
        if call.reason != REASON:
            super().check_eviction(call)
            return
        job = self.jobs[re.search(r"by team/(job\d+)", call.message)[1]]
        self.seen.update(["evictions", REASON])
        victims = [pod for pods in call.victims for pod in pods]
        assert not [shield for pod in victims for shield in self.shields(job, pod)], "a protected pod goes"
        assert job.work.fields["queue"] not in {pod.queue for pod in victims}, "a queue evicts its own work"
        self.preemptors.append((job, job.pending[0].uid, self.cluster.now))

    def check_guarantee(self, leaf):
        waiting = (job for job in self.jobs.values() if job.pending and job.work.fields["queue"] == leaf)
        assert not [job for job in waiting if "so it preempts" in job.wait.message], "a claim is left over"


class Hungry(Sharing):
    """Every leaf asks for more GPUs than there are, so the shares follow from the weights alone."""

    def __init__(self, seed):
        super().__init__(3 * seed + 1 + seed % 2)
        for at in range(8):
            self.cluster.add_nodes(1, {"pool": "pq"[at % 2]}, **{GPU: 6})

    def queues(self):
        self.weights = {path: self.random.randint(1, 3) for path in (*LEAVES, "root.org")}

        def some(path, *children):
            return queue(
                path.rpartition(".")[2], *children, properties={"dibs.weight": str(self.weights[path])}
            )

        a, b, c, d = map(some, LEAVES)
        return config(some("root.org", a, b), c, d, properties=FAIR, pools=POOLS if self.pooled else ())

    def run(self):
        cluster, random = self.cluster, self.random
        total = sum(node.allocatable[GPU] for node in cluster.nodes.values())
        for leaf in random.sample(LEAVES, len(LEAVES)):
            for work in [gang(2, **{GPU: 1})] * 2 + [pods(total, **{GPU: 1})]:
                job = cluster.submit(work.having(queue=leaf, priority=0))
                self.jobs[job.name] = job
            self.pass_time(random.choice([1, 40]))
        self.pass_time(300)
        before = self.seen["evictions"]
        self.pass_time(100)
        assert self.seen["evictions"] == before, "evictions never stop"
        held = Tally(Counter(pod.queue for pod in promises.bound_pods(cluster)))
        for leaf in LEAVES:
            # Shares are whole GPUs at each level and in each pool, and a gang may straddle one.
            assert held.get(leaf, 0) > total * self.part(leaf) - 3, f"a share is not reached: {leaf}, {held}"
        return self

    def part(self, path):
        parent = path.rpartition(".")[0]
        siblings = (weight for other, weight in self.weights.items() if other.rpartition(".")[0] == parent)
        return self.weights[path] / sum(siblings) * (self.part(parent) if "." in parent else 1)


def run(kind, seed):
    try:
        return kind(seed).run()
    except Exception as error:
        error.add_note(f"{kind.__name__}, seed {seed}")
        raise


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]))
    runs = [
        *(run(Sharing, seed) for seed in seeds),
        *(run(Hungry, seed) for seed in seeds[: len(seeds) // 20]),
    ]
    print(f"{len(runs)} runs, and evictions stopped in each:", sum((each.seen for each in runs), Counter()))
