"""What people are told of an application: its story, and the events that go with it.

What happens to many pods together is one line with a count, so a call costs the same in a gang of any size.
"""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from itertools import islice

from dibs_core.decisions import Notice
from dibs_core.lifecycle.context import Context
from dibs_core.mentions import in_full
from dibs_core.model.application import REPAIR, Application, Gang, Slot, Task
from dibs_core.model.journal import Journal
from dibs_core.queues.exposure import can_be_preempted
from dibs_core.queues.routing import is_full_path
from dibs_core.records import Fate, GangSpec, Pod, Source
from dibs_core.words import counted

_TOGETHER = 60.0
"""Seconds within which the next thing of a kind joins the line of the last."""
_QUEUES_COMPARED = 200
_IGNORED, _TIMED_OUT = "SettingIgnored", "PlaceholderTimeout"
_SETTINGS = {
    Source.TASK_GROUPS: "task-groups",
    Source.MIN_MEMBER: "dibs/min-member",
    Source.ALL: "dibs/min-member",
    Source.POD_GROUP: "PodGroup",
}
_DEFAULT_POLICY = GangSpec(()).policy
_REMEDY = (
    "Give all its pods the same, or make this pod another application with the label "
    "yunikorn.apache.org/app-id."
)
_FRAGILE, _STUCK = "FailsIfPreempted", "MemberStuck"
_LOST = "lost"


def routed(ctx: Context, app: Application) -> None:
    """Warns a pod that has been put in another queue than the one that it names."""
    pod = app.routing_pod
    if not (pod.queue and app.queue) or app.allocations:
        return
    path, asked = app.queue.path, pod.queue.lower()
    if path == asked or path.endswith("." + asked.replace(".", "_dot_")):
        return
    task, tree = ctx.registry.tasks.get(pod.uid), ctx.world.tree
    if task is None or not task.warn(f"{_IGNORED} {asked} {path}"):
        return
    why = " ".join(tree.passed_over(pod)) or "The first placement rule sends it there."
    message = f"The pod asks for queue {pod.queue[:120]}, but is in {path}. {why}"
    wanted = asked[:120] if is_full_path(asked) else f"root.{asked[:120]}"
    if wanted not in tree.by_path:
        leaves = (name for name, queue in tree.config.queues.items() if name != path and not queue.parent)
        for near in get_close_matches(wanted, list(islice(leaves, _QUEUES_COMPARED)), 1, 0.85):
            message += f" Did you mean {near}?"
    app.tell(ctx.now, message)
    ctx.outbox.append(Notice(pod, _IGNORED, message, warning=True))


def overruled(ctx: Context, app: Application, task: Task) -> None:
    """Warns a pod whose own queue or gang does not count, since another pod speaks for its application."""
    pod, first, speaker = task.pod, app.routing_pod, app.declarer
    if not speaker and pod.queue == first.queue:
        return
    found = {}
    other = pod.queue and pod.queue != first.queue and task.warn(f"{_IGNORED} {pod.queue}")
    if other and app.queue and ctx.world.tree.route(pod) != app.queue.path:
        found["queue"] = (
            f"The pod asks for queue {pod.queue[:120]}, but its application {app.name} is in "
            f"{app.queue.path}, where pod {first.name} put it."
        )
    if speaker and (what := _differing(pod.gang, speaker.pod.gang)) and task.warn(f"{_IGNORED} gang"):
        found["gang"] = (
            f"The pod's {what} is ignored: its application {app.name} has the gang that pod "
            f"{speaker.pod.name} declares."
        )
    for topic, message in found.items():
        _sum_up(ctx, app, topic, lambda n: f"{pod.name}: {message}" + f" So it is with {n:,} pods." * (n > 1))  # noqa: B023
        ctx.outbox.append(Notice(pod, _IGNORED, f"{message} {_REMEDY}", warning=True))


def _differing(own: GangSpec | None, counts: GangSpec | None) -> str | None:
    if own is None or counts is None or own is counts:
        return None
    if own.source is Source.TASK_GROUPS:
        same = own.groups == counts.groups
    else:
        same = own.source >= Source.INFERRED or (own.source, own.size) == (counts.source, counts.size)
    if not same:
        return _SETTINGS[own.source]
    return None if own.policy in (counts.policy, _DEFAULT_POLICY) else "topology or timeout"


def admitted(ctx: Context, gang: Gang) -> None:
    missing = gang.missing
    gang.app.tell(
        ctx.now, f"Admitted, with {counted(missing, 'member')} still to come." if missing else "Admitted."
    )


def fragile(ctx: Context, gang: Gang) -> None:
    """Warns a gang that was admitted since this start, if its owner would not survive a preemption."""
    if gang.newly_admitted and _warn_of_preemption(ctx, gang.app, "Gang"):
        gang.newly_admitted = False


def fragile_without_gang(ctx: Context, app: Application) -> None:
    """Warns, once, where one preemption could take more pods than the Job has retries."""
    if app.key in ctx.world.retries:
        app.newly_submitted = False
        _warn_of_preemption(ctx, app, "Application")


def _warn_of_preemption(ctx: Context, app: Application, noun: str) -> bool:
    workload = ctx.registry.workloads.get(app.key)
    if not (workload and workload.fragility and app.queue):
        return False
    task = next(iter(app.tasks))
    if not (can_be_preempted(ctx.world.tree, app.queue) and task.warn(_FRAGILE)):
        return False
    message = f"{noun} {app.name} can be preempted in queue {app.queue.path}. {workload.fragility}"
    app.tell(ctx.now, message)
    ctx.outbox.append(Notice(task.pod, _FRAGILE, message, warning=True))
    return True


