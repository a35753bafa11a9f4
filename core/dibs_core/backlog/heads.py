"""The heads of all leaves, in the order in which their earmarks count."""

from collections.abc import Hashable, Iterator, Mapping
from itertools import islice
from math import inf

from sortedcontainers import SortedList

from dibs_core.backlog.line import Lane, LaneState
from dibs_core.backlog.standing import Standing
from dibs_core.cluster.index import Nodes
from dibs_core.model.application import Application
from dibs_core.model.ask import Ask
from dibs_core.model.choices import covered
from dibs_core.queues.policy import Discipline, Division
from dibs_core.queues.tree import Queue

Turn = tuple[float, ...]
"""Going down the tree: past or present shares where a parent goes by them, and last the head's seniority."""
Rank = tuple[bool, int, int, Turn]

MOST_EARMARKS = 8
"""How many other leaves' earmarks an ask must leave whole, of all, of its kind of node, and on each quota."""

_PROMISED, _GUARANTEED, _ORDINARY = range(3)
_BOOST = 1 << 64
"""Beyond any priority with its offsets. It counts in ranks alone, so it evicts nothing."""
_SPENT = _BOOST // 2
"""Puts a queue that has spent its budget behind all others, unless its work is boosted."""
_ALL, _ROOM, _TURN = "all", "room", "turn"


def _node_kinds(ask: Ask) -> list[Hashable]:
    """Stands for the nodes that it competes for, so that heads waiting for GPUs do not hide all others."""
    return list({(shape.selector, *shape.size): None for shape, _ in ask.counts})


def _level(leaf: Queue, priority: int, boosted: bool) -> int:
    priority = priority if leaf.policy.priority_first else 0
    for queue in leaf.lineage:
        if queue.parent:
            priority = queue.shown(priority) if queue.parent.policy.priority_first else 0
    if leaf.demoted_by:
        priority -= _SPENT
    return priority + _BOOST if boosted else priority


def _goes_by_share(parent: Queue) -> bool:
    return parent.policy.history or parent.division is not Division.IN_TURN


def _taking_turns(leaf: Queue) -> list[Queue]:
    return [q for q in leaf.lineage[1:] if _goes_by_share(q) and q.parent and not _goes_by_share(q.parent)]


