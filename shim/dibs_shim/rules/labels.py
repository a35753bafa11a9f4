"""Requirements on labels, and an index that finds the few that a set of labels can meet."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from sys import intern
from typing import Any, Generic, NamedTuple, TypeVar

Labels = Mapping[str, str]


class PackedLabels(Labels):
    """Far smaller than a dict, since it only points into a tuple that its maker keeps anyway."""

    __slots__ = ("_positions", "_row")

    def __init__(self, names: tuple[str, ...], row: tuple[Any, ...]) -> None:
        """`row` begins with the values of `names`."""
        self._positions, self._row = _positions(names), row

    def __getitem__(self, name: str) -> str:
        value: str = self._row[self._positions[name]]
        return value

    def get(self, name: str, default: Any = None) -> Any:
        position = self._positions.get(name)
        return default if position is None else self._row[position]

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)


@lru_cache(maxsize=1024)
def _positions(names: tuple[str, ...]) -> dict[str, int]:
    return {intern(name): position for position, name in enumerate(names)}


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()


Requirements = tuple[Requirement, ...]
"""All must hold."""


def equal_to(labels: Labels) -> Requirements:
    return tuple(Requirement(key, "In", frozenset([value])) for key, value in sorted(labels.items()))


def meets(labels: Labels, requirements: Requirements) -> bool:
    for key, operator, values in requirements:
        value = labels.get(key)
        if operator == "In":
            holds = value in values
        elif operator == "NotIn":
            holds = value not in values
        elif operator == "Exists":
            holds = value is not None
        elif operator == "DoesNotExist":
            holds = value is None
        else:
            holds = value is not None and _compares(value, operator, values)
        if not holds:
            return False
    return True


def _compares(value: str, operator: str, bounds: frozenset[str]) -> bool:
    if len(bounds) != 1 or not all(map(_is_int64, (value, *bounds))):
        return False
    difference = int(value) - int(*bounds)
    return (operator == "Gt" and difference > 0) or (operator == "Lt" and difference < 0)


def _is_int64(text: str) -> bool:
    return text.isdecimal() and len(text) < 64 and int(text) < 2**63


_Item = TypeVar("_Item")


class LabelIndex(Generic[_Item]):
    """Items that each select some labels. A look-up is a superset of those that select the given ones."""

    def __init__(self) -> None:
        self._by_label: dict[str, dict[str, dict[_Item, None]]] = {}
        self._anywhere: dict[_Item, None] = {}
        self._filed: dict[_Item, set[tuple[str, str]]] = {}

    def add(self, item: _Item, alternatives: Iterable[Requirements]) -> None:
        filed: set[tuple[str, str]] = set()
        for requirements in alternatives:
            anchors = [requirement for requirement in requirements if requirement.operator == "In"]
            if not anchors:
                self._anywhere[item] = None
                return
            anchor = min(anchors, key=self._crowd)
            filed.update((anchor.key, value) for value in anchor.values)
        self._filed[item] = filed
        for key, value in filed:
            self._by_label.setdefault(key, {}).setdefault(value, {})[item] = None

    def discard(self, item: _Item) -> None:
        self._anywhere.pop(item, None)
        for key, value in self._filed.pop(item, ()):
            by_value = self._by_label[key]
            del by_value[value][item]
            if not by_value[value]:
                del by_value[value]
                if not by_value:
                    del self._by_label[key]

    def candidates(self, labels: Labels) -> Iterator[_Item]:
        """An item with one alternative comes at most once."""
        yield from self._anywhere
        for key, value in labels.items():
            if key in self._by_label:
                yield from self._by_label[key].get(value, ())

    def _crowd(self, anchor: Requirement) -> int:
        by_value = self._by_label.get(anchor.key, {})
        return sum(len(by_value.get(value, ())) for value in anchor.values)
