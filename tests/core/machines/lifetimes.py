"""The state machine under default settings, with what real clusters do to a gang that runs.

Jobs pause before they replace a pod, and fail at their limit. Nodes are drained and die, pods take long to
leave or never do, and writes are slow.
"""

from dibs_core.decisions import Evict
from dibs_core.records import NodeCondition, Outcome, Source
from tests.core import promises
from tests.core.builders import config, pods, queue
from tests.core.cluster import Cluster
from tests.core.machines.base import LEAVES, Machine
from tests.core.owners import Owner, role

LONGEST_PAUSE, REPAIR_TIMEOUT, BACKOFF_LIMIT = 600, 300, 6
TICK = 20
DOWN = (NodeCondition("Ready", "Unknown", "", ""),)


class Lifelike(Cluster):
    latency = 0
    """Seconds that a call takes."""

    def __init__(self, *args, **settings):
        self.made_at = {}
        super().__init__(*args, **settings)

    def due_calls(self):
        made = (self.made_at.setdefault(id(call), self.now) for call in self.calls)
        return [call for call, time in zip(self.calls, made, strict=True) if self.now >= time + self.latency]

    def stop(self, uid, **fields):
        pod = self.pods.get(uid)
        if pod and pod.node and pod.leaves_by is None:
            self.write(uid, leaves_by=self.now + pod.grace, **fields)
        else:
            super().stop(uid, **fields)

    def _fate(self, pod):
        return None if promises.is_stuck(self, pod) else super()._fate(pod)


class ControlledJob(Owner):
    """A Job whose pods are a gang, with its controller."""

    def __init__(self, cluster, random):
        size, self.has_policy = random.randint(2, 5), random.random() < 0.7
        super().__init__(
            cluster,
            role("w", size, cpu=1),
            source=Source.MIN_MEMBER,
            count=size,
            fields={"queue": random.choice(LEAVES), "grace": random.choice([30, 30, 30, 1500])},
            lockstep=True,
            wanted=size,
            remaining=True,
            started=cluster.now,
            fragility="" if self.has_policy else "It has no policy.",
        )
        self.policy = random.choice([{}, {}, {"topology": "rack"}])
        self.known, self.failures, self.pauses_until, self.ended = set(), 0, 0, False
        self.short_since = None
        self.sync()

    @property
    def terminating(self):
        return [p for p in self.cluster.pods.values() if p.controller == self.controller and p.leaves_by]

    def sync(self):
        now = self.cluster.now
        # With a failure policy, a pod is replaced only once it has ended.
        counted = {pod.uid for pod in (*self.pods, *(self.terminating if self.has_policy else ()))}
        if lost := self.known - counted:
            self.failures += len(lost)
            self.pauses_until = now + min(LONGEST_PAUSE, 10 << min(10, self.failures - 1))
        self.known = counted
        if not self.has_policy and self.workload.retries != (
            left := {self.controller: BACKOFF_LIMIT - self.failures}
        ):
            self.change(retries=left)
        if self.failures > BACKOFF_LIMIT and not self.has_policy:
            self.end(self.cluster.terminate)
        elif now >= self.pauses_until:
            self.known |= {pod.uid for pod in self.make("w", self.count - len(counted))}

    def end(self, stop):
        self.ended = True
        stop(self)
        self.cluster.describe(self.name, None)


