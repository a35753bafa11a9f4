"""The values of a scenario, each with an error that names its line."""

import re
from collections.abc import Iterator

from dibs.simulate.workload import LATEST
from dibs_core.durations import parse_duration
from dibs_core.records import Window
from dibs_core.resources import quantity
from dibs_shim.objects.maintenance import full_path
from dibs_shim.queuefile.amounts import read_amounts
from dibs_shim.queuefile.source import Spot, quoted, suggestion

_LONGEST_TEXT = 253
_WHOLE = re.compile(r"[-+]?(?:[0-9]{1,18}|[0-9]{1,3}(?:[,_][0-9]{3}){1,5})(?:\.0)?")


def entries(spot: Spot, key: str) -> Iterator[Spot]:
    if not isinstance(spot.value, list):
        raise spot.error(f"{key!r} must be a list, with a - before each item")
    return (spot.at(index) for index in range(len(spot.value)))


def check_keys(spot: Spot, noun: str, names: str, required: int) -> None:
    """The required keys come first in `names`."""
    keys = names.split()
    if not isinstance(spot.value, dict):
        raise spot.error(f"{noun} must be a mapping, with keys such as {keys[0]!r} and {keys[1]!r}")
    for key in spot.value:
        if key not in keys:
            hint = suggestion(key, keys) or f"; the keys are {', '.join(keys)}"
            raise spot.at(key).error(f"unknown key {quoted(key)} in {noun}{hint}")
    for key in keys[:required]:
        if spot.value.get(key) in (None, ""):
            raise spot.at(key).error(f"{noun} needs {key!r}")


def text_at(entry: Spot, key: str | int) -> str:
    spot, subject = entry.at(key), repr(key) if isinstance(key, str) else "an item"
    if not isinstance(spot.value, str | None):
        raise spot.error(f"{subject} must be a single value")
    if len(spot.value or "") > _LONGEST_TEXT:
        raise spot.error(f"{subject} is longer than the limit of {_LONGEST_TEXT} characters")
    if spot.value and spot.value.isspace():
        raise spot.error(f"{subject} is blank")
    return (spot.value or "").strip()


def whole_at(entry: Spot, key: str, default: int, least: int) -> int:
    if not (text := text_at(entry, key)):
        return default
    if not _WHOLE.fullmatch(text):
        raise entry.at(key).error(f"{key!r} must be a whole number, not {quoted(text)}")
    number = int(text.removesuffix(".0").replace(",", ""))
    if number < least:
        raise entry.at(key).error(f"{key!r} must be at least {least}")
    return number


def truth_at(entry: Spot, key: str, default: bool) -> bool:
    text = text_at(entry, key)
    if text.lower() not in ("", "true", "false"):
        raise entry.at(key).error(f"{key!r} must be true or false, not {quoted(text)}")
    return text.lower() == "true" if text else default


def time_at(entry: Spot, key: str, positive: bool = False) -> float | None:
    text = text_at(entry, key)
    return _seconds(entry, key, text, positive) if text else None


def window_at(entry: Spot, key: str) -> Window | None:
    return _window(entry, key, text) if (text := text_at(entry, key)) else None


def reservations_at(entry: Spot, key: str, maintenance: Window | None) -> tuple[Window, ...]:
    found: list[Window] = []
    for text in filter(str.strip, text_at(entry, key).split(",")):
        times, _, queue = text.strip().rpartition(" ")
        if not times or "/" in queue:
            raise entry.at(key).error(
                f"{key!r} must be START/END QUEUE, such as 2h/6h root.ml, not {quoted(text)}"
            )
        window = _window(entry, key, times)._replace(queue=full_path(queue))
        if any(other and other.overlaps(window) for other in (maintenance, *found)):
            raise entry.at(key).error(f"{quoted(text.strip())} overlaps another window of these nodes")
        found.append(window)
    return tuple(found)


def _window(entry: Spot, key: str, text: str) -> Window:
    parts = [part.strip() for part in text.split("/")]
    if len(parts) != 2 or not all(parts):
        raise entry.at(key).error(f"{key!r} must be START/END, such as 2h/6h, not {quoted(text)}")
    start, end = (_seconds(entry, key, part) for part in parts)
    if end <= start:
        raise entry.at(key).error(f"{key!r} must end after it starts, which {quoted(text)} does not")
    return Window(start, end)


def _seconds(entry: Spot, key: str, text: str, positive: bool = False) -> float:
    spelt = f"{text}s" if text.replace(".", "").isdecimal() else text.lower()
    seconds = parse_duration(spelt)
    if seconds is None:
        raise entry.at(key).error(f"{key!r} must be a time such as 90s, 5m, 1h30m or 2d, not {quoted(text)}")
    if seconds > LATEST:
        raise entry.at(key).error(f"{key!r} is beyond the limit of {LATEST:,} s")
    if positive and not seconds:
        raise entry.at(key).error(f"{key!r} must be more than zero")
    return seconds


def resources_of(entry: Spot, shares: bool) -> dict[str, int]:
    """With `shares`, a fraction of one device will do."""
    spot = entry.at("resources")
    if not isinstance(spot.value, dict):
        raise spot.error("'resources' must be a mapping such as {cpu: 4, memory: 8Gi}")
    amounts = read_amounts({name: text_at(spot, name) for name in spot.value}, spot)
    for name, amount in amounts.items():
        if amount % 1 and not (shares and amount < 1):
            rule = (
                "a pod asks for whole devices or for a share of one" if shares else "a node has whole devices"
            )
            raise spot.at(name).error(f"{rule}, not {quantity(name, amount)} of {quoted(name)}")
    return amounts
