"""Keeping a gang within one rack or zone, or as few as it can."""

from collections import Counter
from collections.abc import Sequence
from heapq import nlargest
from itertools import accumulate
from operator import itemgetter

from dibs_core.cluster.node import Node, by_label
from dibs_core.model.ask import Ask, Kind, Places
from dibs_core.placement.packing import pack, pack_some, repack
from dibs_core.placement.slices import pack_slices
from dibs_core.placement.trial import Trial

_SMALL = 64
_DOMAINS_TRIED = 8


def find_places(trial: Trial, ask: Ask, among: Sequence[Node] | None = None) -> Places | None:
    """Places for a whole ask, or None. The trial is left as it was."""
    # Counting first spares a large gang the making of all its needs.
    if ask.size > _SMALL and any(
        trial.nodes.fits.count(shape) < count for shape, count in trial.choice.counts(ask)
    ):
        return None
    places = _within_domains(trial, ask, among) if ask.topological else pack(trial, ask.needs, among)
    if places is None and ask.known_places and repack(trial, ask.known_places):
        return ask.known_places
    return places


def best_part(trial: Trial, ask: Ask, among: Sequence[Node] | None = None) -> Places:
    """Places for as many of its pods as fit at the first attempt, in the roomiest domains that it may use."""
    shapes = [shape for shape, _ in ask.counts]
    if among is None and not ask.topological:
        most = max(map(trial.nodes.fits.count, map(trial.confine, shapes))) if ask.size > _SMALL else ask.size
        return pack_some(trial, ask.some_needs(most)) if most else []
    domains = allowed_domains(ask, trial.usable(shapes) if among is None else among)
    rooms = [
        (max(sum(trial.copies(shape, node) for node in nodes) for shape in shapes), nodes)
        for nodes in domains
    ]
    roomiest = nlargest(_DOMAINS_TRIED, rooms, key=itemgetter(0))
    return max(
        (_pack_some(trial, ask, most, nodes) for most, nodes in roomiest if most),
        key=len,
        default=[],
    )


def _pack_some(trial: Trial, ask: Ask, most: int, nodes: Sequence[Node]) -> Places:
    if slicing := ask.app.gang and ask.app.gang.spec.slicing:
        # A part of a slice would fit where the whole does not.
        most += min(slicing.size, ask.size) - most % slicing.size
        return pack_slices(trial, ask, ask.some_needs(most), nodes, partial=True)
    return pack_some(trial, ask.some_needs(most), nodes)


def _pack(trial: Trial, ask: Ask, nodes: Sequence[Node]) -> Places | None:
    if ask.app.gang and ask.app.gang.spec.slicing:
        places = pack_slices(trial, ask, ask.needs, nodes, partial=False)
        return places if len(places) == ask.size else None
    return pack(trial, ask.needs, nodes)


def allowed_domains(ask: Ask, nodes: Sequence[Node]) -> list[list[Node]]:
    """The sets of nodes within one of which the ask must stay."""
    label = ask.app.gang.spec.topology if ask.app.gang else None
    if label is None:
        return [list(nodes)]
    taken = _taken(ask, label)
    return [domain for value, domain in by_label(nodes, label).items() if not taken or value in taken]


def _within_domains(trial: Trial, ask: Ask, among: Sequence[Node] | None) -> Places | None:
    assert ask.app.gang
    preferred = ask.app.gang.spec.preferred_topology
    nodes = trial.usable(shape for shape, _ in ask.counts) if among is None else among
    if among is None and (penalty := trial.rules.penalty(*ask.first[:2])):
        nodes = sorted(nodes, key=lambda node: penalty(node.spec) if node.spec else 0)
    trial.meter.spend(len(nodes) * (4 + 8 * len(preferred)))
    copies = {node: [trial.copies(shape, node) for shape, _ in ask.counts] for node in nodes}

    # Domains are measured by the members that have the least choice, not by a launcher that fits anywhere.
    scarce = min(
        range(len(ask.counts)), key=lambda at: sum(c[at] for c in copies.values()) / ask.counts[at][1]
    )

    def holds(domain: list[Node]) -> bool:
        return all(sum(copies[node][at] for node in domain) >= n for at, (_, n) in enumerate(ask.counts))

    beyond = max(ask.app.gang.wanted, len(ask.app.tasks)) - ask.size if ask.kind is Kind.GANG else 0
    wanted = ask.counts[scarce][1] + max(0, beyond)

    def tightness(domain: list[Node]) -> tuple[int, int, int]:
        """How many of its owner's pods would not fit here, how many narrowest domains they take, the room."""
        parts = by_label(domain, preferred[0]).values() if preferred else [domain]
        rooms = sorted((sum(copies[node][scarce] for node in part) for part in parts), reverse=True)
        return max(0, wanted - sum(rooms)), sum(total < wanted for total in accumulate(rooms)), sum(rooms)

    def in_fewest(domain: list[Node]) -> list[Node]:
        for label in preferred:
            room: Counter[str | None] = Counter()
            for node in domain:
                room[node.label(label)] += copies[node][scarce]
            room[None] = 0
            taken = _taken(ask, label)
            key = {value: (value not in taken, -amount, value or "") for value, amount in room.items()}
            domain = [n for _, _, n in sorted((key[n.label(label)], at, n) for at, n in enumerate(domain))]
        return domain

    allowed = allowed_domains(ask, nodes)
    choices = []
    for label in preferred:
        taken = _taken(ask, label)
        choices.append(
            [
                domain
                for wider in allowed
                for value, domain in by_label(wider, label).items()
                if not taken or value in taken
            ]
        )
    # A search for victims packs too, and may have given up here.
    give_ups = ask.attempts.packings_given_up + ask.attempts.searches_given_up
    for domains in (*choices, allowed):
        # After a search has given up, the next begins with the roomiest, or further on.
        ranked = sorted(filter(holds, domains), key=tightness, reverse=give_ups % 2 == 1)
        skipped = give_ups // 2 * _DOMAINS_TRIED % max(1, len(ranked))
        for domain in ranked[skipped:] + ranked[:skipped]:
            if places := _pack(trial, ask, in_fewest(domain)):
                return places
    return None


def _taken(ask: Ask, label: str) -> set[str]:
    """Where the gang already is. Later members and replacements follow it."""
    staying = ask.app.allocations.keys() - set(ask.replaces)
    nodes = {room.node for room in staying if room.slot}
    if not nodes and ask.kind is not Kind.GANG:
        # Its members have ended, and the pods beyond its minimum go on.
        nodes = {room.node for room in staying if not room.leaving}
    return {value for node in nodes if (value := node.label(label)) is not None}
