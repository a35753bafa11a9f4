"""The history as gzipped JSON, made to fit a size by giving up its least telling parts."""

import gzip
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from math import inf
from typing import Annotated, Any, TypeVar

import msgspec
from pydantic import ConfigDict, Field, FiniteFloat, TypeAdapter, ValidationError
from pydantic_core import to_json

from dibs_core.history.averages import Saved
from dibs_core.history.runs import Basis, Guess, Kind
from dibs_core.history.usage import OTHER, Payer, Sheet, Span, add, new_use
from dibs_core.records import Use
from dibs_core.resources import Resources, number, part

KIB = 1024
OPEN_DAY, CLOSED_DAY, RUNS, SHARES, DOOMED = 384 * KIB, 70 * KIB, 192 * KIB, 192 * KIB, 40 * KIB
REACHED = 5 * KIB
"""The most bytes of each."""

_MOST_UNPACKED = 64 * KIB * KIB
_MOST_RESOURCES = 100
_DIGITS = {OPEN_DAY: 10, CLOSED_DAY: 6}
_NOTHING = 1e-3

Reached = Mapping[tuple[str, range], Mapping[str, float]]
"""By queue and the days of a period, the limits of a budget that stay spent though time was given back."""

_T = TypeVar("_T")
_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Amounts = dict[str, _Positive]
_LAZY = ConfigDict(defer_build=True)
_Labels = dict[str, str]
_Plain = tuple[str, str, str, str, _Amounts, _Amounts, _Amounts]
_Labelled = tuple[str, str, str, str, _Amounts, _Amounts, _Amounts, _Labels]
_ROWS = TypeAdapter(list[Annotated[_Plain | _Labelled, Field(union_mode="left_to_right")]], config=_LAZY)
_DOOMED = TypeAdapter(
    list[tuple[str, str, str, str, str, _Labels, _Amounts, FiniteFloat, FiniteFloat | None]], config=_LAZY
)
_RUNS = TypeAdapter(
    list[tuple[str, str, Basis, str, Annotated[tuple[_Positive, ...], Field(min_length=1)]]], config=_LAZY
)
_REACHED = TypeAdapter(list[tuple[str, int, int, _Amounts]], config=_LAZY)
_SHARES = TypeAdapter(list[tuple[str, str | None, _Positive, _Amounts]], config=_LAZY)

Row = Sequence[Any]
"""The queue, user, namespace and pool; the three parts of a `Use`; and last the labels, if there are any."""
TOTAL, PLACEHOLDERS, PREEMPTED, LABELS = range(4, 8)


def row_of(payer: Payer, use: Iterable[Mapping[str, float]]) -> Row:
    row = (*payer[:TOTAL], *use)
    return (*row, dict(payer.labels)) if payer.labels else row


def pack_day(sheet: Sheet, most: int) -> bytes:
    common = Counter(name for use in sheet.values() for name in use.total).most_common(_MOST_RESOURCES)
    names, digits = {name for name, _ in common}, _DIGITS[most]
    if len(names) == _MOST_RESOURCES:
        sheet = {
            payer: Use(*({n: s for n, s in p.items() if n in names} for p in use))
            for payer, use in sheet.items()
        }

    def rows(count: int) -> list[Any]:
        kept = sorted(_folded(sheet, count).items())
        return [row_of(payer, (_rounded(amounts, digits) for amounts in use)) for payer, use in kept]

    return _fitted(rows, len(sheet), most)


def check_day(packed: bytes) -> None:
    _unpack(_ROWS, packed)


def rows_of(packed: bytes) -> list[Row]:
    """Of a day that was packed here, or has been checked. A report reads millions, so they stay plain."""
    rows: list[Row] = msgspec.json.decode(gzip.decompress(packed))
    return rows


def sheet_of(rows: Iterable[Row]) -> Sheet:
    sheet: Sheet = {}
    for row in rows:
        payer = Payer._make((*row[:TOTAL], tuple(sorted(row[LABELS].items())) if row[LABELS:] else ()))
        use = Use(*row[TOTAL:LABELS])
        sheet[payer] = add(sheet[payer], use) if payer in sheet else use
    return sheet


def pack_doomed(doomed: Mapping[str, Sequence[Span]]) -> bytes:
    """Those that have run longest come first."""
    spans = sorted(((uid, span) for uid, life in doomed.items() for span in life), key=lambda s: s[1].start)
    rows = [
        (
            uid,
            *payer[:TOTAL],
            dict(payer.labels),
            {name: number(amount) for name, amount in size.pairs},
            round(start, 3),
            end if end < inf else None,
        )
        for uid, (payer, size, start, end) in spans
    ]
    return _fitted(lambda count: rows[:count], len(rows), DOOMED)


def unpack_doomed(packed: bytes) -> dict[str, tuple[Span, ...]]:
    doomed: dict[str, tuple[Span, ...]] = {}
    for uid, queue, user, namespace, pool, labels, amounts, start, end in _unpack(_DOOMED, packed):
        payer = Payer(queue, user, namespace, pool, tuple(sorted(labels.items())))
        size = Resources({name: part(Fraction(amount)) for name, amount in amounts.items()})
        doomed[uid] = (*doomed.get(uid, ()), Span(payer, size, start, inf if end is None else end))
    return doomed


