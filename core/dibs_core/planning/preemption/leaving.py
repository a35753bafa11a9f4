"""Pods that are leaving: whose room is coming, and what their queues borrow without them."""

from collections import Counter
from collections.abc import Iterable

from dibs_core.ledger.ends import USUAL_GRACE
from dibs_core.model.application import Allocation
from dibs_core.planning.world import World
from dibs_core.queues.guarantee import borrowed
from dibs_core.queues.quota import Account, SharedCharge
from dibs_core.queues.tree import Queue
from dibs_core.resources import Tally

SOON = 4 * USUAL_GRACE
"""Room that takes longer to come is waited for only where no eviction would be quicker."""


def is_coming(world: World, room: Allocation) -> bool:
    """Whether its pod is leaving and is not stuck. Its time begins when the server has taken the eviction."""
    task = room.task
    unanswered = task is not None and task.live and not task.pod.placeholder
    return room.leaving if unanswered else world.ends.on_its_way(room)


def gone_by(world: World, room: Allocation) -> float:
    """When the grace period of a pod that is leaving ends."""
    task = room.task
    return world.now + task.pod.grace if task and task.live and not task.pod.placeholder else room.end


class Borrowing:
    """What queues use beyond their guarantees, less these rooms, which are still on their books."""

    def __init__(self, leaving: Iterable[Allocation]) -> None:
        self._less: dict[Account, Tally] = {}
        rooms = [(room.accounts, room.charge, room.shares) for room in leaving if room.app]
        shares: Counter[tuple[Account, SharedCharge]] = Counter()
        for (accounts, charge, shared), count in Counter(rooms).items():
            for account in accounts:
                self._less.setdefault(account, Tally()).add(charge * count)
                shares.update(dict.fromkeys(((account, share) for share in shared), count))
        for (account, share), count in shares.items():
            if count == account.shares[share]:
                less, (_, name, amount) = self._less[account], share
                less[name] = less.get(name, 0) + amount

    def of(self, queue: Queue, name: str, pool: str = "") -> int:
        return borrowed(queue, self.used(queue), name, pool)

    def used(self, queue: Queue) -> dict[str, int]:
        used, less = queue.account.used, self._less.get(queue.account)
        return {key: amount - less.get(key, 0) for key, amount in used.items()} if less else used
