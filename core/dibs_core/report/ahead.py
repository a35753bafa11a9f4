"""The waiting work that may get new quota or new nodes before an ask does. Like asks are counted together.

Where the order is not settled, as among queues that go by shares, all that might go first is counted.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from functools import partial, reduce
from operator import attrgetter, or_

from dibs_core.backlog.line import Lane, Line
from dibs_core.model.application import Application
from dibs_core.model.ask import Ask, SortKey
from dibs_core.model.choices import Choice, choices
from dibs_core.planning.world import World
from dibs_core.queues.policy import Discipline
from dibs_core.queues.quota import APPLICATIONS, ONE_APPLICATION, Account
from dibs_core.records import Shape
from dibs_core.resources import POOL, Resources, Tally, is_extended
from dibs_core.rules import UNSELECTED

_KIND_STEPS = 60


def work_ahead(world: World, ask: Ask, choice: Choice) -> "Ahead":
    """Spends on the meter."""
    nodes = _NewNodes(world, ask, choice)
    lanes = dict([*_awaiting_nodes(world, ask), *_in_other_leaves(world, ask), *_in_its_leaf(world, ask)])
    anew = partial(Ahead, world, ask, choice, nodes)
    ahead = _add_up(world, anew, _by_kind(world, ask, lanes))
    if ahead.in_order:
        return ahead
    return _add_up(world, anew, _by_kind(world, ask, lanes | dict(_passers(world, ask))))


def _add_up(world: World, anew: Callable[[], "Ahead"], kinds: list[list[Ask]]) -> "Ahead":
    """Work that is too large counts only if the room for the rest would let it start too."""
    ahead, known = anew(), set[Ask]()
    while True:
        world.meter.spend(_KIND_STEPS * len(kinds))
        fitting = {asks[0] for asks in kinds if asks[0] not in known and ahead.makes_room_for(asks[0])}
        if not fitting:
            return ahead
        known |= fitting
        ahead = anew()
        for asks in kinds:
            if asks[0] in known:
                ahead.add(asks)


def _by_kind(world: World, ask: Ask, lanes: dict[Lane, int]) -> list[list[Ask]]:
    """The first so many asks of each lane. Many lanes differ in nothing that bears on room."""
    own, kinds = world.backlog.lane_of[ask], dict[Hashable, list[Ask]]()
    for lane, count in lanes.items():
        world.meter.spend(2 + count // 4)
        first = lane.first
        apart = lane if lane is own or first.replaces else None
        kind = lane.line, first.counts, first.total, first.limited, first.kind, first.app.running, apart
        kinds.setdefault(kind, []).extend([each for _, each in lane.asks[:count]])
    return list(filter(None, kinds.values()))


def _awaiting_nodes(world: World, ask: Ask) -> Iterator[tuple[Lane, int]]:
    """Nodes that join are kept for these gangs, wherever they stand in their lines."""
    backlog = world.backlog
    world.meter.spend(2 * len(world.needs_nodes))
    for gang in world.needs_nodes:
        if gang.app is not ask.app and backlog.heads.rank(gang) < backlog.heads.rank(ask):
            yield backlog.lane_of[gang], 1


def _in_its_leaf(world: World, ask: Ask) -> Iterator[tuple[Lane, int]]:
    own = world.backlog.lane_of[ask]
    place = _place(own, ask.order)
    for lane in _lanes(world, own.line):
        if lane.order <= place:
            count = len(lane.asks) if len(lane.asks) == 1 else _up_to(lane, place)
            yield lane, count - (lane is own)


def _place(lane: Lane, order: SortKey) -> SortKey:
    return order[0], lane.order[1], order[1]


def _up_to(lane: Lane, place: SortKey) -> int:
    return bisect_right(lane.asks, place, key=lambda entry: _place(lane, entry[0]))


def _passers(world: World, ask: Ask) -> Iterator[tuple[Lane, int]]:
    """Behind a head that waits, whole lanes are tried, the shortest first."""
    duration, own = world.ends.duration, world.backlog.lane_of[ask]
    for lane in _lanes(world, own.line):
        sooner = (duration(lane.first), lane.order) < (duration(ask), own.order)
        if lane is not own and (sooner or lane.first.ignores_earmarks):
            yield lane, len(lane.asks)


def _in_other_leaves(world: World, ask: Ask) -> Iterator[tuple[Lane, int]]:
    backlog = world.backlog
    rank = backlog.heads.rank(ask) if ask in backlog.heads else None
    for line in backlog.by_queue.values():
        world.meter.spend(2)
        if line.queue is ask.queue:
            continue
        if rank and line.head and not line.infeasible:
            theirs = backlog.heads.rank(line.head)
            if theirs > rank:
                continue
            if theirs[:2] == rank[:2] and not (line.queue.guarantor or backlog.standing.by_share):
                # Heads take turns, so its next one comes after this ask.
                yield backlog.lane_of[line.head], 1
                continue
        yield from ((lane, len(lane.asks)) for lane in _lanes(world, line))


def _lanes(world: World, line: Line) -> list[Lane]:
    world.meter.spend(2 * len(line.by_key))
    return sorted(line.by_key.values(), key=attrgetter("order"))


class _NewNodes:
    """Nodes that would suit an ask. They are taken to be like those that suit it today."""

    def __init__(self, world: World, ask: Ask, choice: Choice) -> None:
        self._world, self._ask, self._choice = world, ask, choice
        self._shared: dict[Hashable, bool] = {}
        eligible, shape = world.nodes.eligible, ask.first.shape
        pools = eligible.pools(shape) or world.nodes.pools_asked_for(shape)
        self.pools = set(filter(None, choice.pools.values() or pools)) or set(world.nodes.pools)

    def take(self, shape: Shape) -> bool:
        ask, eligible = self._ask, self._world.nodes.eligible
        if any(shape.selector == own.selector and shape.size.fits(own.size) for own, _ in ask.counts):
            return True
        if any(is_extended(name) and name not in ask.total for name in shape.size):
            return False
        if not all(eligible.pools(own) for own, _ in ask.counts):
            # There are none today, so it can only be said who has no use for them.
            choosy = any(refusal.startswith(UNSELECTED) for refusal in eligible.refused(shape.selector))
            return not (choosy and eligible.pools(shape))
        if shape.selector not in self._shared:
            self._world.meter.spend(len(self._world.nodes.by_name) // 4)
            ours = (node for own, _ in self._choice.counts(ask) for node in eligible.nodes(own.selector))
            self._shared[shape.selector] = not set(eligible.nodes(shape.selector)).isdisjoint(ours)
        return self._shared[shape.selector] and bool(eligible.pools(shape))


class Ahead:
    def __init__(self, world: World, ask: Ask, choice: Choice, nodes: _NewNodes) -> None:
        self._world, self._ask, self._choice, self._new_nodes = world, ask, choice, nodes
        self.own = choice.charge(ask) | self._charges_of(ask)[1]
        """The most that the ask itself is charged."""
        self.charges = {account: Tally(self.own) for account in ask.limited}
        """What all of it, with the ask, adds to each of the ask's quotas."""
        self.on_quota: set[Application] = set()
        self.on_nodes: list[Ask] = []
        """The asks that would take room on nodes that suit this one."""
        self.pods: Counter[Shape] = Counter()
        """Those of their pods."""
        self._size = Tally(ask.total)
        self._elsewhere: dict[tuple[Line, Account], Tally] = {}
        """What each line adds to quotas that are not the ask's. Any line may be the first to use those."""
        self._running = {ask.app}
        self._stopped: set[Line] = set()

    @property
    def in_order(self) -> bool:
        """False if work before it in its leaf may wait on, for some other quota or for other nodes."""
        own = self._world.backlog.lane_of[self._ask].line
        contested = {account: Tally() for line, account in self._elsewhere if line is own}
        for (_, account), taken in self._elsewhere.items():
            if account in contested:
                contested[account].add(Resources(taken))
        fit = (account.allows(Resources(taken), account.used) for account, taken in contested.items())
        all_raised = all(self.to_raise(account) == self._excess(account) for account in self.charges)
        return own not in self._stopped and all(fit) and all_raised

    def to_raise(self, account: Account) -> Resources:
        """Work that waits for quota in another pool is in its way only under strict order."""
        strict, excess = self._ask.queue.policy.order is Discipline.STRICT, self._excess(account).pairs
        return Resources({name: n for name, n in excess if strict or POOL not in name or name in self.own})

    def _excess(self, account: Account) -> Resources:
        return account.excess(Resources(self.charges[account]), account.used)

    def makes_room_for(self, rival: Ask) -> bool:
        """Whether it could start, given what is added for this much, once finite work has left."""
        least = self._charges_of(rival)[0]
        for account in filter(self.charges.__contains__, rival.limited):
            lacking = account.excess(least, account.long_running)
            if lacking and not lacking.fits(self._excess(account)):
                return False
        return rival.total.beyond(self._world.nodes.summed_after_finite()).fits(self._size)

    def add(self, wanted: list[Ask]) -> None:
        """As many of these like asks as their other quotas and their nodes let start."""
        rival, count = wanted[0], len(wanted)
        lane = self._world.backlog.lane_of[rival]
        pods = self._on_new_nodes(rival)
        least, most = self._charges_of(rival)
        asks = self._within_other_quotas(lane, wanted[: self._with_room(rival, pods, count)], least)
        self._charge(lane, asks, most)
        if pods and asks:
            self.on_nodes += asks
            self.pods.update({shape: n * len(asks) for shape, n in pods.items()})
            self._size.add(rival.total * len(asks))
        if len(asks) < count and lane.line not in self._stopped and self._may_be_head(rival, pods, least):
            self._stopped.add(lane.line)
            if not self._replaces_others(lane, least):
                self._charge(lane, [wanted[len(asks)]], most, head=True)

    def _on_new_nodes(self, rival: Ask) -> dict[Shape, int]:
        """None of its pods, if quotas that are not the ask's close those nodes' pools to it."""
        pods = {shape: n for shape, n in rival.counts if self._new_nodes.take(shape)}
        by_pool = [account for account in self._others(rival) if account.in_pools]
        if not (pods and by_pool):
            return pods
        for pool in self._new_nodes.pools:
            charge = rival.charge_in(dict.fromkeys(pods, pool)).beyond(ONE_APPLICATION)
            if all(account.allows(charge, account.long_running) for account in by_pool):
                return pods
        return {}

    def _charges_of(self, rival: Ask) -> tuple[Resources, Resources]:
        """The least and the most, as it may have a choice of pools. Neither counts it as an application."""
        nodes, lane_of = self._world.nodes, self._world.backlog.lane_of
        ways = [self._choice] if lane_of[rival] is lane_of[self._ask] else choices(nodes, rival)
        charges = [way.charge(rival) for way in ways]
        for pool in self._new_nodes.pools if any(account.in_pools for account in rival.limited) else ():
            if moved := {shape: pool for shape, _ in rival.counts if self._new_nodes.take(shape)}:
                charges.append(rival.charge_in(moved))
        most = reduce(or_, charges).beyond(ONE_APPLICATION)
        return Resources({name: min(each.get(name, 0) for each in charges) for name in most}), most

    def _charge(self, lane: Lane, asks: list[Ask], each: Resources, head: bool = False) -> None:
        """A head that waits on takes nothing, but has its quota earmarked."""
        apps = {ask.app for ask in asks}
        starting = set() if lane.first.app.running else apps - self._running
        self._running |= starting
        total = each * len(asks) + ONE_APPLICATION * len(starting)
        for account in lane.first.limited:
            if account in self.charges:
                self.charges[account].add(total)
                self.on_quota |= apps
            elif not head:
                self._elsewhere.setdefault((lane.line, account), Tally()).add(total)

    def _with_room(self, rival: Ask, on_new_nodes: dict[Shape, int], most: int) -> int:
        fits = self._world.nodes.fits
        for shape, count in rival.counts:
            if shape not in on_new_nodes:
                most = min(most, fits.count(shape) // count) if fits.may_fit(((shape, count),)) else 0
        return most

    def _others(self, rival: Ask) -> list[Account]:
        return [account for account in rival.limited if account not in self.charges]

    def _left(self, line: Line, account: Account) -> dict[str, int]:
        used, taken = account.used, self._elsewhere.get((line, account), Tally())
        return {name: most - used.get(name, 0) - taken.get(name, 0) for name, most in account.limit.items()}

    def _within_other_quotas(self, lane: Lane, asks: list[Ask], charge: Resources) -> list[Ask]:
        for account in self._others(lane.first):
            left = self._left(lane.line, account)
            asks = asks[: Resources({name: n for name, n in charge.pairs if name in left}).copies(left)]
            if APPLICATIONS in left and not lane.first.app.running:
                apps = dict.fromkeys(ask.app for ask in asks)
                refused = set([app for app in apps if app not in self._running][max(0, left[APPLICATIONS]) :])
                asks = [ask for ask in asks if ask.app not in refused]
        return asks

    def _may_be_head(self, rival: Ask, on_new_nodes: dict[Shape, int], charge: Resources) -> bool:
        fits = self._world.nodes.fits
        has_nodes = all(shape in on_new_nodes or fits.could_hold(shape, n) for shape, n in rival.counts)
        return has_nodes and all(each.allows(charge, each.long_running) for each in self._others(rival))

    def _replaces_others(self, lane: Lane, charge: Resources) -> bool:
        """Whether a head gets only what others free of a full quota that lies within those of the ask."""
        shared = [account for account in lane.first.limited if account in self.charges]
        for account in self._others(lane.first):
            left = self._left(lane.line, account)
            inside = all(_is_within(account, outer) for outer in shared)
            if inside and any(left.get(name, 1) <= 0 for name in charge):
                return True
        return False


def _is_within(inner: Account, outer: Account) -> bool:
    return f"{inner.path}.".startswith(f"{outer.path}.") and outer.holder in ("", inner.holder)
