"""Preempting for a PodGroup's `minResources`, which covers pods that do not exist yet."""

from collections.abc import Iterator
from copy import copy

from dibs_core.model.application import Batch, Need
from dibs_core.model.ask import Ask
from dibs_core.planning.world import World
from dibs_core.records import Shape
from dibs_core.resources import NOTHING, Resources

_MOST_PIECES = 256


def padded(world: World, ask: Ask) -> Ask:
    """Where the total is not free, a stand-in that also needs places for the rest of it.

    The nomination then keeps those too, or the victims' replacements would take them again.
    """
    if not ask.min_resources or ask.min_resources.fits(world.nodes.summed_free()):
        return ask
    stand_in = copy(ask)
    stand_in.set_needs(ask.kind, [*ask.batches, *_padding(ask)], ask.replaces, ask.room_coming)
    return stand_in


def _padding(ask: Ask) -> Iterator[Batch]:
    """Only a sum is asked for, so each resource comes in pieces of its own, as a rule of a member's size."""
    like = ask.first
    assert like.group
    own = sum((need.shape.size * size for need, size, _ in ask.batches), NOTHING)
    for name, amount in ask.min_resources.beyond(own).pairs:
        piece = max(like.shape.size.get(name, 0), -(-amount // _MOST_PIECES))
        count, rest = divmod(amount, piece)
        for size, number in ((piece, count), (rest, 1)):
            if size and number:
                shape = Shape.of(Resources({name: size}), like.shape.selector)
                yield Batch(Need(shape, like.group.spec.traits), number)
