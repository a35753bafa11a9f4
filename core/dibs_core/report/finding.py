"""What stops the first ask of a lane, and so all of them."""

from dataclasses import dataclass
from itertools import islice

from dibs_core.model.ask import Ask
from dibs_core.planning.earmarks.plan import Plan
from dibs_core.planning.preemption.candidates import Candidates
from dibs_core.planning.shortage import Shortage, holders, shortage
from dibs_core.planning.verdict import Cause, Verdict, assess, could_start
from dibs_core.planning.world import World
from dibs_core.queues.quota import APPLICATIONS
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


def find(world: World, plan: Plan, candidates: Candidates, ask: Ask) -> Finding:
    verdict, waits = assess(world, plan, ask), world.backlog.waits
    held_back = verdict.cause is None and waits.blocker_of.get(world.backlog.lane_of[ask]) in waits.held
    if held_back and (ahead := plan.ahead_of(ask)):
        # Among equally good places, the plan that decides has earmarked others than this one.
        verdict = Verdict(Cause.EARMARK, earmark=ahead[-1], choice=verdict.choice)
    is_head = ask in world.backlog.heads
    possible = verdict.cause is None or could_start(world, ask, verdict, thorough=not is_head) is not False
    lack, short, allocations = None, NOTHING, []
    charge = verdict.choice.charge(ask)
    if (account := verdict.account) and not account.allows(ask.total | charge, {}):
        short = account.excess(ask.total | charge, {})
    elif account:
        short = account.excess(charge, account.used)
        short = Resources({name: n for name, n in short.pairs if name != APPLICATIONS}) or short
        rooms = (held for app in world.ledger.charged_to(account) for held in app.allocations)
        allocations = [held for held in islice(rooms, _MOST_HELD) if account in held.limited]
    elif verdict.cause is Cause.TOTAL:
        short = ask.min_resources.beyond(world.nodes.summed_free())
        allocations = list(
            islice((a for node in world.nodes for a in world.ledger.on_node(node)), _MOST_HELD)
        )
    elif verdict.cause is Cause.ROOM:
        lack = shortage(world, ask, verdict.choice)
        short = lack.short if lack else NOTHING
        allocations = [
            allocation
            for node in (lack.nodes[: _HOLDERS * 10] if lack else ())
            for allocation in world.ledger.on_node(node)
        ]
    held = tuple(holders(allocations, short)[:_HOLDERS])
    if lack and not held:
        held = tuple(world.rules.device_holders(ask.sample_traits())[:_HOLDERS])
    prospect = outlook(world, plan, candidates, ask, verdict, allocations)
    return Finding(verdict, possible, lack, short, held, pools.elsewhere(world, ask, verdict), prospect)
