"""Plays the core's decisions on a copy of the cluster, in which nothing new comes and no work finishes."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

from dibs.plan.progress import Progress
from dibs.simulate.cluster import VirtualCluster
from dibs_core import decisions as do
from dibs_core.records import Pod
from dibs_core.report.rows import AppRow
from dibs_core.words import counted
from dibs_shim.objects.kinds import PODS
from dibs_shim.rules.budgets import Budgets
from dibs_shim.rules.traits import PodTraits, traits_of
from dibs_shim.runtime.loop import Loop

HORIZON = 600
"""Seconds beyond which the virtual clock does not go."""
_QUIET = 15
"""Seconds for which searches for victims that are put off get a chance, after the last change."""
_TICK = 1
_CPU_SECONDS = 25

Key = tuple[str, str]


class Step(NamedTuple):
    pod: Pod
    node: str | None
    after: float
    reason: str = ""
    message: str = ""


class _Budgets(Budgets):
    """Those that were read, less the plan's own evictions, as the Eviction API would count them."""

    def __init__(self, read: Budgets) -> None:
        super().__init__()
        self.spent: Counter[str] = Counter()
        self._read = read

    def covering(self, pod: PodTraits) -> dict[str, int]:
        return {key: max(0, allowed - self.spent[key]) for key, allowed in self._read.covering(pod).items()}


class Rehearsal(VirtualCluster):
    def __init__(self, loop: Loop, now: float, progress: Progress) -> None:
        super().__init__(loop.scheduler.views.tree.config, loop.translator.rules, now)
        self.scheduler, self.pods = loop.scheduler, loop.translator.pods
        self.began = now
        self.started: dict[Key, list[Step]] = defaultdict(list)
        self.evicted: dict[Key, list[Step]] = defaultdict(list)
        self.failed: dict[Key, list[Step]] = defaultdict(list)
        self.leavers: dict[Key, AppRow] = {}
        """The applications that lose a pod, as they were before: the core forgets one that loses all."""
        self.preemptors: dict[str, Key | None] = {}
        """By the uid of each evicted pod."""
        self._preempting: Key | None = None
        self._translator, self._progress = loop.translator, progress
        rules = loop.translator.rules
        self._budgets = rules.disruption_budgets = _Budgets(rules.disruption_budgets)
        self._changed_at = now
        self._give_up_at = time.process_time() + _CPU_SECONDS
        # One that is overdue is stuck, and may stay so.
        self._leaving = {
            uid: pod.leaves_by for uid, pod in self.pods.items() if pod.leaves_by and pod.leaves_by > now
        }

    def settle(self) -> bool:
        """Does all that is due now. False if that takes too long."""
        while True:
            self.hear()
            for call in self.decide():
                self.carry_out(call)
            if self.at_rest:
                return True
            if time.process_time() > self._give_up_at:
                return False
            starts = counted(len(self.started), "application")
            self._progress(f"scheduling: {starts} started after {self.now - self.began:.0f} virtual seconds")

    def play_on(self, until: Callable[[], bool] = lambda: False) -> bool:
        """Lets preemption delays and grace periods pass. False if that takes too long."""
        end = self.began + HORIZON
        queues = {queue for queue, _, _ in self.scheduler.views.pending()}
        moments = {self.began + queue.policy.preemption_delay for queue in queues}
        while self.scheduler.waiting() and not until():
            busy_until = max([self._changed_at, *(at for at in moments if at <= self.now)]) + _QUIET
            coming = [at for at in moments if at > self.now] + list(self._leaving.values())
            if self.wake_at is not None and self.wake_at <= busy_until:
                coming.append(self.wake_at)
            if (due := min(coming, default=inf)) > end:
                break
            self.now = max(due, self.now + _TICK)
            for uid in [uid for uid, at in self._leaving.items() if at <= self.now]:
                self.remove(uid)
            news = self._translator.review(sys.maxsize)
            self.unheard += [fact for fact in news if not isinstance(fact, do.Notice)]
            if not self.settle() or time.process_time() > self._give_up_at:
                return False
            self._progress(f"scheduling: {self.now - self.began:.0f} virtual seconds have passed")
        return True

    def has_left_the_line(self, uid: str) -> bool:
        pod = self.pods.get(uid)
        return pod is None or bool(pod.node or pod.outcome)

    def carry_out(self, call: do.Call) -> None:
        """A preemptor's notice comes just before its evictions."""
        if isinstance(call, do.Notice) and call.reason in ("Preempting", "Consolidating"):
            self._preempting = call.pod.key
        super().carry_out(call)
        if isinstance(call, do.Evict):
            self._preempting = None

    def bind(self, call: do.Bind) -> None:
        self._note(self.started, call.pod, call.node)
        super().bind(call)

    def evict(self, call: do.Evict) -> None:
        for pod in (pod for victims in call.victims for pod in victims):
            self._note(self.evicted, pod, pod.node, call.reason, call.message)
            self.preemptors[pod.uid] = self._preempting
            self._budgets.spent.update(self._budgets.covering(traits_of(pod.traits)).keys())
        super().evict(call)

    def fail(self, call: do.Fail) -> None:
        self._note(self.failed, call.pod, None, call.reason, call.message)
        super().fail(call)

    def stop(self, uid: str, **fields: Any) -> None:
        if (pod := self.pods.get(uid)) and pod.node and pod.leaves_by is None:
            self._leaving[uid] = self.now + pod.grace
            self.write(uid, leaves_by=self._leaving[uid], **fields)
        else:
            super().stop(uid, **fields)

    def remove(self, uid: str) -> None:
        """Through the translator, so that the pod's claims give up their devices."""
        if self._leaving.pop(uid, None):
            self._changed_at = self.now
        if pod := self.pods.get(uid):
            self._placeholders.pop(pod.name, None)
            self.unheard += self._translator.removed(PODS, uid)

    def create_placeholder(self, order: do.CreatePlaceholder) -> Pod | None:
        """Unlike a trace, a cluster can have one id in several namespaces."""
        owner, group = order.owner, order.group
        name = f"{owner.namespace}/{owner.application}/{group.name}/{order.slot}"
        if name in self._placeholders:
            return None
        uid = self._placeholders[name] = f"{name}/{next(self.serial)}"
        pod = Pod(
            *(uid, owner.namespace, name, self.admitted(order), group.traits, self.now),
            application=owner.application,
            priority=owner.priority,
            group=group.name,
            placeholder=True,
            slot=order.slot,
            grace=0,
            template=owner.template,
        )
        self.store(pod)
        return pod

    def _note(self, steps: dict[Key, list[Step]], pod: Pod, node: str | None, *why: str) -> None:
        self._changed_at = self.now
        if why and pod.key not in self.leavers and (row := self.scheduler.views.application(pod.key)):
            self.leavers[pod.key] = row
        if not pod.placeholder:
            steps[pod.key].append(Step(pod, node, self.now - self.began, *why))
