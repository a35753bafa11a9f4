"""`dibs.gang.repair.timeout`: running gangs that are all short must not wait on each other for ever."""

from dibs_core.faults import on_behalf
from dibs_core.lifecycle import eviction
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.timers import Chore
from dibs_core.model.application import Gang, Task
from dibs_core.planning.preemption.disruptions import Disruptions
from dibs_core.words import listing

REASON = "GangRepairTimeout"
_SLOW_EXIT = 30.0


class Repair:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._victims: list[Task] = []

    def review(self) -> bool:
        """Evicts the newest gang that is short, once its time is up, and tells whether it did.

        One goes at a time: its room may be all that the others need.
        """
        ctx = self._ctx
        ctx.agenda.timers.cancel(Chore.REPAIR)
        self._victims = [task for task in self._victims if task.allocation and task.leaving]
        if not ctx.registry.short or any(map(self._on_its_way, self._victims)):
            return False
        due: dict[Gang, float] = {}
        for slot, since in ctx.registry.short.items():
            gang = slot.group.gang
            if gang.app.queue and (timeout := gang.app.queue.policy.repair_timeout):
                due.setdefault(gang, since + timeout)
        for gang in sorted(due, key=lambda g: (g.admitted_at, g.app.created, g.app.arrival), reverse=True):
            tasks = gang.app.running_pods()
            spared = max((ctx.world.eviction_backoff.get(task, 0) for task in tasks), default=0)
            if ctx.now < max(due[gang], spared):
                ctx.agenda.timers.at(max(due[gang], spared), Chore.REPAIR)
                if ctx.now < due[gang]:
                    return False
            elif budgets := Disruptions(ctx.world).take(tasks):
                eviction.report_blocked(ctx, gang.app, f"disruption budget {listing(budgets)} forbids it")
            elif any(task.slot for task in tasks):
                self._victims = tasks
                message = f"Gang {gang.app} found no room for a lost member within dibs.gang.repair.timeout."
                on_behalf(gang.app.key, eviction.evict, ctx, [tasks], REASON, message)
                return True
        return False

    def _on_its_way(self, task: Task) -> bool:
        """A pod on a lost node stays terminating for ever, and is not waited for past its grace period."""
        ctx = self._ctx
        if task.pod.leaves_by is None:
            return True
        if ctx.now >= task.pod.leaves_by + _SLOW_EXIT:
            return False
        ctx.agenda.timers.at(task.pod.leaves_by + _SLOW_EXIT, Chore.REPAIR)
        return True
