"""The one plan that decides: what it finds for a head is promised to it."""

from collections.abc import Iterable
from math import inf

from dibs_core.lifecycle import leeways
from dibs_core.lifecycle.context import Context
from dibs_core.model.ask import Ask, Places
from dibs_core.planning.earmarks.backfill import BackfillFilter, Earmark
from dibs_core.planning.earmarks.plan import ROUGH_SECONDS, Plan
from dibs_core.queues.policy import Discipline

_WORTH_KEEPING = 1000
"""Steps. A cheaper earmark is simply worked out again."""
_LONGEST_KEPT = 3600.0
"""Seconds. When work ends early, a kept earmark may be later, or on other nodes, than it need be."""


class PromisingPlan(Plan):
    def __init__(self, ctx: Context) -> None:
        super().__init__(ctx.world)
        self._ctx = ctx
        self._kept: dict[Ask, tuple[Earmark, float]] = {}
        """Costly earmarks of heads behind the first. While it holds, each may serve until its time."""
        self._expires_at = inf
        """If any of those has served again, when it must be worked out anew."""
        self.forgotten = False

    def forget(self) -> None:
        """Nodes or quotas have changed, so no earmark holds, and perhaps no promise."""
        self.forgotten = True
        self._kept.clear()
        self.clear()

    def clear(self) -> None:
        super().clear()
        self._expires_at = inf

    def next_change(self) -> float:
        return min(super().next_change(), self._expires_at if self._expires_at > self._world.now else inf)

    def started(self, ask: Ask, places: Places) -> None:
        """What ignores earmarks may have taken promised room, and then the promise must move at once."""
        super().started(ask, places)
        self.forgotten |= ask.ignores_earmarks
        if self._world.backlog.heads:
            leeways.save_if_passed(self._ctx, ask, places)

    def _all_marks(self) -> Iterable[Earmark | None]:
        return dict.fromkeys([*super()._all_marks(), *(mark for mark, _ in self._kept.values())])

    def _refresh(self) -> None:
        if rank := self._world.backlog.take_reranked():
            self._earmarks = {ask: entry for ask, entry in self._earmarks.items() if entry[0] < rank}
        self.stale |= self._world.now >= self._expires_at
        super()._refresh()

    def _work_out(self, head: Ask, ahead: list[Earmark]) -> Earmark | None:
        if head.queue.policy.order is Discipline.SKIP:
            return None
        world, (mark, until) = self._world, self._kept.pop(head, (None, -inf))
        heads, began = world.backlog.heads, world.meter.steps
        if len(self._kept) > len(heads):
            self._kept = {ask: kept for ask, kept in self._kept.items() if ask in heads}
        behind = head is not heads.first and heads.wants_room(head)
        same = mark is not None and behind and world.now < until and head.earmarked is mark.places
        if mark and same and BackfillFilter(world, head, ahead).still_leaves(mark):
            self._kept[head] = mark, until
            self._expires_at = min(self._expires_at, _end_of_period(world.now))
            return mark
        mark = super()._work_out(head, ahead)
        if mark:
            mark.promised |= mark.promisable
            leeways.note(self._ctx, mark, ahead)
        if mark and behind and not mark.rough and world.meter.steps - began > _WORTH_KEEPING:
            halfway = (world.now + mark.start) / 2
            self._kept[head] = mark, min(halfway, _end_of_period(world.now), self._next_round(head))
        if not (mark and mark.rough):
            head.known_places = mark.found or None if mark else None
        head.earmarked = mark.places if mark else {}
        self._world.backlog.promise(head, mark.start if mark and mark.promised else None)
        return mark

    def _gave_up(self, head: Ask) -> None:
        head.attempts.earmark_gave_up(self._world.now + ROUGH_SECONDS)


def _end_of_period(now: float) -> float:
    """All kept earmarks expire together, since each expiry costs a new plan."""
    return (now // _LONGEST_KEPT + 1) * _LONGEST_KEPT
