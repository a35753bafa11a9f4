"""How an application's pods have left, and what outcome that gives it."""

from itertools import chain

from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.story import journal_of
from dibs_core.model.application import Application, Key, Step, Task
from dibs_core.model.journal import Ending, Setback
from dibs_core.records import Fate, Outcome

_MISHAPS = (Fate.FAILED, Fate.PREEMPTED, Fate.EVICTED)


def pod_left(ctx: Context, app: Application, task: Task) -> None:
    """Keeps the departure that says most about the application."""
    kept = app.ending
    fate, cause = _fate(app, task)
    if kept or app.tasks or app.gang:
        _count(app, task, fate)
        if fate in _MISHAPS:
            _set_back(ctx, app, task, fate, cause)
    stands_until = next(ctx.registry.serial) if fate in _MISHAPS else 0
    if kept is None or _overrules(app, task, fate, kept):
        app.ending = Ending(fate, task.pod, cause, stands_until)
    elif stands_until and kept.stands_until:
        app.ending = kept._replace(stands_until=stands_until)
    if not app.tasks and app.journal and app.journal.verdict:
        _heed_owner(app, *app.journal.verdict)


def pod_bound(app: Application, setback: Setback) -> None:
    setback.bound_since += 1
    replaced = setback.bound_since >= setback.fates.total()
    if replaced and all(task.step >= Step.BINDING for task in reversed(app.tasks)):
        journal_of(app).setback = None


def owner_ended(ctx: Context, key: Key, fate: Fate, cause: str) -> None:
    """The news may come before or after that of the pods which the owner removes."""
    registry = ctx.registry
    if app := registry.apps.get(key):
        journal_of(app).verdict = fate, cause
        return
    runs = chain(reversed(ctx.agenda.dirty), reversed(registry.ended))
    if app := next((run for run in runs if run.key == key), None):
        _heed_owner(app, fate, cause)


def _heed_owner(app: Application, fate: Fate, cause: str) -> None:
    """A pod says more of a failure than its owner does, and so does an eviction that took all of them."""
    ending = app.ending
    if ending is None or ending.fate is fate:
        return
    cleaned_up = app.journal is not None and Fate.DELETED in app.journal.fates
    if cleaned_up or ending.fate not in (Fate.PREEMPTED, Fate.EVICTED):
        app.ending = ending._replace(fate=fate, cause=cause)


def _count(app: Application, task: Task, fate: Fate) -> None:
    journal = journal_of(app)
    journal.fates[fate] += 1
    journal.last_fate = fate
    if _drives(app, task):
        journal.driver = fate
    if app.gang:
        journal.groups = app.gang.spec.groups
    name = task.group.spec.name if task.group else task.pod.group
    journal.came[name] += 1
    journal.ran[name] += task.step >= Step.BINDING


def _set_back(ctx: Context, app: Application, task: Task, fate: Fate, cause: str) -> None:
    journal = journal_of(app)
    journal.setback = journal.setback or Setback()
    journal.setback.fates[fate] += 1
    journal.setback.cause = cause
    # What dibs does to a pod is told when it is decided.
    if task.removed_at is None:
        count, _ = journal.untold.get(fate, (0, ""))
        journal.untold[fate] = count + 1, cause
        ctx.agenda.mark_dirty(app)


def _fate(app: Application, task: Task) -> tuple[Fate, str]:
    pod = task.pod
    if task.removed_at is not None and app.journal and app.journal.removal:
        return app.journal.removal
    if pod.completed:
        return Fate.SUCCEEDED, ""
    if pod.outcome is Outcome.FAILED and (pod.leaves_by is None or pod.failure == "DeadlineExceeded"):
        return Fate.FAILED, f"Pod {pod.name} failed{': ' * bool(pod.failure)}{pod.failure.rstrip('.')}."
    if pod.expelled:
        return Fate.PREEMPTED, f"Pod {pod.name} was preempted by another scheduler, or by an earlier leader."
    if pod.failure and pod.node:
        return Fate.EVICTED, f"Pod {pod.name} was evicted from node {pod.node}: {pod.failure}."
    when = "while it ran" if pod.node or task.step >= Step.BINDING else "before it started"
    return Fate.DELETED, f"Pod {pod.name} was deleted {when}."


def _drives(app: Application, task: Task) -> bool:
    """By its labels; or as a group of one, or the first pod, beside pods that no other owner wants."""
    pod = task.pod
    if pod.driver:
        return True
    alone = task.group.spec.count == 1 if task.group else pod.uid == app.first_pod.uid
    newest = next(reversed(app.tasks), None)
    return alone and newest is not None and newest.pod.controller in (None, pod.uid)


def _overrules(app: Application, task: Task, fate: Fate, kept: Ending) -> bool:
    """A driver speaks for its workers. Among equals the last does, but a mishap stands until mended."""
    driver = app.journal.driver if app.journal else None
    if fate is Fate.DELETED and driver is Fate.SUCCEEDED:
        return False
    if kept.fate is Fate.DELETED and fate is driver:
        return True
    leader = app.first_pod.controller
    leads, led = task.pod.controller == leader, kept.pod.controller == leader
    if leads != led:
        return leads
    # A replacement that is deleted before it runs has mended nothing.
    return not kept.stands_until or (task.arrival > kept.stands_until and task.step >= Step.BINDING)
