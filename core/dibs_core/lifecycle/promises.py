"""The one plan that decides: what it finds for a head is promised to it."""

from collections.abc import Iterable
from math import inf

from dibs_core.model.ask import Ask
from dibs_core.planning.earmarks.backfill import BackfillFilter, Earmark
from dibs_core.planning.earmarks.plan import ROUGH_SECONDS, Plan
from dibs_core.planning.world import World
from dibs_core.queues.policy import Discipline

_WORTH_KEEPING = 1000
"""Steps. A cheaper earmark is simply worked out again."""


class PromisingPlan(Plan):
    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._kept: dict[Ask, tuple[Earmark, float]] = {}
        """Costly earmarks of heads behind the first. Each may serve for half of its wait, while it holds."""
        self.forgotten = False

    def forget(self) -> None:
        """Nodes or quotas have changed, so no earmark holds, and perhaps no promise."""
        self.forgotten = True
        self._kept.clear()
        self.clear()

    def _all_marks(self) -> Iterable[Earmark | None]:
        return dict.fromkeys([*super()._all_marks(), *(mark for mark, _ in self._kept.values())])

    def _refresh(self) -> None:
        if rank := self._world.backlog.take_reranked():
            self._earmarks = {ask: entry for ask, entry in self._earmarks.items() if entry[0] < rank}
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
            return mark
        mark = super()._work_out(head, ahead)
        if mark and behind and not mark.rough and world.meter.steps - began > _WORTH_KEEPING:
            self._kept[head] = mark, (world.now + mark.start) / 2
        if mark:
            mark.promised |= mark.promisable
        if not (mark and mark.rough):
            head.known_places = mark.found or None if mark else None
        head.earmarked = mark.places if mark else {}
        self._world.backlog.promise(head, mark.start if mark and mark.promised else None)
        return mark

    def _gave_up(self, head: Ask) -> None:
        head.attempts.earmark_gave_up(self._world.now + ROUGH_SECONDS)
