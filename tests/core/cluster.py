"""The simulator's virtual cluster, with a kubelet, faults, and short ways to give it work."""

from collections import deque
from dataclasses import replace
from itertools import takewhile

from dibs.simulate.cluster import VirtualCluster
from dibs_core import decisions as do
from dibs_core import facts
from dibs_core.controls import Control
from dibs_core.records import PLAIN, GroupSpec, NodeSpec, Outcome, Pod, Shape
from dibs_core.resources import Resources, Tally
from dibs_core.scheduler import Scheduler
from tests.core import promises
from tests.core.builders import ToyRules, amounts, config, shape


class Job:
    def __init__(self, cluster, name, work):
        self.cluster, self.name, self.work = cluster, name, work
        self.controller = f"controller-{next(cluster.serial)}"

    def _all(self, placeholder):
        found = (pod for pod in self.cluster.pods.values() if pod.application == self.name)
        return [p for p in found if p.placeholder == placeholder and not p.outcome and p.leaves_by is None]

    @property
    def pods(self):
        return self._all(placeholder=False)

    @property
    def placeholders(self):
        return [pod for pod in self._all(placeholder=True) if pod.group != do.MARKERS]

    @property
    def marked(self):
        return sorted(pod.node for pod in self._all(placeholder=True) if pod.group == do.MARKERS and pod.node)

    @property
    def pending(self):
        return [pod for pod in self.pods if not pod.node]

    @property
    def nodes(self):
        return sorted(pod.node for pod in self.pods if pod.node)

    @property
    def placed(self):
        return len(self.nodes)

    @property
    def held(self):
        return sum(1 for pod in self.placeholders if pod.node)

    @property
    def wait(self):
        return self.cluster.scheduler.explain(self.pending[0].uid, self.cluster.now)

    def add(self, group=None, size=None, **fields):
        """One more pod, by default like the members of its group."""
        if size is None:
            size = next(spec.shape for spec in self.work.spec.groups if spec.name == group)
        uid = f"{self.name}-{next(self.cluster.serial)}"
        fields = {
            "created": self.cluster.now,
            "application": self.name,
            "controller": self.controller,
            "group": group,
            "gang": self.work.spec,
            "typical": True,
            **self.work.fields,
            **fields,
        }
        self.cluster.put(Pod(uid, fields.pop("namespace", "team"), uid, size, **fields))
        return self.cluster.pods[uid]


