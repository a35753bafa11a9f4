"""An earmark by counting alone, for a head whose real one is too costly to work out now.

It errs on the head's side. It stays on the same nodes from one time to the next, so they do drain.
"""

from collections.abc import Sequence
from itertools import takewhile
from operator import itemgetter

from dibs_core.cluster.fits import Counts
from dibs_core.cluster.node import Node
from dibs_core.ledger.ends import Entry
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask
from dibs_core.model.choices import choices
from dibs_core.placement.topology import allowed_domains
from dibs_core.planning.earmarks.backfill import Earmark
from dibs_core.planning.earmarks.earliest import closing, could_hold
from dibs_core.planning.world import World
from dibs_core.resources import NOTHING, Resources, Tally

_MOST_ENDS = 25_000
"""With more pods than that on its nodes, it starts at no known time, and nothing may backfill there."""


def rough_earmark(world: World, ask: Ask, ahead: Sequence[Earmark], for_room: bool) -> Earmark:
    places, options = {}, choices(world.nodes, ask)
    same = next(
        (c for c in options if for_room and ask.earmarked and _still_do(world, ask, c.counts(ask))), None
    )
    choice = same or next((c for c in options[:-1] if could_hold(world, ask, c)), options[-1])
    if for_room:
        places = ask.earmarked if same else emptiest(world, ask, choice.counts(ask), ahead)
    awaited = _in_the_way(world, places)
    start = world.ends.expected(awaited[-1]) if awaited else world.now
    for window in sorted(closing(world, ask, places)):
        start = window.end if window.bars(start, world.ends.duration(ask)) else start
    if ask.promise is not None and places is ask.earmarked:
        start = max(world.now, ask.promise)
    staying = {account: Tally(account.used) for account in ask.limited}
    end = start + max(1, world.ends.duration(ask))
    return Earmark(ask, start, end, places, staying, awaited=awaited, charge=choice.charge(ask), rough=True)


def _still_do(world: World, ask: Ask, counts: Counts) -> bool:
    world.meter.steps += 3 * len(ask.earmarked)
    return all(
        any(world.nodes.refusal(shape, node) is None for shape, _ in counts)
        and all(amount <= node.free_after_finite.get(name, 0) for name, amount in room.items())
        for node, room in ask.earmarked.items()
    )


def emptiest(world: World, ask: Ask, counts: Counts, ahead: Sequence[Earmark]) -> dict[Node, Tally]:
    shapes = [shape for shape, _ in counts]
    suited = list({node: None for shape in shapes for node in world.nodes.eligible.nodes(shape.selector)})
    taken = {node for mark in ahead for node in mark.places}
    size, once = shapes[0].size, ask.exclusion is not None
    suited.sort(key=lambda n: (n in taken, -min(n.free.get(name, 0) / amount for name, amount in size.pairs)))
    world.meter.steps += 4 * len(suited)

    if ask.exclusion and (label := ask.exclusion[0]):
        suited = list({node.label(label) or node: node for node in reversed(suited)}.values())

    def fill(nodes: list[Node]) -> tuple[int, dict[Node, Tally]]:
        places: dict[Node, Tally] = {}
        lacking = 0
        for shape, count in counts:
            for node in takewhile(lambda _: count, nodes):  # noqa: B023
                here = places.get(node, NOTHING)
                room = {name: n - here.get(name, 0) for name, n in node.free_after_finite.items()}
                copies = shape.size.copies(room, 1 if once else count)
                if copies and world.nodes.refusal(shape, node) is None:
                    places.setdefault(node, Tally()).add(shape.size * copies)
                    count -= copies
            lacking += count
        return lacking, places

    return min(map(fill, allowed_domains(ask, suited)), key=itemgetter(0), default=(0, {}))[1]


def _in_the_way(world: World, places: dict[Node, Tally]) -> list[Allocation]:
    """The last to leave comes last."""
    leaving, pods = list[Entry](), sum(node.allocations for node in places)
    if pods > _MOST_ENDS:
        return []
    world.meter.steps += 2 * pods
    for node, wanted in places.items():
        room, size = Tally(node.free), Resources(wanted)
        if not size.fits(room):
            for entry in world.ends.in_order(world.ledger.on_node(node)):
                room.add(entry[2].shape.size)
                leaving.append(entry)
                if size.fits(room):
                    break
    return [held for _, _, held in sorted(leaving)]
