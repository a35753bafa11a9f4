"""The part of the order that changes with time: past use, expected work, and patience."""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

from dibs_core.history.history import History
from dibs_core.ledger.ends import Ends
from dibs_core.model.ask import Ask
from dibs_core.queues.order import among_siblings, share_of
from dibs_core.queues.policy import Discipline, Division, Policy
from dibs_core.queues.tree import Queue, Tree
from dibs_core.resources import PODS

Place = tuple[bool, float, tuple[float, ...], float]
"""Whether it is still patient; its user's past share, or since when it waits; its own share; its work."""

NO_PLACE: Place = (True, 0, (), 0)

_LONGEST_PERIOD = 60.0
_PERIODS_PER_HALFLIFE = 100
_REST, _REST_PER_LANE = 1.0, 0.001
"""Seconds after a review before the next, so that reviews take a small share of the time."""


class Contest(NamedTuple):
    """Two sibling queues, or two users in a leaf."""

    policy: Policy
    first: tuple[Queue, str | None]
    later: tuple[Queue, str | None]


def reorders(queue: Queue) -> bool:
    policy = queue.policy
    return policy.order is Discipline.SHORTEST or (policy.history and policy.fair)


class Standing:
    """Figures are those of the last review, so that orders which rest on them stay sorted in between."""

    def __init__(self, tree: Tree, capacity: Mapping[str, int], ends: Ends, history: History) -> None:
        self._tree, self._ends, self._history = tree, ends, history
        self._live_capacity, self._capacity = capacity, dict(capacity)
        self._config: object = None
        self.by_history = False
        """Whether any queue's children or users go by past use."""
        self.by_share = False
        """Whether any go by use, past or present, and do not just take turns."""
        self._period = self._fading = inf
        self._reviewed_at = self._rest_until = -inf
        self._due = inf

    @property
    def next_review(self) -> float:
        """When to review even if nothing happens: patience runs out, guesses are new, or the past fades."""
        return max(min(self._due, self._reviewed_at + self._fading), self._rest_until)

    def review_due(self) -> bool:
        """If so, all that waits must be put in order again."""
        now = self._ends.now
        due = max(self._rest_until, min(self._due, self._reviewed_at + self._period))
        if self._config is not self._tree.config:
            self._configure()
        elif self._period == inf or (now < due and self._capacity.keys() == self._live_capacity.keys()):
            return False
        self._reviewed_at, self._rest_until, self._due = now, now + _REST, inf
        self._capacity = dict(self._live_capacity)
        return True

    def reviewed(self, lanes: int) -> None:
        self._rest_until += _REST_PER_LANE * lanes

    def guesses_changed(self) -> None:
        self._due = min(self._due, self._ends.now)

    def held(self, queue: Queue, user: str | None = None, at: float = -inf) -> Mapping[str, float]:
        """What the queue, or a user in it, has held on average. Until `at`, it holds what it does now."""
        return self._history.averages.of(queue.path, user, max(at, self._reviewed_at))

    def past(self, queue: Queue, user: str | None = None, at: float = -inf) -> float:
        measure = among_siblings if user is None else share_of
        return measure(queue, self.held(queue, user, at), self._capacity)

    def present(self, queue: Queue) -> float:
        return among_siblings(queue, queue.account.used, self._live_capacity)

    def favours(self, one: Ask, other: Ask, at: float = -inf) -> Contest | None:
        """If past use puts the one before the other, whose use that is."""
        pairs = zip(reversed(one.queue.lineage), reversed(other.queue.lineage), strict=False)
        first, later = next(((a, b) for a, b in pairs if a is not b), (one.queue, one.queue))
        if first is not later and first.parent:
            contest = Contest(first.parent.policy, (first, None), (later, None))
        elif first.policy.fair:
            users = (ask.app.routing_pod.user.name for ask in (one, other))
            contest = Contest(first.policy, *((first, user) for user in users))
        else:
            return None
        decides = contest.policy.history and self.past(*contest.first, at) < self.past(*contest.later, at)
        return contest if decides else None

    def impatient(self, ask: Ask) -> bool:
        policy = ask.queue.policy
        return policy.order is Discipline.SHORTEST and self._ends.now >= ask.since + policy.patience

    def expected(self, ask: Ask) -> float:
        """Work that never ends counts as lasting for as long as others may pass it."""
        limit = self._ends.time_limit(ask)
        typical = self._ends.predictor.guess(ask.app).typical if ask.finite else ask.queue.policy.patience
        return typical if limit is None else min(limit, typical)

    def work(self, ask: Ask) -> float:
        """Its largest part of any of the cluster's resources, times how long it is expected to hold that."""
        parts = (n / (self._capacity.get(name) or n) for name, n in ask.total.pairs if name != PODS)
        return max(parts, default=0) * self.expected(ask)

    def place(self, ask: Ask, share: tuple[float, ...]) -> Place:
        policy, past, work = ask.queue.policy, 0.0, 0.0
        if ask.ignores_earmarks or not reorders(ask.queue):
            return True, 0, share, 0
        if self.impatient(ask):
            return False, ask.since, (), 0
        if policy.history and policy.fair:
            past = self.past(ask.queue, ask.app.routing_pod.user.name)
        if policy.order is Discipline.SHORTEST:
            self._due = min(self._due, ask.since + policy.patience)
            work = self.work(ask)
        return True, past, share, work

    def _configure(self) -> None:
        config = self._config = self._tree.config
        policies = [queue.policy for queue in self._tree.root.walk()]
        for path, queue in config.queues.items():
            if queue.template:
                policies.append(self._tree.by_path[path].policy.child(queue.template.properties))
        halflife = min((policy.halflife for policy in policies if policy.history), default=inf)
        divided = any(queue.division is not Division.IN_TURN for queue in self._tree.root.walk())
        self.by_share = halflife < inf or divided or any(policy.fair_share for policy in policies)
        varies = self.by_share or any(policy.order is Discipline.SHORTEST for policy in policies)
        self._period = min(_LONGEST_PERIOD, halflife / _PERIODS_PER_HALFLIFE) if varies else inf
        self._fading = max(self._period, halflife / _PERIODS_PER_HALFLIFE)
        self.by_history = halflife < inf
        self._history.averages.tree = self._tree if self.by_history else None
        self._history.usage.follow_queues()
