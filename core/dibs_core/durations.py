"""Lengths of time, as people write them and as they read them."""

import re

SHOWN_UNITS = (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1))

_SECONDS = {
    name: seconds
    for seconds, names in (
        (1e-9, "ns"),
        (1e-6, "us µs"),
        (1e-3, "ms"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86_400, "d day days"),
        (7 * 86_400, "w week weeks"),
    )
    for name in names.split()
}
_NUMBER = r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)"
_PART = re.compile(rf"{_NUMBER} *([a-zµ]+)")

DURATION_PATTERN = rf"({_NUMBER} *({'|'.join(_SECONDS)}) *)+"


def parse_duration(text: str) -> float | None:
    """Seconds, from Go's spelling or a looser one: `1m30s`, `7d`, `1.5 hours`. None if it is neither."""
    if not re.fullmatch(DURATION_PATTERN, text.strip()):
        return None
    return sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text))


def span(seconds: float) -> str:
    """In the largest unit that it holds twice: `45 s`, `8.2 min`, `24 h`, `7 d`."""
    for unit, length in SHOWN_UNITS[:-1]:
        if seconds >= 2 * length:
            return f"{round(seconds / length, 1):,g} {unit}"
    return f"{max(0, seconds):.0f} s"
