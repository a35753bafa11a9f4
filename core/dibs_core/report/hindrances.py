"""Waits that are not for a turn or for room: holds, mistakes, volumes, and the rest of a gang."""

from dataclasses import replace
from shlex import quote

from dibs_core.controls import Control, SpentBudget
from dibs_core.lifecycle.losses import stranded
from dibs_core.lifecycle.registry import Registry
from dibs_core.model.application import Application, Gang, Group, Step, Task
from dibs_core.model.ask import Ask
from dibs_core.model.states import Stage
from dibs_core.planning.world import World
from dibs_core.queues.match import matches, mismatch_message
from dibs_core.records import Pod, Problem, Reason
from dibs_core.report.wait import Wait
from dibs_core.words import counted

STRANDED = "stranded"
_USUAL_BARRIER = 5.0
_OWN_ID = "Give the pod an application id of its own, or ask for access to that queue."


def ask_of(world: World, task: Task) -> Ask | None:
    """What is in line on the pod's behalf."""
    gang = task.app.gang if task.app else None
    asks = (world.backlog.in_line(subject) for subject in (task, task.slot, gang) if subject)
    return next(filter(None, asks), None)


def hindrance(world: World, registry: Registry, app: Application, task: Task) -> Wait | None:
    if app.hold and app.is_held(task) and not world.backlog.in_line(task):
        return _of_hold(app.hold)
    if task.pod.problem:
        return _of_problem(task.pod.problem, *_own_mistake(world, task, task.pod.problem))
    if app.rejection:
        return _of_problem(app.rejection, *_other_queue(world, app.routing_pod, app.rejection))
    if problem := _refusal(world, task) or app.hindrance(world.now):
        return _of_problem(problem)
    gang, group = app.gang, task.group
    unseated = gang and gang.declared and group and group.missing and not task.slot
    if unseated and group and not matches(task.pod, group.spec):
        return _mismatch(world, app, task, group)
    if task.step is Step.PREPARING and world.rules.awaits_devices(task.pod.traits):
        message = "It has its room, and waits for its devices to meet their binding conditions."
        return Wait(Reason.WAITING_FOR_DEVICES, message, "volumes")
    if task.step is Step.PREPARING and world.rules.needs_preparing(task.pod.traits, False):
        return Wait(Reason.WAITING_FOR_VOLUMES, "It has its room, and waits for its volumes.", "volumes")
    return _of_gang(world, registry, gang, task) if gang else None


def _of_hold(hold: Control) -> Wait:
    if isinstance(hold, SpentBudget):
        fix = f"Raise the budget of {hold.name}, or set its exhausted to borrow."
        message = f"{hold} This work blocks no one, and keeps its place in line."
        return Wait(Reason.QUOTA_EXCEEDED, message, f"budget {hold}", fixes=(fix,))
    target = f"{quote(f'app/{hold.name}')} -n {hold.namespace}" if hold.namespace else f"queue/{hold.name}"
    message = f"{hold} It blocks no one, and keeps its place in line."
    return Wait(Reason.HELD, message, f"held {hold}", fixes=(f"An operator can run: dibs release {target}",))


def _of_problem(problem: Problem, *fixes: str) -> Wait:
    return Wait(problem.reason, problem.message, problem.reason, fixes=fixes)


def _own_mistake(world: World, task: Task, problem: Problem) -> tuple[str, ...]:
    if problem.reason is Reason.INVALID_TASK_GROUPS:
        return (_edit(world, "Correct the annotation", task.pod),)
    return (_OWN_ID,) if task.guest and problem.reason is Reason.QUEUE_REJECTED else ()


def _other_queue(world: World, pod: Pod, problem: Problem) -> tuple[str, ...]:
    if problem.reason is not Reason.QUEUE_REJECTED:
        return ()
    change = "Name another queue" if pod.queue else "Name a queue"
    return _edit(world, change, pod), "Change the placement rules."


def _edit(world: World, change: str, pod: Pod) -> str:
    """Says where to make it. A change to a pod alone is lost on those that its owner makes next."""
    name = f"{'driver pod' if pod.driver else 'pod'} {pod.name}"
    owner = world.rules.owner(pod) if pod.template else None
    if owner is None:
        return f"{change} on {name}. It need not be created again."
    then = "Its rollout replaces the pods." if pod.revision else "Then submit that again."
    return f"{change} in {owner}, in the template that {name} was made from. {then}"


