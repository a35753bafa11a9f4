"""All that planning may read."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy

from dibs_core.backlog.backlog import Backlog
from dibs_core.backlog.shares import LatestShares
from dibs_core.backlog.standing import Standing
from dibs_core.cluster.index import Nodes
from dibs_core.cluster.node import Node
from dibs_core.config import Config
from dibs_core.history.history import History
from dibs_core.ledger.billing import Billing
from dibs_core.ledger.ends import Ends
from dibs_core.ledger.ledger import Ledger
from dibs_core.ledger.predictor import Predictor
from dibs_core.model.application import Key, Task
from dibs_core.model.ask import Ask
from dibs_core.planning.credit import LISTING_SECONDS_PER_STEP, Credit
from dibs_core.planning.nominations import Nominations
from dibs_core.planning.nominees import Nominees
from dibs_core.queues.tree import Queue, Tree
from dibs_core.records import Window
from dibs_core.rules import Rules


class World:
    def __init__(self, config: Config, rules: Rules, history: History) -> None:
        self.now = 0.0
        self.rules = rules
        self.nodes = Nodes(rules)
        self.nodes.configure(config)
        self.tree = Tree(config)
        self.ends = Ends(rules, Predictor(history.runs))
        self.history = history
        self.ledger = Ledger(
            self.nodes, self.ends, Billing(history, self.ends.predictor, self.tree, self.nodes)
        )
        standing = Standing(self.tree, self.nodes.capacity, self.ends, history)
        self.backlog = Backlog(self.tree.root, self.nodes, self.ends, standing)
        self.nominations = Nominations()
        self.nominees = Nominees()
        self.new_nodes: dict[Node, None] = {}
        self.windows = self.nodes.eligible.windows
        """The maintenance and the reservations that are not over yet."""
        self.reserved: dict[Window, set[Node]] = {}
        """Those reservations, each with its nodes."""
        self.needs_nodes: dict[Ask, None] = {}
        """Gangs whose turn has come, and that lack nodes."""
        self.eviction_backoff: dict[Task, float] = {}
        """Pods whose eviction was refused, and until when they are passed over."""
        self.retries: dict[Key, Mapping[str | None, int]] = {}
        """Those of the workloads that have any."""
        self.indivisible: set[Key] = set()
        """The applications whose workloads say so."""
        self.gains = self.losses = 0
        """How often room has been gained, and lost, for good."""
        self.meter = self.nodes.meter
        self.credit = Credit()
        self.shares, self._shares_for_questions = (
            LatestShares(self.tree, self.nodes, self.ledger, self.backlog, LISTING_SECONDS_PER_STEP)
            for _ in range(2)
        )

    def at(self, now: float) -> "World":
        """The same world as seen from a later time, for questions only."""
        later = copy(self)
        later.now, later.ends = now, self.ends.at(now)
        later.credit = Credit()
        later.shares = self._shares_for_questions
        return later

    @contextmanager
    def paying(self) -> Iterator[None]:
        """The steps within it are drawn on the credit."""
        reading = self.credit.unpaid(self.meter)
        yield
        self.credit.settle(self.now, self.meter, reading)

    def reservations_of(self, queue: Queue) -> list[Window]:
        return [window for window in self.reserved if window.admits(queue.path)]

    def reserved_now(self, queue: Queue) -> frozenset[Node]:
        """The nodes that are this queue's at the moment."""
        begun = (window for window in self.reservations_of(queue) if window.covers(self.now))
        return frozenset[Node]().union(*(self.reserved[window] for window in begun))

    @property
    def uncontested(self) -> bool:
        """Whether no room is earmarked or nominated for anyone."""
        return not (self.backlog.heads or self.needs_nodes or self.any_nominated)

    @property
    def any_nominated(self) -> bool:
        return bool(self.nominations.by_ask or self.nominees.by_node)
