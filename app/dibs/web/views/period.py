"""The days that a question about usage covers."""

from datetime import UTC, date, datetime, time, timedelta

from dibs_core.durations import parse_duration

_USUAL = timedelta(days=7)
_DAY = timedelta(days=1)


class BadQuestion(Exception):
    """The message is one line for people."""


def period(since: str, until: str, now: float) -> tuple[date, date]:
    """The first and the last of the UTC days that the time between the two touches.

    But `7d` is seven days, of which today is the last. So periods of an age follow one another.
    """
    present = datetime.fromtimestamp(now, UTC)
    end = min(present, _moment("until", until, present)) if until.strip() else present
    begin = _moment("since", since, present) if since.strip() else end - _USUAL
    if begin > end or (begin == end != present):
        raise BadQuestion("'since' must be before 'until'" if end < present else "'since' is in the future")
    last = max(begin, end - timedelta.resolution).date()
    age = parse_duration(since.strip().lower()) if since.strip() else _USUAL.total_seconds()
    whole_days = bool(age) and not timedelta(seconds=age or 0) % _DAY
    if whole_days and begin.time() != time():
        begin += _DAY
    return min(begin.date(), last), last


def months(today: date, count: int) -> list[tuple[date, date]]:
    """The first and the last day of this month so far, and of those before it."""
    found, last = [], today
    for _ in range(count):
        found.append((last.replace(day=1), last))
        last = last.replace(day=1) - _DAY
    return found


def _moment(name: str, text: str, present: datetime) -> datetime:
    text = text.strip().lower()
    age = parse_duration(text)
    try:
        if age is not None:
            moment = present - timedelta(seconds=age)
        elif len(text) == len("2026-12") and text[4] == "-":
            first = datetime.fromisoformat(f"{text}-01")
            moment = (first + 31 * _DAY).replace(day=1) if name == "until" else first
        elif len(text) <= len("2026-12-31"):
            moment = datetime.combine(date.fromisoformat(text), time(), UTC) + timedelta(name == "until")
        else:
            moment = datetime.fromisoformat(text.upper())
        moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadQuestion(
            f"{name!r} must be an age such as 7d or 12h, a date such as 2026-12-31, a month such as 2026-12, "
            f"or an RFC 3339 time, not {text[:40]!r}"
        ) from None
    return max(moment, datetime.fromtimestamp(0, UTC))
