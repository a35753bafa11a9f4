"""Noticing when a queue's budget is spent, and when it is renewed."""

from math import inf

from dibs_core.budgets import Exhausted, date_of
from dibs_core.controls import Action, SpentBudget
from dibs_core.history.spending import Count, Spending
from dibs_core.lifecycle import queues
from dibs_core.lifecycle.context import Context
from dibs_core.lifecycle.timers import Chore
from dibs_core.words import listing

_REVIEWED_AT_ONCE, _REVIEWED_PER_POD = 200, 8
_SOONEST = 0.001
"""Seconds to the next review, so that rounding cannot keep the clock from reaching the end of a budget."""


class Budgets:
    def __init__(self, ctx: Context) -> None:
        self._ctx, self._usage = ctx, ctx.world.history.usage
        self._config: object = None

    @property
    def due(self) -> bool:
        return bool(self._usage.respent)

    def review_all(self) -> None:
        self._usage.respent |= dict.fromkeys(self._usage.spendings)

    def review(self) -> int:
        """Returns how many pods' worth of work that was. No ask may be tried until it is none."""
        ctx, usage, tree = self._ctx, self._usage, self._ctx.world.tree
        if self._config is not tree.config:
            self._config = tree.config
            usage.respent |= dict.fromkeys(usage.spendings)
            usage.follow_budgets(tree.config.budgets, ctx.now)
            ctx.agenda.timers.cancel(Chore.REVIEW_BUDGETS)
        if usage.spendings and not usage.complete:
            # What has run since the last save may have spent a budget.
            return 1 + ctx.ledger.billing.catch_up(_REVIEWED_AT_ONCE) // _REVIEWED_PER_POD
        if not usage.respent:
            return 0
        count = min(len(usage.respent), _REVIEWED_AT_ONCE)
        for _ in range(count):
            self._review(usage.respent.popitem()[0])
        return 1 + count // _REVIEWED_PER_POD

    def _review(self, path: str) -> None:
        ctx, spending = self._ctx, self._usage.spendings.get(path)
        queue = ctx.world.tree.by_path.get(path)
        if queue is None or (spending and spending.count is Count.AWAITED and queue.spent):
            return
        spent = None
        if spending and spending.count is not Count.UNREADABLE:
            spending.advance(ctx.now)
            spent = _spent(spending) if spending.used_up else None
            ctx.agenda.timers.at(max(ctx.now + _SOONEST, _next_change(spending)), Chore.REVIEW_BUDGETS)
        if spent != queue.spent:
            queue.spent = spent
            queues.resolve(ctx, queue)


def _next_change(spending: Spending) -> float:
    """If the same pods go on running."""
    if spending.used_up:
        return spending.renews_at
    ends = (spending.runs_out_at(name, pace) for name, pace in spending.held.items() if pace)
    return min((min(end, spending.renews_at) for end in ends), default=inf)


def _spent(spending: Spending) -> SpentBudget:
    budget, renews_at = spending.budget, spending.renews_at
    effect = (
        "starts nothing new" if budget.exhausted is Exhausted.WAIT else "has no guarantee and is served last"
    )
    sentence = (
        f"Queue {spending.path} has spent this {budget.period}'s budget of {listing(spending.used_up)}, "
        f"so it {effect} until {date_of(renews_at)} 00:00 UTC."
    )
    return SpentBudget(Action.HOLD, "", spending.path, 0, sentence, until=renews_at)
