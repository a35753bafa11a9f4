"""Counters that keep no zeros, so that taking away what was added leaves no trace."""

from typing import TypeVar

_Key = TypeVar("_Key")
_Row = TypeVar("_Row")


def bump(counts: dict[_Key, int], key: _Key, by: int) -> None:
    if count := counts.get(key, 0) + by:
        counts[key] = count
    else:
        del counts[key]


def bump_row(table: dict[_Row, dict[_Key, int]], row: _Row, key: _Key, by: int) -> None:
    counts = table.get(row)
    if counts is None:
        table[row] = {key: by}
        return
    bump(counts, key, by)
    if not counts:
        del table[row]