class LifetimeMachine(Machine):
    def __init__(self, seed):
        super().__init__(seed, cluster=Lifelike)
        self.mode, self.ganged, self.controlled = "stormy", False, []
        for _ in range(3):
            self.add_node()

    def queues(self):
        def some(name, *children):
            most, guaranteed = (self.random.choice([{}, {}, {"cpu": cpus}]) for cpus in (6, 3))
            return queue(name, *children, max=most, guaranteed=guaranteed)

        return config(some("org", some("a"), some("b")), some("c"))

    def room(self, cpu):
        return {"cpu": cpu // 2}

    def actions(self):
        faults = [
            self.drain_node,
            self.kill_node,
            self.lose_node,
            self.fail_pod,
            self.restart,
            self.slow_down,
        ]
        usual = {self.run_job: 3, self.submit: 1, self.pass_time: 6, self.end_job: 1, self.mend_node: 1.5}
        return usual | dict.fromkeys(faults, 0.6) | {self.work: 2, self.rest: 1, self.add_node: 0.5}

    def running_jobs(self):
        self.controlled = [job for job in self.controlled if not job.ended]
        return self.controlled

    def run_job(self):
        if len(self.running_jobs()) < 6:
            self.controlled.append(ControlledJob(self.cluster, self.random))

    def submit(self):
        work = pods(cpu=1).having(
            queue=self.random.choice(LEAVES), runs_at_most=self.random.choice([60, 900])
        )
        self.jobs.append(job := self.cluster.submit(work))
        job.submitted_at, job.odd = self.cluster.now, False

    def end_job(self):
        for job in self.pick(job for job in self.running_jobs() if job.placed == job.count):
            job.end(self.cluster.finish)

    def pass_time(self):
        for _ in range(self.random.choice([1, 3, 20, 50])):
            self.tick()

    def tick(self):
        cluster = self.cluster
        for job in self.running_jobs():
            job.sync()
        cluster.settle()
        cluster.advance(TICK)
        for job in self.running_jobs():
            self.check_wholeness(job)

    def evict_all(self, node):
        cluster = self.cluster
        cluster.terminate(*(pod for pod in cluster.pods.values() if pod.node == node and not pod.outcome))

    def drain_node(self):
        for node in self.pick(node for node in self.cluster.nodes.values() if not node.taints):
            self.cluster.change_node(node.name, taints="cordon")
            self.evict_all(node.name)

    def kill_node(self):
        for node in self.pick(self.cluster.nodes):
            self.cluster.change_node(node, taints="unreachable", conditions=DOWN)
            if self.random.random() < 0.5:
                self.tick()
            self.evict_all(node)

    def mend_node(self):
        for node in self.pick(node for node in self.cluster.nodes.values() if node.taints):
            self.once_stuck |= {
                uid for uid, p in self.cluster.pods.items() if promises.is_stuck(self.cluster, p)
            }
            self.cluster.change_node(node.name, taints=None, conditions=())
            self.cluster.reap()

    def fail_pod(self):
        for pod in self.pick(pod for job in self.running_jobs() for pod in job.pods if pod.node):
            self.cluster.finish(pod, outcome=Outcome.FAILED)

    def slow_down(self):
        self.cluster.latency = self.random.choice([0, 0, TICK])

    def rest(self):
        self.cluster.latency = 0
        super().rest()

    def restart(self):
        super().restart()
        for job in self.running_jobs():
            if job.short_since and not (job.pending or job.held):
                # No pod tells when its member was lost.
                job.short_since = self.cluster.now

    def check_wholeness(self, job):
        cluster = self.cluster
        if job.placed in (0, job.count):
            job.short_since = None
            return
        job.short_since = job.short_since or cluster.now
        overdue = cluster.now > job.short_since + LONGEST_PAUSE + REPAIR_TIMEOUT + 4 * TICK
        if not overdue or cluster.calls:
            return
        self.done["overdue"] += 1
        told = [
            notice.reason
            for notice in cluster.notices("EvictionBlocked")
            if notice.pod.application == job.name
        ]
        wait = job.pending and job.wait
        if wait:
            named = "is not requeued, since" in wait.message or "being evicted" in wait.message
            assert named, f"gang {job.name} stays short, and its wait does not say why: {wait.message}"
        if not told and not (wait and "being evicted" in wait.message):
            assert not self.would_help(job), f"gang {job.name} stays short, although its eviction would help"

    def would_help(self, job):
        """Judged by counting, and only where no quota has a say."""
        cluster = self.cluster
        if any(each.max for each in cluster.config.queues.values()) or cluster.scheduler.views.victims():
            return False
        usable = [node for node in cluster.nodes.values() if not node.taints]
        own = {node.name: job.nodes.count(node.name) for node in usable}
        free = {n.name: max(0, cluster.scheduler.views.free(n.name).get("cpu", 0)) // 1000 for n in usable}
        spare = any(free.values()) or any(p.leaves_by and p.node in free for p in cluster.pods.values())
        if any(own.values()) and not spare and any(other.pending for other in self.live_jobs()):
            return True
        racks = [[node for node in usable if node.labels["rack"] == rack] for rack in ("r0", "r1")]
        whole = any(sum(own[n.name] + free[n.name] for n in rack) >= job.count for rack in racks)
        return bool(job.policy and job.pending and not job.held and not job.terminating) and whole

    @property
    def requeued(self):
        return sum(isinstance(c, Evict) and c.reason == "GangRepairTimeout" for c in self.cluster.decided)

    def drain(self):
        """With the faults over, every Job runs whole."""
        cluster = self.cluster
        cluster.latency = 0
        for node in cluster.nodes:
            cluster.change_node(node, taints=None, conditions=())
        for rack in ("r0", "r1"):
            cluster.add_nodes(2, {"rack": rack}, cpu=8)
        end = cluster.now + 6 * 3600
        while self.running_jobs():
            assert cluster.now < end, f"{[job.name for job in self.controlled]} never run whole"
            self.tick()
            self.end_job()
        promises.no_placeholder_is_leaked(cluster)
        super().drain()