def _refusal(world: World, task: Task) -> Problem | None:
    """It stands while the bind is tried again, or the condition would flap."""
    refusal = task.refusal
    return refusal.problem if refusal and (refusal.pending(world.now) or not ask_of(world, task)) else None


def _mismatch(world: World, app: Application, task: Task, group: Group) -> Wait:
    assert app.queue
    message = mismatch_message(task.pod, group.spec, app.queue.policy.mismatch)
    declarer = app.declarer or task
    if declarer is not task:
        message += f" The task groups that count are those of pod {declarer.pod.name}."
    fixes = (
        _edit(world, f"Correct the minResource of group {group.spec.name}", declarer.pod),
        f"Set dibs.gang.mismatch to adjust on {app.queue.path}.",
    )
    return Wait(Reason.PLACEHOLDER_MISMATCH, message, "mismatch", fixes=fixes)


def _of_gang(world: World, registry: Registry, gang: Gang, task: Task) -> Wait | None:
    name = gang.app.name
    if gang.stage is Stage.EVICTED:
        message = f"Gang {name} is being evicted. It starts again whole, when its members have left."
        return Wait(Reason.WAITING_IN_QUEUE, message, "evicted")
    if gang.stage in (Stage.WAITING, Stage.RESERVING):
        other = gang.obstacle
        waits = other is not task and other in registry.unbound
        if other and waits and (wait := hindrance(world, registry, gang.app, other)):
            message = f"Gang {name} holds nothing while pod {other.pod.name} cannot run. {wait.message}"
            return replace(wait, message=message)
        if gang.refusal and (gang.stage is Stage.RESERVING or gang.refusal.pending(world.now)):
            return _of_problem(gang.refusal.problem)
    if gang.pod_group and (wait := _lacking_members(gang, gang.pod_group.name, task)):
        return wait
    if gang.stage is Stage.WAITING and gang.missing and stranded(registry, gang):
        message = f"Gang {name} holds nothing until its owner has made all its members."
        return Wait(Reason.WAITING_FOR_MEMBERS, message, STRANDED)
    return (
        _at_the_barrier(world, gang) if gang.stage is Stage.RESERVING and not task.pod.placeholder else None
    )


def _at_the_barrier(world: World, gang: Gang) -> Wait | None:
    rules, waits_for = world.rules, f"Gang {gang.app.name} has its room, and waits for"
    members = (slot.member.pod for slot in gang.unready if slot.member)
    if pod := next((pod for pod in members if rules.needs_preparing(pod.traits, False)), None):
        if rules.awaits_devices(pod.traits):
            return Wait(Reason.WAITING_FOR_DEVICES, f"{waits_for} the devices of pod {pod.name}.", "volumes")
        return Wait(Reason.WAITING_FOR_VOLUMES, f"{waits_for} the volumes of pod {pod.name}.", "volumes")
    if world.now <= (gang.admitted_at or 0) + _USUAL_BARRIER:
        return None
    members = (slot.member.pod for slot in gang.unready if slot.member)
    if pod := next((pod for pod in members if rules.needs_allocating(pod.traits)), None):
        return Wait(Reason.WAITING_FOR_DEVICES, f"{waits_for} the devices of pod {pod.name}.", "barrier")
    if pods := sum(slot.member is not None and not slot.placeholder for slot in gang.unready):
        awaited = f"{counted(pods, 'member')} to be made ready"
    else:
        awaited = f"{counted(len(gang.unready), 'placeholder')} to be bound"
    return Wait(Reason.WAITING_IN_QUEUE, f"{waits_for} {awaited}.", "barrier")


def _lacking_members(gang: Gang, pod_group: str, task: Task) -> Wait | None:
    (group,) = gang.groups.values()
    lacking = group.extra - len(group.unassigned) if gang.running else group.missing
    if lacking <= 0 or (gang.running and (task.slot or not task.group)):
        return None
    message = (
        f"{pod_group} needs {counted(gang.spec.size, 'pod')} to start, and has {gang.spec.size - lacking:,}. "
        "Until the others exist, they hold nothing and block no one."
    )
    fix = f"Create the other {counted(lacking, 'pod')}, or lower the group's minimum."
    return Wait(Reason.WAITING_FOR_MEMBERS, message, "members", fixes=(fix,))
