"""Plays a workload on a virtual cluster that carries out every decision at once."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from heapq import heappop, heappush
from itertools import count
from math import ceil, inf

from dibs.simulate.attempt import Attempt, Stint
from dibs.simulate.cluster import VirtualCluster
from dibs.simulate.promises import Promises
from dibs.simulate.runs import Fate, Loss, Run, Spread
from dibs.simulate.shares import SharingRules, shared_resources
from dibs.simulate.workload import MOST_LIVE_PODS, TraceError, Workload
from dibs_core.config import Acl, Config, PlacementRule, QueueConfig
from dibs_core.decisions import Bind, CreatePlaceholder, Evict, Fail
from dibs_core.records import Outcome
from dibs_core.rules import Rules
from dibs_shim.node_rules import KubernetesRules

ONE_QUEUE = Config(
    QueueConfig("root", parent=True, children=(QueueConfig("default"),), submit_acl=Acl(everyone=True)),
    (PlacementRule("fixed", "root.default"),),
)

_BUDGET = 10_000
_MOST_ESTIMATES = 300
"""Each costs a question, so a long trace is sampled evenly."""
_ROUNDS_PER_POD = 10
"""Far more than the core needs at one instant. A round can end after one pod's search for victims."""
_PATIENCE = 1000
"""How often a job may be preempted, or an empty cluster woken, while no job arrives or ends."""
_EVICTING = {"dibs.preemption.priority", "dibs.preemption.fairshare"}


def _may_evict(config: Config, workload: Workload) -> bool:
    if config.consolidates or any(node.reservations for node in workload.nodes):
        return True
    return config.preemption and any(
        settings and (settings.guaranteed or not _EVICTING.isdisjoint(settings.properties))
        for queue in config.queues.values()
        for settings in (queue, queue.template)
    )


def _kill(duration: float, seconds: float) -> float | None:
    """The limit that a pod hits, if it gets fewer seconds than it needs."""
    return seconds if seconds < duration else None


