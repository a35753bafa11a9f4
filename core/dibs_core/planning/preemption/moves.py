"""Consolidation: the search for victims, where each victim must have room on another node."""

from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from dibs_core.cluster.eligible import confined
from dibs_core.cluster.node import Node
from dibs_core.decisions import Ground
from dibs_core.ledger.ends import USUAL_GRACE
from dibs_core.model.application import Allocation, Batch, Need, Task
from dibs_core.model.ask import Ask, Kind, Places
from dibs_core.model.choices import ANYWHERE, Choice
from dibs_core.placement.trial import Trial
from dibs_core.planning.earmarks.backfill import BackfillFilter
from dibs_core.planning.earmarks.plan import Plan, search_steps
from dibs_core.planning.preemption.candidates import Candidates, Listing
from dibs_core.planning.preemption.goal import Goal, is_local
from dibs_core.planning.preemption.grounds import Entitlement
from dibs_core.planning.preemption.harm import Breach, Harm, Loss
from dibs_core.planning.preemption.leaving import SOON, Borrowing
from dibs_core.planning.preemption.victim_search import TO_EVICT, TO_EXPLAIN, Found, Miss, Purpose, Search
from dibs_core.planning.preemption.victims import Terms
from dibs_core.planning.verdict import Cause, Verdict
from dibs_core.planning.world import World
from dibs_core.queues.policy import Preemption
from dibs_core.queues.quota import Account
from dibs_core.queues.tree import Queue
from dibs_core.resources import NOTHING, Resources, Tally

SETTLED = 3600.0
"""Seconds for which a pod that has replaced a moved one stays where it is."""
TO_MOVE = TO_EVICT._replace(breach=Breach.NONE, useful_steps=2_000_000)
TO_FORESEE = TO_EXPLAIN._replace(breach=Breach.NONE)
_STEPS_PER_BERTH = 150
_ANY_PRIORITY = 2**63

Berths = dict[Allocation, Node]
"""Where each moved pod's replacement has room."""


class Scope(Enum):
    """Which pods a search may move."""

    ENABLED = auto()
    IF_ENABLED = auto()
    """As if every queue had `dibs.consolidate`."""
    ANY = auto()
    """Whatever the harm, to tell whether only fragmentation is in the way."""


class Moves(NamedTuple):
    found: Found
    berths: Berths


def may_move(world: World, ask: Ask) -> bool:
    """Whether pods may be moved for it."""
    config = world.tree.config
    return config.consolidates and config.preemption and ask.pod.preempts and not ask.nominated


def meets_movable_pods(world: World, candidates: Candidates, ask: Ask) -> bool:
    """If not, moves cannot help it. That is far cheaper to tell than an earmark or a search."""
    selectors = [shape.selector for shape, _ in ask.counts]
    return candidates.any_movable(world, selectors if is_local(world, ask) else None)


def starts_soon(world: World, plan: Plan, ask: Ask) -> bool:
    """Whether deadlines free its room about as soon as a move would."""
    mark = plan.earmark(ask) if ask in world.backlog.heads else None
    return mark is not None and mark.bounded and mark.start <= world.now + SOON


def fragmented(world: World, ask: Ask, verdict: Verdict) -> list[Choice]:
    """The choices in which it lacks only room, if all nodes together have that free."""
    if ask.room_coming or ask.replaces:
        return []
    short = [each.choice for each in (verdict, *verdict.others) if each.cause is Cause.ROOM]
    total = sum((shape.size * count for shape, count in ask.counts), NOTHING) | ask.min_resources
    return short if short and total.fits(world.nodes.summed_free()) else []


