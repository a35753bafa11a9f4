"""The limits on a file, tested on the parser's events so that nothing large is ever built."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from yaml import (
    AliasEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from dibs_core.queues.routing import MOST_LEVELS
from dibs_shim.queuefile.source import Source

MOST_BYTES = 4 * 1024 * 1024
MOST_QUEUES = 10_000
TOO_LARGE = "the file is larger than the limit of 4 MiB"
TOO_DEEP = f"queues are nested deeper than the limit of {MOST_LEVELS} levels"
_TOO_MANY = f"more queues than the limit of {MOST_QUEUES:,}"

# Each level of queues is a list and a mapping; the rest is room for what surrounds them.
_MOST_NESTING = 2 * MOST_LEVELS + 36


@dataclass(slots=True)
class _Extent:
    """How much a value holds, with its aliases expanded."""

    size: int = 0
    items: int = 0
    queues: int = 0
    levels: int = 0
    nesting: int = 0
    text: str | None = None


@dataclass(slots=True)
class _Open:
    """A collection that has begun. `size` and `queues` are the totals before it."""

    anchor: str | None
    is_mapping: bool
    lists_queues: bool
    size: int
    queues: int
    level: int
    deepest_level: int
    deepest_nesting: int
    items: int = 0
    key: str | None = None


def check_extent(events: Iterable[Any], size: int, source: Source) -> None:
    """Raises at the first event past a limit. `size` is that of the text as written."""
    anchors: dict[str, _Extent] = {}
    top = _Open(None, False, False, 0, 0, 0, 0, 0)
    outer: list[_Open] = []
    expanded = queues = 0
    for event in events:
        kind = type(event)
        if kind is ScalarEvent:
            top.key = event.value
            if event.anchor:
                anchors[event.anchor] = _Extent(size=len(event.value), text=event.value)
            if not top.lists_queues:
                top.items += 1
                continue
        elif kind is MappingStartEvent or kind is SequenceStartEvent:
            lists_queues = kind is SequenceStartEvent and _awaits_queues(top)
            queues += top.lists_queues
            if queues > MOST_QUEUES:
                raise source.error(event.start_mark.line + 1, _TOO_MANY)
            outer.append(top)
            level = top.level + top.lists_queues
            start = event.start_mark.index + expanded if event.anchor else 0
            is_mapping = kind is MappingStartEvent
            top = _Open(event.anchor, is_mapping, lists_queues, start, queues, level, level, len(outer))
            if level > MOST_LEVELS or len(outer) > _MOST_NESTING:
                raise _too_deep(top, event, source)
            continue
        elif kind is MappingEndEvent or kind is SequenceEndEvent:
            done, top = top, outer.pop()
            if done.anchor:
                # Whether a list's own items are queues depends on where its alias stands.
                own = done.items if done.lists_queues else 0
                anchors[done.anchor] = _Extent(
                    size=event.end_mark.index + expanded - done.size,
                    items=0 if done.is_mapping else done.items,
                    queues=queues - done.queues - own,
                    levels=done.deepest_level - done.level - bool(own),
                    nesting=done.deepest_nesting - len(outer),
                )
            top.key = None
            top.items += 1
            if done.deepest_level > top.deepest_level:
                top.deepest_level = done.deepest_level
            if done.deepest_nesting > top.deepest_nesting:
                top.deepest_nesting = done.deepest_nesting
            continue
        elif kind is AliasEvent:
            target = anchors.get(event.anchor) or _Extent()
            listed = target.items if _awaits_queues(top) else 0
            expanded += target.size
            queues += target.queues + listed
            level = top.level + top.lists_queues + bool(listed) + target.levels
            top.key = target.text
            top.deepest_level = max(top.deepest_level, level)
            top.deepest_nesting = max(top.deepest_nesting, len(outer) + target.nesting)
            if level > MOST_LEVELS or top.deepest_nesting > _MOST_NESTING:
                raise _too_deep(top, event, source)
            if size + expanded > MOST_BYTES:
                raise source.error(event.start_mark.line + 1, f"with its aliases expanded, {TOO_LARGE}")
        else:
            continue
        top.items += 1
        queues += top.lists_queues
        if queues > MOST_QUEUES:
            raise source.error(event.start_mark.line + 1, _TOO_MANY)


def _awaits_queues(collection: _Open) -> bool:
    return collection.key == "queues" and collection.is_mapping and collection.items % 2 == 1


def _too_deep(collection: _Open, event: Any, source: Source) -> Exception:
    nested = f"values are nested deeper than the limit of {_MOST_NESTING} levels"
    cause = TOO_DEEP if collection.deepest_level > MOST_LEVELS else nested
    return source.error(event.start_mark.line + 1, cause)
