"""The small pieces of English that explanations are made of."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from math import ceil

from dibs_core.cluster.fits import Counts
from dibs_core.devices import only_devices
from dibs_core.model.ask import Ask, Kind
from dibs_core.resources import NOTHING, Resources
from dibs_core.words import listing

_DAY = 86_400
_LAST_TIME = 32_503_680_000
"""The year 3000. Deadlines can lie beyond any date that can be written."""
_SINGULAR = {
    "are": "is",
    "have": "has",
    "do": "does",
    "would": "would",
    "would,": "would,",
    "cannot": "cannot",
    "already": "already",
}


def clock(time: float, now: float) -> str:
    """Rounded up to the minute, so that "by then" stays true."""
    moment = datetime.fromtimestamp(min(_LAST_TIME, ceil(time / 60) * 60), UTC)
    return moment.strftime("%H:%M UTC" if time - now < _DAY / 2 else "%Y-%m-%d %H:%M UTC")


def second(time: float, now: float) -> str:
    moment = datetime.fromtimestamp(min(_LAST_TIME, ceil(time)), UTC)
    return moment.strftime("%H:%M:%S UTC") if time - now < _DAY / 2 else clock(time, now)


def demand(ask: Ask) -> str:
    """As in "Gang train needs 8 x (cpu 4)"."""
    if ask.kind is Kind.ADDITION or (ask.kind.whole and ask.app.gang and ask.app.gang.mending):
        return f"Gang {ask.app.name} needs a further {pods(ask.counts)}{_claimed(ask)}"
    if ask.kind.whole:
        floor = f", and a minResources of {ask.min_resources}" if ask.min_resources else ""
        return f"Gang {ask.app.name} needs {pods(ask.counts)}{_claimed(ask)}{floor}"
    if slot := ask.first.slot:
        return f"This member of gang {ask.app.name} (group {slot.group.spec.name}) needs {ask.total}"
    return f"The pod needs {ask.total}"


def _claimed(ask: Ask) -> str:
    """What its claims come to that no pod's size shows."""
    sizes = sum((shape.size * count for shape, count in ask.counts), NOTHING)
    rest = only_devices(ask.total.beyond(sizes)) if ask.shares else NOTHING
    return f", with claims for {rest}" if rest else ""


def pods(counts: Counts) -> str:
    """As in "1 x (cpu 1) and 8 x (cpu 4)"."""
    sizes: Counter[Resources] = Counter()
    for shape, count in counts:
        sizes[shape.size] += count
    return listing([f"{count} x ({size})" for size, count in sizes.items()])


def refusals(counts: Sequence[tuple[str, int]], which: str = "") -> str:
    """As in "Of 12 nodes, 8 lack cpu and 4 are cordoned"."""
    total = sum(count for _, count in counts)
    parts = [f"{count} {_of_one(phrase) if count == 1 else phrase}" for phrase, count in counts]
    text = "; ".join(parts[:6]) if any(" and " in part for part in parts) else listing(parts, 6)
    return f"Of {total} node{'s' * (total != 1)}{which}, {text}."


def _of_one(phrase: str) -> str:
    verb, _, rest = phrase.partition(" ")
    return f"{_SINGULAR.get(verb, verb + ('es' if verb.endswith(('s', 'ch', 'sh')) else 's'))} {rest}".strip()


def slices(ask: Ask) -> str:
    slicing = ask.app.gang.spec.slicing if ask.app.gang else None
    if slicing is None:
        return ""
    where = f"a {slicing.label} of its own" if slicing.apart else f"one {slicing.label}"
    return f", with each slice of {slicing.size} in {where}"
