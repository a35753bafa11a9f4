"""The live queue tree: configured queues, dynamic ones, and removed ones that still drain."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import accumulate
from typing import Literal
from weakref import WeakValueDictionary

from dibs_core.budgets import Exhausted
from dibs_core.config import Config, Limit, QueueConfig, Template
from dibs_core.controls import SpentBudget
from dibs_core.equivalents import USUAL, Equivalents
from dibs_core.queues.policy import Division, Policy
from dibs_core.queues.quota import Account, Accounts
from dibs_core.queues.routing import route
from dibs_core.records import NamespaceSpec, Pod, Problem, User
from dibs_core.resources import by_plain_name, with_sums

RECOVERY = "root.@recovery@"
"""Where running applications go that no placement rule accepts any more."""

_INT32 = 2**31


class Queue:
    def __init__(self, name: str, parent: Queue | None) -> None:
        self.name = name
        self.parent = parent
        self.path: str = f"{parent.path}.{name}" if parent else name
        self.lineage: tuple[Queue, ...] = (self, *parent.lineage) if parent else (self,)
        """From here to the root."""
        self.children: dict[str, Queue] = {}
        self.config: QueueConfig | None = None
        """None for a dynamic queue."""
        self.draining = False
        self.namespace: NamespaceSpec | None = None
        """The namespace whose annotations set a dynamic queue's quota."""
        self.policy = Policy()
        self.division = Division.IN_TURN
        """Among its children."""
        self.by_present_share = False
        """Whether what it uses decides how its work ranks, here or further up."""
        self.properties: Mapping[str, str] = {}
        self.guaranteed: Mapping[str, int] = {}
        self.in_pools: Mapping[str, list[str]] = {}
        """For each resource, the guarantees of it in pools."""
        self.guarantor: Queue | None = None
        """The nearest queue, from here upwards, that has a guarantee."""
        self.ceiling: Mapping[str, int] = {}
        """The nearest limit of each resource, from here upwards."""
        self.measure: Mapping[str, int] = {}
        """What its share of each resource is a fraction of, unless that is the cluster."""
        self.account = Account(self.path)
        self.limits = WeakValueDictionary[str, Account]()
        """By holder, for the users and groups that have work here."""
        self.applications = 0
        self.spent: SpentBudget | None = None
        """Set while its own budget is spent."""
        self.stopped_by: SpentBudget | None = None
        """The nearest spent budget, from here upwards, under which work waits."""
        self.demoted_by: SpentBudget | None = None
        """The nearest under which work borrows: it has no guarantee, and is served last."""
        self.equivalents: Equivalents = parent.equivalents if parent else USUAL

    @property
    def is_leaf(self) -> bool:
        return not (self.config.parent if self.config else self.children)

    @property
    def may_claim(self) -> bool:
        """Whether its work may have a right to room that other queues hold."""
        return self.guarantor is not None or self.policy.fair_share

    def walk(self) -> Iterator[Queue]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    def shown(self, priority: int) -> int:
        """A priority within this queue, as its parent sees it."""
        offset = self.policy.priority_offset
        if self.policy.priority_fence:
            return offset
        return max(-_INT32, min(_INT32 - 1, priority + offset)) if offset else priority

    def up_to(self, top: Queue) -> tuple[Queue, ...]:
        return self.lineage[: len(self.lineage) - len(top.lineage) + 1]

    def lifted(self, priority: int, top: Queue | None) -> int:
        """A priority within this queue, as the parent of `top` sees it."""
        for queue in self.up_to(top) if top else ():
            priority = queue.shown(priority)
        return priority

    def _properties_below(self) -> list[Mapping[str, str]]:
        """Of its children in the queue file, and of those that a template may make."""
        templates = (q.config.template for q in self.lineage if q.config and q.config.template)
        children = self.config.children if self.config else ()
        return [*(child.properties for child in children), next(templates, Template()).properties]

    def resolve(self) -> None:
        """Works out the settings that follow from the parent's, the template and the namespace."""
        templates = (q.config.template for q in self.lineage[1:] if q.config and q.config.template)
        source = self.config or (next(templates, Template()) if self.is_leaf else Template())
        own = (self.namespace if self.config is None else None) or NamespaceSpec("")
        self.properties = source.properties
        self.policy = (self.parent.policy if self.parent else Policy()).child(source.properties)
        self.division = self.policy.division(self._properties_below())
        self.by_present_share = any(above.division is not Division.IN_TURN for above in self.lineage[1:])
        guaranteed = source.guaranteed if own.guaranteed is None else own.guaranteed
        self._follow_budgets()
        guaranteed = {} if self.demoted_by else guaranteed
        self.guaranteed = with_sums({name: amount for name, amount in guaranteed.items() if amount})
        self.in_pools = by_plain_name(self.guaranteed)
        self.account.set_limit(
            source.max if own.max is None else own.max, own.max_applications or source.max_applications
        )
        self.guarantor = self if self.guaranteed else self.parent and self.parent.guarantor
        self.ceiling = {**(self.parent.ceiling if self.parent else {}), **self.account.limit}
        self.measure = {**self.ceiling, **self.guaranteed}

    def _follow_budgets(self) -> None:
        parent, budget = self.parent, self.config.budget if self.config else None
        self.stopped_by, self.demoted_by = (parent.stopped_by, parent.demoted_by) if parent else (None, None)
        if self.spent and budget and budget.exhausted is Exhausted.WAIT:
            self.stopped_by = self.spent
        elif self.spent and budget:
            self.demoted_by = self.spent


