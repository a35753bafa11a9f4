"""Fair shares: how much of each resource each queue would hold if all that waits had come at once."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import reduce
from math import inf, lcm
from operator import or_

from dibs_core.backlog.backlog import Backlog
from dibs_core.cluster.index import Nodes
from dibs_core.cluster.node import Node
from dibs_core.ledger.ledger import Ledger
from dibs_core.model.ask import Ask
from dibs_core.queues.tree import Queue, Tree
from dibs_core.queues.weights import deciding, divide
from dibs_core.resources import NOTHING, POOL, Resources, Tally, plain_name, with_pool

_FRESH = 2.0
"""Seconds for which shares that are worth keeping serve at least."""
_WORTH_KEEPING = 2000


class Shares:
    """As of when they were made. A resource in a pool is divided by itself, among those that can use it."""

    def __init__(self, tree: Tree, nodes: Nodes, ledger: Ledger, backlog: Backlog, now: float) -> None:
        self._root, self._nodes = tree.root, nodes
        self._used = {queue: dict(queue.account.used) for queue in tree.root.walk()}
        self._waiting: defaultdict[Queue, Tally] = defaultdict(Tally)
        self._whole = Tally(tree.root.account.used)
        self._wanted: dict[str, dict[Queue, int]] = {}
        self._divided: dict[tuple[Queue, str], dict[Queue, int]] = {}
        """By parent and resource, the children's shares."""
        self._selectors: set[Hashable] = set()
        self._pieces: dict[str, int] = {}
        """For the devices of which waiting work asks for parts, their common denominator."""
        self._shortest = inf
        self._reserved = _held_on_reserved_nodes(nodes, ledger, now)
        self._add_waiting(backlog)
        # Room that is cordoned or closed, or that other schedulers have filled, is not there to be divided.
        suited = set[Node]().union(*map(nodes.eligible.nodes, self._selectors))
        for node, windows in nodes.eligible.windows.items():
            if any(window.bars(now, self._shortest) for window in windows):
                suited.discard(node)
        alike = Counter((node.pool, tuple(node.free.items())) for node in suited)
        for (pool, free), count in alike.items():
            self._whole.add(with_pool(Resources({name: count * max(0, n) for name, n in free}), pool))
        nodes.meter.count(len(suited) + 6 * len(alike) + 2 * len(self._used))

    def of(self, queue: Queue, name: str) -> int:
        """Never more than the queue uses and asks for."""
        if queue not in self._used:
            return 0
        if queue.parent is None:
            return self._whole.get(name, 0)
        if (queue.parent, name) not in self._divided:
            self._divided[queue.parent, name] = self._divide(queue.parent, name)
        return self._divided[queue.parent, name].get(queue, 0)

    def in_full(self, queue: Queue) -> dict[str, int]:
        """Of the resources that decide for the work in and below it."""
        names = {name for name, amount in self._used[queue].items() if amount}
        for leaf in filter(self._waiting.__contains__, queue.walk()):
            names.update(self._waiting[leaf])
        return {name: self.of(queue, name) for name in deciding(sorted(names))}

    def _add_waiting(self, backlog: Backlog) -> None:
        known: dict[Hashable, frozenset[str]] = {}
        for queue, line in backlog.by_queue.items():
            by_pools: defaultdict[frozenset[str], Tally] = defaultdict(Tally)
            for lane in line.by_key.values():
                ask, count = lane.first, len(lane.asks)
                like = ask.counts, ask.total, ask.limited, ask.time_limit, ask.finite
                if (pools := known.get(like)) is None:
                    pools = known[like] = self._pools(ask)
                if pools:
                    by_pools[pools].add(ask.total * count)
            for pools, total in by_pools.items():
                demand = Resources(total)
                self._waiting[queue].add(reduce(or_, (with_pool(demand, pool) for pool in pools)))
            self._nodes.meter.count(3 * len(line.by_key) + 8 * len(by_pools))
        self._nodes.meter.count(8 * len(known))

    def _pools(self, ask: Ask) -> frozenset[str]:
        """None for work that is too large for its quotas or the nodes: it would keep a share idle."""
        nodes = self._nodes
        suited = [nodes.eligible.pools(shape) for shape, _ in ask.counts]
        possible = all(amount <= nodes.capacity.get(name, amount) for name, amount in ask.total.pairs)
        if not (all(suited) and possible and all(account.allows(ask.total, {}) for account in ask.limited)):
            return frozenset()
        self._selectors.update(shape.selector for shape, _ in ask.counts)
        self._shortest = min(self._shortest, ask.time_limit or (0 if ask.finite else inf))
        for name, amount in ask.total.pairs:
            if amount.denominator > 1:
                self._pieces[name] = lcm(self._pieces.get(name, 1), amount.denominator)
        return frozenset[str]().union(*suited)

    def _divide(self, parent: Queue, name: str) -> dict[Queue, int]:
        wanted = self._wanted_of(name)
        rivals = {child: wanted[child] for child in self._children(parent) if wanted[child]}
        self._nodes.meter.count(6 * len(parent.children))
        if not rivals:
            return {}
        owed = {child: self._owed(child, name) for child in rivals}
        whole = self._within_reach(parent, name, self.of(parent, name))
        return divide(name, whole, rivals, owed, self._pieces.get(plain_name(name), 1))

    def _wanted_of(self, name: str) -> dict[Queue, int]:
        if name not in self._wanted:
            wanted = self._wanted[name] = {}
            beyond_use: Counter[Queue | None] = Counter()
            for queue, used in reversed(self._used.items()):
                own = used.get(name, 0)
                total = own + beyond_use.get(queue, 0) + self._waiting.get(queue, NOTHING).get(name, 0)
                wanted[queue] = min(total, queue.account.limit.get(name, total))
                beyond_use[queue.parent] += wanted[queue] - own
            self._nodes.meter.count(2 * len(wanted))
        return self._wanted[name]

    def _within_reach(self, parent: Queue, name: str, share: int) -> int:
        """One that may not evict for its share divides only what it has, is owed, or finds free."""
        if parent.policy.fair_share:
            return share
        free = self._whole.get(name, 0) - self._used[self._root].get(name, 0)
        return min(share, max(self._used[parent].get(name, 0) + free, self._owed(parent, name)))

    def _children(self, queue: Queue) -> Iterator[Queue]:
        return (child for child in queue.children.values() if child in self._used)

    def _owed(self, queue: Queue, name: str) -> int:
        """What it holds on its reserved nodes can go to no sibling, so that counts as a guarantee does."""
        return max(self._guaranteed(queue, name), self._reserved.get(queue, NOTHING).get(name, 0))

    def _guaranteed(self, queue: Queue, name: str) -> int:
        """A guarantee that names no pool counts in each by the pool's size. Children's stand in for none."""
        plain, in_pool, _ = name.partition(POOL)
        guaranteed = queue.guaranteed
        if plain not in guaranteed:
            return sum(self._owed(child, name) for child in self._children(queue))
        if not in_pool:
            return guaranteed[name]
        anywhere = guaranteed[plain] - sum(guaranteed[part] for part in queue.in_pools.get(plain, ()))
        return guaranteed.get(name, 0) + anywhere * self._whole.get(name, 0) // (self._whole.get(plain) or 1)


