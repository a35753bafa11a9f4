"""The ways of choosing victims. Each takes some, and pauses whenever the ask may have come to fit."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from itertools import chain, islice
from operator import itemgetter

from dibs_core.cluster.node import Node
from dibs_core.model.application import Allocation
from dibs_core.placement.count import FitCount
from dibs_core.planning.earmarks.departures import Departures
from dibs_core.planning.preemption.candidates import Entry, Listing, entries
from dibs_core.planning.preemption.goal import Goal
from dibs_core.planning.preemption.victims import Harm, Terms, Victim, VictimSet
from dibs_core.queues.quota import Account
from dibs_core.queues.tree import Queue

_NODES_PER_SEARCH = 37
_LAST = 1 << 62


class Selection:
    """One try at choosing victims that do no more than a given harm."""

    def __init__(
        self, goal: Goal, listing: Listing, terms: Mapping[Queue, Terms], harm: Harm, useful_steps: int
    ) -> None:
        self._goal, self._listing, self._terms, self._harm = goal, listing, terms, harm
        self._world, self._ask, self._meter = goal.world, goal.ask, goal.world.meter
        self._useful_steps = useful_steps
        self.victims = VictimSet(goal)
        self.count = FitCount.of(goal.trial, goal.ask)
        self.passed_over: set[Harm] = set()
        """The harms of those that were not taken at first sight."""
        self._turns: dict[Victim, int] = {}

    def most_spared_first(self) -> list[Victim]:
        """The victims against the order of the listing, out of which some may have been taken."""
        return sorted(self.victims.taken, key=lambda victim: self._turns.get(victim, _LAST))[::-1]

    def in_order(self) -> Iterator[None]:
        return self._one_by_one(self._listed())

    def gangs_first(self) -> Iterator[None]:
        """Single pods can use up what a queue may give, where one gang alone would have done."""
        gangs = [victim for victim in self._listed() if victim.task is None]
        if gangs:
            pods = (victim for victim in self._listed() if victim.task)
            yield from self._one_by_one(gangs)
            yield from self._one_by_one(pods)

    def node_by_node(self) -> Iterator[None]:
        """Where few may go, victims scattered over the nodes use that up without making room for anything."""
        return self._empty(self._nodes(self._listed()))

    def domain_by_domain(self) -> Iterator[None]:
        """A gang that must stay in one rack gains nothing from victims in several."""
        gang = self._ask.app.gang
        if gang is None or not gang.spec.topology:
            return
        by_domain: dict[str | None, list[Node]] = {}
        for node in self._nodes(islice(self._listed(), _NODES_PER_SEARCH)):
            by_domain.setdefault(node.label(gang.spec.topology), []).append(node)
        for nodes in by_domain.values():
            for _ in self._empty(nodes):
                pass
            self.count.forgive()
            yield None
            self._spare(self.victims.taken)

    def _listed(self) -> Iterator[Victim]:
        tops = {leaf: terms.top for leaf, terms in self._terms.items()}
        return self._as_victims(self._listing.in_order(self._world, tops))

    def _as_victims(self, found: Iterable[Entry]) -> Iterator[Victim]:
        for entry in found:
            leaf = entry.app.queue
            if leaf and leaf in self._terms:
                yield Victim(entry.app, entry.task, self._terms[leaf])

    def _one_by_one(self, victims: Iterable[Victim]) -> Iterator[None]:
        full = self._full_quotas()

        def helps(victim: Victim) -> bool:
            """Once there is room, only those who share a full quota can help."""
            return not (full and self.count.enough and full.isdisjoint(victim.app.limited))

        for victim in self._take(self._ripening(filter(helps, victims))):
            if victim.task is None or not full.isdisjoint(victim.app.limited):
                self._forgive(self._meter.steps - 50 * len(victim.rooms))
            if full:
                full = self._full_quotas()
            yield None

    def _full_quotas(self) -> set[Account]:
        charge = self._goal.charge
        return {account for account in self._ask.app.limited if not account.allows(charge, account.used)}

    def _ripening(self, victims: Iterable[Victim]) -> Iterator[Victim]:
        """A pod waits until it makes room together with the earlier ones on its node, or else to the end."""
        departures = Departures(self._world, self._ask, self._ask.counts, self._goal.backfill)
        held: dict[Allocation, Victim] = {}
        for victim in victims:
            self._meter.spend(4)
            self._turns[victim] = len(self._turns)
            if room := self._room_that_can_wait(victim):
                held[room] = victim
                yield from map(held.pop, departures.ripe([room]))
            else:
                yield from map(held.pop, departures.ripe((), (room.node for room in victim.rooms)))
                yield victim
        yield from held.values()

    def _room_that_can_wait(self, victim: Victim) -> Allocation | None:
        """What a guarantee or a budget allows must be used up in order."""
        task = victim.task
        if task is None or victim.terms.guarantees or self._world.rules.budgets(task.pod.traits):
            return None
        return task.allocation

    def _take(self, victims: Iterable[Victim]) -> Iterator[Victim]:
        """Takes those that may go, one by one. Those that do more harm wait until the others are taken."""
        later: list[tuple[Harm, Victim]] = []
        for victim in victims:
            harm = self.victims.take(victim, Harm.LEAST)
            if harm is Harm.LEAST:
                self._recount(victim)
                yield victim
            elif harm:
                self.passed_over.add(harm)
                self._turns[victim] = _LAST
                later.append((harm, victim))
        if self._harm is Harm.LEAST:
            return
        for _, victim in sorted(later, key=itemgetter(0)):
            harm = self.victims.take(victim, self._harm)
            if harm and harm <= self._harm:
                self._recount(victim)
                yield victim

    def _spare(self, victims: Iterable[Victim]) -> None:
        for victim in reversed(list(victims)):
            self.victims.spare(victim)
            self._recount(victim)

    def _recount(self, victim: Victim) -> None:
        self.count.count(room.node for room in victim.rooms)

    def _forgive(self, since: int) -> None:
        """The steps since then have made room, so they do not count against the search's limit."""
        steps = self._meter.steps - since
        self._useful_steps -= steps
        if self._useful_steps > 0:
            self._meter.extend(steps)

    def _nodes(self, victims: Iterable[Victim]) -> Iterator[Node]:
        """By their first victim. After a search has given up, the next begins further on."""
        listed, suited = self._listing.nodes, self._goal.suited()
        skipped = self._ask.attempts.searches_given_up * _NODES_PER_SEARCH % max(1, len(listed))
        nodes: Iterable[Node] = chain(islice(listed, skipped, None), islice(listed, skipped))
        if not skipped:
            nodes = chain((room.node for victim in victims for room in victim.rooms), nodes)
        seen = set()
        for node in nodes:
            if node not in seen and node in suited:
                seen.add(node)
                yield node

    def _empty(self, nodes: Iterable[Node]) -> Iterator[None]:
        for node in nodes:
            began = self._meter.steps
            self._meter.spend(3 + 4 * node.allocations)
            victims = list(self._as_victims(sorted(entries(self._world.ledger.on_node(node), set()))))
            idle = yield from self._empty_one(node, victims, began)
            # Small victims can use up what their queue borrows, where a large one alone would have done.
            if any(victim.terms.guarantees for victim in idle) and len(idle) < len(victims):
                others = [victim for victim in victims if victim not in idle]
                yield from self._empty_one(node, others, self._meter.steps)

    def _empty_one(
        self, node: Node, victims: list[Victim], began: int
    ) -> Generator[None, None, list[Victim]]:
        """Returns those that it took and gave back, as they made no room."""
        idle: list[Victim] = []
        fitting = self.count.nodes.get(node)
        # What the ask is short of changes as the node empties, and with it who borrows that.
        rounds = len(self._ask.total) if any(victim.terms.guarantees for victim in victims) else 1
        for _ in range(rounds):
            taken = len(self.victims.taken)
            for victim in self._take(victims):
                idle.append(victim)
                if self.count.nodes.get(node) != fitting:
                    self._forgive(began)
                    idle, began, fitting = [], self._meter.steps, self.count.nodes.get(node)
                    yield None
            if taken == len(self.victims.taken):
                break
        self._spare(idle)
        return idle


Way = Callable[[Selection], Iterator[None]]

WAYS: tuple[Way, ...] = (
    Selection.in_order,
    Selection.node_by_node,
    Selection.gangs_first,
    Selection.domain_by_domain,
)
WAYS_BY_NODE: tuple[Way, ...] = (Selection.node_by_node, Selection.domain_by_domain)
"""Those that get somewhere without a look at all the victims."""