class Tree:
    def __init__(self, config: Config) -> None:
        self.root = Queue("root", None)
        self.by_path = {"root": self.root}
        self._accounts = WeakValueDictionary[tuple[Queue, User], Accounts]()
        self.namespaces: dict[str, NamespaceSpec] = {}
        self._routes = lru_cache(maxsize=20_000)(self._route)
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.config = config
        self._configure(self.root, config.root)
        for queue in self.root.walk():
            queue.equivalents = config.equivalents
            queue.resolve()
            # Those that are still in force get their limit back with the next application that is charged.
            for account in queue.limits.values():
                account.set_limit({}, 0)
        self._accounts.clear()
        self._routes.cache_clear()

    def _configure(self, queue: Queue, config: QueueConfig) -> None:
        queue.config, queue.draining = config, False
        wanted = {child.name: child for child in config.children}
        for name, child in queue.children.items():
            for below in child.walk() if name not in wanted else ():
                below.draining = child.config is not None or not config.parent
        for name, child_config in wanted.items():
            self._configure(self._child(queue, name), child_config)

    def _child(self, parent: Queue, name: str) -> Queue:
        if name not in parent.children:
            child = parent.children[name] = Queue(name, parent)
            self.by_path[child.path] = child
        return parent.children[name]

    def set_namespace(self, namespace: NamespaceSpec) -> bool:
        """Tells whether its annotations have changed."""
        before = self.namespaces.get(namespace.name) or NamespaceSpec(namespace.name)
        self.namespaces[namespace.name] = namespace
        return namespace != before

    def route(self, pod: Pod) -> str | Problem:
        """Where the placement rules send the pod now."""
        known = self.namespaces.get(pod.namespace)
        return self._routes(pod.namespace, known.parent_queue if known else "", pod.queue, pod.user)

    def passed_over(self, pod: Pod) -> list[str]:
        """Why the rules before the one that places the pod do not."""
        passed: list[str] = []
        namespace = self.namespaces.get(pod.namespace) or NamespaceSpec(pod.namespace)
        route(
            self.config,
            requested=pod.queue,
            user=pod.user,
            namespace=namespace,
            existing=self.kind,
            passed=passed,
        )
        return passed

    def _route(self, name: str, parent_queue: str, requested: str, user: User) -> str | Problem:
        namespace = NamespaceSpec(name, parent_queue)
        return route(self.config, requested=requested, user=user, namespace=namespace, existing=self.kind)

    def kind(self, path: str) -> Literal["leaf", "parent", "draining"] | None:
        queue = self.by_path.get(path)
        if queue is None:
            return None
        return "draining" if queue.draining else "leaf" if queue.is_leaf else "parent"

    def open(self, path: str) -> Queue:
        """The queue of that path, with whatever part of it is missing made as dynamic queues."""
        if path not in self.by_path:
            queue = self.root
            for name in path.split(".")[1:]:
                queue = self._child(queue, name)
            for made in reversed(queue.lineage):
                made.resolve()
            self._routes.cache_clear()
        return self.by_path[path]

    def revive(self, path: str, most: Mapping[str, int]) -> Queue:
        """Brings back, as draining, a queue that was removed before this start."""
        parts = path.split(".")
        known = self.by_path.keys() & set(accumulate(parts, "{}.{}".format))
        leaf = self.open(path)
        for queue in reversed(leaf.lineage):
            if queue is leaf or queue.path not in known:
                parent = queue is not leaf or bool(leaf.children)
                queue.config = QueueConfig(queue.name, parent, max=most if queue is leaf else {})
                queue.draining = True
                queue.resolve()
        self._accounts.clear()
        self._routes.cache_clear()
        return leaf

    def annotate(self, queue: Queue, name: str) -> bool:
        """Gives a dynamic queue the quota of a namespace, and tells whether that changed anything."""
        if queue.config or (namespace := self.namespaces.get(name)) is None:
            return False
        says = namespace.max is not None or namespace.guaranteed is not None or namespace.max_applications
        owns = queue.namespace is not None and queue.namespace.name == namespace.name
        if queue.namespace == namespace or not (says or owns):
            return False
        queue.namespace = namespace
        queue.resolve()
        self._accounts.clear()
        return True

    def sweep(self) -> None:
        """Removes the dynamic and draining queues that are empty."""
        for queue in reversed(list(self.root.walk())):
            if (
                queue.parent
                and (queue.draining or not queue.config)
                and not (queue.applications or queue.children)
            ):
                del queue.parent.children[queue.name], self.by_path[queue.path]
                self._routes.cache_clear()
                self._accounts.clear()

    def accounts(self, queue: Queue, user: User) -> Accounts:
        found = self._accounts.get((queue, user))
        if found is None:
            accounts = [above.account for above in queue.lineage]
            for above, holder, limit in _limits(queue, user):
                account = above.limits.setdefault(holder, Account(above.path, holder))
                account.set_limit(limit.max, limit.max_applications)
                accounts.append(account)
            limited = tuple(account for account in accounts if account.limit)
            found = self._accounts[queue, user] = Accounts(user, tuple(accounts), limited)
        return found


def _limits(queue: Queue, user: User) -> Iterator[tuple[Queue, str, Limit]]:
    """An application counts against one group: the first that it matches, going from leaf to root."""
    levels = [(above, above.config.limits) for above in queue.lineage if above.config and above.config.limits]
    named = (name for _, limits in levels for limit in limits for name in limit.groups)
    group = next((name for name in named if name == "*" or name in user.groups), None)
    for above, limits in levels:
        by_user = {name: limit for limit in limits for name in limit.users}
        if limit := by_user.get(user.name) or by_user.get("*"):
            yield above, f"user {user.name}", limit
        by_group = {name: limit for limit in limits for name in limit.groups}
        if group in by_group:
            yield above, f"group {group}", by_group[group]