class Cluster(VirtualCluster):
    """Unless `manual`, every change is followed at once by all the decisions and calls that it leads to."""

    def __init__(self, queues=None, manual=False):
        self.config = queues or config()
        self.manual = manual
        self.allowances, self.workloads = {}, {}
        self.allowed_evictions, self.given_room = {}, {}
        self.controls, self.calls = {}, []
        self.decided, self.overcommitted = [], []
        self.refuse_binds, self.refuse_evictions, self.finalized = set(), set(), set()
        self.nominees, self.usurpers = {}, []
        self.refuse_placeholders = None
        self.slow_volumes = self.slow_placeholders = False
        self.admit = lambda shape: shape
        """What admission plugins make of a placeholder."""
        super().__init__(self.config, ToyRules(self.allowed_evictions), 1_000_000.0)

    def add_nodes(self, number, labels=None, **quantities):
        allocatable = Resources({"pods": 110, **amounts(**quantities)})
        names = [f"node-{next(self.serial):03}" for _ in range(number)]
        for name in names:
            self.set_node(NodeSpec(name, allocatable, labels or {}, created=self.now))
        self._react()
        return names

    def change_node(self, name, **fields):
        self.set_node(replace(self.nodes[name], **fields))
        self._react()

    def lose_node(self, name):
        del self.nodes[name]
        self.unheard.append(facts.NodeGone(name))
        self.delete(*(pod for pod in self.pods.values() if pod.node == name))

    def submit(self, work, name=None):
        job = Job(self, name or f"job{next(self.serial)}", work)
        manual, self.manual = self.manual, True
        for group, size in work.pods:
            job.add(group, size)
        self.manual = manual
        self._react()
        return job

    def foreign(self, node, **quantities):
        uid = f"foreign-{next(self.serial)}"
        self.put(Pod(uid, "other", uid, shape(**quantities), node=node))
        return self.pods[uid]

    def nominate(self, node, priority=0, traits=PLAIN, **quantities):
        """Another scheduler keeps room for a pod."""
        uid = f"nominee-{next(self.serial)}"
        self.nominees[uid] = Pod(uid, "other", uid, shape(**quantities), traits, node=node, priority=priority)
        self.tell(facts.NomineeChanged(uid, self.nominees[uid]))
        return self.nominees[uid]

    def withdraw(self, nominee):
        del self.nominees[nominee.uid]
        self.tell(facts.NomineeChanged(nominee.uid, None))

    def finish(self, *jobs_or_pods, outcome=Outcome.SUCCEEDED, **fields):
        for pod in self._pods_of(jobs_or_pods):
            self.write(pod.uid, outcome=outcome, finished=self.now, **fields)
        self._react()

    def delete(self, *jobs_or_pods):
        for pod in self._pods_of(jobs_or_pods):
            self.remove(pod.uid)
        self._react()

    def terminate(self, *jobs_or_pods):
        for pod in self._pods_of(jobs_or_pods):
            self.stop(pod.uid)
        self._react()

    def put(self, pod):
        self.store(pod)
        self._react()

    def change(self, pod, **fields):
        self.put(replace(self.pods[pod.uid], **fields))

    def reconfigure(self, queues):
        self.config = queues
        self.tell(facts.ConfigReplaced(queues))

    def allow(self, namespace, **left):
        self.allowances[namespace] = amounts(**left)
        self.tell(facts.NamespaceQuotaChanged(namespace, self.allowances[namespace]))

    def describe(self, application, workload):
        self.workloads[application] = facts.WorkloadChanged("team", application, workload)
        self.tell(self.workloads[application])

    def control(self, target, action, reason=""):
        """`target` is a job or a queue's path. Without an action, it is released."""
        key, uids = (
            (("team", target.name), [target.controller]) if isinstance(target, Job) else (("", target), [])
        )
        self.controls.pop(key, None)
        if action:
            self.controls[key] = Control(action, *key, self.now, reason, frozenset(uids))
        self.tell(facts.ControlsChanged(tuple(self.controls.values())))

    def tell(self, fact):
        self.unheard.append(fact)
        self._react()

    def listing(self):
        """The facts that a core is given at its start."""
        return [
            *map(facts.PodChanged, self.pods.values()),
            *map(facts.NodeChanged, self.nodes.values()),
            *(facts.NamespaceQuotaChanged(*pair) for pair in self.allowances.items()),
            *(facts.NomineeChanged(*pair) for pair in self.nominees.items()),
            *self.workloads.values(),
            *([facts.ControlsChanged(tuple(self.controls.values()))] if self.controls else ()),
        ]

    def restart(self, shuffle=lambda listed: None):
        """Calls that have not reached the server are lost."""
        self.scheduler = Scheduler(self.config, ToyRules(self.allowed_evictions))
        listed = self.listing()
        shuffle(listed)
        self.calls.clear()
        self.unheard = deque(listed)
        self.hear()
        self._react()

    def advance(self, seconds):
        """Lets time pass. Pods meet their deadlines, and terminating ones leave."""
        end = self.now + seconds
        while True:
            times = [end, *filter(None, [self.wake_at, *map(self._fate, self.pods.values())])]
            self.now = max(self.now, min(times))
            self.reap()
            self.settle()
            if self.now >= end:
                return

    def reap(self):
        for pod in [pod for pod in self.pods.values() if (self._fate(pod) or self.now + 1) <= self.now]:
            if pod.leaves_by is None:
                self.write(pod.uid, outcome=Outcome.FAILED, expelled=True, finished=self.now)
            else:
                self.remove(pod.uid)

    def decide(self, budget=200):
        for call in super().decide(budget):
            self.decided.append(call)
            self.calls.append(call)
            if isinstance(call, do.Prepare | do.Bind):
                self.given_room.setdefault(call.pod.uid, self.now)
            if isinstance(call, do.Bind) and self.nominees and promises.takes_a_nominees_room(self, call):
                self.usurpers.append(call.pod.uid)

    def due_calls(self):
        return [call for call in self.calls if not self._is_slow(call)]

    def _is_slow(self, call):
        if isinstance(call, do.Prepare):
            return self.slow_volumes and getattr(call.pod.traits, "volume", False)
        return self.slow_placeholders and isinstance(call, do.CreatePlaceholder)

    def settle(self):
        for _ in range(200):
            self.hear()
            self.decide()
            calls = self.due_calls()
            for call in calls:
                self.carry_out(call)
            if self.at_rest and not calls:
                promises.books_are_exact(self)
                return
        raise AssertionError("the scheduler never comes to rest")

    def carry_out(self, call):
        if call in self.calls:
            self.calls.remove(call)
            super().carry_out(call)
            if isinstance(call, do.CreateMarker) and not self.refuse_placeholders:
                group = GroupSpec(do.MARKERS, 1, Shape.of(shape().size, call.selectors[0]))
                super().create_placeholder(do.CreatePlaceholder(call.owner, group, call.slot, shape().size))

    def bind(self, call):
        pod = self.pods.get(call.pod.uid)
        if pod is None or pod.node:
            return
        if pod.uid in self.refuse_binds or pod.leaves_by is not None or call.node not in self.nodes:
            self.unheard.append(facts.BindFailed(pod.uid, call.node, "denied by policy"))
            return
        used, allocatable = self.used(call.node), self.nodes[call.node].allocatable
        size = () if pod.outcome else pod.shape.size.pairs
        if any(used.get(name, 0) + n > allocatable.get(name, 0) for name, n in size):
            self.overcommitted.append(pod.uid)
        super().bind(call)

    def admitted(self, order):
        return self.admit(super().admitted(order))

    def create_placeholder(self, order):
        if refusal := self.refuse_placeholders:
            self.unheard.append(
                facts.PlaceholderRefused(order.owner.namespace, order.owner.application, refusal)
            )
        else:
            super().create_placeholder(order)

    def delete_placeholder(self, pod):
        if pod.uid in self.finalized:
            self.write(pod.uid, leaves_by=self.now)
        else:
            super().delete_placeholder(pod)

    def evict(self, call):
        allowed = tuple(
            takewhile(lambda pods: self.refuse_evictions.isdisjoint(p.uid for p in pods), call.victims)
        )
        super().evict(replace(call, victims=allowed))
        if spared := tuple(pod.uid for pods in call.victims[len(allowed) :] for pod in pods):
            self.unheard.append(facts.EvictionRefused(spared, ("the budget allows none",)))

    def used(self, node):
        total = Tally()
        for pod in self.pods.values():
            if pod.node == node and not pod.outcome:
                total.add(pod.shape.size)
        return total

    def usage(self, path="root"):
        return dict(Resources(self.scheduler.views.tree.by_path[path].account.used))

    def notices(self, reason):
        return [d for d in self.decided if isinstance(d, do.Notice) and d.reason == reason]

    def _react(self):
        if not self.manual:
            self.settle()

    def _pods_of(self, jobs_or_pods):
        return [
            pod for item in list(jobs_or_pods) for pod in (item.pods if isinstance(item, Job) else [item])
        ]

    def _fate(self, pod):
        if pod.outcome or pod.uid in self.finalized:
            return None
        if pod.leaves_by is not None:
            return pod.leaves_by
        return pod.started + pod.runs_at_most if pod.node and pod.runs_at_most else None