def _held_on_reserved_nodes(nodes: Nodes, ledger: Ledger, now: float) -> dict[Queue, Tally]:
    """By each queue and those below it, within their own reservations."""
    held: defaultdict[Queue, Tally] = defaultdict(Tally)
    for node, windows in nodes.eligible.windows.items():
        nodes.meter.count(2)
        for window in (each for each in windows if each.queue and each.covers(now)):
            nodes.meter.count(6 * node.allocations)
            for room in ledger.on_node(node):
                leaf = room.app.queue if room.app else None
                for queue in leaf.lineage if leaf and window.admits(leaf.path) else ():
                    held[queue].add(room.charge)
    return held


class LatestShares:
    """Shares that were costly to work out serve for a while."""

    def __init__(
        self, tree: Tree, nodes: Nodes, ledger: Ledger, backlog: Backlog, seconds_per_step: float
    ) -> None:
        self._tree, self._nodes, self._ledger, self._backlog = tree, nodes, ledger, backlog
        self._seconds_per_step = seconds_per_step
        self._kept: Shares | None = None
        self._config: object = None
        self._fresh_until = -inf

    def at(self, now: float) -> Shares:
        if self._kept and now < self._fresh_until and self._config is self._tree.config:
            return self._kept
        began = self._nodes.meter.steps
        shares = Shares(self._tree, self._nodes, self._ledger, self._backlog, now)
        steps = self._nodes.meter.steps - began
        self._kept = shares if steps > _WORTH_KEEPING else None
        self._config, self._fresh_until = self._tree.config, now + _FRESH + steps * self._seconds_per_step
        return shares
