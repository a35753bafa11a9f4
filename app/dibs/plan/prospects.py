"""Rehearses manifests on a cluster that has been read: where each goes, when it starts and whom it evicts."""

from collections import defaultdict

from dibs.plan.manifests import Submitted
from dibs.plan.progress import Progress
from dibs.plan.reading import Reading
from dibs.plan.records import Effect, ManifestPlan, Prospect
from dibs.plan.rehearsal import Key, Rehearsal, Step
from dibs.plan.review import cut_short, effect_of, why
from dibs_shim.api.times import timestamp


def prospects(reading: Reading, submitted: list[Submitted], now: float, progress: Progress) -> ManifestPlan:
    cluster, notes = Rehearsal(reading.loop, now, progress), list(dict.fromkeys(reading.notes))
    complete = cluster.settle()
    found = [_placed(cluster, each) for each in submitted]
    uids = [pod.uid for each in submitted for pod in each.pods]
    complete = complete and cluster.play_on(until=lambda: all(map(cluster.has_left_the_line, uids)))
    for prospect, each in zip(found, submitted, strict=True):
        _follow(reading, cluster, prospect, each)
    if not complete:
        notes.append(cut_short(cluster))
    return ManifestPlan(timestamp(now), complete, notes, found)


def _placed(cluster: Rehearsal, submitted: Submitted) -> Prospect:
    views = cluster.scheduler.views
    row = views.application(submitted.key) or cluster.leavers[submitted.key]
    gang = {group.spec.name: group.spec.count for group in views.groups(row.run) if group.spec.count}
    queue = row.queue.path if row.queue else None
    return Prospect(submitted.key[0], row.run.name, submitted.subject, queue, gang, len(submitted.pods))


def _follow(reading: Reading, cluster: Rehearsal, prospect: Prospect, submitted: Submitted) -> None:
    own = {pod.uid for pod in submitted.pods}
    if steps := [step for step in cluster.started.get(submitted.key, ()) if step.pod.uid in own]:
        prospect.starts = effect_of(prospect.application, steps)
    if steps := cluster.failed.get(submitted.key, []):
        prospect.fails = effect_of(prospect.application, steps)
    if waiting := [pod for pod in cluster.scheduler.waiting() if pod.uid in own]:
        uid, cause = why(cluster, reading.loop.keeper.isolation, waiting[0])
        prospect.waits = effect_of(prospect.application, [Step(pod, None, 0, *cause) for pod in waiting])
        if start := cluster.scheduler.views.start(uid, cluster.now):
            prospect.start, prospect.promised = timestamp(start.time), start.promised
            prospect.start_text = start.text
    prospect.evicts = _victims(cluster, submitted.key)


def _victims(cluster: Rehearsal, preemptor: Key) -> list[Effect]:
    steps: dict[Key, list[Step]] = defaultdict(list)
    for key, evicted in cluster.evicted.items():
        for step in evicted:
            if cluster.preemptors.get(step.pod.uid) == preemptor:
                steps[key].append(step)
    return [effect_of(cluster.leavers[key].run.name, own) for key, own in steps.items()]
