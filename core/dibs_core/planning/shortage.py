"""What an ask lacks on the nodes: how many of its pods fit, what refuses the rest, and who has the room."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice

from dibs_core.cluster.eligible import outside
from dibs_core.cluster.fits import Counts
from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation, Need
from dibs_core.model.ask import Ask, Places
from dibs_core.model.choices import Choice
from dibs_core.placement.topology import best_part
from dibs_core.placement.trial import Trial
from dibs_core.planning.earmarks.backfill import BackfillFilter, open_trial
from dibs_core.planning.earmarks.earliest import tallies
from dibs_core.planning.world import World
from dibs_core.records import Window
from dibs_core.resources import NOTHING, Resources, Tally
from dibs_core.words import listing

_STEPS = 100_000
_FILLED = "have room only for the pods that fit now"
_CAPPED = "have room, but its quota in their pool has none"
_FILLED_BY_RULE = "would, with the pods that fit now, {}"


@dataclass(frozen=True, slots=True)
class Shortage:
    fitting: int
    rest: Counts
    """The pods that do not fit."""
    refusals: tuple[tuple[str, int], ...]
    """Why each node takes no further pod, with the number of nodes, the commonest first."""
    short: Resources
    """How much more the pods that do not fit would need, on the nodes that come closest."""
    nodes: tuple[Node, ...]
    """The nodes that only lack room."""
    for_room: frozenset[str] = frozenset()
    """The refusals that are about room."""
    domain: str | None = None
    """Where the pods that fit are, for a gang that must stay within one."""
    looks_free: bool = False
    """Whether a node that a window closes to it has room for one of them, as autoscalers will see."""


def shortage(world: World, ask: Ask, choice: Choice) -> Shortage | None:
    """None if that takes too long to tell."""
    with open_trial(world, ask, choice) as trial:
        return trial.attempt(_STEPS + 20 * len(world.nodes.by_name), partial(_shortage, world, ask, trial))


def _shortage(world: World, ask: Ask, trial: Trial) -> Shortage:
    trial.step_out(ask)
    places = best_part(trial, ask)
    rest = Counter(dict(ask.counts)) - Counter(need.shape for need, _ in places)
    if not rest:
        return Shortage(len(places), (), (), NOTHING, ())
    need = _first_without_place(ask, places)
    stateful = ask.stateful or world.rules.filter(need.shape, need.traits) is not None
    for other, node in places if stateful else ():
        trial.place(other.shape, other.traits, node)
    refusals, gaps, too_small, closed = _refusals(world, ask, trial.choice, need, tallies(places), stateful)
    total = sum((shape.size * count for shape, count in rest.items()), NOTHING)
    kinds = Counter(gaps.values() or too_small)
    ranked = sorted(kinds, key=lambda gap: [gap.get(n, 0) for n in total])
    closest = list(islice((gap for gap in ranked for _ in range(kinds[gap])), rest.total()))
    lacking = {name for gap in set(closest) for name in gap}
    short = Tally({name: total[name] - need.shape.size[name] * len(closest) for name in lacking})
    for gap, count in Counter(closest).items():
        short.add(gap * count)
    label = ask.app.gang.spec.topology if ask.app.gang else None
    inside = [*(node for _, node in places), *(a.node for a in ask.app.allocations if a.slot)]
    elsewhere = [_CAPPED, *closed, *map(outside, trial.choice.pools.values())]
    return Shortage(
        len(places),
        tuple(rest.items()),
        tuple(refusals.most_common()),
        Resources({name: max(0, amount) for name, amount in short.items()}),
        tuple(gaps),
        frozenset(
            [
                _FILLED,
                *elsewhere,
                *map(_lack, kinds if gaps else ()),
                *(_lack(gap, True) for gap in set(too_small)),
            ]
        ),
        inside[0].label(label) if label and inside else None,
        any(closed.values()),
    )


def _first_without_place(ask: Ask, places: Places) -> Need:
    """No other of its batch will do: one that has a place would find its own volumes there."""
    placed = Counter(need.slot for need, _ in places)
    for need in ask.some_needs(len(places) + 1):
        if not placed[need.slot]:
            break
        placed[need.slot] -= 1
    return need


def holders(allocations: list[Allocation], short: Resources) -> list[tuple[str, Resources]]:
    """Who has how much of what is short, the largest first."""
    amounts: defaultdict[str, Tally] = defaultdict(Tally)
    named, wanted = cache(str), set(short)
    for allocation in allocations:
        name = named(allocation.app or allocation.task or "")
        for resource, amount in (*allocation.charge.pairs, *(share[1:] for share in allocation.shares)):
            if resource in wanted:
                amounts[name][resource] = amounts[name].get(resource, 0) + amount
    ranked = sorted(amounts.items(), key=lambda pair: [-pair[1].get(resource, 0) for resource in short])
    return [(name, Resources(held)) for name, held in ranked]


def _closed(window: Window, now: float) -> str:
    if window.queue:
        return f"are reserved for {window.queue}" + " while it would still run" * (now < window.start)
    return "begin maintenance while it would still run" if now < window.start else "are under maintenance"


def _lack(gap: Resources, empty: bool = False) -> str:
    return f"lack {listing(list(gap))}" + " even when empty" * empty


def _too_small(size: Resources, offered: Resources) -> tuple[Resources, str]:
    gap = size.beyond(offered)
    return gap, _lack(gap, empty=True)


def _refusals(
    world: World, ask: Ask, choice: Choice, need: Need, taken: dict[Node, Tally], placed: bool
) -> tuple[Counter[str], dict[Node, Resources], list[Resources], dict[str, bool]]:
    node_filter = world.rules.filter(need.shape, need.traits)
    label = ask.app.gang.spec.topology if ask.app.gang else None
    size = need.shape.size
    refusals: Counter[str] = Counter()
    gaps: dict[Node, Resources] = {}
    too_small: list[Resources] = []
    closed: dict[str, bool] = {}
    small = cache(partial(_too_small, size))
    known: dict[tuple[int, ...], tuple[Resources, str]] = {}
    selector = world.nodes.eligible.near_volumes(need.shape, need.traits).selector
    suited, backfill = world.nodes.eligible.nodes(selector), BackfillFilter(world, ask, ())
    world.meter.steps += 4 * len(suited)
    for node in suited:
        refusal = f"lack the label {label}" if label and node.label(label) is None else None
        if refusal is None and node.spec and not size.fits(node.spec.allocatable):
            gap, refusal = small(node.spec.allocatable)
            too_small.append(gap)
        if refusal is None and (pool := choice.pools.get(need.shape, node.pool)) != node.pool:
            refusal = outside(pool)
        if refusal is None and (window := backfill.window_at(node)):
            refusal = _closed(window, world.now)
            closed[refusal] = closed.get(refusal, False) or size.fits(node.free)
        free = node.free
        if node in taken and not placed:
            free = Tally({name: amount - taken[node].get(name, 0) for name, amount in free.items()})
        if refusal is None and not size.fits(free):
            room = tuple([n if (n := free.get(name, 0)) < amount else amount for name, amount in size.pairs])
            if room not in known:
                gap = size.beyond({name: max(0, n) for name, n in zip(size, room, strict=True)})
                known[room] = (gap, _lack(gap))
            gaps[node], refusal = known[room][0], _FILLED if node in taken else known[room][1]
        if refusal is None and node_filter and node.spec:
            refusal = node_filter(node.spec)
            if refusal and node in taken:
                refusal = _FILLED_BY_RULE.format(refusal.removeprefix("would "))
        if refusal is None and choice.spans and node.pool:
            refusal = _CAPPED
        refusals[
            refusal or (f"are in another {label}" if label else "have room only in another packing")
        ] += 1
    return refusals + world.nodes.eligible.refused(selector), gaps, too_small, closed
