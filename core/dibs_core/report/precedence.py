"""Why other work goes first, where neither priority nor age is the reason."""

from dibs_core.backlog.standing import Contest
from dibs_core.durations import span
from dibs_core.history.runs import Basis
from dibs_core.model.ask import SERVICE_LEAD, Ask
from dibs_core.planning.world import World
from dibs_core.queues.order import share_of
from dibs_core.queues.policy import Discipline
from dibs_core.queues.tree import Queue
from dibs_core.report import phrases

_BASES = {
    Basis.SERIES: "by earlier runs of {}",
    Basis.SIZE: "by its user's runs of this size",
    Basis.USER: "by its user's last runs",
    Basis.NONE: "with no earlier run to go by",
}


def precedence(world: World, ask: Ask, head: Ask | None) -> str:
    """`head` is that of the ask's own leaf, if the ask is behind it."""
    if ask.dispatched and head and head.app.created > ask.app.created and head.order[0] == ask.order[0]:
        return f"A service's workers do not go before work that has waited for {span(SERVICE_LEAD)}."
    if ask.ignores_earmarks:
        return ""
    rivals = world.backlog.heads.before(head or ask)
    parts = [_in_the_leaf(world, ask, head) if head else "", _among_queues(world, head or ask, rivals)]
    if first := next((other.app for other in (head, *rivals) if other and other.boosted), None):
        parts = parts if ask.boosted else [f"An operator has boosted {first}, so that goes first."]
    if ask.next_pod and (rivals or (head and head.app is not ask.app)):
        parts.insert(0, "Its Job runs already, but each further pod waits like new work.")
    return " ".join(filter(None, parts))


def _in_the_leaf(world: World, ask: Ask, head: Ask) -> str:
    policy, standing = ask.queue.policy, world.backlog.standing
    if head.order[0][:2] != ask.order[0][:2] or head.ignores_earmarks:
        return ""
    if standing.impatient(head):
        return f"{head.app} goes first, having waited over {span(policy.patience)} (dibs.order.patience)."
    if contest := standing.favours(head, ask):
        return _past_use(world, contest)
    shortest = policy.order is Discipline.SHORTEST and not standing.impatient(ask)
    if not (shortest and standing.work(head) < standing.work(ask)):
        return ""
    return (
        f"The least size x time goes first (dibs.order): {head.app} needs {head.total} for "
        f"{_expected(world, head)}, and this work {ask.total} for {_expected(world, ask)}. "
        f"From {phrases.clock(ask.since + policy.patience, world.now)} it goes before later work."
    )


def _among_queues(world: World, ask: Ask, rivals: list[Ask]) -> str:
    standing, rank = world.backlog.standing, world.backlog.heads.rank
    for rival in rivals if standing.by_history else ():
        # A promise keeps the rank that past use has given.
        level = 2 if rival.promise is not None else 3
        if rank(rival)[:level] == rank(ask)[:level] and (contest := standing.favours(rival, ask)):
            return _past_use(world, contest)
    return ""


def _past_use(world: World, contest: Contest) -> str:
    policy, first, later = contest
    names = [f"user {user}" if user else queue.path for queue, user in (first, later)]
    return (
        f"Past use puts {names[0]} first (dibs.share): with a half-life of {span(policy.halflife)}, "
        f"it has averaged {_average(world, *first)}, and {names[1]} {_average(world, *later)}."
    )


def _average(world: World, queue: Queue, user: str | None) -> str:
    held = world.backlog.standing.held(queue, user)
    shares = ((share_of(queue, {name: amount}, world.nodes.capacity), name) for name, amount in held.items())
    share, name = max(shares, default=(0, ""))
    if not share:
        return "nothing"
    whose = "the queue's" if user else "its"
    whole = (
        f"{whose} guaranteed"
        if name in queue.guaranteed
        else f"{whose} maximum"
        if name in queue.measure
        else "the cluster's"
    )
    percent = (
        f"{100 * share:,.0f}" if share >= 1 else f"{100 * share:.3g}" if share >= 1e-5 else "under 0.001"
    )
    return f"{percent}% of {whole} {name}"


def _expected(world: World, ask: Ask) -> str:
    seconds = world.backlog.standing.expected(ask)
    if seconds == world.ends.time_limit(ask):
        return f"at most {span(seconds)}"
    if not ask.finite:
        return f"no set time, which counts as {span(seconds)}"
    basis = _BASES[world.ends.predictor.guess(ask.app).basis].format(ask.app.routing_pod.series)
    return f"about {span(seconds)}, {basis}"
