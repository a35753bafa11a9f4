"""Who has used what, summed from the accounts in the units of a bill."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from operator import itemgetter

from dibs.web.pace import Steps
from dibs.web.views.amounts import in_order
from dibs.web.views.period import BadQuestion
from dibs.web.views.records import UsageLine, UsageReport
from dibs.web.views.usage_csv import PLACES
from dibs_core.history.usage import add, new_use
from dibs_core.records import Use
from dibs_core.report import bill
from dibs_core.resources import is_extended
from dibs_core.words import natural
from dibs_shim.accounts.accounts import Accounts
from dibs_shim.accounts.packing import LABELS, PLACEHOLDERS, PREEMPTED, TOTAL, Row

MOST_ROWS = 50_000
PAYER_KEYS = ("queue", "user", "namespace", "pool")
LABEL = "label:"

_DAY = "day"
_EPOCH = date(1970, 1, 1)
_ROWS_AT_ONCE = 500

Key = tuple[str, ...]


def keys(asked: Iterable[str], labels: Sequence[str]) -> list[str]:
    """`labels` are the queue file's `usagelabels`."""
    found = list(dict.fromkeys(map(_spelt, ",".join(asked).replace(",", " ").split())))
    for key in found:
        if not key.startswith(LABEL) and key not in (*PAYER_KEYS, _DAY):
            raise BadQuestion(f"'by' takes {', '.join(PAYER_KEYS)}, day or label:KEY, not {key[:40]!r}")
        if key.startswith(LABEL) and key.removeprefix(LABEL) not in labels:
            listed = f"lists {', '.join(labels)}" if labels else "lists none"
            raise BadQuestion(f"usage is not kept by {key[:80]!r}: the partition's usagelabels {listed}")
    return found or ["queue"]


def _spelt(key: str) -> str:
    """The case of a label matters."""
    kind, colon, label = key.partition(":")
    return kind.lower() + colon + label


def key_of(by: Sequence[str], day: date) -> Callable[[Row], Key]:
    """What a row of that day is summed under."""

    def getter(key: str) -> Callable[[Row], str]:
        if key in PAYER_KEYS:
            return itemgetter(PAYER_KEYS.index(key))
        label, text = key.removeprefix(LABEL), str(day)
        if key == _DAY:
            return lambda _: text
        return lambda row: row[LABELS].get(label, "") if len(row) > LABELS else ""

    first, *others = getters = [getter(key) for key in by]
    return (lambda row: tuple([get(row) for get in getters])) if others else lambda row: (first(row),)


def days(accounts: Accounts, first: date, last: date) -> Iterator[tuple[date, list[Row]]]:
    for number, rows in accounts.days((first - _EPOCH).days, (last - _EPOCH).days):
        yield _EPOCH + timedelta(number), rows


def report(accounts: Accounts, first: date, last: date, by: list[str]) -> Steps[UsageReport]:
    """Rows are in the order of their keys."""
    lacking = accounts.lacking((first - _EPOCH).days, (last - _EPOCH).days)
    sums: defaultdict[Key, Use] = defaultdict(new_use)
    for day, found in days(accounts, first, last):
        key = key_of(by, day)
        for at in range(0, len(found), _ROWS_AT_ONCE):
            yield
            _sum(found[at : at + _ROWS_AT_ONCE], key, sums)
        if len(sums) > MOST_ROWS:
            raise BadQuestion(
                f"the answer has more rows than the limit of {MOST_ROWS:,}; ask for fewer days or keys"
            )
    total, rows = new_use(), []
    for names in sorted(sums, key=lambda names: tuple(map(natural, names))):
        add(total, sums[names])
        rows.append(_line(dict(zip(by, names, strict=True)), sums.pop(names)))
        yield
    units = {name: bill.unit(name) for name in in_order(total.total)}
    return UsageReport(first, last, by, units, _line({}, total), rows, lacking)


def _sum(rows: list[Row], key: Callable[[Row], Key], sums: defaultdict[Key, Use]) -> None:
    """Most rows have only a total, which is added here: a call for each would take as long again."""
    for row in rows:
        use = sums[key(row)]
        total = use.total
        for name, seconds in row[TOTAL].items():
            total[name] = total.get(name, 0) + seconds
        if row[PLACEHOLDERS] or row[PREEMPTED]:
            add(use, ({}, row[PLACEHOLDERS], row[PREEMPTED]))


def _line(of: dict[str, str], use: Use) -> UsageLine:
    parts = ({name: round(bill.hours(name, n), PLACES) for name, n in part.items()} for part in use)
    return UsageLine(of, *parts)


def most_used(usage: UsageReport, capacity: Mapping[str, float]) -> str:
    """The resource of which the largest part of the cluster was used. Of equals, a device."""

    def use(name: str) -> tuple[float, bool, float]:
        hours, offered = usage.total.used[name], bill.hours(name, capacity.get(name, 0))
        return round(hours / offered, 3) if offered else 0, is_extended(name), hours

    return max(usage.units, key=use, default="")
