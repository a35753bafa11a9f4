"""A seeded state machine that drives the core through random work and faults, and checks its promises."""

from collections import Counter
from random import Random

from dibs_core.config import Limit
from dibs_core.decisions import Bind, Prepare
from dibs_core.queues.quota import ONE_APPLICATION
from dibs_core.records import PLAIN, Outcome, Shape, Style
from dibs_core.resources import Resources
from tests.core import promises, quiet
from tests.core.builders import Needs, config, gang_of, group, pods, queue, shape
from tests.core.cluster import Cluster

LEAVES = ("root.org.a", "root.org.b", "root.c")
MODES = ("punctual", "busy", "stormy", "stormy")
"""Bounded work of one priority, so promises must hold; all kinds of work; and faults on top."""


class Machine:
    once_stuck = frozenset()

    def __init__(self, seed, explain=True, cluster=Cluster):
        self.random = Random(seed)
        self.mode = MODES[seed % len(MODES)]
        self.ganged = seed % len(MODES) == 3
        """Nearly all work is gangs, and queues with guarantees fight over the nodes."""
        self.explain = explain
        self.cluster = cluster(self.queues(), manual=True)
        self.cluster.allowed_evictions["few"] = 1
        self.jobs, self.promised, self.disturbed = [], {}, set()
        self.reloaded = False
        self.done = Counter()
        self.no_wake_up_is_lost = quiet.Watch()
        for _ in range(self.random.randint(2, 5)):
            self.add_node()

    def actions(self):
        actions = {self.submit: 5, self.work: 6, self.pass_time: 3, self.end_job: 2, self.rest: 3}
        actions[self.stall_volumes] = 1
        if self.mode != "punctual":
            actions |= {self.add_member: 6, self.add_node: 0.3, self.delete_job: 1, self.restart: 0.7}
        if self.mode == "stormy":
            actions |= dict.fromkeys([self.lose_pod, self.harm_placeholder, self.refuse], 1.5)
            actions |= dict.fromkeys(
                [self.lose_node, self.cordon, self.foreign, self.reload, self.ration, self.inject], 0.6
            )
        if self.mode == "stormy" and not self.ganged:
            actions |= {self.nominate: 1.5, self.end_nomination: 1}
        if self.ganged:
            actions |= {
                self.stall_placeholders: 1,
                self.bind_elsewhere: 2,
                self.restart: 2,
                self.end_job: 0.5,
            }
        return actions

    def run(self, steps=120):
        actions = self.actions()
        for _ in range(steps):
            (action,) = self.random.choices(list(actions), list(actions.values()))
            action()
            self.done[action.__name__] += 1
            self.check()
        self.drain()
        return self

    @property
    def bound(self):
        """How many pods the core has bound. With none, a run would have checked nothing."""
        return sum(isinstance(call, Bind) and not call.pod.placeholder for call in self.cluster.decided)

    def check(self):
        cluster = self.cluster
        promises.books_are_exact(cluster)
        promises.no_node_is_overcommitted(cluster)
        promises.nominees_keep_their_room(cluster)
        promises.rules_hold(cluster)
        if not self.reloaded:
            promises.no_quota_is_exceeded(cluster, self.once_stuck)
        if self.mode == "punctual":
            self.rest()
            if promise := cluster.scheduler.views.promise():
                self.promised.setdefault(promise.pod_uid, promise.time)
            for uid, start in self.promised.items():
                given = cluster.given_room.get(uid, cluster.now)
                assert uid not in cluster.pods or given <= start, f"the promise to {uid} is broken"

    def queues(self):
        random = self.random

        def some(name, *children):
            settings = {
                "max": random.choice([{}, {}, {"cpu": random.randint(4, 12)}]),
                "max_applications": random.choice([0, 0, 0, 2]),
                "limits": random.choice([(), (), (Limit(users=("ann",), max={"cpu": 5000}),)]),
                "guaranteed": random.choice([{}, {"cpu": random.randint(1, 4)}]),
                "properties": {
                    "dibs.order": random.choice(["backfill", "backfill", "strict", "skip"]),
                    "dibs.gang.mismatch": random.choice(["reject", "adjust", "release"]),
                    "dibs.gang.repair.timeout": "5m",
                    "application.sort.policy": random.choice(["fifo", "fifo", "fair"]),
                },
            }
            if self.ganged:
                settings |= {"max": {}, "guaranteed": {"cpu": 6} if name == "c" else {}}
                settings["properties"] |= {"preemption.delay": "1s", "dibs.gang.repair.timeout": "20s"}
            return queue(name, *children, **settings)

        tree = some("org", some("a"), some("b")), some("c")
        return config(*tree, binpacking=random.random() < 0.5, preemption=self.mode == "stormy")

    def pick(self, items):
        items = list(items)
        return [self.random.choice(items)] if items else []

    def live_jobs(self):
        self.jobs = [job for job in self.jobs if job.pods]
        return self.jobs

    def submit(self):
        random, varied = self.random, self.mode != "punctual"
        fields = {"queue": random.choice(LEAVES), "user": random.choice(["ann", "bo"])}
        fields["runs_at_most"] = random.choice([10, 60, 300, 1000, *([None] * 3 if varied else [])])
        if random.random() < (0.1 if self.ganged else 0.4):
            work = pods(random.randint(1, 3), **self.size())
        else:
            groups = [
                group(f"g{at}", random.randint(1, 3), self.selector(), **self.size())
                for at in range(random.randint(1, 2))
            ]
            policy = random.choice([{}, {}, {}, {"topology": "rack"}, {"preferred_topology": ("rack",)}])
            if self.mode == "stormy" and random.random() < 0.2:
                policy = {**policy, "style": random.choice(list(Style)), "timeout": 100}
            work = gang_of(*groups, present=random.choice([None, 1]) if varied else None, **policy)
        if varied:
            fields["priority"] = random.choice([0, 0, 0, 1])
            fields["finite"] = random.random() < 0.9
            fields["traits"] = random.choice(
                [PLAIN] * 4 + [Needs("db"), Needs(volume=True), Needs(budget="few")]
            )
        else:
            fields["traits"] = random.choice([PLAIN, PLAIN, Needs(volume=True)])
        job = self.cluster.submit(work.having(**fields))
        # Room for a group that has no pod yet is held without knowing that its pods will avoid each other.
        unforeseen = fields["traits"].exclusion and work.spec and len(work.spec.groups) > len(work.pods)
        job.submitted_at, job.odd = self.cluster.now, bool(unforeseen)
        self.jobs.append(job)

    def size(self):
        return {"cpu": self.random.randint(1, 3)}

    def room(self, cpu):
        return {"cpu": cpu}

    def selector(self):
        return self.random.choice([None, None, None, {"rack": "r0"}])

    def missing(self, job):
        pods = [
            p for p in self.cluster.pods.values() if p.controller == job.controller and p.leaves_by is None
        ]
        have = Counter(pod.group for pod in pods if pod.outcome is not Outcome.FAILED)
        groups = job.work.spec.groups if job.work.spec else ()
        return [spec.name for spec in groups for _ in range(spec.count - have[spec.name])]

    def add_member(self):
        for job in self.pick(job for job in self.live_jobs() if job.work.spec):
            odd = self.mode == "stormy" and self.random.random() < (0.4 if self.ganged else 0.2)
            size = shape(self.selector(), cpu=self.random.randint(1, 4)) if odd else None
            job.odd |= odd
            job.add(self.random.choice(self.missing(job) or ["g0"]), size)

    def work(self):
        """A little of everything that is under way, in any order."""
        cluster, random = self.cluster, self.random
        for _ in range(random.randint(1, 8)):
            cluster.hear(random.randint(0, 6))
            cluster.decide(budget=random.choice([1, 3, 200]))
            for call in self.pick(cluster.due_calls()):
                cluster.carry_out(call)

    def pass_time(self):
        if self.mode == "punctual" or self.random.random() < 0.5:
            self.cluster.advance(self.random.choice([1, 10, 40, 200]))
            self.no_wake_up_is_lost(self.cluster)
        else:
            self.cluster.now += self.random.choice([0.3, 0.6, 6])

    def rest(self):
        cluster = self.cluster
        cluster.advance(0 if self.mode == "punctual" else 6)
        promises.no_placeholder_is_leaked(cluster)
        self.no_wake_up_is_lost(self.cluster)
        for job in self.live_jobs():
            young = cluster.now < job.submitted_at + 900 and self.mode != "stormy"
            self.disturbed.update(p.application for p in cluster.pods.values() if p.outcome is Outcome.FAILED)
            preparing = any(isinstance(c, Prepare) and c.pod.application == job.name for c in cluster.calls)
            job.odd |= cluster.slow_placeholders
            if job.work.spec and not (job.odd or cluster.allowances or cluster.finalized or preparing):
                promises.gang_is_whole_or_nothing(job, young and job.name not in self.disturbed)
        if self.explain and (waiting := promises.unexplained(cluster)):
            # Only a timer can be what such a pod waits for: an overdue end that lets it backfill, say.
            assert cluster.wake_at is not None, f"{waiting} wait for nothing"
            assert self.mode != "punctual" or cluster.slow_volumes, f"{waiting} wait for nothing"

    def stall_volumes(self):
        self.cluster.slow_volumes = not self.cluster.slow_volumes

    def stall_placeholders(self):
        self.cluster.slow_placeholders = not self.cluster.slow_placeholders

    def bind_elsewhere(self):
        """A member turns up bound, as by an earlier leader, on room that no one else has."""
        cluster = self.cluster
        cluster.hear()
        for job in self.pick(job for job in self.live_jobs() if self.missing(job) and not job.odd):
            spec = next(spec for spec in job.work.spec.groups if spec.name == self.missing(job)[0])
            free = cluster.scheduler.views.free
            for node in self.pick(name for name in cluster.nodes if spec.shape.size.fits(free(name))):
                self.reloaded = job.odd = True
                job.add(spec.name, node=node, admitted_at=cluster.now, started=cluster.now, traits=PLAIN)
                cluster.hear()

    def end_job(self):
        for job in self.pick(job for job in self.live_jobs() if job.placed and not job.pending):
            self.cluster.finish(job)

    def delete_job(self):
        for job in self.pick(self.live_jobs()):
            self.random.choice([self.cluster.delete, self.cluster.terminate])(job)

    def add_node(self):
        self.cluster.add_nodes(
            1, {"rack": f"r{self.random.randint(0, 1)}"}, **self.room(self.random.randint(2, 6))
        )

    def restart(self):
        self.cluster.restart(self.random.shuffle)

    def lose_pod(self):
        cluster = self.cluster
        for pod in self.pick(pod for job in self.live_jobs() for pod in job.pods):
            fail = lambda pod: cluster.finish(pod, outcome=Outcome.FAILED)  # noqa: E731
            self.random.choice([cluster.delete, cluster.terminate, cluster.finish, fail])(pod)

    def harm_placeholder(self):
        cluster = self.cluster
        for pod in self.pick(pod for job in self.live_jobs() for pod in job.placeholders):
            harm = self.random.choice(["delete", "delete", "fail", "finalize"])
            if harm == "finalize":
                cluster.finalized.add(pod.uid)
            elif harm == "fail":
                cluster.finish(pod, outcome=Outcome.FAILED)
            else:
                cluster.delete(pod)

    def refuse(self):
        cluster, random = self.cluster, self.random
        cluster.refuse_placeholders = random.choice([None, None, None, "forbidden"])
        cluster.refuse_binds = {uid for uid in cluster.pods if random.random() < 0.15}
        cluster.refuse_evictions = {uid for uid in cluster.pods if random.random() < 0.3}

    def lose_node(self):
        for node in self.pick(list(self.cluster.nodes)[1:]):
            self.cluster.lose_node(node)

    def cordon(self):
        for node in self.pick(self.cluster.nodes.values()):
            self.cluster.change_node(node.name, taints=None if node.taints else "cordon")

    def foreign(self):
        """Another scheduler takes free room. No scheduler can win a race with its own bind."""
        cluster = self.cluster
        for node in self.pick(cluster.nodes.values() if not cluster.calls else ()):
            if cluster.used(node.name).get("cpu", 0) + 1000 <= node.allocatable["cpu"]:
                cluster.foreign(node.name, cpu=1)
                cluster.hear()

    def nominate(self):
        """Another scheduler preempts, not always enough."""
        cluster, random = self.cluster, self.random
        for node in self.pick(cluster.nodes):
            cluster.nominate(node, random.choice([0, 1, 5]), cpu=random.randint(1, 3))
            for victim in self.pick(p for p in promises.bound_pods(cluster) if p.node == node):
                if victim.placeholder:
                    cluster.delete(victim)
                else:
                    cluster.stop(victim.uid, expelled=True)

    def end_nomination(self):
        for nominee in self.pick(self.cluster.nominees.values()):
            self.cluster.withdraw(nominee)

    def reload(self):
        self.reloaded = True
        self.cluster.reconfigure(self.queues())

    def ration(self):
        self.cluster.allow("team", cpu=self.random.randint(0, 8))

    def inject(self):
        """A webhook adds a sidecar to placeholders, or stops doing so."""
        sidecar = Resources({"cpu": self.random.choice([0, 100])})
        self.cluster.admit = lambda shape: Shape.of(shape.size + sidecar, shape.selector)

    def drain(self):
        """With the faults over and enough nodes and quota, all work ends, and the books are at zero."""
        cluster = self.cluster
        cluster.refuse_placeholders, cluster.slow_volumes, cluster.slow_placeholders = None, False, False
        for refused in (cluster.refuse_binds, cluster.refuse_evictions, cluster.finalized):
            refused.clear()
        while cluster.nominees:
            self.end_nomination()
        self.finish_what_can()
        assert not [job.name for job in self.live_jobs() if self.feasible(job)], "feasible work never starts"

        self.reloaded = True
        unlimited = queue("org", queue("a"), queue("b")), queue("c")
        cluster.reconfigure(config(*unlimited, properties={"dibs.gang.mismatch": "adjust"}))
        for rack in ("r0", "r1"):
            cluster.add_nodes(12, {"rack": rack}, **self.room(8))
        self.finish_what_can()
        assert not [job.name for job in self.live_jobs() if not job.work.spec or not job.work.spec.topology]
        cluster.delete(*cluster.pods.values())
        for application in cluster.workloads:
            cluster.describe(application, None)
        cluster.advance(60)
        assert cluster.usage() == {}, "the books differ"
        assert not promises.remembered(cluster.scheduler), "something is leaked"
        assert cluster.wake_at is None

    def finish_what_can(self):
        idle = 0
        while idle < 3 and self.live_jobs():
            self.cluster.advance(700 if idle else 2)
            running = [pod for job in self.live_jobs() for pod in job.pods if pod.node]
            self.cluster.finish(*running)
            self.cluster.settle()
            self.check()
            self.no_wake_up_is_lost(self.cluster)
            idle = 0 if running else idle + 1

    def feasible(self, job):
        """Judged, by counting, only for work of one shape with no further constraint."""
        cluster, spec = self.cluster, job.work.spec
        shapes = {pod.shape for pod in job.pods} | {group.shape for group in (spec.groups if spec else ())}
        if len(shapes) > 1 or (spec and spec.topology) or job.pods[0].traits.stateful:
            return False
        (size,), number = shapes, sum(group.count for group in spec.groups) if spec else 1
        room = sum(
            (node.allocatable["cpu"] - cluster.used(node.name).get("cpu", 0)) // size.size["cpu"]
            for node in cluster.nodes.values()
            if not node.taints and all(node.labels[key] == value for key, value in size.selector)
        )
        queues, most = [cluster.config.root], []
        for name in job.pods[0].queue.split(".")[1:]:
            queues.append(next(child for child in queues[-1].children if child.name == name))
        for above in queues:
            most += [
                above.max,
                *(limit.max for limit in above.limits if job.pods[0].user.name in limit.users),
            ]
        # An application that has started counts as running, even if its last pod can never be placed.
        leaf = cluster.scheduler.views.tree.by_path[job.pods[0].queue]
        counted_out = any(
            not above.account.allows(ONE_APPLICATION, above.account.used) for above in leaf.lineage
        )
        return (
            not counted_out
            and room >= number
            and all(size.size["cpu"] * number <= m.get("cpu", 10**9) for m in most)
        )


def run(seed, kind=Machine):
    try:
        return kind(seed).run()
    except Exception as error:
        error.add_note(f"seed {seed} of {kind.__name__}")
        raise
