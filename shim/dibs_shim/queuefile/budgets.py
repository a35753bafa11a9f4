"""A queue's budget, and the labels by which usage is kept."""

import re
from collections.abc import Sequence
from enum import StrEnum
from typing import TypeVar

from dibs_core.budgets import Budget, Exhausted, Period
from dibs_core.report import bill
from dibs_core.resources import PODS, plain_name
from dibs_shim.queuefile import models
from dibs_shim.queuefile.amounts import by_resource
from dibs_shim.queuefile.source import Spot, quoted

_Word = TypeVar("_Word", bound=StrEnum)

MOST_LABELS = 3
LABEL = re.compile(r"([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")


def read_budget(budget: models.Budget, spot: Spot, above: Sequence[tuple[str, Budget]]) -> Budget:
    period = _word(Period, "period", budget.period, spot)
    exhausted = _word(Exhausted, "exhausted", budget.exhausted or Exhausted.BORROW, spot)
    if not budget.hours:
        raise spot.at("hours").error("a budget needs the hours of a resource, such as nvidia.com/gpu: 5000")
    seconds = {}
    for name, (key, hours) in by_resource(budget.hours, spot.at("hours")).items():
        if plain_name(name) == PODS:
            raise spot.at("hours", key).error(
                "the hours of pods are not counted; name cpu, memory or a device"
            )
        if not hours:
            spot.at("hours", key).warn(
                "a budget of zero hours is always spent; to forbid one resource, give it a max of zero"
            )
        seconds[name] = bill.resource_seconds(name, hours)
        for path, outer in above:
            if outer.period is period and seconds[name] > outer.seconds.get(name, seconds[name]):
                spot.at("hours", key).warn(
                    f"this is more than the budget of {path}, which covers this queue too"
                )
    return Budget(period, seconds, exhausted)


def read_usage_labels(keys: list[str], spot: Spot) -> tuple[str, ...]:
    if len(keys) > MOST_LABELS:
        raise spot.at(MOST_LABELS).error(f"more usagelabels than the limit of {MOST_LABELS}")
    for index, key in enumerate(keys):
        if not LABEL.fullmatch(key):
            raise spot.at(index).error(
                f"{quoted(key)} is not the key of a label, such as example.com/project"
            )
        if key in keys[:index]:
            raise spot.at(index).error(f"{quoted(key)} is named twice")
    return tuple(keys)


def _word(words: type[_Word], key: str, text: str, spot: Spot) -> _Word:
    try:
        return words(text.strip().lower())
    except ValueError:
        raise spot.at(key).error(f"{key} must be one of {', '.join(words)}, not {quoted(text)}") from None
