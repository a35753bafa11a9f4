"""Finding places for several pods at once.

Bin packing is hard in general. The sort policy goes first, then tighter orders, and small gangs get a
search, so that they start even where only one packing fits.
"""

from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heapreplace
from itertools import islice

from dibs_core.cluster.node import Node
from dibs_core.model.application import Need
from dibs_core.model.ask import Places
from dibs_core.placement.count import FitCount
from dibs_core.placement.trial import Trial
from dibs_core.records import Exclusion, Shape
from dibs_core.resources import Tally

_SEARCH_MEMBERS = 64
_SEARCH_STEPS = 30_000
_SCORED = 20_000
"""How many nodes are compared by preference for all members together. Each member gets a few at least."""
_FEW = 8
_SCANNED = 30_000
"""After so many steps more than its members need, a run goes round the nodes instead of seeking the best."""
_LARGE = 500
"""Members, whose placing alone takes as many steps."""


_Run = list[Need]
_Filler = Callable[[_Run], Iterator[Node]]


def pack(trial: Trial, needs: Sequence[Need], among: Sequence[Node] | None = None) -> Places | None:
    """A place for every need, or None. Given `among`, it uses only those nodes, the first ones first."""
    if len(needs) == 1:
        node = trial.choose(needs[0].shape, needs[0].traits, among)
        return [(needs[0], node)] if node else None
    runs = _hardest_first(trial, needs, among)
    if len(places := _first_attempt(trial, runs, among, partial=False)) == len(needs):
        return places
    if len(runs) == 1 and not trial.refused_by_rule:
        return None
    nodes = _open(trial, needs, trial.usable(run[0].shape for run in runs) if among is None else among)
    if not _enough(trial, runs, nodes):
        return None
    for filler in (_by_room(trial, runs, nodes, 1), _evenly(trial, nodes), _by_room(trial, runs, nodes, -1)):
        if len(places := _fill(trial, runs, filler)) == len(needs):
            return places
    return _search(trial, runs, nodes) if len(needs) <= _SEARCH_MEMBERS else None


def pack_some(trial: Trial, needs: Sequence[Need], among: Sequence[Node] | None = None) -> Places:
    """Places for as many as fit at the first attempt."""
    return _first_attempt(trial, _hardest_first(trial, needs, among), among, partial=True)


def repack(trial: Trial, places: Places) -> bool:
    """Whether places that were found earlier will do."""
    mark, fits = trial.mark(), True
    for need, node in places:
        if not (fits := trial.accepts(need.shape, trial.rules.filter(need.shape, need.traits), node)):
            break
        trial.place(need.shape, need.traits, node)
    trial.rollback(mark)
    return fits


def _open(trial: Trial, needs: Sequence[Need], nodes: Sequence[Node]) -> Sequence[Node]:
    """Without those that the rules are known to close to all the needs."""
    closed = {id(names): names for names in (trial.rules.closed_to(need.traits) for need in needs)}
    if not all(closed.values()):
        return nodes
    return [node for node in nodes if not all(node.name in names for names in closed.values())]


def _hardest_first(trial: Trial, needs: Sequence[Need], among: Sequence[Node] | None) -> list[_Run]:
    runs: dict[tuple[Shape, object], _Run] = {}
    trial.meter.spend(len(needs))
    for need in needs:
        group = need.slot.group if need.slot and need.traits.stateful else None
        runs.setdefault((need.shape, group), []).append(need)

    def ease(run: _Run) -> tuple[int, float]:
        shape, plenty = run[0].shape, 2 * len(needs)
        nodes = trial.nodes.fits.fitting(trial.confine(shape)) if among is None else among
        options = (trial.copies(shape, node) for node in nodes)
        size = max(amount / max(1, trial.nodes.capacity.get(name, 0)) for name, amount in shape.size.pairs)
        return min(plenty, sum(islice(filter(None, options), plenty))), -size

    return sorted(runs.values(), key=ease) if len(runs) > 1 else list(runs.values())


def _fill(trial: Trial, runs: list[_Run], filler: _Filler, partial: bool = False) -> Places:
    mark = trial.mark()
    places: Places = []
    while runs:
        before, stuck = len(places), []
        for run in runs:
            done = 0
            for need, node in zip(run, filler(run), strict=False):
                trial.place(need.shape, need.traits, node)
                places.append((need, node))
                done += 1
            if done < len(run):
                stuck.append(run[done:])
                if not (partial or trial.refused_by_rule):
                    break
        # A member with affinity to another fits only once that one has its place.
        runs = stuck if trial.refused_by_rule and len(places) > before and len(runs) > 1 else []
    trial.rollback(mark)
    return places