def find_moves(
    world: World,
    plan: Plan,
    candidates: Candidates,
    ask: Ask,
    choices: Sequence[Choice],
    purpose: Purpose,
    scope: Scope = Scope.ENABLED,
    among: frozenset[Node] | None = None,
) -> Moves | Miss | Search:
    """With `among`, pods leave only those nodes. A search that is not done within its turn is returned."""
    miss, first = Miss.NOBODY, ask.attempts.searches_given_up % len(choices)
    for choice in (*choices[first:], *choices[:first]):
        goal = _MoveGoal(world, plan, ask, choice, scope, among)
        if not goal.within_quota():
            continue
        found = with_berths(goal, Search(goal, purpose, alone=len(choices) == 1).begin(candidates, _terms))
        if not isinstance(found, Miss) or found >= Miss.GAVE_UP:
            return found
        miss = max(miss, found)
    return miss


def with_berths(goal: Goal, found: Found | Miss | Search) -> Moves | Miss | Search:
    """A plan without victims is none: its room is being freed already."""
    assert isinstance(goal, _MoveGoal)
    if not isinstance(found, Found):
        return found
    berths = goal.berths(found)
    return Moves(found, berths) if berths else Miss.IN_VAIN


def stand_in(room: Allocation) -> Ask:
    """It asks for what the replacement of the pod on this room will, and is never in line."""
    assert room.app
    assert room.app.queue
    ask = Ask(room.app, room.app.queue, room.task.arrival if room.task else 0)
    ask.set_needs(Kind.POD, (Batch(Need(room.shape, room.traits, room.task)),), (), room_coming=False)
    return ask


def _terms(goal: Goal, listing: Listing, _: Borrowing, __: Breach) -> dict[Queue, Terms]:
    """A moved pod keeps its room, so guarantees have no say. Fences and priorities have."""
    assert isinstance(goal, _MoveGoal)
    ask, leaves = goal.ask, listing.lowest
    goal.world.meter.count(6 * len(leaves))
    if goal.scope is Scope.ANY:
        return dict.fromkeys(leaves, Terms(None, _ANY_PRIORITY, []))
    found = {ask.queue: Terms(None, ask.priority, [])} if ask.queue in leaves else {}
    for ours in ask.queue.lineage[:-1]:
        assert ours.parent
        if ours.policy.preemption is Preemption.FENCE or ask.queue.demoted_by:
            break
        most = ask.queue.lifted(ask.priority, ours)
        for lowest, top, leaf in listing.below(goal.world, ours.parent):
            if top is not ours and lowest <= most:
                found[leaf] = Terms(top, most, [])
    return {leaf: found[leaf] for leaf in found if leaf.policy.consolidate or goal.scope is Scope.IF_ENABLED}


