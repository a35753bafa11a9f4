"""Pods that name the application of another user. Each is checked and charged as its own."""

from dataclasses import replace

from dibs_core.lifecycle import pods
from dibs_core.lifecycle.agenda import News
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Application, Step, Task
from dibs_core.queues.tree import Tree
from dibs_core.queues.users import user_of
from dibs_core.records import Problem, Reason, User


def follow(ctx: Context, app: Application, news: News) -> None:
    first = app.routing_pod
    for task in news.tasks:
        if task.live and (task.guest or (task.pod.user is not first.user and task.pod.user != first.user)):
            _follow(ctx, app, task, news)


def move_out(ctx: Context, app: Application) -> bool:
    """Pods that the queue refuses must not keep its user's run going. Tells whether only those were left."""
    if not (app.running and all(task.guest and task.pod.problem and not task.pod.node for task in app.tasks)):
        return False
    left = [task.as_told for task in app.tasks]
    for pod in left:
        pods.pod_gone(ctx, pod.uid)
    for pod in left:
        pods.pod_changed(ctx, pod)
    return True


def _follow(ctx: Context, app: Application, task: Task, news: News) -> None:
    assert app.queue
    tree, first, maker = ctx.world.tree, app.routing_pod, ctx.registry.maker_of(task)
    user = user_of(task.pod, first, maker.pod if maker else None)
    guest = None if user == first.user else tree.accounts(app.queue, user)
    if guest is not task.guest:
        task.guest, app.shared, news.rerouted = guest, True, True
        if task.allocation:
            ctx.ledger.recharge(task.allocation, guest)
    if task.step >= Step.BINDING:
        return
    problem, told = task.pod.problem, task.as_told
    refusal = _refusal(tree, app, user) if guest else None
    if refusal and refusal != problem:
        news.redeclared |= pods.declares(task.pod)
        task.told, task.pod = told, replace(task.pod, problem=refusal, gang=None)
    elif not refusal and problem and problem.reason is Reason.QUEUE_REJECTED and problem != told.problem:
        pods.pod_changed(ctx, told)


def _refusal(tree: Tree, app: Application, user: User) -> Problem | None:
    """Unless the rules would send that user to the application's queue too."""
    assert app.queue
    path, first = app.queue.path, app.routing_pod
    alike = tree.route(replace(first, user=user))
    if path in (alike, tree.route(replace(first, user=user, queue=path))):
        return None
    if app.queue.draining and alike == tree.route(first):
        return None
    return Problem(
        Reason.QUEUE_REJECTED,
        f"The pod names application {app.name}, whose queue {path} is closed to its user {user.name[:300]}.",
    )
