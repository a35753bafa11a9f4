"""Finding when and where an ask can start, by letting running work leave in the order of its ends."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from heapq import merge
from itertools import groupby
from math import inf
from operator import itemgetter

from dibs_core.cluster.node import Node
from dibs_core.ledger.ends import Entry
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask, Places
from dibs_core.model.choices import Choice, choices
from dibs_core.placement.count import FitCount
from dibs_core.placement.packing import pack, pack_some
from dibs_core.placement.topology import best_part, find_places
from dibs_core.placement.trial import Trial
from dibs_core.planning.earmarks.backfill import BackfillFilter, Earmark
from dibs_core.planning.earmarks.departures import Departures
from dibs_core.planning.world import World
from dibs_core.queues.quota import APPLICATIONS, ONE_APPLICATION, Account
from dibs_core.records import Window
from dibs_core.resources import PODS, Resources, Tally

_FEW = 200
JOINING = 600.0
"""For how many seconds a node that has joined is kept for a gang that lacks nodes."""

_Moment = tuple[float, list[Allocation], bool]
"""A time at which room is freed, what leaves then, and whether it is the last."""


def earliest(
    world: World,
    ask: Ask,
    ahead: Sequence[Earmark],
    *,
    for_room: bool = True,
    by: float = inf,
    counts_on: Callable[[Allocation], bool] | None = None,
    reserved: bool = True,
) -> Earmark | None:
    """The first start that leaves `ahead` whole. Only ends up to `by` count, of work that it `counts_on`."""
    best, options = None, choices(world.nodes, ask)
    for choice in options if len(options) == 1 else (c for c in options if could_hold(world, ask, c)):
        few = None if for_room else _charged_to_full_quotas(world, ask, choice.charge(ask))
        for ends in filter(None, (few, world.ends.upcoming())):
            moments = _moments(world, ends, ahead, by, counts_on, best.start if best else inf)
            if mark := _earliest(world, ask, choice, ahead, moments, for_room, reserved):
                best = mark if best is None or mark.start < best.start else best
                break
    return best


def could_hold(world: World, ask: Ask, choice: Choice) -> bool:
    """By counting, whether it fits its quotas and the nodes once finite work has left."""
    charge = choice.charge(ask)
    return bool(ask.replaces) or (
        all(account.allows(charge, account.long_running) for account in ask.limited)
        and all(world.nodes.fits.could_hold(shape, count) for shape, count in choice.counts(ask))
    )


def _charged_to_full_quotas(world: World, ask: Ask, charge: Resources) -> Iterator[Entry] | None:
    """Only their ends matter to a head that waits for quota. None where that is no shorter a list."""
    full = [account for account in ask.limited if not account.allows(charge, account.used)]
    pods = sum(account.used.get(PODS, 0) for account in full)
    if pods > _FEW and 8 * pods > world.tree.root.account.used.get(PODS, 0):
        return None
    world.meter.spend(2 * pods)
    apps = dict.fromkeys(app for account in full for app in world.ledger.charged_to(account))
    return world.ends.in_order(allocation for app in apps for allocation in app.allocations)


def _earliest(
    world: World,
    ask: Ask,
    choice: Choice,
    ahead: Sequence[Earmark],
    moments: Iterator[_Moment],
    for_room: bool,
    reserved: bool,
) -> Earmark | None:
    backfill = BackfillFilter(world, ask, ahead, choice, reserved)
    charge, limited, counts = choice.charge(ask), ask.limited, choice.counts(ask)
    with backfill.trial() as trial:
        trial.accounts = set(limited)
        trial.step_out(ask)
        fit_count = FitCount.of(trial, ask, counted=for_room)
        free_now: dict[Node, dict[str, int]] = {}
        departures = Departures(world, ask, counts if for_room else (), backfill)
        vacated: list[Allocation] = []
        ending: dict[float, list[Node]] = {}
        for other in ahead:
            ending.setdefault(other.end, []).extend(other.places)
        turning = _turning(world, backfill.stay) if for_room else []
        found: Places | None = None
        summed = Tally(world.nodes.summed_free()) if ask.min_resources and for_room else None
        for time, leaving, last in moments:
            world.meter.spend(3 + 4 * len(leaving))
            backfill.start = time
            changed = ending.pop(time, [])
            while turning and turning[-1][0] <= time:
                changed.append(turning.pop()[1])
            for allocation in departures.ripe(leaving, changed):
                node = allocation.node
                if node not in free_now:
                    free_now[node] = node.free.copy()
                trial.vacate(allocation)
                vacated.append(allocation)
                changed.append(node)
                if summed is not None and node.spec:
                    summed.add(allocation.shape.size)
            if for_room:
                fit_count.count(changed)
                if not fit_count.enough or (summed is not None and not ask.min_resources.fits(summed)):
                    continue
                if summed is not None and min(_spare(ask, summed, ahead, time).values()) < 0:
                    world.meter.spend(len(ahead))
                    continue
            if not backfill.within_quota(charge):
                continue
            if not for_room:
                found = []
            elif fit_count.worth_packing() or (last and fit_count.enough):
                found = _least_free(trial, ask, list(reversed(fit_count.nodes)), free_now)
            if found is not None:
                break
        if found is None:
            return None
        mark = Earmark(
            ask, backfill.start, backfill.start + max(1, backfill.duration), tallies(found), found=found
        )
        mark.charge = charge = ask.charge_at(found) if found else charge
        mark.staying = {account: _staying(account, vacated) for account in limited}
        mark.spare = _spare(ask, summed, ahead, mark.start) if summed is not None else None
        # Work on any node can take a device that is no node's own.
        for name, free in world.rules.free_devices(charge).items() if ask.stateful and found else ():
            taken = sum(
                other.charge.get(name, 0) for other in ahead if other.places and other.end > mark.start
            )
            mark.spare = Tally({**(mark.spare or {}), name: free - charge[name] - taken})
    tight = [account for account in limited if not account.allows(charge, account.used)]
    mark.awaited = [
        allocation
        for allocation in vacated
        if allocation.node in mark.places
        or trial.refused_by_rule
        or summed is not None
        or (allocation.app and any(account in tight for account in allocation.limited))
    ]
    sure = all(account.allows(charge, used) for account, used in mark.staying.items())
    windows = closing(world, ask, mark.places)
    mark.reopened = next((node for window, node in windows.items() if window.end == mark.start), None)
    # What another queue starts within its reservation may run on for any time.
    sure &= not any(window.queue and window.start <= mark.start for window in windows)
    # A guess can grow, so that the work no longer ends before a window.
    guessed = ask.finite and world.ends.time_limit(ask) is None
    sure &= not (guessed and any(window.start > mark.start for window in windows))
    mark.bounded = sure and all(map(world.ends.is_bound, mark.awaited))
    return mark


def closing(world: World, ask: Ask, nodes: Iterable[Node]) -> dict[Window, Node]:
    """The windows of these nodes that the ask may not enter, each with a node that has it."""
    found: dict[Window, Node] = {}
    for node in nodes if world.windows else ():
        for window in world.windows.get(node, ()):
            if not window.admits(ask.queue.path):
                found.setdefault(window, node)
    return found


def on_joining_nodes(world: World, ask: Ask, ahead: Sequence[Earmark]) -> Earmark | None:
    """Keeps for a gang the nodes that an autoscaler adds for it, or small pods would take them one by one."""
    turn = inf if ask.seniority is None else ask.seniority
    joined = [
        node
        for node in world.new_nodes
        if node.spec and (node.arrival > turn or node.spec.created > ask.app.created)
    ]
    best: Places = []
    for choice in choices(world.nodes, ask):
        if all(account.allows(choice.charge(ask), account.long_running) for account in ask.limited):
            with BackfillFilter(world, ask, ahead, choice).trial() as trial:
                best = max(best, best_part(trial, ask, joined), key=len)
    places = tallies(best)
    if not places:
        return None
    end = max(node.spec.created for node in places if node.spec) + JOINING
    return Earmark(ask, world.now, end, places, joining=True)


def too_late_from(world: World, mark: Earmark) -> list[float]:
    """When a gang that has yet to start can no longer end before the windows of its joining nodes."""
    stay = BackfillFilter(world, mark.ask, ()).stay
    times = (window.last_start(stay) for window in closing(world, mark.ask, mark.places))
    return [time for time in times if time > world.now]


def _spare(ask: Ask, summed: Tally, ahead: Sequence[Earmark], time: float) -> Tally:
    """What all nodes together have free at that time, beyond the ask's `minResources`."""
    taken = [ask.min_resources, *(other.ask.total for other in ahead if other.places and other.end > time)]
    return Tally(
        {name: summed.get(name, 0) - sum(t.get(name, 0) for t in taken) for name in ask.min_resources}
    )


