"""A seeded simulation of consolidation: moving ends, and a moved pod always gets its room.

`python -m tests.core.machines.moving SEEDS` runs so many.
"""

import sys
from collections import Counter
from dataclasses import replace
from random import Random

from dibs_core.config import Pool
from tests.core import promises
from tests.core.builders import Needs, config, gang, pods, queue
from tests.core.cluster import Cluster

GPU = "nvidia.com/gpu"
HOUR, GRACE, STEP = 3600, 30, 10


class Moving(Cluster):
    """Its owners replace moved pods, some at once and some after a pause."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        queues = (
            queue("open"),
            queue("capped", max={GPU: random.choice([6, 10, 16])}),
            queue("few", max_applications=3),
            queue("slow", properties={"dibs.preemption.minruntime": "10m"}),
            queue("fixed", properties={"dibs.consolidate": "disabled"}),
        )
        properties = {"dibs.consolidate": "enabled", "dibs.order": random.choice(["backfill", "skip"])}
        pools = tuple(Pool(model, {"model": model}) for model in "ab") if seed % 3 == 0 else ()
        super().__init__(replace(config(*queues, properties=properties), pools=pools))
        self.jobs, self.owed, self.replacements, self.seen = {}, [], {}, Counter()
        for model in "ab":
            self.add_nodes(random.randint(2, 4), {"model": model}, cpu=32, **{GPU: 8})

    def evict(self, call):
        assert call.reason == "Consolidated"
        for (pod,) in call.victims:
            moved_at = self.replacements.get(pod.uid, (-HOUR,))[0]
            assert self.now - moved_at >= HOUR, "a pod was moved twice within an hour"
            assert pod.queue != "root.fixed" and pod.group is None
            assert pod.queue != "root.slow" or self.now - self.pods[pod.uid].started >= 600
            pause = self.random.choice([0, GRACE, 300] if pod.finite else [0, GRACE])
            self.owed.append((self.now + pause, self.now, pod))
            self.seen["moves"] += 1
        super().evict(call)

    def arrive(self):
        random = self.random
        path = "root." + random.choice(["open", "open", "capped", "few", "slow", "fixed"])
        if random.random() < 0.3:
            work = random.choice([pods(**{GPU: 8}), pods(**{GPU: 6}), gang(2, **{GPU: 8})])
            work = work.having(queue="root.open", priority=random.choice([0, 0, 5]))
        else:
            size = {GPU: random.choice([1, 1, 2, 4]), "cpu": random.choice([1, 4, 8])}
            work = pods(random.randint(1, 5), **size).having(queue=path, finite=random.random() < 0.5)
        if random.random() < 0.15:
            work = work.having(traits=Needs(apart=f"apart-{next(self.serial)}"))
        job = self.submit(work)
        self.jobs[job.name] = job

    def depart(self):
        """Pods end one by one, which is what scatters the others."""
        running = [pod for pod in promises.bound_pods(self) if pod.leaves_by is None and not pod.placeholder]
        for pod in self.random.sample(running, min(len(running), self.random.randint(1, 4))):
            self.finish(self.jobs[pod.application] if pod.group else pod)

    def wait(self, seconds):
        end = self.now + seconds
        while self.now < end:
            due = [each for each in self.owed if each[0] <= self.now]
            self.owed = [each for each in self.owed if each[0] > self.now]
            for _, moved_at, pod in due:
                new = self.jobs[pod.application].add(size=pod.shape)
                self.replacements[new.uid] = moved_at, max(self.now, moved_at + GRACE)
            for uid, (_, starts_by) in self.replacements.items():
                late = self.now >= starts_by and uid in self.pods and not self.pods[uid].node
                assert not late, f"a moved pod has no room: {self.scheduler.explain(uid, self.now).message}"
            quiet = 0 if self.owed else (self.wake_at or end) - self.now
            self.advance(min(end - self.now, max(STEP, quiet)))

    def play(self):
        for _ in range(80):
            crowded = len(self.scheduler.waiting()) > 2
            self.depart() if self.random.random() < (0.7 if crowded else 0.25) else self.arrive()
            self.wait(self.random.choice([10, 40, 40, 200, 900]))
        waiting, began = len(self.scheduler.waiting()), len(self.notices("Consolidating"))
        self.wait(3 * HOUR)
        assert len(self.notices("Consolidating")) - began <= waiting, "pods were moved in vain"
        moves = self.seen["moves"]
        self.wait(2 * HOUR)
        assert self.seen["moves"] == moves, "moving does not end"
        assert not self.overcommitted
        return self.seen


if __name__ == "__main__":
    print(sum((Moving(seed).play() for seed in range(int(sys.argv[1]))), Counter()))
