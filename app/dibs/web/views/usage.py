"""Who has used what, summed from the accounts in the units of a bill."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date, timedelta

from dibs.web.pace import Steps
from dibs.web.views.amounts import in_order
from dibs.web.views.period import BadQuestion
from dibs.web.views.records import UsageLine, UsageReport
from dibs.web.views.usage_csv import PLACES
from dibs_core.history.usage import Payer, Sheet, add, new_use
from dibs_core.records import Use
from dibs_core.report import bill
from dibs_core.resources import is_extended
from dibs_shim.accounts.accounts import Accounts

MOST_ROWS = 50_000

_KEYS = (*Payer._fields, "day")
_EPOCH = date(1970, 1, 1)


def keys(asked: Iterable[str]) -> list[str]:
    found = list(dict.fromkeys(",".join(asked).lower().replace(",", " ").split()))
    if unknown := [key for key in found if key not in _KEYS]:
        raise BadQuestion(f"'by' takes {', '.join(_KEYS)}, not {unknown[0][:40]!r}")
    return found or ["queue"]


def sheets(accounts: Accounts, first: date, last: date) -> Iterator[tuple[date, Sheet]]:
    for number, sheet in accounts.days((first - _EPOCH).days, (last - _EPOCH).days):
        yield _EPOCH + timedelta(number), sheet


def report(accounts: Accounts, first: date, last: date, by: list[str]) -> Steps[UsageReport]:
    """Rows are in the order of their keys."""
    sums: defaultdict[tuple[str, ...], Use] = defaultdict(new_use)
    places = [_KEYS.index(key) for key in by]
    for day, sheet in sheets(accounts, first, last):
        text = str(day)
        for payer, use in sheet.items():
            add(sums[tuple(map((*payer, text).__getitem__, places))], use)
            yield
        if len(sums) > MOST_ROWS:
            raise BadQuestion(
                f"the answer has more rows than the limit of {MOST_ROWS:,}; ask for fewer days or keys"
            )
    total, rows = new_use(), []
    for key in sorted(sums):
        add(total, sums[key])
        rows.append(_line(dict(zip(by, key, strict=True)), sums.pop(key)))
        yield
    units = {name: bill.unit(name) for name in in_order(total.total)}
    return UsageReport(first, last, by, units, _line({}, total), rows)


def _line(of: dict[str, str], use: Use) -> UsageLine:
    parts = ({name: round(bill.hours(name, n), PLACES) for name, n in part.items()} for part in use)
    return UsageLine(of, *parts)


def dearest(usage: UsageReport) -> str:
    """The resource that people would ask about first."""
    return next(filter(is_extended, usage.units), next(iter(usage.units), ""))