def placeholder_made(ctx: Context, gang: Gang) -> None:
    _sum_up(ctx, gang.app, "made", lambda n: f"Made {counted(n, 'placeholder')}.")


def placeholder_swapped(ctx: Context, gang: Gang) -> None:
    _sum_up(
        ctx, gang.app, "swapped", lambda n: f"Swapped {counted(n, 'placeholder')} for {counted(n, 'member')}."
    )


def timed_out(ctx: Context, slot: Slot) -> None:
    """The slot is about to give up the room that it kept for a missing member."""
    gang, what = slot.group.gang, "placeholder" if slot.placeholder else "slot"
    journal_of(gang.app).timed_out[slot.group.spec.name] += 1
    if _sum_up(ctx, gang.app, what, lambda n: f"{counted(n, what)} timed out, as no member came.") == 1:
        message = (
            f"Gang {gang.app.name} gives up the room of members that have not come in time. "
            "Those that come later wait for room like other pods."
        )
        ctx.outbox.append(Notice(gang.owner, _TIMED_OUT, message, warning=True))


def member_bound(ctx: Context, gang: Gang) -> None:
    _, told = journal_of(gang.app).summaries.get("whole", (0, None))
    just_told = told is not None and told[0] == ctx.now and told is gang.app.story[-1]
    if not (gang.unready or just_told or gang.missing):
        members = counted(gang.members, "member")
        _sum_up(ctx, gang.app, "whole", lambda _: f"The gang is whole, with {members}.")
        journal_of(gang.app).summaries.pop(_LOST, None)


def member_lost(ctx: Context, gang: Gang, task: Task, owed: bool) -> None:
    journal = journal_of(gang.app)
    if journal.verdict or journal.driver is Fate.SUCCEEDED:
        return
    kept = "is kept until its owner replaces the pod" if owed else f"is kept for {REPAIR:.0f} s"
    one = f"Lost member {task.pod.name}; its slot {kept}."
    many = f"members, the last of them {task.pod.name}; each slot {kept}."
    _sum_up(ctx, gang.app, _LOST, lambda n: one if n == 1 else f"Lost {n:,} {many}")
    journal.summaries.pop("whole", None)


def stranded(ctx: Context, app: Application, pod: Pod) -> None:
    """Only a gang is told, since its other members may be useless until the pod is replaced."""
    if app.gang and _sum_up(ctx, app, _STUCK, lambda n: stuck(pod, n - 1)) == 1:
        ctx.outbox.append(Notice(app.gang.owner, _STUCK, f"{stuck(pod, 0)} {unstick(pod)}", warning=True))


def stuck(pod: Pod, others: int) -> str:
    more = f", like {counted(others, 'other pod')} of its application" if others else ""
    return f"Pod {pod.name} is stuck terminating on node {pod.node}, which is down or gone{more}."


def unstick(pod: Pod) -> str:
    return (
        f"Some owners replace a pod only when it has gone. Once {pod.node} is known to be off, "
        "delete it, or give it the taint node.kubernetes.io/out-of-service:NoExecute."
    )


def mismatched(ctx: Context, gang: Gang, message: str) -> None:
    _sum_up(ctx, gang.app, "mismatch", lambda n: message + f" So it is with {n:,} pods." * (n > 1))


def evicting(ctx: Context, app: Application, reason: str, message: str) -> None:
    message = in_full(message)
    journal_of(app).removal = Fate.PREEMPTED if reason.startswith(Fate.PREEMPTED) else Fate.EVICTED, message
    _sum_up(ctx, app, "evicted", lambda _: message, joins=lambda line: line == message)


def failing(app: Application, message: str) -> None:
    journal_of(app).removal = Fate.FAILED, message


def mishaps(ctx: Context, app: Application) -> None:
    """Facts bring no time with them, so those that they report are told at the next decision."""
    untold = journal_of(app).untold
    while untold:
        fate, (count, cause) = untold.popitem()
        _sum_up(ctx, app, fate, partial(_mishap, fate, cause), more=count)


def _mishap(fate: Fate, cause: str, count: int) -> str:
    verb = "failed" if fate is Fate.FAILED else f"were {fate.lower()}"
    return cause if count == 1 else f"{count:,} pods {verb}. The last of them: {cause}"


def ended(ctx: Context, app: Application) -> None:
    """Pods are removed one by one, so only now is it known that the last losses were a clean-up."""
    journal = journal_of(app)
    _, told = journal.summaries.pop(_LOST, (0, None))
    if told and ctx.now - told[0] < _TOGETHER and journal.last_fate is not Fate.FAILED:
        _take_back(app, told)


def _sum_up(
    ctx: Context,
    app: Application,
    topic: str,
    line: Callable[[int], str],
    joins: Callable[[str], bool] = bool,
    more: int = 1,
) -> int:
    """Tells more things of a topic, in place of the line that counted those just before them."""
    summaries = journal_of(app).summaries
    count, told = summaries.get(topic, (0, None))
    if told and ctx.now - told[0] < _TOGETHER and joins(told[1]):
        _take_back(app, told)
    else:
        count = 0
    count += more
    app.tell(ctx.now, line(count))
    summaries[topic] = count, app.story[-1]
    return count


def _take_back(app: Application, told: tuple[float, str]) -> None:
    app.story = tuple(entry for entry in app.story if entry is not told)


def journal_of(app: Application) -> Journal:
    if app.journal is None:
        app.journal = Journal()
    return app.journal