def _staying(account: Account, vacated: list[Allocation]) -> Tally:
    """An application with pods still waiting may outlast its running ones, and keep counting as running."""
    used = Tally(account.used)
    for app in dict.fromkeys(a.app for a in vacated) if APPLICATIONS in account.limit else ():
        if (
            app
            and app.running
            and account in app.limited
            and len(app.tasks) > len(app.allocations) == app.vacated
        ):
            used.add(ONE_APPLICATION)
    return used


def _turning(world: World, duration: float) -> list[tuple[float, Node]]:
    """When each node closes to work that runs so long, and opens again. The last comes first."""
    world.meter.count(2 * len(world.windows))
    times = (
        (time, node)
        for node, windows in world.windows.items()
        for w in windows
        for time in ((w.last_start(duration), w.start, w.end) if w.queue else (w.last_start(duration), w.end))
    )
    return sorted((entry for entry in times if entry[0] > world.now), key=itemgetter(0), reverse=True)


def _moments(
    world: World,
    upcoming: Iterator[Entry],
    ahead: Sequence[Earmark],
    by: float,
    counts_on: Callable[[Allocation], bool] | None,
    before: float,
) -> Iterator[_Moment]:
    times = {*(mark.end for mark in ahead), *(window.start for window in world.reserved)}
    times.update(window.end for windows in world.windows.values() for window in windows)
    others = ((time, list[Allocation]()) for time in sorted(times) if world.now < time < inf)
    ends = ((time, [entry[2] for entry in entries]) for time, entries in groupby(upcoming, key=itemgetter(0)))
    time, leaving = world.now, list[Allocation]()
    for later, ending in merge(ends, others, key=itemgetter(0)) if times else ends:
        if later >= before or later > by:
            break
        if later > time:
            yield time, leaving, False
            time, leaving = later, []
        leaving += filter(counts_on, ending) if counts_on else ending
    yield time, leaving, True


