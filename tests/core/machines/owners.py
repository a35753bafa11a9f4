"""The state machine, with most work run by owners that have stages, scale, roll out and restart."""

from dibs_core.model.application import GATHERING
from dibs_core.queues.sources import at_once
from dibs_core.records import PLAIN, Source, User
from dibs_core.resources import Resources
from tests.core.builders import Needs, shape
from tests.core.machines.base import LEAVES, Machine
from tests.core.owners import Owner, role


class OwnersMachine(Machine):
    def actions(self):
        if self.mode == "punctual":
            return super().actions() | {self.own: 5}
        mine = {
            self.own: 4,
            self.make_pods: 8,
            self.scale: 3,
            self.next_stage: 3,
            self.roll: 1,
            self.recreate: 1,
        }
        return super().actions() | mine | {self.submit: 1, self.add_member: 1, self.restart_at_rest: 1}

    def queues(self):
        config = super().queues()
        config.root.properties["dibs.gang.infer"] = self.random.choice(["enabled"] * 5 + ["disabled"])
        return config

    def owners(self):
        return [job for job in self.live_jobs() if isinstance(job, Owner)]

    def own(self):
        random, varied = self.random, self.mode != "punctual"
        names = random.choice([["w"], ["w"], ["leader", "w"], ["init", "w"], ["init", "leader", "w"]])
        after = {"w": ["init"] * ("init" in names)}
        roles = [role(n, random.randint(1, 3), after.get(n, ()), cpu=random.randint(1, 2)) for n in names]
        fields = {"queue": random.choice(LEAVES), "user": User("bo"), "runs_at_most": 300}
        source, said = random.choice(list(Source)[1:]), {}
        if varied:
            fields |= {"runs_at_most": None, "traits": random.choice([PLAIN] * 5 + [Needs(volume=True)])}
        # A pod beyond the count would lose its promise when its gang had to start again.
        count = roles[0].count if varied else sum(each.count for each in at_once(roles, ()))
        if source is Source.POD_GROUP:
            said = {
                "min_member": count,
                "min_resources": Resources({"cpu": random.choice([0, 5000])}),
            }
        job = Owner(self.cluster, *roles, source=source, count=count, fields=fields, **said)
        job.roles, job.stage, job.sizes = {each.name: each for each in roles}, (), set()
        job.submitted_at, job.odd = self.cluster.now, False
        if source is Source.POD_GROUP and random.random() < 0.6:
            job.change(roles=None)
        elif varied and random.random() < 0.2:
            job.change(roles=tuple(role(each.name, each.count, each.after) for each in roles))
        if varied and random.random() < 0.2:
            job.change(deadlines={None: self.cluster.now + 1_000_000})
        self.jobs.append(job)
        self.make(job, self.lacking(job)[: random.choice([None, 1]) if varied else None])

    def lacking(self, job):
        stage = at_once(job.roles.values(), job.stage)
        return [each.name for each in stage for _ in range(each.count - len(job.of(each.name)))]

    def make(self, job, names):
        job.sizes.add(sum(each.count for each in at_once(job.roles.values(), job.stage)))
        for name in names:
            job.make(name, size=job.roles[name].template.shape)

    def make_pods(self):
        for job in self.pick(self.owners()):
            self.make(job, self.lacking(job)[: self.random.choice([None, 1])])

    def edit(self, job, new):
        job.roles[new.name] = new
        if job.workload.roles:
            job.set_role(new)
        else:
            job.change(min_member=new.count)
        self.make(job, ())

    def scale(self):
        for job in self.pick(self.owners()):
            old = job.roles["w"]
            count = self.random.choice([1, 2, 3, 6])
            if count > old.count:
                # To shrink and grow again unseen is to lose members.
                self.cluster.settle()
            self.edit(job, role("w", count, old.after, cpu=old.template.shape.size["cpu"] // 1000))
            self.random.choice([self.cluster.delete, self.cluster.terminate])(*job.of("w")[count:])
            self.make(job, self.lacking(job)[: self.random.choice([None, 1, 0])])

    def roll(self):
        for job in self.pick(job for job in self.owners() if job.of("w")):
            old, cpu = job.roles["w"], self.random.randint(1, 3)
            self.edit(job, role("w", old.count, old.after, cpu=cpu))
            self.cluster.terminate(job.of("w")[0])
            job.make("w", size=shape(cpu=cpu))
            job.odd = True

    def recreate(self):
        """The new pods come before the core has seen the old ones go, after that, or never."""
        for job in self.pick(self.owners()):
            self.random.choice([self.cluster.delete, self.cluster.terminate])(job)
            self.cluster.delete(
                *(p for p in self.cluster.pods.values() if p.outcome and p.application == job.name)
            )
            job.stage, job.controller = (), f"controller-{next(self.cluster.serial)}"
            if self.random.random() < 0.6:
                self.work()
            self.make(job, self.lacking(job)[: self.random.choice([None, None, 1, 0])])
            self.jobs += [job] * (job not in self.jobs)

    def next_stage(self):
        for job in self.pick(job for job in self.owners() if job.of("init") and not job.pending):
            if not self.lacking(job):
                self.cluster.finish(*job.of("init"))
                job.stage = ("w",)
                job.sizes.add(len(job.pods))
                self.make(job, self.lacking(job)[: self.random.choice([None, 1])])

    def holdings(self):
        return {job.name: job.placed + job.held for job in self.owners() if job.placed and not job.odd}

    def restart_at_rest(self):
        """No running gang gives anything up for it."""
        cluster = self.cluster
        self.rest()
        before, calm = self.holdings(), self.mode == "busy" and not cluster.calls
        cluster.restart(self.random.shuffle)
        cluster.advance(0)
        after = self.holdings()
        assert not calm or all(after[name] >= held for name, held in before.items()), "a restart took room"

    def rest(self):
        super().rest()
        cluster = self.cluster
        inferring = cluster.config.root.properties.get("dibs.gang.infer") == "enabled"
        gathering = cluster.wake_at is not None and cluster.wake_at <= cluster.now + GATHERING
        for job in self.owners() if self.mode != "stormy" and not (cluster.calls or gathering) else ():
            whole = job.source is Source.ALL or (job.source is Source.INFERRED and inferring)
            if whole and not job.odd and cluster.now < job.submitted_at + 900:
                holds, size = job.placed + job.held, len(job.pods) + len(self.lacking(job))
                assert holds <= size, f"gang {job.name} holds more than its owner runs"
                templated = all(each.template for each in job.workload.roles)
                assert holds in (0, *job.sizes) or not templated, f"gang {job.name} is partial"
                job.sizes = {holds, size}

    def drain(self):
        for job in self.owners():
            self.make(job, self.lacking(job))
        super().drain()

    def finish_what_can(self):
        super().finish_what_can()
        for job in self.owners():
            if job.workload.roles is None:
                job.change(min_member=1)
        super().finish_what_can()

    def feasible(self, job):
        return not isinstance(job, Owner) and super().feasible(job)
