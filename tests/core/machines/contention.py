"""A seeded simulation of queues that contend for room, with victims that are submitted again.

Its checks work from the pods and the queue file.
`python -m tests.core.machines.contention SECONDS` runs it long.
"""

import re
import sys
import time
from collections import Counter
from itertools import combinations, count
from random import Random

from dibs_core import decisions as do
from dibs_core.config import Pool
from dibs_core.records import PLAIN
from dibs_core.resources import Resources, Tally
from tests.core import promises
from tests.core.builders import Needs, config, gang, pods, queue
from tests.core.cluster import Cluster

GPU = "x/gpu"
KINDS = ("cpu", "memory", GPU)
LEAVES = ("root.org.a", "root.org.b", "root.c", "root.d")
POOLS = (Pool("p", {"pool": "p"}), Pool("q", {"pool": "q"}))
MIN_RUNTIME = 100_000


class Witness(Cluster):
    """Shows each eviction to the simulation, before it is carried out."""

    def evict(self, call):
        self.on_eviction(call)
        super().evict(call)


class Contention:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.exact = seed % 3 == 0
        """One node, and guarantees that name every resource and add up to it: each one is feasible."""
        self.pooled = seed % 3 == 2
        self.cluster = cluster = Witness(self.queues())
        cluster.on_eviction = self.check_eviction
        cluster.allowed_evictions["none"] = 0
        for at in range(1 if self.exact else random.randint(2, 4)):
            room = 12 if self.exact else random.randint(3, 6)
            cluster.add_nodes(1, {"pool": "pq"[at % 2]}, **dict.fromkeys(KINDS, room))
        self.jobs, self.preemptors, self.seen = {}, [], Counter()

    def queues(self):
        random = self.random

        def some(name, *children, share=3):
            names = [*KINDS, *([f"{GPU}@p", f"{GPU}@q"] if self.pooled else [])]
            named = KINDS if self.exact else random.sample(names, random.choice([0, 1, 1, 1, 2, 3]))
            rare = {
                "preemption.policy": random.choice(["disabled", "fence"]),
                "priority.policy": "fence",
                "priority.offset": "1",
                "dibs.preemption.minruntime": f"{MIN_RUNTIME}s",
            }
            properties = {key: value for key, value in rare.items() if random.random() < 0.07}
            properties["dibs.preemption.priority"] = random.choice(
                ["disabled", "disabled", "queue", "cluster"]
            )
            guaranteed = {name: share if self.exact else random.randint(1, 2 * share) for name in named}
            most = (
                {random.choice(names): random.randint(6, 9)}
                if not self.exact and random.random() < 0.2
                else {}
            )
            return queue(name, *children, guaranteed=guaranteed, max=most, properties=properties)

        tree = some("org", some("a"), some("b"), share=6), some("c"), some("d")
        return config(*tree, pools=POOLS if self.pooled else ())

    def run(self):
        cluster, random = self.cluster, self.random
        for _ in range(14):
            self.submit()
            self.pass_time(random.choice([1, 20, 70]))
            if random.random() < 0.1 and not self.preemptors:
                cluster.restart(random.shuffle)
            if random.random() < 0.15 and (running := [job for job in self.jobs.values() if job.placed]):
                cluster.delete(self.jobs.pop(random.choice(running).name))
        for _ in range(12):
            before = self.seen["evictions"]
            self.pass_time(200)
            if self.seen["evictions"] == before:
                break
        else:
            raise AssertionError("evictions never stop")
        for leaf in LEAVES:
            self.check_guarantee(leaf)
        return self

    def submit(self):
        random = self.random
        size = {name: random.randint(1, 3) for name in random.sample(KINDS, random.randint(1, 3))}
        work = gang(random.randint(2, 3), **size) if random.random() < 0.4 else pods(**size)
        traits = Needs(budget="none") if random.random() < 0.05 else PLAIN
        fields = {
            "queue": random.choice(LEAVES),
            "priority": random.choice([0, 0, 0, 1, 2]),
            "traits": traits,
        }
        job = self.cluster.submit(work.having(**fields, finite=random.random() < 0.5))
        self.jobs[job.name] = job

    def pass_time(self, seconds):
        cluster = self.cluster
        for step in [10] * (seconds // 10) or [seconds]:
            cluster.advance(step)
            for job in self.jobs.values():
                if not any(pod.application == job.name and pod.leaves_by for pod in cluster.pods.values()):
                    for group, size in job.work.pods[len(job.pods) :]:
                        job.add(group, size)
            promises.no_node_is_overcommitted(cluster)
            bound = {call.pod.uid for call in cluster.decided if isinstance(call, do.Bind)}
            self.preemptors = [
                (job, uid, since)
                for job, uid, since in self.preemptors
                if uid not in bound and uid in cluster.pods
            ]
            assert all(cluster.now < since + 45 for _, _, since in self.preemptors), "an eviction was in vain"

    def check_eviction(self, call):
        job = self.jobs[re.search(r"by team/(job\d+)", call.message)[1]]
        self.seen.update(["evictions", call.reason])
        victims = [pod for pods in call.victims for pod in pods]
        assert not [shield for pod in victims for shield in self.shields(job, pod)], "a protected pod goes"
        assert call.reason == "PreemptedByPriority" or self.entitled(job), "it has no guarantee to claim"
        # Room that is kept for others, or earmarked, is not in the pods, so only a lone claim is judged.
        others = (other.wait for other in self.jobs.values() if other is not job and other.pending)
        if call.reason == "Preempted" and not self.pooled and not any(wait and wait.node for wait in others):
            assert self.fits(job, victims), "an eviction was in vain"
            for spared in call.victims:
                assert not self.fits(job, set(victims) - set(spared)), "a victim could have been spared"
                self.seen["victims judged"] += 1
        self.preemptors.append((job, job.pending[0].uid, self.cluster.now))

    def check_guarantee(self, leaf):
        waiting = [job for job in self.jobs.values() if job.pending and job.work.fields["queue"] == leaf]
        for job in filter(self.entitled, () if self.pooled else waiting):
            message = job.wait.message
            if "unmet guarantee" not in message:
                by_priority = "Its priority of" in message and not self.plainly_reachable(job)
                earlier = waiting[: waiting.index(job)]
                claimed = any("unmet guarantee" in other.wait.message for other in earlier)
                assert (
                    by_priority or claimed or re.search("behind|maximum|allows|would delay|kept for", message)
                ), f"its guarantee is not named: {message}"
                continue
            self.seen["unmet"] += 1
            assert "so it preempts" not in message, f"a guarantee is not reached: {message}"
            if self.exact and not self.takes_parent_past_its_guarantee(job):
                assert "would not make room" not in message, f"a guarantee is not reached: {message}"
            assert not self.plainly_reachable(job), f"a guarantee is not reached: {message}"
            for shield, pattern in SHIELDS.items():
                for names in re.findall(pattern, message):
                    for name in re.findall(r"job\d+", names):
                        assert shield in self.shields(job, self.jobs[name].pods[0]), f"untrue: {message}"
                        self.seen[shield] += 1

    def takes_parent_past_its_guarantee(self, job):
        parent = self.lineage(job.pods[0].queue).get("root.org")
        after = Resources(self.used("root.org")) + job.pods[0].shape.size * len(job.pending)
        return parent and any(after.get(name, 0) > most for name, most in parent.guaranteed.items())

    def lineage(self, path):
        parts = path.split(".")
        paths = [".".join(parts[:end]) for end in range(len(parts), 1, -1)]
        return {path: self.cluster.config.queues[path] for path in paths}

    def used(self, path, without=()):
        total = Tally()
        for pod in promises.bound_pods(self.cluster):
            if f"{pod.queue}.".startswith(f"{path}.") and pod not in without:
                total.add(pod.shape.size)
        return total

    def entitled(self, job):
        path, spec = next(
            ((p, q) for p, q in self.lineage(job.pods[0].queue).items() if q.guaranteed), (None, None)
        )
        if self.pooled or spec is None:
            return spec is not None
        after = Resources(self.used(path)) + job.pods[0].shape.size * len(job.pending)
        named = any(name in job.pods[0].shape.size for name in spec.guaranteed)
        return named and all(after.get(name, 0) <= most for name, most in spec.guaranteed.items())

    def shields(self, job, pod):
        ours, theirs = self.lineage(job.work.fields["queue"]), self.lineage(pod.queue)

        def shown(priority, lineage, other):
            for spec in (spec for path, spec in lineage.items() if path not in other):
                hidden = spec.properties.get("priority.policy") == "fence"
                priority = priority * (not hidden) + int(spec.properties.get("priority.offset", 0))
            return priority

        def inherited(key):
            return next((spec.properties[key] for spec in theirs.values() if key in spec.properties), None)

        fences = {path for path, spec in ours.items() if spec.properties.get("preemption.policy") == "fence"}
        found = {
            "priority": shown(pod.priority, theirs, ours) > shown(job.work.fields["priority"], ours, theirs),
            "fence": not fences <= theirs.keys(),
            "policy": inherited("preemption.policy") == "disabled",
            "minruntime": inherited("dibs.preemption.minruntime"),
            "budget": getattr(pod.traits, "budget", None),
        }
        return [shield for shield, holds in found.items() if holds]

    def fits(self, job, victims):
        cluster, size, number = self.cluster, job.pending[0].shape.size, len(job.pending)
        gone = {*victims, *(pod for pod in cluster.pods.values() if pod.leaves_by)}
        for path, spec in self.lineage(job.pending[0].queue).items():
            after = Resources(self.used(path, gone)) + size * number
            if any(after[name] > most for name, most in spec.max.items() if name in size):
                return False
        free = {name: Tally(node.allocatable) for name, node in cluster.nodes.items()}
        for pod in set(promises.bound_pods(cluster)) - gone:
            free[pod.node].subtract(pod.shape.size)
        return sum(map(size.copies, free.values())) >= number

    def plainly_reachable(self, job):
        """By evicting unprotected work whose queues stay at their guarantees, and are above them in all."""
        ours = self.lineage(job.pods[0].queue)
        if any(spec.max or (spec.guaranteed and path == "root.org") for path, spec in ours.items()):
            return False
        running = [
            other.pods for other in self.jobs.values() if other.placed and other.pods[0].queue not in ours
        ]
        takes_from = lambda pod: ours[job.pods[0].queue].guaranteed or "org" not in pod.queue  # noqa: E731
        free = [pods for pods in running if not self.shields(job, pods[0]) and takes_from(pods[0])]
        for chosen in (subset for size in (1, 2, 3) for subset in combinations(free, size)):
            victims = [pod for pods in chosen for pod in pods]
            above = {
                path: spec
                for pod in victims
                for path, spec in self.lineage(pod.queue).items()
                if path not in ours
            }
            if self.fits(job, victims) and all(
                self.used(path, victims).get(name, 0) > least
                for path, spec in above.items()
                for name, least in spec.guaranteed.items()
            ):
                return True
        return False


_NAMES = r"((?:team/job\d+(?:, | and )?)+)"
SHIELDS = {
    "priority": f"{_NAMES} ranks? higher",
    "fence": f"{_NAMES} (?:is|are) outside the fence",
    "policy": f"{_NAMES} (?:is|are) protected by preemption.policy",
    "minruntime": f"{_NAMES} (?:has|have) a minimum run time",
    "budget": f"budget none protects {_NAMES}",
}


def run(seed):
    try:
        return Contention(seed).run()
    except Exception as error:
        error.add_note(f"seed {seed}")
        raise


if __name__ == "__main__":
    end, seen = time.monotonic() + float(sys.argv[1]), Counter()
    for runs in count(1):
        seen += run(runs).seen
        if time.monotonic() > end:
            break
    print(
        f"{runs} runs, every promise kept: "
        + ", ".join(f"{name} {times}" for name, times in seen.most_common())
    )
