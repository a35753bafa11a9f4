"""The quota and the nodes that must be added for waiting work to start, wherever it stands in line."""

from collections import Counter
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

from dibs_core.cluster.meter import GaveUp
from dibs_core.model.ask import Ask
from dibs_core.placement.topology import find_places
from dibs_core.placement.trial import Trial
from dibs_core.planning.earmarks.backfill import open_trial
from dibs_core.planning.shortage import Shortage, shortage
from dibs_core.planning.verdict import Cause
from dibs_core.planning.world import World
from dibs_core.queues.policy import Discipline
from dibs_core.queues.quota import APPLICATIONS, Account
from dibs_core.records import Shape
from dibs_core.report import phrases, pools
from dibs_core.report.ahead import Ahead, work_ahead
from dibs_core.report.finding import Finding
from dibs_core.resources import NOTHING, Resources, describe
from dibs_core.rules import CORDONED
from dibs_core.words import counted, listing


class Growth(NamedTuple):
    advice: str
    """Empty if neither quota nor nodes are short."""
    alone: bool
    """Whether it is known that no quota is short, and that no other application would get the nodes first."""


def growth(world: World, ask: Ask, found: Finding, steps: float) -> Growth:
    """For the ask, and for the like ones of its application. Beyond so many steps, it has no figures."""
    try:
        with world.meter.at_most(steps):
            return _counted(world, ask, found, steps)
    except GaveUp:
        return Growth(_uncounted(found), False)


def _uncounted(found: Finding) -> str:
    if account := found.verdict.account:
        change = f"Raise {_limit(account, APPLICATIONS in found.short)}"
    elif found.verdict.cause in (Cause.ROOM, Cause.TOTAL):
        change = "Add nodes that suit it"
    else:
        return ""
    return f"{change}, for it and for the work that may go first, which is too much to count here."


def _counted(world: World, first: Ask, found: Finding, steps: float) -> Growth:
    lane = world.backlog.lane_of[first]
    world.meter.spend(len(lane.asks) // 8)
    own = [ask for _, ask in lane.asks if ask.app is first.app]
    ask = own[-1]
    ahead = work_ahead(world, ask, found.verdict.choice)
    rivals = {rival.app for rival in ahead.on_nodes} - {ask.app}
    quotas = _quotas(ahead)
    nodes = _nodes(world, ask, found, ahead, steps)
    changes = [quotas, nodes, _in_total(world, ask, ahead)]
    if ask.queue.policy.order is Discipline.STRICT and not ahead.in_order:
        changes.append(f"set dibs.order to backfill on {ask.queue.path}")
    if not (text := ", and ".join(filter(None, changes))):
        return Growth("", not rivals)
    others = (rivals if nodes else set()) | (ahead.on_quota if quotas else set())
    text = f"{text[0].upper()}{text[1:]}.{_whom(len(own), len(others - {ask.app}))}"
    if found.lack and found.lack.looks_free:
        text += " An autoscaler adds none while a closed node looks free to it, unless that is cordoned."
    return Growth(text, not (quotas or rivals))


def _whom(pods: int, others: int) -> str:
    own = [f"{pods:,} pods of this application"] * (pods > 1)
    rest = [f"{counted(others, 'application')} that may go first"] * (others > 0)
    return f" That counts {listing(own + rest)}." if own or rest else ""


def _limit(account: Account, of_applications: bool) -> str:
    if of_applications:
        return f"maxapplications of {account}"
    return str(account) if account.holder else f"the maximum of {account}"


def _quotas(ahead: Ahead) -> str:
    raises = []
    for account in ahead.charges:
        excess = dict(ahead.to_raise(account))
        if more := excess.pop(APPLICATIONS, 0):
            raises.append(f"{_limit(account, True)} by {more}")
        if excess:
            raises.append(f"{_limit(account, False)} by {describe(excess)}")
    return f"raise {' and '.join(raises)}" if raises else ""


def _in_total(world: World, ask: Ask, ahead: Ahead) -> str:
    if not ask.min_resources:
        return ""
    taken = _sum(ahead.pods)
    wanted = Resources({name: amount + taken.get(name, 0) for name, amount in ask.min_resources.pairs})
    short = wanted.beyond(world.nodes.summed_free())
    return f"add nodes with {short} in all" if short else ""


def _nodes(world: World, ask: Ask, found: Finding, ahead: Ahead, steps: float) -> str:
    """Whole pods, since the room that is left over on several nodes does not add up to one."""
    choice, lack = found.verdict.choice, found.lack
    with open_trial(world, ask, choice) as trial:
        if lack is None:
            with trial:
                if trial.attempt(steps, partial(_all_fit, trial, [*ahead.on_nodes, ask])):
                    return ""
        if ahead.pods:
            room, lack = _beside_others(trial, ask, ahead), None
        else:
            lack = lack or shortage(world, ask, choice)
            room = phrases.pods(lack.rest if lack and lack.rest else ask.counts) + _apart(ask)
    pool = pools.where(world, ask, found.verdict).replace(" and ", " or ")
    add = "add or uncordon" if found.lack and CORDONED in dict(found.lack.refusals) else "add"
    return f"{add} nodes that suit it{pool}{_domain(ask, lack)}, with room for {room}" if room else ""


def _all_fit(trial: Trial, asks: list[Ask]) -> bool:
    for ask in asks:
        trial.step_out(ask)
        if (places := find_places(trial, ask)) is None:
            return False
        for need, node in places:
            trial.place(need.shape, need.traits, node)
    return True


def _beside_others(trial: Trial, ask: Ask, ahead: Ahead) -> str:
    """Free room counts only where it takes any of the pods, as it is not known which of them get it."""
    everyone = ahead.pods + Counter(dict(ask.counts))
    sizes = {shape.size for shape in everyone}
    free = 0
    if len(ask.counts) == 1 and not (ask.stateful or ask.topological):
        own = ask.first.shape
        largest = Shape.of(reduce(or_, sizes), trial.confine(own).selector)
        free = sum(trial.copies(largest, node) for node in trial.usable([own]))
    if free >= everyone.total():
        # Only a rule, or the lack of time to try, can have kept them out.
        return ""
    if len(sizes) == 1:
        return phrases.pods(((ask.first.shape, everyone.total() - free),)) + _apart(ask)
    smallest = Resources({name: min(size.get(name, 0) for size in sizes) for name in ask.total})
    # Free room may go to any of those ahead, so with some it is not known how many like pods are left.
    alike = Counter({shape: 0 if free else ahead.pods[shape] for shape, _ in ask.counts})
    whole = tuple((shape, count + alike[shape]) for shape, count in ask.counts)
    rest = _sum(ahead.pods - alike).beyond(smallest * free)
    return phrases.pods(whole) + _apart(ask) + f", and for {rest} besides" * bool(rest)


def _sum(pods: Counter[Shape]) -> Resources:
    return sum((shape.size * count for shape, count in pods.items()), NOTHING)


def _domain(ask: Ask, lack: Shortage | None) -> str:
    label = ask.app.gang.spec.topology if ask.app.gang else None
    if label and lack and lack.domain:
        return f" with {label}={lack.domain}"
    return f" with one value of {label}" if label else ""


def _apart(ask: Ask) -> str:
    if ask.exclusion:
        return f", each in a new {ask.exclusion[0] or 'node'}"
    return phrases.slices(ask)
