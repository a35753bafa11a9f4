"""Seeded simulations of whom a guarantee evicts. Their checks work from the pods and the queue file.

`python -m tests.core.machines.reclaiming SEEDS` runs so many of each.
"""

import re
import sys
from collections import Counter
from itertools import chain, combinations
from random import Random
from statistics import fmean

from dibs_core.decisions import Evict
from dibs_core.model.application import REPAIR
from tests.core import promises
from tests.core.builders import config, gang, pods, queue, shape
from tests.core.cluster import Cluster

SLOW = 900
"""A long grace period."""


class Graceful(Cluster):
    """Pods take all of their own grace period."""

    on_eviction = staticmethod(lambda call: None)

    def stop(self, uid, **fields):
        pod = self.pods.get(uid)
        if pod and pod.node and pod.leaves_by is None:
            self.write(uid, leaves_by=self.now + pod.grace, **fields)
        else:
            super().stop(uid, **fields)

    def evict(self, call):
        self.on_eviction(call)
        super().evict(call)


def cpus(some):
    return sum(pod.shape.size["cpu"] for pod in some) // 1000


def staying(cluster, path=None):
    return [p for p in promises.bound_pods(cluster) if p.leaves_by is None and path in (None, p.queue)]


def submit_any(cluster, random, path, **fields):
    """A sweep, a service, a gang, or a driver with its workers. Only what starts at once is kept."""
    kind, cpu = random.choice(["sweep", "sweep", "service", "gang", "driver"]), random.choice([1, 1, 2, 3])
    work = {
        "sweep": pods(random.randint(1, 3), cpu=cpu),
        "service": pods(random.randint(1, 2), cpu=cpu).having(finite=False),
        "gang": gang(random.randint(2, 3), cpu=cpu),
        "driver": pods(cpu=1).having(controller=None),
    }[kind]
    job = cluster.submit(work.having(queue=path, preempts=False, **fields))
    job.kind = kind
    if kind == "driver" and job.placed:
        driver = job.pods[0]
        cluster.advance(random.randint(1, 300))
        for _ in range(random.randint(1, 2)):
            job.add(size=shape(cpu=cpu), controller=driver.uid)
    cluster.delete(*job.pending)
    return job


