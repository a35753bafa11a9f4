"""Finding the queue in which an application ran before this start, where the rules no longer lead to it."""

from collections.abc import Mapping
from dataclasses import replace

from dibs_core.model.application import Application
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.queues.routing import is_queue_path
from dibs_core.queues.tree import Queue, Tree
from dibs_core.records import Problem
from dibs_core.resources import NOTHING


def admitted_to(app: Application) -> str:
    return next((task.pod.admitted_to for task in app.tasks if task.pod.admitted_to), "")


def former_queue(tree: Tree, app: Application) -> Queue | None:
    """A checkpoint is believed. A pod's own word counts for a queue that is open to it, or gone."""
    saved = app.checkpoint
    path, routed = saved.queue or admitted_to(app), tree.route(app.first_pod)
    if path == routed or not is_queue_path(path):
        return None
    if saved.queue:
        return tree.by_path.get(path) or tree.revive(path, dict(saved.max))
    if tree.route(replace(app.first_pod, queue=path)) == path:
        return tree.open(path)
    if tree.kind(path) not in (None, "draining") or not _harmless(tree, app, path, routed):
        return None
    # It may keep what it holds, but grow only as far as it could where the rules would send it.
    queue = tree.by_path.get(path)
    most = queue.account.limit if queue else _ceiling(tree, app, routed)
    held = sum((allocation.charge for allocation in app.allocations), NOTHING)
    used = queue.account.used if queue else NOTHING
    return tree.revive(
        path, {name: max(n, used.get(name, 0) + held.get(name, 0)) for name, n in most.items()}
    )


def _harmless(tree: Tree, app: Application, path: str, routed: str | Problem) -> bool:
    """Whether it would use no quota that is closed to it, and take no name that the rules may give out."""
    above, _, name = path.rpartition(".")
    if any(rule.create and (rule.name == "user" or name in tree.namespaces) for rule in tree.config.rules):
        return False
    while tree.kind(above) in (None, "draining"):
        above = above.rpartition(".")[0]
    parent, user = tree.by_path[above], app.first_pod.user
    configs = filter(None, (queue.config for queue in parent.lineage))
    return not parent.is_leaf and (
        parent is tree.root
        or (isinstance(routed, str) and routed.startswith(f"{above}."))
        or any(config.submit_acl.allows(user) or config.admin_acl.allows(user) for config in configs)
    )


def _ceiling(tree: Tree, app: Application, routed: str | Problem) -> Mapping[str, int]:
    if isinstance(routed, Problem):
        return {}
    queue = tree.open(routed)
    tree.annotate(queue, app.key[0])
    return {name: amount for name, amount in queue.ceiling.items() if name != APPLICATIONS}
