"""Rehearses a queue file on a cluster that has been read, and sorts what happens by queue."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, zip_longest

from dibs.plan.progress import Progress
from dibs.plan.reading import Reading
from dibs.plan.records import Effect, Excess, Move, Plan, QueuePlan
from dibs.plan.rehearsal import Key, Rehearsal, Step
from dibs.web.views import budgets
from dibs.web.views.absent import overpromised
from dibs.web.views.queues import quota_capacity
from dibs_core.queues.tree import Queue, Tree
from dibs_core.records import Pod
from dibs_core.report.rows import AppRow
from dibs_core.words import counted, listing
from dibs_shim.api.times import timestamp
from dibs_shim.recovery.isolation import Isolation

_EXPLAINING_SECONDS = 10
_UNEXPLAINED = "There was no time to work out why. See those before it."


def review(reading: Reading, names: tuple[str, ...], now: float, progress: Progress) -> Plan:
    return _Review(reading, now, progress).plan(names)


class _Review:
    def __init__(self, reading: Reading, now: float, progress: Progress) -> None:
        self._progress, self._notes = progress, list(reading.notes)
        if cause := reading.not_in_force:
            self._notes.insert(
                0, f"No queue file in force is known, as {cause}. Former queues are those that the pods name."
            )
        self._isolation = reading.loop.keeper.isolation
        self._cluster = Rehearsal(reading.loop, now, progress)
        self._views = self._cluster.scheduler.views
        self._old = Tree(reading.in_force) if reading.in_force else None
        if self._old:
            for namespace in self._views.tree.namespaces.values():
                self._old.set_namespace(namespace)
        self._pods: dict[Key, list[Pod]] = defaultdict(list)
        for pod in sorted(self._cluster.pods.values(), key=lambda pod: pod.created):
            if pod.application and not (pod.outcome or pod.placeholder):
                self._pods[pod.key].append(pod)
        self._rows: dict[Key, AppRow] = {}
        self._queues: dict[str | None, QueuePlan] = {}

    def plan(self, names: tuple[str, ...]) -> Plan:
        cluster = self._cluster
        self._pin()
        complete = cluster.settle()
        self._rows = cluster.leavers | {row.run.key: row for row in self._views.applications()}
        for queue in self._views.tree.root.walk():
            if excesses := list(_excesses(queue)):
                self._section(queue.path).over_max = excesses
        for key, pods in self._pods.items():
            if move := self._move(key, pods):
                self._section_of(key).moves.append(move)
        complete = complete and cluster.play_on()
        for key, steps in cluster.evicted.items():
            self._section_of(key).evicted.append(self._effect(key, steps))
        for key, steps in cluster.failed.items():
            self._section_of(key).fails.append(self._effect(key, steps))
        for key, steps in cluster.started.items():
            self._section_of(key).starts.append(self._effect(key, steps))
        self._explain()
        self._notes += budgets.alerts(self._views, cluster.now)
        promises = overpromised(self._views.tree.root, quota_capacity(self._views))
        self._notes += [f"{text[0].upper()}{text[1:]}." for text in promises]
        if not complete:
            self._notes.append(cut_short(cluster))
        if not self._pods:
            self._notes.append(f"No pod is for {listing(names)}. See --scheduler-name.")
        queues = sorted(self._queues.values(), key=lambda queue: (queue.queue or "").split("."))
        summary = {"over_max": sum(bool(queue.over_max) for queue in queues)}
        for part in ("evicted", "fails", "moves", "starts", "waits"):
            summary[part] = sum(len(getattr(queue, part)) for queue in queues)
        sizes = len(self._views.nodes()), len(self._pods)
        return Plan(timestamp(cluster.began), names, *sizes, complete, summary, self._notes, queues)

    def _pin(self) -> None:
        """On a reload, dibs leaves a checkpoint on running work that the rules no longer lead to."""
        if not (old := self._old):
            return
        for pods in self._pods.values():
            path = next((pod.admitted_to for pod in pods if pod.admitted_to), "")
            if path and old.route(pods[0]) == path != self._views.tree.route(pods[0]):
                most = tuple(old.open(path).account.limit.items())
                for pod in pods:
                    if not pod.checkpoint.queue:
                        self._cluster.write(pod.uid, checkpoint=replace(pod.checkpoint, queue=path, max=most))

    def _move(self, key: Key, pods: list[Pod]) -> Move | None:
        if not (row := self._rows.get(key)):
            return None
        first, queue = pods[0], row.queue.path if row.queue else None
        if admitted := next((pod.admitted_to for pod in pods if pod.admitted_to), ""):
            before: str | None = admitted
        elif self._old and not any(pod.node for pod in pods):
            before = _path(self._old.route(first))
        elif named := row.requested_queue.lower():
            # A name that is not a path is completed by the rules, under any parent.
            before = queue if f".{(queue or '').lower()}".endswith(f".{named}") else row.requested_queue
        else:
            return None
        if before != queue:
            return Move(key[0], row.run.name, before, queue, stays=False)
        later = _path(self._views.tree.route(replace(first, queue=row.requested_queue)))
        return Move(key[0], row.run.name, before, later, stays=True) if admitted and later != queue else None

    def _explain(self) -> None:
        """The queues take turns, so that each has its first answers before the time is up."""
        waiting: dict[Key, list[Pod]] = defaultdict(list)
        for pod in self._cluster.scheduler.waiting():
            if not pod.placeholder:
                waiting[pod.key].append(pod)
        lines: dict[str | None, list[Key]] = defaultdict(list)
        for key in sorted(waiting, key=lambda key: (-waiting[key][0].priority, waiting[key][0].created, key)):
            lines[self._section_of(key).queue].append(key)
        until, unexplained = time.process_time() + _EXPLAINING_SECONDS, 0
        for done, key in enumerate(filter(None, chain(*zip_longest(*lines.values())))):
            self._progress(f"explaining waits: {done:,} of {len(waiting):,}")
            in_time = time.process_time() < until
            cause = why(self._cluster, self._isolation, waiting[key][0])[1] if in_time else ("", _UNEXPLAINED)
            unexplained += not in_time
            steps = [Step(pod, None, 0, *cause) for pod in waiting[key]]
            self._section_of(key).waits.append(self._effect(key, steps))
        if unexplained:
            self._notes.append(f"No reason is given for {counted(unexplained, 'wait')}, far back in line.")

    def _effect(self, key: Key, steps: list[Step]) -> Effect:
        name = self._rows[key].run.name if key in self._rows else steps[0].pod.name
        return effect_of(name, steps)

    def _section_of(self, key: Key) -> QueuePlan:
        row = self._rows.get(key)
        return self._section(row.queue.path if row and row.queue else None)

    def _section(self, path: str | None) -> QueuePlan:
        return self._queues.setdefault(path, QueuePlan(path))


def why(cluster: Rehearsal, isolation: Isolation, pod: Pod) -> tuple[str, tuple[str, str]]:
    """The uid of the pod that speaks for this one's application, with its reason and message."""
    views = cluster.scheduler.views
    row = views.application(pod.key)
    uid = next(iter(views.speakers(row.run, 1) if row else ()), pod.uid)
    wait = isolation.problem(pod) or cluster.scheduler.explain(uid, cluster.now, in_a_list=True)
    return uid, (wait.reason.value, wait.message) if wait else (
        "",
        "Its turn had not come when the plan ended.",
    )


def effect_of(name: str, steps: list[Step]) -> Effect:
    first, pods = steps[0], dict(sorted((step.pod.name, step.node) for step in steps))
    return Effect(first.pod.namespace, name, pods, round(first.after), first.reason, first.message)


def cut_short(cluster: Rehearsal) -> str:
    seconds = cluster.now - cluster.began
    return f"The plan was cut short after {seconds:.0f} virtual seconds. More work may start or be evicted."


def _path(routed: object) -> str | None:
    return routed if isinstance(routed, str) else None


def _excesses(queue: Queue) -> Iterator[Excess]:
    for account in (queue.account, *queue.limits.values()):
        for name, most in sorted(account.limit.items()):
            if account.used.get(name, 0) > most:
                yield Excess(account.holder, name, account.used[name], most)
