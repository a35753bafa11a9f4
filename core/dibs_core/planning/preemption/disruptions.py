"""Keeping a series of evictions within the disruption budgets."""

from collections import Counter
from collections.abc import Sequence

from dibs_core.model.application import Task
from dibs_core.planning.world import World


class Disruptions:
    def __init__(self, world: World) -> None:
        self._rules = world.rules
        self._evictions: Counter[str] = Counter()
        self._allowed: dict[str, int] = {}
        # A budget learns of an eviction only a moment after it was decided.
        tasks = (allocation.task for allocation in world.ends.leaving)
        self._count([task for task in tasks if task and task.live and not task.pod.placeholder], 1)

    def take(self, tasks: Sequence[Task]) -> list[str]:
        """Counts the pods as evicted, or else none of them, and returns the budgets that forbid it."""
        if exceeded := self.count(tasks):
            self.give_back(tasks)
        return exceeded

    def count(self, tasks: Sequence[Task]) -> list[str]:
        """Counts the pods as evicted, and returns the budgets that this exceeds."""
        return sorted(name for name in self._count(tasks, 1) if self._evictions[name] > self._allowed[name])

    def give_back(self, tasks: Sequence[Task]) -> None:
        self._count(tasks, -1)

    def _count(self, tasks: Sequence[Task], step: int) -> set[str]:
        names = set()
        for task in tasks:
            for name, allowed in self._rules.budgets(task.pod.traits).items():
                self._evictions[name] += step
                self._allowed[name] = min(allowed, self._allowed.get(name, allowed))
                names.add(name)
        return names
