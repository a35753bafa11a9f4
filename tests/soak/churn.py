"""Workloads that come and go, and what their owners do for them."""

import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from dibs.sandbox.api import ApiError
from dibs.sandbox.kubelet import is_over
from tests.integration.history import is_placeholder, name_of, node_of
from tests.integration.manifests import YK, gang, group, job, pod, queue, queue_file

KINDS = ("pod", "pod past its deadline", "Job", "gang", "gang Job", "driver")
MOST_AT_ONCE = 25
"""Keeps the load level, so that growing memory is not explained by a growing backlog."""


def queues(random):
    """Every such file has room for the largest workload in each queue."""

    def team(name):
        sizes = {"guaranteed": {"memory": "2Gi"}, "max": {"memory": f"{random.randint(3, 8)}Gi"}}
        return queue(name, **sizes)

    order = random.choice(("backfill", "backfill", "strict", "skip"))
    return queue_file(team("a"), team("b"), queue("default"), properties={"dibs.order": order})


def application_of(pod):
    return (pod["metadata"].get("annotations", {}) | pod["metadata"].get("labels", {})).get(YK + "app-id")


@dataclass
class Work:
    kind: str
    size: int
    seconds: int
    cancel_at: float
    late: list = field(default_factory=list)
    seen: set = field(default_factory=set)
    due: float | None = None
    """When its owner takes the next step."""


class Churn:
    def __init__(self, cluster, random):
        self.cluster, self.random = cluster, random
        self.open = True
        self.work = {}
        self.submitted = []
        self.short = set()
        """Applications that have lost a member or a slot's node, and so may be seen partial."""
        self.lost_nodes = set()
        self.outcomes = Counter()
        self._next = 0

    def step(self, pods):
        now, members = time.monotonic(), defaultdict(list)
        for found in pods:
            if node_of(found) in self.lost_nodes:
                # The pod garbage collector would take about a minute.
                self.short.add(application_of(found))
                self.cluster.delete("Pod", name_of(found), gracePeriodSeconds=0)
            if not is_placeholder(found):
                members[application_of(found)].append(found)
        for app, work in list(self.work.items()):
            if outcome := self._tend(app, work, members[app], now):
                self._remove(app, work)
                self.outcomes[outcome] += 1
        if self.open and now >= self._next and len(self.work) < MOST_AT_ONCE:
            self._submit(f"app{len(self.submitted)}", now)
            self._next = now + self.random.expovariate(1.5)

    def _submit(self, app, now):
        random = self.random
        kind, size, seconds = random.choice(KINDS), random.randint(2, 4), random.randint(1, 6)
        memory = random.choice(("128Mi", "256Mi", "512Mi"))
        common = {"memory": memory, "queue": "root." + random.choice(("a", "b", "default"))}
        common |= {"lingers": random.choice((None, None, 1))}
        deadline = random.choice((None, 120))
        workers, late = group("workers", size, memory=memory), []
        match kind:
            case "pod":
                size, objects = (
                    1,
                    [pod(app, app=app, sleep=seconds, activeDeadlineSeconds=deadline, **common)],
                )
            case "pod past its deadline":
                size, objects = 1, [pod(app, app=app, activeDeadlineSeconds=seconds, **common)]
            case "Job" | "gang Job":
                if kind == "gang Job":
                    common |= {"group": "workers", "groups": [workers]}
                objects = [job(app, size, app=app, sleep=seconds, activeDeadlineSeconds=deadline, **common)]
                objects[0]["spec"]["backoffLimit"] = 1000
            case "gang":
                objects = gang(app, size, activeDeadlineSeconds=deadline, **common)
            case "driver":
                groups = [group("driver", 1, memory=memory), workers]
                objects = [pod(f"{app}-driver", app=app, group="driver", groups=groups, **common)]
                late = [pod(f"{app}-{n}", app=app, group="workers", **common) for n in range(size)]
                size += 1
        cancel_at = now + random.uniform(0, 6) if random.random() < 0.2 else float("inf")
        self.work[app] = Work(kind, size, seconds, cancel_at, late)
        self.submitted.append(app)
        self._create(objects)

    def _tend(self, app, work, members, now):
        """How the work has ended, if it has."""
        present = {name_of(p) for p in members if "deletionTimestamp" not in p["metadata"]}
        phases = Counter(p["status"]["phase"] for p in members)
        work.seen |= set(map(name_of, members))
        if now >= work.cancel_at:
            return "cancelled"
        if phases["Succeeded"] >= work.size or (work.size == 1 and phases["Failed"]):
            return "finished"
        if work.seen - present or phases["Failed"]:
            self.short.add(app)
            if "Job" not in work.kind:
                return "lost a pod"
            # A pod that succeeded still counts for its Job after it has gone with its node.
            succeeded = self.cluster.get("Job", app)["status"].get("succeeded", 0)
            return "finished" if succeeded >= work.size else None
        # These end only once they are whole, so one that started partial stays to be seen.
        if work.kind in ("gang", "driver") and phases["Running"] == work.size - len(work.late):
            work.due = work.due or now + work.seconds / (4 if work.late else 1)
            if now >= work.due:
                work.due = None
                if work.late:
                    self._create([work.late.pop() for _ in range(self.random.randint(1, len(work.late)))])
                else:
                    self._finish(members)
        return None

    def _create(self, objects):
        for manifest in objects:
            self.cluster.api.create(manifest, self.cluster.namespace)

    def _finish(self, members):
        for member in members:
            if not is_over(member):
                # It may have been evicted meanwhile.
                with suppress(ApiError):
                    self.cluster.patch("Pod", f"{name_of(member)}/status", {"status": {"phase": "Succeeded"}})

    def _remove(self, app, work):
        del self.work[app]
        self.short.add(app)
        if "Job" in work.kind:
            self.cluster.delete("Job", app)
        found = self.cluster.items("Pod", labelSelector=f"{YK}app-id={app}")
        self.cluster.delete("Pod", *(name_of(p) for p in found if not is_placeholder(p)))
