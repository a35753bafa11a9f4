"""The ways of choosing victims. Each takes some, and yields whenever the ask may have come to fit."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator
from functools import partial
from itertools import count, islice
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation, Application, Task
from dibs_core.placement.topology import allowed_domains
from dibs_core.planning.earmarks.departures import Departures
from dibs_core.planning.preemption.cheapest import Offers
from dibs_core.planning.preemption.goal import Goal
from dibs_core.planning.preemption.selection import NODES_PER_SEARCH, Selection
from dibs_core.planning.preemption.victims import Victim
from dibs_core.queues.quota import Account

_DOMAINS_COMPARED = 12
_PLACES_PER_MEMBER = 2
"""Where only packings tell how many places lack, about so many may be made before the one that succeeds."""


class Way(NamedTuple):
    follow: Callable[[Selection], Iterator[None]]
    refines: bool = False
    """It is tried for a cheaper plan, too, once there is one."""
    local: bool = False
    """It gets somewhere without a look at all the victims."""
    thorough: bool = True
    """If it gives up, there may be a plan that no other way finds."""
    barred: frozenset[Task | Application] = frozenset()
    """The victims that it must do without."""


def ways(goal: Goal) -> Iterator[Way]:
    gang = goal.ask.app.gang
    topology = gang.spec.topology if gang else None
    domains = _roomiest_domains(goal) if topology else [None]
    for domain in domains:
        yield Way(partial(_cheapest_first, domain), refines=True, local=True, thorough=False)
    yield Way(_in_order, refines=True)
    yield Way(_node_by_node, local=True)
    # Single pods can use up what a queue may give, where one gang alone would have done.
    yield Way(partial(_some_first, lambda victim: victim.task is None))
    if goal.ruled():
        # The same goes for the pods that a rule keeps it from. Those that a rule draws it to must stay.
        yield Way(partial(_some_first, partial(_interacts, goal)))
        yield Way(partial(_some_first, lambda victim: not _interacts(goal, victim)))
    if topology:
        yield Way(partial(_domain_by_domain, topology), local=True)


def _roomiest_domains(goal: Goal) -> list[Collection[Node] | None]:
    suited = sorted(goal.suited(), key=lambda node: node.arrival)
    shape = goal.ask.batches[-1].sample.shape
    domains = [d for d in allowed_domains(goal.ask, suited) if _could_hold(goal, d)]
    goal.world.meter.count(3 * len(suited))
    domains.sort(key=lambda nodes: -sum(shape.size.copies(node.free) for node in nodes))
    return [dict.fromkeys(nodes) for nodes in domains[:_DOMAINS_COMPARED]]


def _could_hold(goal: Goal, nodes: list[Node]) -> bool:
    rooms = [node.spec.allocatable for node in nodes if node.spec]
    return all(sum(map(shape.size.copies, rooms)) >= count for shape, count in goal.ask.counts)


def _cheapest_first(domain: Collection[Node] | None, selection: Selection) -> Iterator[None]:
    goal, followers = selection.goal, selection.goal.followers()
    needs = {need.shape: need for need, _, _ in goal.ask.batches}
    offers = [Offers(selection, needs[shape], domain) for shape, _ in goal.ask.counts]
    somewhere = next(iter(domain)) if domain else None
    # Room for the largest pods often holds the others too.
    shapes = [shape for shape, _ in goal.ask.counts]
    largest_first = sorted(
        range(len(shapes)), key=lambda at: -sum(s.size.fits(shapes[at].size) for s in shapes)
    )
    for at in largest_first:
        while (lacking := selection.count.lacking(at, somewhere)) > 0:
            began = selection.meter.steps
            if not offers[at].take_best(lacking + followers):
                return
            selection.forgive(began)
            yield None
    if not goal.within_quota():
        yield from _in_order(selection)
    # Counting knows neither the rules nor that two kinds of pod want the same room.
    for made in count():
        began = selection.meter.steps
        if not offers[largest_first[-1]].take_best(1):
            return
        if made < _PLACES_PER_MEMBER * goal.ask.size:
            selection.forgive(began)
        yield None


def _in_order(selection: Selection) -> Iterator[None]:
    return _one_by_one(selection, selection.listed())


def _some_first(early: Callable[[Victim], bool], selection: Selection) -> Iterator[None]:
    if firsts := list(filter(early, selection.listed())):
        yield from _one_by_one(selection, firsts)
        yield from _one_by_one(selection, (victim for victim in selection.listed() if not early(victim)))


def _interacts(goal: Goal, victim: Victim) -> bool:
    rules, theirs = goal.trial.rules, {room.traits for room in victim.rooms}
    goal.world.meter.spend(3 * len(theirs))
    return any(rules.interacts(ours, traits) for ours in goal.ask.sample_traits() for traits in theirs)


def _node_by_node(selection: Selection) -> Iterator[None]:
    """Where few may go, victims scattered over the nodes use that up without making room for anything."""
    return _empty(selection, (node for node, _ in selection.nodes(selection.listed())))


def _domain_by_domain(topology: str, selection: Selection) -> Iterator[None]:
    """A gang that must stay in one rack gains nothing from victims in several."""
    by_domain: dict[str | None, list[Node]] = {}
    for node, _ in selection.nodes(islice(selection.listed(), NODES_PER_SEARCH)):
        by_domain.setdefault(node.label(topology), []).append(node)
    for nodes in by_domain.values():
        yield from _empty(selection, nodes)
        selection.count.forgive()
        yield None
        selection.give_back(selection.victims.taken)


def _one_by_one(selection: Selection, victims: Iterable[Victim]) -> Iterator[None]:
    full = _full_quotas(selection.goal)

    def helps(victim: Victim) -> bool:
        """Once there is room, only those who share a full quota can help."""
        return not (full and selection.count.enough and full.isdisjoint(victim.limited))

    for victim in selection.take_each(_ripening(selection.goal, filter(helps, victims))):
        if victim.task is None or not full.isdisjoint(victim.limited):
            selection.forgive(selection.meter.steps - 60 * len(victim.rooms))
        if full:
            full = _full_quotas(selection.goal)
        yield None


def _full_quotas(goal: Goal) -> set[Account]:
    return {account for account in goal.ask.limited if not account.allows(goal.charge, account.used)}


def _ripening(goal: Goal, victims: Iterable[Victim]) -> Iterator[Victim]:
    """A pod waits until it makes room together with the earlier ones on its node, or else to the end."""
    departures = Departures(goal.world, goal.ask, goal.ask.counts, goal.backfill)
    held: dict[Allocation, Victim] = {}
    for victim in victims:
        goal.world.meter.spend(4)
        if room := _room_that_can_wait(goal, victim):
            held[room] = victim
            yield from map(held.pop, departures.ripe([room]))
        else:
            yield from map(held.pop, departures.ripe((), (room.node for room in victim.rooms)))
            yield victim
    yield from held.values()


def _room_that_can_wait(goal: Goal, victim: Victim) -> Allocation | None:
    """What a guarantee or a budget allows must be used up in order."""
    task = victim.task
    if task is None or victim.terms.guarantees or goal.world.rules.budgets(task.pod.traits):
        return None
    return task.allocation


def _empty(selection: Selection, nodes: Iterable[Node]) -> Iterator[None]:
    for node in nodes:
        began = selection.meter.steps
        victims = selection.on_node(node)
        idle = yield from _empty_one(selection, node, victims, began)
        # Small victims can use up what their queue borrows, where a large one alone would have done.
        if any(victim.terms.guarantees for victim in idle) and len(idle) < len(victims):
            others = [victim for victim in victims if victim not in idle]
            yield from _empty_one(selection, node, others, selection.meter.steps)


def _empty_one(
    selection: Selection, node: Node, victims: list[Victim], began: int
) -> Generator[None, None, list[Victim]]:
    """Returns those that it took and gave back, as they made no room."""
    idle: list[Victim] = []
    fitting = selection.count.nodes.get(node)
    # What the ask is short of changes as the node empties, and with it who borrows that.
    rounds = len(selection.goal.ask.total) if any(victim.terms.guarantees for victim in victims) else 1
    for _ in range(rounds):
        taken = len(selection.victims.taken)
        for victim in selection.take_each(victims):
            idle.append(victim)
            if selection.count.nodes.get(node) != fitting:
                selection.forgive(began)
                yield None
                idle, began, fitting = [], selection.meter.steps, selection.count.nodes.get(node)
        if taken == len(selection.victims.taken):
            break
    selection.give_back(idle)
    return idle
