"""How far later work may push back a head's start, so that no stream of it starves the head."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import floor, inf

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask
from dibs_core.model.choices import choices
from dibs_core.planning.earmarks.backfill import Earmark
from dibs_core.planning.earmarks.earliest import could_hold
from dibs_core.planning.earmarks.rough import emptiest
from dibs_core.planning.world import World
from dibs_core.records import Leeway
from dibs_core.resources import Tally

_NEAR = 3600.0
"""A head that is late, and so near its start, leaves no more gaps: little is lost by waiting that out."""
_ONE_START = 30.0
"""The pods of the head before it are started by their kubelets a moment after its own turn has come."""


def passed(world: World, held: Allocation, head: Ask, leeway: Leeway) -> bool:
    """Whether it went ahead of the head, and not by right. The pods' own times tell, after a restart too."""
    app, began = held.app, floor(leeway.since)
    if app is None or app.queue is None or held.since < began:
        return False
    pod = held.task.pod if held.task else app.first_pod
    earlier = (pod.created, app.arrival) < (head.since, head.app.arrival)
    if earlier and held.since < began + _ONE_START:
        return False
    return not world.backlog.heads.outranks(app, pod.priority, head)


def followed(mark: Earmark, ahead: Sequence[Earmark]) -> list[Earmark]:
    """The earlier heads that will use its nodes or its quota before it."""
    return [
        other
        for other in ahead
        if other.end <= mark.start
        and not (
            other.places.keys().isdisjoint(mark.places) and other.staying.keys().isdisjoint(mark.staying)
        )
    ]


def close_gaps(world: World, mark: Earmark, ahead: Sequence[Earmark]) -> None:
    """Keeps empty the gaps that work which passed the head has opened, beyond what its leeway allows."""
    head, leeway, now = mark.ask, mark.ask.app.leeway, world.now
    if leeway is None or leeway.provisional or mark.start <= leeway.expected:
        return
    world.meter.count(len(mark.awaited))
    near = mark.start <= now + _NEAR
    # What is let in now may overrun too, and is then expected to last as long again.
    allowed = leeway.expected if near else (now + leeway.until) / 2
    closes = max([allowed, *(other.end for other in followed(mark, ahead))])
    spares_punctual = not (near or leeway.long_over(now))
    for held in mark.awaited:
        if (spares_punctual and held.end > now) or not passed(world, held, head, leeway):
            closes = max(closes, world.ends.expected(held))
    mark.round_began = leeway.round_began(now)
    if closes < mark.start and not (mark.promised or mark.promisable):
        mark.closes = closes
        if not mark.rough and _drains_nodes(mark):
            mark.places |= _as_many_again(world, mark, ahead)


def _drains_nodes(mark: Earmark) -> bool:
    sizes = {held.shape.size for held in mark.awaited if held.node in mark.places}
    return any(not shape.size.fits(size) for shape, _ in mark.ask.counts for size in sizes)


def _as_many_again(world: World, mark: Earmark, ahead: Sequence[Earmark]) -> dict[Node, Tally]:
    """One slow pod spoils a whole node, and guesses do not tell which. The first nodes to drain will do."""
    head, taken = mark.ask, [*ahead, mark]
    choice = next((c for c in choices(world.nodes, head) if could_hold(world, head, c)), None)
    with world.meter.at_most(inf):
        places = emptiest(world, head, choice.counts(head), taken) if choice else {}
    return {node: room for node, room in places.items() if not any(node in other.places for other in taken)}


def in_force(marks: Sequence[Earmark], ask: Ask) -> Iterator[Earmark]:
    """For a pod of a running application, which may need it in order to end.

    A head that waits for that end does not hold the pod back for being late, nor does any head behind it.
    """
    awaited = False
    for mark in marks:
        awaited = awaited or mark.waits_for(ask)
        if ask.respects(mark.ask):
            yield replace(mark, closes=inf) if awaited and mark.closes < inf else mark
        elif ask.worker and mark.overdue and not awaited:
            yield mark