def _least_free(
    trial: Trial, ask: Ask, nodes: list[Node], free_now: dict[Node, dict[str, int]]
) -> Places | None:
    """Takes the room that frees last, then that which frees earlier, and only then what is free now."""
    if not ask.topological and free_now:
        limit_before = trial.limit

        def freed_only(node: Node) -> Mapping[str, int]:
            before = free_now[node]
            room = {name: n - before[name] if before[name] > 0 else n for name, n in node.free.items()}
            limit = limit_before(node) if limit_before else None
            return room if limit is None else {name: min(n, limit.get(name, 0)) for name, n in room.items()}

        trial.limit = freed_only
        needs = ask.needs
        places = pack_some(trial, needs, [node for node in nodes if node in free_now])
        trial.limit = limit_before
        if len(places) == len(needs):
            return places
        if places:
            mark, placed = trial.mark(), {id(need) for need, _ in places}
            for need, node in places:
                trial.place(need.shape, need.traits, node)
            rest = pack(trial, [need for need in needs if id(need) not in placed], nodes)
            trial.rollback(mark)
            if rest:
                return places + rest
    return find_places(trial, ask, nodes)


def tallies(places: Places) -> dict[Node, Tally]:
    tallies: dict[Node, Tally] = {}
    for need, node in places:
        tallies.setdefault(node, Tally()).add(need.shape.size)
    return tallies