class _MoveGoal(Goal):
    def __init__(
        self, world: World, plan: Plan, ask: Ask, choice: Choice, scope: Scope, among: frozenset[Node] | None
    ) -> None:
        # The room is not owed to the ask, so neither it nor a moved pod may delay earlier heads.
        self._ahead = plan.ahead_of(ask)
        backfill = BackfillFilter(world, ask, self._ahead, choice)
        backfill.delay = USUAL_GRACE
        super().__init__(world, ask, Entitlement(Ground.CONSOLIDATION, choice, ()), backfill, world.now)
        self.scope, self._among = scope, among
        self._filters: dict[Allocation, BackfillFilter] = {}

    def suited(self) -> frozenset[Node]:
        return super().suited() if self._among is None else self._among

    def admits(self, task: Task | None, rooms: list[Allocation], loss: Loss) -> bool:
        """Those that have been taken from its nodes before it must find room as well."""
        if self.scope is not Scope.ANY and not (task and self._movable(task, loss)):
            return False
        beside = (held for node in {room.node: None for room in rooms} for held in self._vacated_on(node))
        with Trial(self.world.nodes) as trial:
            return self._rehouse(trial, [*rooms, *(held for held in beside if not held.leaving)]) is not None

    def places(self, among: list[Node] | None = None) -> Places | None:
        places = super().places(among)
        moved = [room for room in self.trial.vacated() if not room.leaving]
        self.world.meter.extend(_STEPS_PER_BERTH * len(moved) if places else 0)
        return places if places and self._beside(places, moved, may_stay=True) is not None else None

    def berths(self, found: Found) -> Berths | None:
        """For just the victims that the search has not spared."""
        moved = [room for taken in found.victims.values() for room in taken.rooms]
        steps = search_steps(self.ask) + _STEPS_PER_BERTH * len(moved)
        self._filters.clear()
        with self.trial:
            self.trial.vacate_all([*found.leaving, *moved])
            may_stay = self.scope is Scope.ANY
            return self.trial.attempt(steps, lambda: self._beside(found.places, moved, may_stay))

    def _movable(self, task: Task, loss: Loss) -> bool:
        """Its owner makes it again, and nothing but room decides whether the new pod starts."""
        app, pod = task.app, task.pod
        assert app
        assert app.queue
        if loss.harm is not Harm.REPLACEABLE or loss.spared or pod.controller is None:
            return False
        if app.hold or app.pinned or app.queue.draining or task.relabelled or task.overlay:
            return False
        if pod.traits.charges or (app.gang and (app.gang.spec.topology or app.gang.spec.slicing)):
            return False
        return task.moved_at is None or self.time >= task.moved_at + SETTLED

    def _beside(self, places: Places, moved: list[Allocation], may_stay: bool) -> Berths | None:
        if not self._quotas_allow(moved):
            return None
        with Trial(self.world.nodes) as trial:
            for need, node in places:
                trial.place(need.shape, need.traits, node)
            return self._rehouse(trial, [room for room in moved if not (may_stay and _stays(trial, room))])

    def _quotas_allow(self, moved: list[Allocation]) -> bool:
        """A queue that is past its maximum would not get its pods back."""
        charges: dict[Account, Resources] = dict.fromkeys(self.ask.limited, self.charge)
        for room in moved:
            if room.limited and not self._filter(room).allows_quota(room.charge):
                return False
            for account in room.limited:
                charges[account] = charges.get(account, NOTHING) + room.charge
        return all(account.allows(charge, account.used) for account, charge in charges.items())

    def _rehouse(self, trial: Trial, rooms: Iterable[Allocation]) -> Berths | None:
        """The largest first, each in its own pool, where its quotas are charged the same."""
        berths = {}
        for room in sorted(rooms, key=self._bulk, reverse=True):
            trial.limit = lambda node: self._open_to(room, node)  # noqa: B023
            trial.choice = ANYWHERE
            if self.world.nodes.pools:
                trial.choice = Choice(shapes={room.shape: confined(room.shape, room.pool)})
            if (node := trial.choose(room.shape, room.traits)) is None:
                return None
            trial.place(room.shape, room.traits, node)
            berths[room] = node
        return berths

    def _open_to(self, room: Allocation, node: Node) -> Tally:
        """Only what is free already: a pod that has yet to leave may get stuck."""
        if node is room.node:
            return Tally()
        free = Tally(node.free)
        for held in self._vacated_on(node):
            free.subtract(held.shape.size)
        if (left := self._filter(room).room(node)) is None:
            return free
        return Tally({name: min(amount, left.get(name, 0)) for name, amount in free.items()})

    def _vacated_on(self, node: Node) -> Collection[Allocation]:
        if not node.tried:
            return ()
        self.world.meter.count(node.allocations)
        return [held for held in self.world.ledger.on_node(node) if held.vacated]

    def _filter(self, room: Allocation) -> BackfillFilter:
        if room not in self._filters:
            self.world.meter.count(20)
            self._filters[room] = BackfillFilter(self.world, stand_in(room), self._ahead)
            self._filters[room].delay = USUAL_GRACE
        return self._filters[room]

    def _bulk(self, room: Allocation) -> float:
        capacity = self.world.nodes.capacity
        return max(amount / (capacity.get(name) or inf) for name, amount in room.shape.size.pairs)


def _stays(trial: Trial, room: Allocation) -> bool:
    """Puts it back if it fits where it is. The search will spare it."""
    if fits := trial.accepts(room.shape, trial.rules.filter(room.shape, room.traits), room.node):
        trial.place(room.shape, room.traits, room.node)
    return fits
