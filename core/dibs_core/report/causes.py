"""How a wait in line opens: its one cause, and then the figures behind that."""

from math import inf
from typing import NamedTuple

from dibs_core.mentions import mention
from dibs_core.model.ask import Ask
from dibs_core.planning.nominees import lowest_priority
from dibs_core.planning.shortage import Shortage
from dibs_core.planning.verdict import Cause, Verdict
from dibs_core.planning.world import World
from dibs_core.queues.quota import APPLICATIONS, Account
from dibs_core.records import Pod
from dibs_core.report import phrases, pools
from dibs_core.report.finding import Finding
from dibs_core.resources import describe
from dibs_core.rules import UNSELECTED
from dibs_core.words import listing


class Opening(NamedTuple):
    cause: str
    figures: str


def opening(world: World, ask: Ask, found: Finding) -> Opening:
    need, verdict = phrases.demand(ask), found.verdict
    if verdict.account:
        return _of_quota(ask, verdict.account, found)
    if verdict.cause is Cause.TOTAL:
        figures = f"{need}; all nodes together are short by {found.short}."
        return Opening(f"The cluster is short of {listing(list(found.short))}.", figures)
    if found.lack:
        return Opening(_on_nodes(world, ask, found.lack), _room(world, ask, verdict, found.lack))
    return Opening(_of_order(world, ask, verdict), f"{need}.")


def unsuited(world: World, ask: Ask) -> bool:
    """Whether there are nodes, and the static rules keep some of its pods off all of them."""
    suited = (world.nodes.eligible.nodes(shape.selector) for shape, _ in ask.counts)
    return bool(world.nodes.capacity) and not all(suited)


def rule_in_the_way(world: World, ask: Ask, lack: Shortage) -> str | None:
    """The commonest refusal, other than for room or a window, of the nodes that pass the static rules."""
    return next((phrase for phrase in _of_suited(world, ask, lack) if phrase not in lack.for_room), None)


def _of_suited(world: World, ask: Ask, lack: Shortage) -> list[str]:
    static = {phrase for shape, _ in ask.counts for phrase in world.nodes.eligible.refused(shape.selector)}
    return [phrase for phrase, _ in lack.refusals if phrase not in static]


def _of_quota(ask: Ask, account: Account, found: Finding) -> Opening:
    need = phrases.demand(ask)
    if list(found.short) == [APPLICATIONS]:
        most = account.limit[APPLICATIONS]
        who, where = (account.holder, f" in {account.path}") if account.holder else (account, "")
        return Opening(f"Too many applications run: {who} is at its maxapplications of {most}{where}.", "")
    limit = describe({name: account.limit[name] for name in found.short})
    if not account.allows(ask.total | found.verdict.choice.charge(ask), {}):
        return Opening("It is too large for its quota.", f"{need}, more than {account} allows ({limit}).")
    used = describe({name: account.used.get(name, 0) for name in found.short})
    if account.holder:
        use = f"{account.holder} uses {used} of its limit of {limit} in {account.path}"
    else:
        use = f"{account} uses {used} of its maximum {limit}"
    return Opening(f"Too little quota is left: {use}.", f"{need}, short by {found.short}.")


def _on_nodes(world: World, ask: Ask, lack: Shortage) -> str:
    if not world.nodes.capacity:
        return "The cluster has no nodes."
    if unsuited(world, ask):
        return "No node admits it."
    if not all(world.nodes.eligible.pools(shape) for shape, _ in ask.counts):
        return "No node that admits it is large enough."
    if lack.looks_free:
        return "Nodes that have room are closed to it."
    if lack.nodes and (label := ask.app.gang and ask.app.gang.spec.topology):
        return f"No single {label} has room for it."
    if lack.nodes:
        return f"The nodes that suit it are short of {listing(list(lack.short))}."
    commonest = next(iter(_of_suited(world, ask, lack)), "have no room for it")
    return f"The nodes that it could use {rule_in_the_way(world, ask, lack) or commonest}."


def _room(world: World, ask: Ask, verdict: Verdict, lack: Shortage) -> str:
    label = ask.app.gang.spec.topology if ask.app.gang else None
    text = phrases.demand(ask) + pools.where(world, ask, verdict)
    text += (f" within one {label}" if label else "") + phrases.slices(ask)
    if ask.kind.whole:
        text += f"; {lack.fitting} fit{'s' * (lack.fitting == 1)} now"
    text += f", short by {lack.short}." if lack.short else "."
    # The nodes that it has chosen against are worth a word only if that leaves none.
    selected = [refusal for refusal in lack.refusals if not refusal[0].startswith(UNSELECTED)]
    if 0 < len(selected) < len(lack.refusals):
        return f"{text} {phrases.refusals(selected, ' that it selects')}"
    return f"{text} {phrases.refusals(lack.refusals)}" if lack.refusals else text


def _of_order(world: World, ask: Ask, verdict: Verdict) -> str:
    if verdict.cause is Cause.STRICT:
        return f"It is not its turn: {ask.queue.path} is served in strict order (dibs.order)."
    if verdict.cause is not Cause.EARMARK:
        return "Whether it fits is not known yet: the search for places is long, and goes on."
    mark = verdict.earmark
    if mark is None and (nominee := _nominee_in_the_way(world, ask)):
        pod = mention(f"{nominee.namespace}/{nominee.name}", "pod", nominee.namespace)
        text = f"It fits, but another scheduler keeps the free room on {nominee.node} for {pod}"
        return f"{text}, which has priority {nominee.priority}."
    if mark is None:
        return "The free room is kept for work that is preempting."
    if mark.joining:
        return f"The nodes that have just joined are kept for {mark.ask.app}."
    text = f"It fits now, but would delay {mark.ask.app}, for which that room is earmarked."
    if mark.closes < inf or ask.worker:
        text += " That has waited longer than expected, and later work may not push it back any further."
    return text


def _nominee_in_the_way(world: World, ask: Ask) -> Pod | None:
    priority = lowest_priority(ask)
    for node in filter(None, map(world.nodes.by_name.get, world.nominees.by_node)):
        suited = (shape for shape, _ in ask.counts if world.nodes.refusal(shape, node) is None)
        has_room = any(shape.size.fits(node.free) for shape in suited)
        nominees = world.nominees.against(priority, node)
        if nominees and (has_room or any(room.node is node for room in ask.replaces)):
            return nominees[0]
    return None
