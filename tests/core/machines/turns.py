"""Seeded streams of work with no deadlines, under default settings, in which every head's turn must come."""

from collections import Counter
from math import log
from random import Random

from dibs_core.history.runs import FIRST_GUESS
from tests.core import promises, quiet
from tests.core.builders import gang, pods, shape
from tests.core.cluster import Cluster

STREAMS = ("pods", "strangers", "sweep", "drivers", "dispatcher")
_NODES, _SLOTS, _GANGS = 4, 3, 3
_RUNS = 10
"""The first expected wait is one longest run at most. Three rounds begin within 8, and the last takes 2."""


class Machine:
    def __init__(self, seed, streams=None):
        self.random = random = Random(seed)
        self.cluster = Cluster()
        self.cluster.add_nodes(_NODES, cpu=_SLOTS)
        self.streams = streams or [STREAMS[seed % len(STREAMS)], random.choice(STREAMS)]
        self.longest = random.choice([1, 10]) * FIRST_GUESS
        self.owners, self.drivers, self.run_times, self.first_since = {}, [], {}, {}
        self.seen, self.worst = Counter(), 0

    def play(self):
        cluster, random = self.cluster, self.random
        for _ in range(_GANGS):
            for _ in range(15):
                self.step()
            size = random.randint(2, _NODES - ("dispatcher" in self.streams))
            big = cluster.submit(gang(size, cpu=_SLOTS).having(namespace=random.choice(["team", "gangs"])))
            while big.pending:
                self.step()
            self.run_times.update(dict.fromkeys((pod.uid for pod in big.pods), self.run_time()))
        self.streams = []
        while any(pod.finite for pod in cluster.pods.values()):
            self.step()
        return self

    def step(self):
        cluster = self.cluster
        for stream in self.streams:
            while sum(not p.node and p.series == stream for p in cluster.pods.values()) < 2:
                if not self.feed(stream):
                    break
        running = [p for p in cluster.pods.values() if p.node and p.uid in self.run_times]
        ends = {pod: pod.started + self.run_times[pod.uid] for pod in running}
        cluster.advance(max(0, min([*ends.values(), cluster.now + self.longest / 4]) - cluster.now))
        self.finish([pod for pod, end in ends.items() if end <= cluster.now])
        self.drive()
        if self.random.random() < 0.05:
            self.seen["restarts"] += 1
            cluster.restart(self.random.shuffle)
        self.check()

    def feed(self, stream):
        """Tells whether it has added a pod."""
        cluster, namespace = self.cluster, self.random.choice(["team", "other"])
        work = pods(cpu=1).having(series=stream, namespace=namespace)
        if stream == "drivers":
            if len(self.drivers) == 3:
                return False
            self.drivers.append((cluster.submit(work), []))
            return True
        if stream == "strangers":
            work = work.having(user=f"user{next(cluster.serial)}")
        if stream in self.owners:
            pod = self.add_to(self.owners[stream])
        else:
            if stream == "sweep":
                work = work.having(independent=True)
            if stream == "dispatcher":
                work = work.having(finite=False)
            job = cluster.submit(work)
            if stream in ("sweep", "dispatcher"):
                self.owners[stream] = job
            pod = job.pods[0]
        if pod.finite:
            self.run_times[pod.uid] = self.run_time()
        return True

    def add_to(self, job):
        own = job.work.fields.get("independent")
        return job.add(size=shape(cpu=1), finite=True, controller=job.controller if own else "the driver")

    def drive(self):
        """A driver cannot end before its workers, which cannot end before all of them have started."""
        for driver, workers in list(self.drivers):
            if not workers:
                workers += [self.add_to(driver).uid for _ in range(2 * driver.placed)]
            elif len(driver.pods) == 1:
                self.drivers.remove((driver, workers))
                self.finish(driver.pods)
            elif not driver.pending:
                for uid in workers:
                    self.run_times.setdefault(uid, self.run_time())

    def finish(self, ended):
        self.cluster.finish(*ended)
        self.cluster.delete(*ended)

    def run_time(self):
        return min(self.longest, self.random.lognormvariate(log(self.longest / 8), 1.2))

    def check(self):
        cluster = self.cluster
        promises.no_node_is_overcommitted(cluster)
        ctx = cluster.scheduler._ctx
        for uid in promises.unexplained(cluster):
            ask = ctx.backlog.in_line(ctx.registry.tasks[uid])
            assert ask and quiet.polled(cluster, ask), "a wait is not explained"
        if head := ctx.backlog.heads.first:
            self.first_since.setdefault(head.pod.uid, cluster.now)
        for uid, since in list(self.first_since.items()):
            if uid not in cluster.pods or cluster.pods[uid].node:
                del self.first_since[uid]
                continue
            self.worst = max(self.worst, (cluster.now - since) / self.longest)
            assert self.worst <= _RUNS, f"the head {uid} starves"


def run(seed, streams=None):
    try:
        return Machine(seed, streams).play()
    except AssertionError as error:
        error.add_note(f"seed {seed}")
        raise