class Crowd:
    """Several queues claim their guarantees at once, while pods leave slowly or never."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.guarantees = {f"root.{name}": random.choice([0, 2, 4, 4, 6]) for name in "abcde"}
        queues = (queue(p[5:], guaranteed={"cpu": n} if n else {}) for p, n in self.guarantees.items())
        self.cluster = cluster = Graceful(config(*queues))
        cluster.on_eviction = self.check_eviction
        cluster.add_nodes(random.randint(3, 5), cpu=4)
        self.claims, self.owed, self.seen = {}, {}, Counter()
        self.lost = []

    def run(self):
        cluster, random = self.cluster, self.random
        for _ in range(14):
            grace = SLOW if random.random() < 0.15 else 30
            job = submit_any(cluster, random, random.choice(["root.a", "root.b"]), grace=grace)
            cluster.finalized.update(pod.uid for pod in job.pods if random.random() < 0.08)
            cluster.advance(random.randint(1, 200))
        for _ in range(2):
            ending = [pod for pod in staying(cluster) if random.random() < 0.08]
            self.lost += [(pod, cluster.now + pod.grace) for pod in ending if pod.group]
            cluster.terminate(*ending)
            for path in random.sample(["root.c", "root.d", "root.e"], random.randint(2, 3)):
                work = random.choice([pods(cpu=1), pods(cpu=2), pods(cpu=4), gang(2, cpu=1), gang(2, cpu=2)])
                job = cluster.submit(work.having(queue=path, finite=False))
                self.claims[job.name] = job
            self.pass_time(random.choice([10, 40, 100]))
        self.pass_time(3 * SLOW)
        assert not self.owed, "an eviction was in vain"
        return self

    def pass_time(self, seconds):
        cluster, end = self.cluster, self.cluster.now + seconds
        while cluster.now < end:
            cluster.advance(10 if self.owed or seconds <= 100 else 100)
            promises.no_node_is_overcommitted(cluster)
            for job, due in list(self.owed.items()):
                if not job.pending or (due < cluster.now and self.stuck()):
                    del self.owed[job]
                    self.seen["kept" if job.placed else "let down by a stuck pod"] += 1
                else:
                    assert cluster.now <= due, "an eviction was in vain"

    def stuck(self):
        cluster = self.cluster
        return any(p.leaves_by and p.leaves_by + 30 < cluster.now for p in cluster.pods.values())

    def kept(self, running):
        """The lost members whose room these pods' gangs still keep, at their queue's cost."""
        cluster, gangs = self.cluster, {pod.application for pod in running}
        recent = (pod for pod, gone in self.lost if pod.uid in cluster.pods or cluster.now < gone + REPAIR)
        return [pod for pod in recent if pod.application in gangs and not pod.placeholder]

    def check_eviction(self, call):
        cluster, job = self.cluster, self.claims[re.search(r"by team/(job\d+)", call.message)[1]]
        victims = list(chain(*call.victims))
        assert job not in self.owed or self.stuck(), "it evicts again while its victims are leaving"
        self.seen["side by side"] += bool(self.owed)
        self.seen["beside a slow pod"] += any(
            (p.leaves_by or 0) > cluster.now + 120 for p in cluster.pods.values()
        )
        self.owed[job] = cluster.now + max(pod.grace for pod in victims) + 130
        for path, least in self.guarantees.items():
            own = [cpus([*unit, *self.kept(unit)]) for unit in call.victims if unit[0].queue == path]
            running = [pod for pod in staying(cluster, path) if not pod.placeholder]
            left = cpus([*running, *self.kept(running)]) - sum(own)
            if own and left < least:
                assert left + max(own) > least, f"{path} ends below its guarantee"
                self.seen["straddled"] += 1
        if any(pod.grace == SLOW for pod in victims):
            self.seen["slow victims"] += 1


class Lone:
    """One claim on a small cluster, against the best of all sets of victims."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.guarantees = {"root.a": random.choice([0, 0, 3, 6]), "root.b": 0}
        least = {"cpu": self.guarantees["root.a"]} if self.guarantees["root.a"] else {}
        queues = queue("a", guaranteed=least), queue("b"), queue("owner", guaranteed={"cpu": 99})
        self.cluster = Graceful(config(*queues))
        self.cluster.add_nodes(random.randint(2, 4), cpu=random.choice([4, 6]))

    def run(self):
        """The harm that dibs does, and the best set's. None if no set keeps the guarantees."""
        cluster, random, jobs = self.cluster, self.random, []
        for _ in range(12):
            jobs.append(submit_any(cluster, random, random.choice(list(self.guarantees))))
            cluster.advance(random.randint(1, 2000))
        count, cpu = random.choice([(1, 2), (1, 3), (1, 4), (2, 2), (2, 3), (2, 4), (3, 2), (4, 1)])
        self.jobs, self.count, self.cpu = [job for job in jobs if job.pods], count, cpu
        units = [unit for job in self.jobs for unit in self.units(job)]
        if len(units) > 12:
            return None
        claim = cluster.submit((gang(count, cpu=cpu) if count > 1 else pods(cpu=cpu)).having(queue="owner"))
        cluster.advance(29)
        self.running = {job: job.pods for job in self.jobs}
        sets = ({*chain(*some)} for size in range(len(units) + 1) for some in combinations(units, size))
        best = (
            None
            if claim.placed
            else min((self.harm(each) for each in sets if self.works(each)), default=None)
        )
        if best is None:
            return None
        cluster.advance(1)
        victims = {pod for call in cluster.decided if isinstance(call, Evict) for pod in chain(*call.victims)}
        victims = {pod for own in self.running.values() for pod in own if pod.uid in {v.uid for v in victims}}
        assert self.works(victims), "it makes no room, or takes a queue below its guarantee without need"
        assert not any(
            self.works(victims - {*unit}) for unit in units if {*unit} <= victims and self.free(unit, victims)
        ), "a victim could have been spared"
        return self.harm(victims), best

    def units(self, job):
        whole = [job.pods] if job.kind in ("gang", "driver") else []
        return whole + [[pod] for pod in job.pods if job.kind != "gang" and pod.controller]

    def free(self, unit, victims):
        """Whether it can stay without its driver's doing so."""
        return not any(pod.uid == unit[0].controller for pod in victims)

    def works(self, victims):
        left = [pod for own in self.running.values() for pod in own if pod not in victims]
        for path, least in self.guarantees.items():
            if any(p.queue == path for p in victims) and cpus(p for p in left if p.queue == path) < least:
                return False
        used = Counter()
        for pod in left:
            used[pod.node] += pod.shape.size["cpu"]
        free = (node.allocatable["cpu"] - used[name] for name, node in self.cluster.nodes.items())
        return sum(room // (1000 * self.cpu) for room in free) >= self.count

    def harm(self, victims):
        """CPU-seconds at steps 3, 2 and 1."""
        steps = [0, 0, 0]
        for job, own in self.running.items():
            lost = sorted(cpus([pod]) * (self.cluster.now - pod.started) for pod in own if pod in victims)
            if job.kind in ("gang", "driver") and len(lost) == len(own):
                steps[0] += sum(lost)
                continue
            if job.kind == "service" and len(lost) == len(own):
                steps[1] += lost.pop()
            steps[2] += sum(lost)
        return steps


def against_the_best(seeds):
    """For each case, how many times the best set's work dibs loses: at the gravest step, and in all."""
    ratios = []
    for seed in seeds:
        if found := noting(seed, Lone):
            ours, best = found
            gravest = next(at for at, work in enumerate(best) if work)
            assert not any(ours[:gravest]), f"seed {seed}: a graver step than is needed"
            ratios.append((ours[gravest] / best[gravest], max(1, sum(ours) / sum(best))))
    return ratios


def noting(seed, machine):
    try:
        return machine(seed).run()
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]))
    gravest, total = zip(*against_the_best(seeds), strict=True)
    print(
        f"{len(total)} small cases: {fmean(gravest):.3f} times the best at the gravest step (at worst "
        f"{max(gravest):.2f}), and {fmean(total):.3f} in all (at worst {max(total):.2f})"
    )
    print(dict(sum((noting(seed, Crowd).seen for seed in seeds), Counter())))
