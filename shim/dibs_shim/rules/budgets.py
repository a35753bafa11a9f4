"""Disruption budgets."""

from typing import NamedTuple

from dibs_shim.rules.labels import Requirements, meets
from dibs_shim.rules.traits import PodTraits


class Budget(NamedTuple):
    pods: Requirements
    allowed: int


class Budgets:
    def __init__(self) -> None:
        self._by_namespace: dict[str, dict[str, Budget]] = {}

    def set(self, key: str, budget: Budget | None) -> bool:
        """By `namespace/name`; None for one that is gone. Returns whether anything has changed."""
        namespace = key.partition("/")[0]
        budgets = self._by_namespace.pop(namespace, {})
        old = budgets.pop(key, None)
        if budget:
            budgets[key] = budget
        if budgets:
            self._by_namespace[namespace] = budgets
        return old != budget

    def covering(self, pod: PodTraits) -> dict[str, int]:
        if pod.terminating:
            return {}
        budgets = self._by_namespace.get(pod.namespace, {})
        allowed = {key: budget.allowed for key, budget in budgets.items() if meets(pod.labels, budget.pods)}
        # The Eviction API refuses any pod that two budgets cover.
        return allowed if len(allowed) < 2 else dict.fromkeys(allowed, 0)
