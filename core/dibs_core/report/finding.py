"""What stops the first ask of a lane, and so all of them."""

from collections.abc import Hashable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from dibs_core.backlog.line import Lane
from dibs_core.model.application import Allocation
from dibs_core.model.ask import Ask
from dibs_core.model.choices import Choice
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.planning.shortage import Shortage, holders, shortage
from dibs_core.planning.verdict import Cause, Verdict, assess, could_start
from dibs_core.planning.world import World
from dibs_core.queues.quota import APPLICATIONS, Account
from dibs_core.report import pools
from dibs_core.report.outlook import Outlook, outlook
from dibs_core.resources import NOTHING, Resources

_HOLDERS = 10
_MOST_HELD = 20_000


@dataclass(frozen=True, slots=True)
class Finding:
    verdict: Verdict
    possible: bool
    lack: Shortage | None
    short: Resources
    holders: tuple[tuple[str, Resources], ...]
    elsewhere: str
    outlook: Outlook | None


class _Lack(NamedTuple):
    short: Resources = NOTHING
    allocations: Sequence[Allocation] = ()
    """Those that have what is short."""
    holders: tuple[tuple[str, Resources], ...] = ()
    on_nodes: Shortage | None = None


class Findings:
    """Good until the world changes. Lanes that lack the same, in whatever queue, share the work."""

    def __init__(self, world: World, plan: Plan, candidates: Candidates) -> None:
        self._world = world
        self._plan = plan
        self._candidates = candidates
        self.known: dict[Lane, Finding] = {}
        self._in_quotas: dict[tuple[Account, tuple[str, ...]], _Lack] = {}
        self._on_nodes: dict[Hashable, _Lack] = {}

    def of(self, lane: Lane) -> Finding:
        known, world = self.known.get(lane), self._world
        # An earlier question may have come to this lane with no credit left.
        if known is None or (known.verdict.cause is Cause.PUT_OFF and world.credit.allows(world.now)):
            self.known[lane] = self._find(lane.first)
        return self.known[lane]

    def _find(self, ask: Ask) -> Finding:
        world, verdict = self._world, self._verdict(ask)
        is_head = ask in world.backlog.heads
        possible = (
            verdict.cause is None or could_start(world, ask, verdict, thorough=not is_head) is not False
        )
        short, allocations, held, lack = self._lack(ask, verdict)
        if lack and not held:
            held = tuple(world.rules.device_holders(ask.sample_traits())[:_HOLDERS])
        prospect = outlook(world, self._plan, self._candidates, ask, verdict, allocations)
        return Finding(verdict, possible, lack, short, held, pools.elsewhere(world, ask, verdict), prospect)

    def _verdict(self, ask: Ask) -> Verdict:
        world, waits = self._world, self._world.backlog.waits
        # It may lack both a total and places, and which is told must not depend on earlier questions.
        with world.paying(), world.nodes.scratch() if ask.min_resources else nullcontext():
            verdict = assess(world, self._plan, ask)
        held_back = verdict.cause is None and waits.blocker_of.get(world.backlog.lane_of[ask]) in waits.held
        if held_back and (ahead := self._plan.ahead_of(ask)):
            # Among equally good places, the plan that decides has earmarked others than this one.
            return Verdict(Cause.EARMARK, earmark=ahead[-1], choice=verdict.choice)
        return verdict

    def _lack(self, ask: Ask, verdict: Verdict) -> _Lack:
        world = self._world
        if verdict.account:
            return self._of_quota(ask, verdict.account, verdict.choice.charge(ask))
        if verdict.cause is Cause.TOTAL:
            rooms = (held for node in world.nodes for held in world.ledger.on_node(node))
            return _held(ask.min_resources.beyond(world.nodes.summed_free()), islice(rooms, _MOST_HELD))
        return self._of_room(ask, verdict.choice) if verdict.cause is Cause.ROOM else _Lack()

    def _of_quota(self, ask: Ask, account: Account, charge: Resources) -> _Lack:
        if not account.allows(ask.total | charge, {}):
            return _Lack(account.excess(ask.total | charge, {}))
        short = account.excess(charge, account.used)
        short = Resources({name: n for name, n in short.pairs if name != APPLICATIONS}) or short
        # Who holds the most depends only on which resources are short.
        key = account, tuple(short)
        if key not in self._in_quotas:
            rooms = (held for app in self._world.ledger.charged_to(account) for held in app.allocations)
            charged = (held for held in islice(rooms, _MOST_HELD) if account in held.limited)
            self._in_quotas[key] = _held(short, charged)
        return self._in_quotas[key]._replace(short=short)

    def _of_room(self, ask: Ask, choice: Choice) -> _Lack:
        world = self._world
        key = (ask.counts, choice) if _only_size_counts(world, ask, choice) else ask
        if key not in self._on_nodes:
            lack = shortage(world, ask, choice)
            nodes = lack.nodes[: _HOLDERS * 10] if lack else ()
            rooms = (held for node in nodes for held in world.ledger.on_node(node))
            self._on_nodes[key] = _held(lack.short if lack else NOTHING, rooms, lack)
        return self._on_nodes[key]


def _held(short: Resources, rooms: Iterable[Allocation], on_nodes: Shortage | None = None) -> _Lack:
    allocations = list(rooms)
    return _Lack(short, allocations, tuple(holders(allocations, short)[:_HOLDERS]), on_nodes)


def _only_size_counts(world: World, ask: Ask, choice: Choice) -> bool:
    if len(ask.counts) > 1 or ask.stateful or ask.topological or ask.replaces:
        return False
    filtered = any(world.rules.filter(ask.first.shape, traits) for traits in ask.sample_traits())
    return not (filtered or choice.spans or world.windows)
