"""One try at choosing victims: what all the ways of choosing them share."""

from collections.abc import Iterable, Iterator, Mapping
from heapq import heappop, heappush
from itertools import chain, count, islice
from typing import NamedTuple

from dibs_core.cluster.node import Node
from dibs_core.model.application import Application, Task
from dibs_core.placement.count import FitCount
from dibs_core.planning.preemption.candidates import Entry, Listing, as_shown, entries
from dibs_core.planning.preemption.goal import Goal
from dibs_core.planning.preemption.harm import Appraiser, Breach, Loss
from dibs_core.planning.preemption.leaving import Borrowing
from dibs_core.planning.preemption.victims import Taken, Terms, Victim, VictimSet
from dibs_core.queues.tree import Queue

NODES_PER_SEARCH = 37


class Field(NamedTuple):
    """The work among which a search chooses."""

    listing: Listing
    terms: Mapping[Queue, Terms]
    appraiser: Appraiser


class Selection:
    """Takes victims up to a given breach."""

    def __init__(self, goal: Goal, field: Field, borrowing: Borrowing, breach: Breach, useful: int) -> None:
        self.goal, self.breach, self.meter = goal, breach, goal.world.meter
        self._field = field
        self.useful_steps = useful
        """How many more steps may be forgiven."""
        self.victims = VictimSet(goal, field.appraiser, borrowing)
        self.count = FitCount.of(goal.trial, goal.ask)
        self.barred: frozenset[Task | Application] = frozenset()
        self.in_vain: list[Victim] = []
        """Those that it gave back because, after them, another on their node could not go as cheaply."""
        self.passed_over: set[Breach] = set()
        """The breaches that have kept victims from being taken."""

    def resume(self, borrowing: Borrowing) -> None:
        self.victims.resume(borrowing)
        self.count.count(list(self.count.nodes))

    def listed(self) -> Iterator[Victim]:
        """The least loss first."""
        tops = {leaf: terms.top for leaf, terms in self._field.terms.items()}
        return self._as_victims(self._field.listing.in_order(self.goal.world, tops))

    def on_node(self, node: Node) -> list[Victim]:
        """The least loss first."""
        self.meter.spend(3 + 6 * node.allocations)
        terms, shown = self._field.terms, []
        for entry in entries(self._field.appraiser, self.goal.world.ledger.on_node(node), set()):
            leaf = entry.app.queue
            if leaf and leaf in terms:
                shown.append(as_shown(entry, leaf, terms[leaf].top))
        return list(self._as_victims(sorted(shown)))

    def nodes(self, victims: Iterable[Victim]) -> Iterator[tuple[Node, Loss | None]]:
        """By their first victim, with its loss. After a search has given up, the next begins further on."""
        listed, suited = self._field.listing.nodes, self.goal.suited()
        skipped = self.goal.ask.attempts.searches_given_up * NODES_PER_SEARCH % max(1, len(listed))
        around = chain(islice(listed, skipped, None), islice(listed, skipped))
        nodes: Iterable[tuple[Node, Loss | None]] = ((node, None) for node in around)
        if not skipped:
            nodes = chain(((room.node, victim.loss) for victim in victims for room in victim.rooms), nodes)
        seen = set()
        for node, loss in nodes:
            if node not in seen and node in suited:
                seen.add(node)
                yield node, loss

    def freed_first(self) -> list[Node]:
        """The nodes that have room by count, beginning with those of the victims."""
        roomy = self.count.nodes
        freed = (room.node for taken in self.victims.taken.values() for room in taken.rooms)
        return list(dict.fromkeys(chain(filter(roomy.__contains__, freed), roomy)))

    def judge(self, victim: Victim) -> Taken | None:
        """None if it may not be taken now."""
        if (victim.task or victim.app) in self.barred:
            return None
        taken = self.victims.judge(victim)
        if taken and taken.loss.breach > self.breach:
            self.passed_over.add(taken.loss.breach)
            return None
        return taken

    def take(self, victim: Victim, taken: Taken) -> None:
        self.victims.take(victim, taken)
        self.count.count({room.node: None for room in taken.rooms})

    def take_each(self, victims: Iterable[Victim]) -> Iterator[Victim]:
        """Those that may go, one by one. One that proves worse than it was listed waits for its new turn."""
        later: list[tuple[Loss, int, Victim]] = []
        serial = count()

        def attempt(victim: Victim, expected: Loss) -> Iterator[Victim]:
            taken = self.judge(victim)
            if taken and taken.loss.rank > expected.rank:
                heappush(later, (taken.loss, next(serial), victim))
            elif taken:
                self.take(victim, taken)
                yield victim

        def due(before: Victim | None) -> Iterator[Victim]:
            while later and (before is None or later[0][0] <= before.loss):
                loss, _, victim = heappop(later)
                yield from attempt(victim, loss)

        for victim in victims:
            yield from due(victim)
            yield from attempt(victim, victim.loss)
        yield from due(None)

    def give_back(self, victims: Iterable[Victim]) -> None:
        for victim in reversed(list(victims)):
            rooms = self.victims.taken[victim].rooms
            self.victims.spare(victim)
            self.count.count({room.node: None for room in rooms})

    def forgive(self, since: int) -> None:
        """The steps since then have made room, so they do not count against the search's limit."""
        steps = self.meter.steps - since
        self.useful_steps -= steps
        if self.useful_steps > 0:
            self.meter.extend(steps)

    def _as_victims(self, found: Iterable[Entry]) -> Iterator[Victim]:
        terms = self._field.terms
        for loss, _, app, task in found:
            if app.queue and app.queue in terms:
                yield Victim(app, task, terms[app.queue], loss)