class Replay(VirtualCluster):
    def __init__(self, workload: Workload, config: Config = ONE_QUEUE, deadlines: bool = True) -> None:
        ruled = any(node.taints for node in workload.nodes) or any(job.selector for job in workload.jobs)
        rules = KubernetesRules() if ruled else Rules()
        self._shared = shared_resources(job.size for job in workload.jobs)
        self.sharing = SharingRules(rules, self._shared)
        super().__init__(config, self.sharing if self._shared else rules, -inf)
        self.runs = [Run(job) for job in workload.jobs]
        self.settled = 0
        """How many jobs have met their fate."""
        self._config, self._deadlines = config, deadlines
        self._preempts = _may_evict(config, workload)
        self._promises = Promises(self.scheduler.views)
        self._order = count(1)
        self._events: list[tuple[float, int, Attempt, Callable[[], None]]] = []
        self._attempts: dict[str | None, Attempt] = {}
        self._unplaced: list[Attempt] = []
        self._preemptions: Counter[Run] = Counter()
        for number, node in enumerate(workload.nodes, 1):
            # The core keeps nodes that have just joined for the gang that an autoscaler added them for.
            self.set_node(replace(node, name=f"node-{number}", created=-inf))
        self.hear()

    def play(self, progress: Callable[[int], object] = lambda settled: None) -> list[Run]:
        arrivals, events = self.runs[::-1], self._events
        windows = {window for node in self.nodes.values() for window in node.windows}
        reopenings = sorted({window.end for window in windows}, reverse=True)
        idle_wakes, every = 0, ceil(len(arrivals) / _MOST_ESTIMATES)
        while idle_wakes < _PATIENCE:
            while events and events[0][2].over:
                heappop(events)
            due = min(arrivals[-1].job.submit if arrivals else inf, events[0][0] if events else inf)
            while reopenings and reopenings[-1] <= self.now:
                reopenings.pop()
            if reopenings and self._attempts:
                due = min(due, reopenings[-1])
            if (now := due if self.wake_at is None else min(due, self.wake_at)) == inf:
                break
            idle_wakes = idle_wakes + 1 if due == inf else 0
            self.now = now
            while events and events[0][0] <= now:
                _, _, attempt, happen = heappop(events)
                if not attempt.over:
                    happen()
            asked = []
            while arrivals and arrivals[-1].job.submit <= now:
                self._preemptions.clear()
                attempt = self._submit(arrivals.pop())
                if len(arrivals) % every == 0:
                    asked.append(attempt)
            self._decide()
            self._note_estimates(asked)
            progress(self.settled)
        self._explain_leftovers()
        progress(len(self.runs))
        return self.runs

    def _decide(self) -> None:
        """Until the core has no more to do, and has heard what came of its decisions."""
        most = 0
        for rounds in count():
            most = max(most, _ROUNDS_PER_POD * (1 + len(self.pods)))
            if rounds > most:
                raise TraceError(f"the scheduler does not come to rest at {self.now:.0f} s: a fault in dibs")
            self.hear()
            calls = self.decide(_BUDGET)
            self.sharing.settle()
            self._note_queues()
            self._note_promise()
            for call in calls:
                self.carry_out(call)
            if self.at_rest:
                return

    def bind(self, call: Bind) -> None:
        # Confirming is slow, and only preemption needs it: its victims are pods that were seen bound.
        if call.pod.placeholder or self._preempts or call.deadline:
            super().bind(call)
        attempt = self._attempts.get(call.pod.application)
        if attempt is None or call.pod.placeholder:
            return
        job, pool = attempt.run.job, self._config.pools and self._config.pool_of(self.nodes[call.node].labels)
        if pool:
            attempt.pools[pool] += 1
        if not job.gang:
            self._start_pod(attempt, call, pool or "")
        if attempt.start is None:
            attempt.start = self.now
            attempt.run.guess = self.scheduler.views.guess(call.pod.uid)
            seconds = min(job.run_time, call.deadline or inf)
            self._promises.started(attempt.run, self.now, seconds)
            if job.gang:
                self._after(seconds, attempt, partial(self._finish, attempt, _kill(job.duration, seconds)))
            if job.workers_after is not None:
                self._after(job.workers_after, attempt, partial(self._create, attempt, job.pods - 1))

    def _start_pod(self, attempt: Attempt, call: Bind, pool: str) -> None:
        """Of a job that is no gang. A driver runs for as long as its workers do."""
        job, uid = attempt.run.job, call.pod.uid
        attempt.stints[uid] = Stint(self.now, pool)
        duration = inf if uid == attempt.driver and job.pods > 1 else job.duration
        seconds = min(duration, job.deadline or inf, call.deadline or inf)
        if seconds < inf:
            self._after(seconds, attempt, partial(self._end_pod, attempt, uid, _kill(duration, seconds)))

    def _end_pod(self, attempt: Attempt, uid: str, killed_at: float | None) -> None:
        if uid not in attempt.pods:
            return
        attempt.unfinished -= 1
        if killed_at or not attempt.unfinished:
            self._finish(attempt, killed_at)
        else:
            self._remove_pod(attempt, uid, Outcome.SUCCEEDED, expelled=False)
            self._preemptions.clear()

    def create_placeholder(self, order: CreatePlaceholder) -> None:
        if (attempt := self._attempts.get(order.owner.application)) and (
            pod := super().create_placeholder(order)
        ):
            attempt.placeholders.append(pod.uid)

    def evict(self, call: Evict) -> None:
        for pods in call.victims:
            if (attempt := self._attempts.get(pods[0].application)) is None:
                continue
            if attempt.run.job.gang or any(pod.uid == attempt.driver for pod in pods):
                self._preempt(attempt, call)
            else:
                self._preempt_pod(attempt, pods[0].uid, call)

    def fail(self, call: Fail) -> None:
        if attempt := self._attempts.get(call.pod.application):
            self._remove(attempt, Outcome.FAILED, expelled=False)
            self._settle(attempt.run, Fate.TIMED_OUT, call.message)

    def _submit(self, run: Run) -> Attempt:
        attempt = Attempt(run, next(self._order), self._deadlines, self._shared)
        run.promised = None
        self._attempts[attempt.application] = attempt
        self._unplaced.append(attempt)
        self._create(attempt, run.job.pods if run.job.workers_after is None else 1)
        return attempt

    def _create(self, attempt: Attempt, pods: int) -> None:
        if len(self.pods) + pods > MOST_LIVE_PODS:
            raise TraceError(
                f"with job {attempt.run.job.name}, more pods wait or run at once "
                f"than the limit of {MOST_LIVE_PODS:,}"
            )
        for pod in attempt.create(pods, self.now):
            self.store(pod)

    def _after(self, seconds: float, attempt: Attempt, happen: Callable[[], None]) -> None:
        heappush(self._events, (self.now + seconds, next(self._order), attempt, happen))

    def _finish(self, attempt: Attempt, killed_at: float | None) -> None:
        run, killed = attempt.run, killed_at is not None
        if killed_at and killed_at < (run.job.deadline or inf):
            run.cut_at = killed_at
        run.start, run.end, run.spread = attempt.start, self.now, attempt.spread(self.now)
        self._remove(attempt, Outcome.FAILED if killed else Outcome.SUCCEEDED, expelled=killed)
        self._settle(run, Fate.KILLED if killed else Fate.FINISHED)
        self._preemptions.clear()

    def _preempt(self, attempt: Attempt, call: Evict) -> None:
        run, start = attempt.run, self.now if attempt.start is None else attempt.start
        self._note_loss(run, start, attempt.spread(self.now), call)
        self._remove(attempt, Outcome.FAILED, expelled=True)
        if self._preemptions[run] < _PATIENCE:
            self._submit(run)
        else:
            self._settle(run, Fate.STARVED, call.message)

    def _preempt_pod(self, attempt: Attempt, uid: str, call: Evict) -> None:
        run, (start, pool) = attempt.run, attempt.stints[uid]
        if self._preemptions[run] >= _PATIENCE * run.job.pods:
            self._preempt(attempt, call)
            return
        self._note_loss(run, start, Spread(1, {pool: 1} if pool else {}), call)
        # First, or the application would end with its last pod.
        self._create(attempt, 1)
        self._remove_pod(attempt, uid, Outcome.FAILED, expelled=True)

    def _note_loss(self, run: Run, start: float, spread: Spread, call: Evict) -> None:
        run.lost.append(Loss(start, self.now, call.reason, call.message, spread))
        self._preemptions[run] += 1

    def _remove(self, attempt: Attempt, outcome: Outcome, expelled: bool) -> None:
        if attempt.start is None:
            self._promises.judge(attempt.run, self.now)
        attempt.over = True
        del self._attempts[attempt.application]
        uids = list(attempt.pods)
        for uid in uids:
            self.store(attempt.ended(uid, outcome, expelled, self.now))
        for uid in (*uids, *attempt.placeholders):
            self.remove(uid)

    def _remove_pod(self, attempt: Attempt, uid: str, outcome: Outcome, expelled: bool) -> None:
        self.store(attempt.ended(uid, outcome, expelled, self.now))
        self.remove(uid)

    def _settle(self, run: Run, fate: Fate, reason: str = "") -> None:
        run.fate, run.reason = fate, reason
        if fate in (Fate.TIMED_OUT, Fate.STARVED):
            run.given_up = self.now
        self.settled += 1

    def _note_queues(self) -> None:
        """A job that no queue accepts stays without one."""
        for attempt in (attempt for attempt in self._unplaced if attempt.pods):
            attempt.run.queue = self.scheduler.views.queue_of(next(iter(attempt.pods))) or attempt.run.queue
        if self.wake_at is None or self.wake_at > self.now:
            self._unplaced.clear()

    def _note_estimates(self, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            if attempt.start is None and attempt.pods and not attempt.over:
                attempt.run.estimate = self.scheduler.views.start(next(iter(attempt.pods)), self.now)

    def _note_promise(self) -> None:
        promise = self.scheduler.views.promise()
        if promise and (attempt := self._attempts.get(promise.key[1])) and attempt.start is None:
            self._promises.made(attempt.run, promise.time)

    def _explain_leftovers(self) -> None:
        for attempt in self._attempts.values():
            self._promises.judge(attempt.run, inf)
            waiting = (uid for uid in attempt.pods if uid not in attempt.stints)
            wait = self.scheduler.explain(next(waiting, ""), self.now)
            self._settle(attempt.run, Fate.NEVER_STARTED, wait.message if wait else "")
