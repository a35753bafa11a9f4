"""What a wait says about the members that its gang has lost, and about the gang's repair."""

from math import inf

from dibs_core.lifecycle import losses, story
from dibs_core.lifecycle.registry import Registry
from dibs_core.model.application import Application, Gang
from dibs_core.report import phrases


def stuck_pods(registry: Registry, app: Application) -> tuple[str, str] | None:
    """Which pod of it is stuck on a lost node, and what frees that."""
    tasks = registry.stranded.get(app.key)
    if not tasks:
        return None
    pod = next(iter(tasks)).pod
    return story.stuck(pod, len(tasks) - 1), story.unstick(pod)


def repair(registry: Registry, gang: Gang, now: float) -> tuple[str, str]:
    """What becomes of a gang that stays short, and a word that changes only when that does."""
    if gang.unrepaired:
        return f"Its gang is short, and is not requeued, since {gang.unrepaired}.", gang.unrepaired
    due = losses.repair_due(registry, gang)
    if due == inf:
        return "Its gang goes on short meanwhile: dibs.gang.repair.timeout is off for it.", "off"
    when = phrases.clock(max(now, due), now)
    return f"If its gang is still short by {when}, it is requeued where that helps.", "due"