def pack_reached(reached: Reached) -> bytes:
    rows = [(path, days.start, days.stop, dict(limits)) for (path, days), limits in reached.items()]
    return _fitted(lambda count: rows[:count], len(rows), REACHED)


def unpack_reached(packed: bytes) -> Reached:
    return {(path, range(start, stop)): limits for path, start, stop, limits in _unpack(_REACHED, packed)}


def pack_runs(latest_first: Sequence[tuple[Kind, Guess]]) -> bytes:
    return _fitted(
        lambda count: [(*kind, guess.runs) for kind, guess in latest_first[:count]], len(latest_first), RUNS
    )


def unpack_runs(packed: bytes) -> list[tuple[Kind, tuple[float, ...]]]:
    return [(Kind(*row[:4]), row[4]) for row in _unpack(_RUNS, packed)]


def pack_shares(saved: Sequence[Saved]) -> bytes:
    largest = _by_weight(saved, lambda entry: entry.amounts)
    rows = [(*entry[:3], _rounded(entry.amounts, 6, 0)) for entry in largest]
    return _fitted(lambda count: rows[:count], len(rows), SHARES)


def unpack_shares(packed: bytes) -> list[Saved]:
    return [Saved(*row) for row in _unpack(_SHARES, packed)]


def _without_names(payer: Payer) -> Payer:
    return payer._replace(user=OTHER, namespace=OTHER)


def _without_labels(payer: Payer) -> Payer:
    return payer._replace(labels=tuple((key, OTHER) for key, _ in payer.labels))


_QUEUE_FOLDS: tuple[Callable[[Payer], Payer], ...] = (
    lambda payer: payer._replace(queue=".".join([*payer.queue.split(".")[:-1][:2], OTHER])),
    lambda payer: Payer(f"root.{OTHER}", OTHER, OTHER, "", payer.labels),
)


def _folds(sheet: Sheet) -> tuple[Callable[[Payer], Payer], ...]:
    """What makes the most rows goes first, or a tenant's many labels would take its name off the bill."""
    if not any(payer.labels for payer in sheet):
        return (_without_names, *_QUEUE_FOLDS)
    details = sorted((_without_names, _without_labels), key=lambda fold: len(set(map(fold, sheet))))
    return (*details, *_QUEUE_FOLDS)


def _folded(sheet: Sheet, count: int) -> Sheet:
    """The largest so many stay. The others are summed, and so on with each coarser fold."""
    kept: Sheet = {}
    rest = list(sheet.items())
    for fold in _folds(sheet) if count < len(sheet) else ():
        if len(rest) <= count:
            break
        rest, sums = _by_weight(rest, lambda row: row[1].total), Sheet()
        for at, (payer, use) in enumerate(rest):
            into, key = (kept, payer) if at < count else (sums, fold(payer))
            add(into.setdefault(key, new_use()), use)
        rest = list(sums.items())
    for payer, use in rest:
        kept[payer] = add(kept[payer], use) if payer in kept else use
    return kept


def _by_weight(rows: Iterable[_T], amounts: Callable[[_T], Mapping[str, float]]) -> list[_T]:
    """The heaviest first: that with the largest part of the sum of any resource."""
    sums: dict[str, float] = {}
    for row in rows:
        for name, amount in amounts(row).items():
            sums[name] = sums.get(name, 0) + abs(amount)
    return sorted(
        rows, key=lambda row: -max((n / (sums[name] or 1) for name, n in amounts(row).items()), default=0)
    )


def _rounded(amounts: Mapping[str, float], digits: int, least: float = _NOTHING) -> dict[str, float]:
    figures = {name: float(f"{amount:.{digits}g}") for name, amount in amounts.items() if amount > least}
    return {name: int(figure) if figure.is_integer() else figure for name, figure in figures.items()}


def _fitted(rows: Callable[[int], list[Any]], count: int, most: int) -> bytes:
    while True:
        text = to_json(rows(count))
        packed = gzip.compress(text, compresslevel=6, mtime=0)
        excess = max(len(packed) / most, len(text) / _MOST_UNPACKED)
        if excess <= 1 or not count:
            return packed
        count = int(count / excess * 0.9)


def _unpack(shape: TypeAdapter[_T], packed: bytes) -> _T:
    """Raises ValueError, which completes "the key 2026-01-31 ..."."""
    unzip = zlib.decompressobj(wbits=31)
    try:
        text = unzip.decompress(packed, _MOST_UNPACKED)
    except zlib.error:
        raise ValueError("is not gzip, or is damaged") from None
    if not unzip.eof or unzip.unused_data:
        raise ValueError("is cut off, too large, or has more after its end")
    try:
        return shape.validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        where = f"in row {int(first['loc'][0]) + 1}: " if first["loc"] else ""
        raise ValueError(f"is not as its format says ({where}{first['msg']})") from None
