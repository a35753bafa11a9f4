"""Pods that are resized in place. No scheduler is asked about that, so it can pass a quota."""

from dibs_core.decisions import Notice
from dibs_core.lifecycle.context import Context
from dibs_core.model.application import Allocation, Task
from dibs_core.resources import Resources, describe


def resized(ctx: Context, task: Task, room: Allocation, before: Resources) -> bool:
    """`before` is what it was charged. Tells whether it has become oversized, or is so no longer."""
    was, growth = task.oversized, room.charge.beyond(before)
    passed = next((account for account in room.limited if account.overdrawn(growth)), None)
    if passed and task.app:
        excess = describe(passed.overdrawn(growth))
        message = (
            f"Pod {task.pod.name} was resized in place, which takes {passed} past its maximum, by {excess}. "
            "For as long as that lasts, it is the first to be preempted."
        )
        task.app.tell(ctx.now, message)
        ctx.outbox.append(Notice(task.pod, "ResizedPastQuota", message, warning=True))
    task.oversized = passed is not None or (was and room.past_quota)
    return task.oversized != was