class Heads:
    def __init__(self, lane_of: Mapping[Ask, Lane], nodes: Nodes, standing: Standing) -> None:
        self._standing = standing
        self._turns: dict[Queue, tuple[float, int]] = {}
        """A queue that goes by shares, among siblings that do not, takes its heads' turns as one.

        This is its seniority, and how many of its heads have left since it got that.
        """
        self._latest = 0
        self.outdated: dict[Queue, None] = {}
        """The leaves whose heads must be ranked again."""
        self._nodes = nodes
        self._lane_of = lane_of
        self._lists: dict[Hashable, SortedList[tuple[Rank, Ask]]] = {}
        self._heads: dict[Ask, tuple[Rank, list[Hashable]]] = {}

    def __iter__(self) -> Iterator[Ask]:
        return (ask for _, ask in self._lists.get(_ALL, ()))

    def __len__(self) -> int:
        return len(self._heads)

    def __contains__(self, ask: Ask) -> bool:
        return ask in self._heads

    @property
    def first(self) -> Ask | None:
        return next(iter(self), None)

    def wants_room(self, ask: Ask) -> bool:
        """Whether this is a head whose earmark takes places, and not quota only."""
        return ask in self._heads and _ROOM in self._heads[ask][1]

    def rank(self, ask: Ask) -> Rank:
        """Where a head ranks, or where another ask would if it became one now. Lower is earlier."""
        return self._heads[ask][0] if ask in self._heads else self._work_out(ask)

    def add(self, ask: Ask, for_room: bool) -> bool:
        """Tells whether that changed anything."""
        keys: list[Hashable] = [_ALL]
        if ask.queue.guarantor:
            keys.append(ask.queue.guarantor)
        # The head of a `skip` leaf earmarks nothing. It is ranked, or other leaves would always go first.
        if ask.queue.policy.order is not Discipline.SKIP:
            keys += [_ROOM, *_node_kinds(ask), *ask.limited] if for_room else ask.limited
        self._latest = max(self._latest, ask.seniority or 0)
        for queue in _taking_turns(ask.queue):
            self._turns.setdefault(queue, (ask.seniority or 0, 0))
            keys.append((_TURN, queue))
        rank = self._work_out(ask)
        if self._heads.get(ask) == (rank, keys):
            return False
        self._unlist(ask)
        self._heads[ask] = (rank, keys)
        for key in keys:
            if key not in self._lists:
                self._lists[key] = SortedList()
            self._lists[key].add((rank, ask))
        return True

    def remove(self, ask: Ask) -> None:
        self._unlist(ask)
        for queue in [queue for queue in ask.queue.lineage if queue in self._turns] if self._turns else ():
            others, (turn, left) = self._lists.get((_TURN, queue), ()), self._turns.pop(queue)
            if left < len(others):
                self._turns[queue] = turn, left + 1
            elif others:
                self._turns[queue] = self._latest + 0.5, 0
                self.outdated.update({head.queue: None for _, head in others})

    def _unlist(self, ask: Ask) -> None:
        if ask in self._heads:
            rank, keys = self._heads.pop(ask)
            for key in keys:
                self._lists[key].remove((rank, ask))
                if not self._lists[key]:
                    del self._lists[key]

    def before(self, ask: Ask) -> list[Ask]:
        """The heads that rank before the ask and may compete with it, in order."""
        if not self._heads:
            return []
        own = self.rank(ask)
        found: dict[Ask, Rank] = {}
        for key in (_ROOM, *_node_kinds(ask), *ask.limited):
            for rank, head in islice(self._lists.get(key, ()), MOST_EARMARKS):
                if rank >= own:
                    break
                if head.queue is not ask.queue:
                    found[head] = rank
        return sorted(found, key=found.__getitem__)

    def firsts(self, level: float = inf) -> list[Ask]:
        """The heads whose places all later work must leave whole, down to that rank of priority."""
        rooms = islice(self._lists.get(_ROOM, ()), MOST_EARMARKS)
        return [ask for rank, ask in rooms if not rank[0] or rank[1] <= level]

    def beyond_the_first(self, rank: Rank) -> bool:
        rooms = self._lists.get(_ROOM, ())
        return len(rooms) >= MOST_EARMARKS and rank > rooms[MOST_EARMARKS - 1][0]

    def sharing(self, guarantor: Queue) -> list[Ask]:
        return [ask for _, ask in islice(self._lists.get(guarantor, ()), MOST_EARMARKS)]

    def contested(self, ask: Ask) -> bool:
        """Whether the head goes beyond its guarantee while a queue with another one waits."""
        if self.rank(ask)[2] != _ORDINARY:
            return False
        return any(isinstance(key, Queue) and key is not ask.queue.guarantor for key in self._lists)

    def outranks(self, app: Application, priority: int, head: Ask) -> bool:
        """Whether its pods of that priority go before the head, however late they come."""
        if app.queue is head.queue and app.boosted == head.boosted:
            return head.queue.policy.priority_first and priority > head.priority
        return app.queue is not None and _level(app.queue, priority, app.boosted) > -self.rank(head)[1]

    def _work_out(self, ask: Ask) -> Rank:
        priority = _level(ask.queue, ask.priority, ask.boosted)
        turn = self._turn(ask)
        tier = _PROMISED if ask.promise is not None else self._tier(ask, turn)
        return not ask.pressing, -priority, tier, turn

    def _turn(self, ask: Ask) -> Turn:
        """Little past use puts a leaf's first work ahead, but not the work behind that."""
        if ask.kind.urgent:
            return (-inf, *ask.urgency)
        seniority = inf if ask.seniority is None else ask.seniority
        if not (self._standing.by_share and (seniority < inf or self._leads(ask))):
            return (seniority,)
        turn, taking_turns = list[float](), _taking_turns(ask.queue)
        for queue in reversed(ask.queue.lineage):
            if queue.parent and queue.parent.policy.history:
                turn.append(self._standing.past(queue))
            elif queue.parent and _goes_by_share(queue.parent):
                turn.append(self._standing.present(queue))
            elif queue in taking_turns:
                turn.append(self._turns.get(queue, (seniority,))[0])
        return (*turn, seniority)

    def _leads(self, ask: Ask) -> bool:
        lane = self._lane_of.get(ask)
        return lane is not None and (lane.state is LaneState.INFEASIBLE or lane.line.front is lane)

    def _tier(self, ask: Ask, turn: Turn) -> int:
        """Heads take turns, which alone would share a busy cluster evenly whatever the guarantees say."""
        guarantor = ask.queue.guarantor
        if guarantor is None or not self._leads(ask) or not covered(self._nodes, ask):
            return _ORDINARY
        # A guarantee that is shared with an earlier head gives no right to pass that one.
        for (_, _, tier, since), _ in reversed(self._lists.get(guarantor, ())):
            if tier == _ORDINARY and since < turn:
                return _ORDINARY
        return _GUARANTEED
