"""Keeping a series of evictions within the disruption budgets."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from dibs_core.model.application import Task
from dibs_core.planning.world import World


class Disruptions:
    def __init__(self, world: World) -> None:
        self._world, self._rules = world, world.rules
        self._evictions: Counter[str] = Counter()
        self._allowed: dict[str, int] = {}

    @cached_property
    def _under_way(self) -> Counter[str]:
        """A budget learns of an eviction only a moment after it was decided."""
        self._world.meter.count(len(self._world.ends.leaving))
        tasks = (allocation.task for allocation in self._world.ends.leaving)
        unanswered = (task for task in tasks if task and task.live and not task.pod.placeholder)
        return Counter(name for task in unanswered for name in self._rules.budgets(task.pod.traits))

    def take(self, tasks: Sequence[Task]) -> list[str]:
        """Counts the pods as evicted, or else none of them, and returns the budgets that forbid it."""
        if exceeded := self.count(tasks):
            self.give_back(tasks)
        return exceeded

    def count(self, tasks: Sequence[Task]) -> list[str]:
        """Counts the pods as evicted, and returns the budgets that this exceeds."""
        names = self._count(tasks, 1)
        return sorted(n for n in names if self._evictions[n] + self._under_way[n] > self._allowed[n])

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