def _first_attempt(trial: Trial, runs: list[_Run], among: Sequence[Node] | None, partial: bool) -> Places:
    def by_policy(run: _Run) -> Iterator[Node]:
        began, most = trial.meter.steps, max(_FEW, _SCORED // sum(map(len, runs)))
        spare = _SCANNED if len(run) < _LARGE else _SCANNED // 4
        for at, need in enumerate(run):
            over = trial.meter.steps - began - spare - 80 * at
            if over > 3 * _SCORED or (over > 0 and not trial.rules.penalty(need.shape, need.traits)):
                yield from _next_fit(trial, run[at:], trial.usable([need.shape]))
                return
            if (node := trial.choose(need.shape, need.traits, _near_volumes(trial, need), most)) is None:
                return
            yield node

    if len(runs) == 1 and _only_room_counts(trial, runs[0], tiered=among is None):
        shape = runs[0][0].shape
        if among is None:
            tiers = trial.nodes.tiers(trial.confine(shape))
            nodes = (node for _, tier in tiers for node in trial.nodes.in_turn(tier, trial.copies))
        else:
            nodes = (node for node in among for _ in range(trial.copies(shape, node)))
        return list(zip(runs[0], nodes, strict=False))
    return _fill(
        trial, runs, by_policy if among is None else lambda run: _next_fit(trial, run, among), partial
    )


def _near_volumes(trial: Trial, need: Need) -> list[Node] | None:
    """The nodes with room that reach a member's volumes, best first. None unless few nodes do."""
    shape = trial.confine(need.shape)
    near = trial.nodes.eligible.near_volumes(shape, need.traits)
    if near is shape:
        return None
    trial.refused_by_rule = True
    return list(trial.nodes.in_turn(near))


def _only_room_counts(trial: Trial, run: _Run, tiered: bool) -> bool:
    """Then the members' places follow from counting, and nothing need be placed to find them."""
    shape, rules = run[0].shape, trial.rules
    static = rules.static_penalty(shape.selector)
    trial.meter.spend(len(run))
    return not trial.affords and not any(
        traits.stateful
        or rules.filter(shape, traits)
        or (tiered and rules.penalty(shape, traits) is not static)
        for traits in dict.fromkeys(need.traits for need in run)
    )


def _by_room(trial: Trial, runs: list[_Run], nodes: Sequence[Node], sign: int) -> _Filler:
    """Nodes that others cannot use first. Then the tightest, or for pods that stay together the roomiest."""
    shapes = [trial.confine(run[0].shape) for run in runs]
    rivals = {node: sum(trial.nodes.refusal(shape, node) is None for shape in shapes) for node in nodes}

    def filler(run: _Run) -> Iterator[Node]:
        return _next_fit(
            trial,
            run,
            sorted(nodes, key=lambda n: (rivals[n], sign * _room(run[0].shape, n))),
        )

    return filler


def _evenly(trial: Trial, nodes: Sequence[Node]) -> _Filler:
    """Each to the node with the most room left, for gangs that need the same mix on every node."""

    def filler(run: _Run) -> Iterator[Node]:
        shape = run[0].shape
        roomiest = sorted((-_room(shape, node), at) for at, node in enumerate(nodes))
        for need in run:
            node_filter = trial.rules.filter(shape, need.traits)
            while roomiest and not trial.accepts(shape, node_filter, nodes[roomiest[0][1]]):
                heappop(roomiest)
            if not roomiest:
                return
            room, at = roomiest[0]
            heapreplace(roomiest, (room + 1, at))
            yield nodes[at]

    return filler


def _room(shape: Shape, node: Node) -> float:
    return min(node.free.get(name, 0) / amount for name, amount in shape.size.pairs)


def _next_fit(trial: Trial, run: _Run, nodes: Sequence[Node]) -> Iterator[Node]:
    at = 0
    for need in run:
        node_filter = trial.rules.filter(need.shape, need.traits)
        for _ in nodes:
            if trial.accepts(need.shape, node_filter, nodes[at]):
                yield nodes[at]
                break
            at = (at + 1) % len(nodes)
        else:
            return


def _enough(trial: Trial, runs: list[_Run], nodes: Sequence[Node]) -> bool:
    """Rules out by counting what no packing can do."""
    wanted = Tally()
    for run in runs:
        count = FitCount(trial, ((run[0].shape, len(run)),), _exclusion(run))
        count.count(nodes)
        if not count.enough:
            return False
        wanted.add(run[0].shape.size * len(run))
    return all(sum(max(0, node.free.get(name, 0)) for node in nodes) >= wanted[name] for name in wanted)


def _exclusion(run: _Run) -> Exclusion | None:
    found = {need.traits.exclusion for need in run}
    return found.pop() if len(found) == 1 else None


def _search(trial: Trial, runs: list[_Run], nodes: Sequence[Node]) -> Places | None:
    needs = [need for run in runs for need in run]
    plain = not trial.refused_by_rule and not any(need.traits.stateful for need in needs)
    places: Places = []
    left = _SEARCH_STEPS

    def descend(first: int) -> bool:
        nonlocal left
        if len(places) == len(needs):
            return True
        need = needs[len(places)]
        trial.meter.spend(15)
        node_filter = trial.rules.filter(need.shape, need.traits)
        following = needs[len(places) + 1 : len(places) + 2]
        # Like members are interchangeable, and so are like nodes: each is tried in one order only.
        same = (
            bool(following) and following[0].shape is need.shape and (plain or following[0][:2] == need[:2])
        )
        tried = set()
        for at in range(first, len(nodes)):
            node = nodes[at]
            if (left := left - 1) < 0:
                break
            if not trial.accepts(need.shape, node_filter, node):
                continue
            if plain:
                copies = (trial.copies(run[0].shape, node) for run in runs)
                kind = (node.pool, *sorted(node.free.items()), *copies)
                if kind in tried:
                    continue
                tried.add(kind)
            mark = trial.mark()
            trial.place(need.shape, need.traits, node)
            places.append((need, node))
            left -= 3 if plain else 20
            found = descend(at if same else 0)
            trial.rollback(mark)
            if found:
                return True
            places.pop()
        return False

    return places if descend(0) else None
