"""What each page of the dashboard shows. Long lists are cut into pages, whatever the cluster's size."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from itertools import chain
from typing import Any, Generic, TypeVar

from dibs.web.pace import Steps, collected
from dibs.web.views import applications, nodes, queues, usage
from dibs.web.views.amounts import amounts, in_order
from dibs.web.views.period import BadQuestion, months, period
from dibs.web.views.pods import pod_views, waiting_first
from dibs.web.views.records import AppView, NodeState, PoolView
from dibs.web.views.room import PoolRoom, least_free, most_free
from dibs.web.views.search import Search
from dibs.web.views.times import history_label
from dibs.web.views.usage_chart import chart
from dibs.web.views.waits import BRIEF, Waits
from dibs_core.budgets import date_of
from dibs_core.report.rows import AppRow
from dibs_core.resources import CPU, MEMORY, POOL, Resources
from dibs_core.words import listing
from dibs_shim.clock import clock
from dibs_shim.runtime.replica import Replica

_Item = TypeVar("_Item")
Page = tuple[str, dict[str, Any]]
"""A template, and what it shows."""

_ROWS, _QUEUES, _NODES = 50, 100, 240
_FRONT_QUEUES, _FRONT_LINES, _FRONT_APPS, _FRONT_NODES = 24, 8, 4, 48
_FREE_DEVICES = (1, 2, 4, 8)
_METERS, _RUNS = 6, 20
_UNWELL = (NodeState.DELETED, NodeState.NOT_READY, NodeState.PRESSURE, NodeState.OVERCOMMITTED)
_USUAL_PERIOD = "30d"
_MONTHS = 13


@dataclass(frozen=True, slots=True)
class Part(Generic[_Item]):
    """One page of a list."""

    rows: Sequence[_Item]
    number: int
    pages: int
    total: int


class Pages:
    """The pages as of one request."""

    def __init__(self, replica: Replica, query: Mapping[str, str]) -> None:
        scheduler, self._accounts = replica.scheduler, replica.accounts
        self.now = clock.now()
        self._views = scheduler.views
        self._query = query
        self._search = Search(query.get("q", ""))
        self._search_waits = Waits(replica, self.now)
        self._waits = Waits(replica, self.now, BRIEF)

    def chosen(self) -> Steps[Page]:
        query = self._query
        for key, page in (("app", self._application), ("queue", self._queue), ("node", self._node)):
            if key in query:
                return page(query[key])
        lists = {
            "queues": self._queues,
            "apps": self._applications,
            "ended": self._applications,
            "nodes": self._nodes,
            "usage": self._usage,
            "notices": self._notices,
        }
        return lists.get(query.get("view", ""), self._overview)()

    def _overview(self) -> Steps[Page]:
        views = self._views
        tree = yield from queues.queues(views)
        busy = sorted((q for q in tree if q.leaf and q.waiting), key=lambda queue: -queue.waiting)
        shown = [queue for view in busy[:_FRONT_LINES] if (queue := views.tree.by_path.get(view.path))]
        place = yield from applications.places(views, shown)
        fronts = []
        for queue in shown:
            ranked = yield from applications.ranked(views, views.applications_in(queue), place)
            fronts += [app for app in ranked[:_FRONT_APPS] if views.has_waiting_pod(app.run)]
        rejected = yield from collected(views.rejected())
        apps = yield from applications.described(views, fronts + rejected[:_FRONT_APPS], place, self._waits)
        lines: list[tuple[str | None, int, list[AppView]]] = [
            (q.path, q.waiting, [app for app in apps if app.queue == q.path]) for q in busy[:_FRONT_LINES]
        ]
        if rejected:
            lines.append((None, len(rejected), [app for app in apps if app.queue is None]))
        front = _front(tree, _FRONT_QUEUES, queues.attention)
        if len(front) < len(tree):
            front = [tree[0], *(queue for queue in front[1:] if queue.used or queue.waiting)]
        return "overview.html", {
            "root": tree[0],
            "queues": Part(front, 1, 1, len(tree)),
            "lines": lines,
            "more_lines": len(busy) - len(shown),
            "rejected": len(rejected),
            **(yield from self._cluster()),
        }

    def _cluster(self) -> Steps[dict[str, Any]]:
        """The overview's totals, and its nodes: those that need attention first, then the fullest."""
        views = self._views
        found = yield from nodes.entries(views, self.now)
        marks = yield from nodes.earmarks(views, self.now)
        total, rank = PoolView(), {}
        pools = {pool.name: PoolView() for pool in views.tree.config.pools}
        for node in found:
            spec, states, pool, *_ = node
            # A node that has gone in a pause has nothing free, and nothing on it.
            offered, free = spec.allocatable, views.free(spec.name)
            used = Resources({name: offered.get(name, 0) - left for name, left in free.items()})
            total.add(states, offered, used)
            if pools:
                pools.setdefault(pool, PoolView()).add(states, offered, used)
            share = max((n / offered[name] for name, n in used.pairs if name in offered), default=0)
            grave = _UNWELL.index(states[0]) if states[0] in _UNWELL else len(_UNWELL)
            notable = (
                node.annotated,
                spec.name in marks,
                NodeState.CORDONED in states,
                NodeState.TAINTED in states,
            )
            rank[spec.name] = (grave, *(not it for it in notable), -share)
            yield
        front = _front(found, _FRONT_NODES, lambda node: rank[node.spec.name])
        return {
            "nodes": Part((yield from nodes.described(views, front, marks, self.now)), 1, 1, len(found)),
            "total": total,
            "pools": pools,
            **self._map(found, marks),
        }

    def _queues(self) -> Steps[Page]:
        tree = yield from queues.queues(self._views)
        found = list(filter(self._search.finds_queue, tree))
        return "queues.html", {"queues": self._part(found, _QUEUES)}

    def _queue(self, path: str) -> Steps[Page]:
        views = self._views
        queue = views.tree.by_path.get(path.strip().lower())
        if queue is None:
            return _missing(f"There is no queue {path}. A dynamic queue goes when it is empty.")
        demands = yield from queues.demands(views)
        children = []
        for child in queues.children_of(queue):
            children.append(queues.queue_view(views, child, demands[child]))
            yield
        ended = (app for app in views.ended() if applications.within(app, queue.path))
        windows = sorted(window for window in views.reservations() if window.admits(queue.path))
        return "queue.html", {
            "reservations": [(window, *views.reserved(window)) for window in windows[:_RUNS]],
            "queue": queues.queue_view(views, queue, demands[queue]),
            "children": Part(_front(children, _FRONT_QUEUES, queues.attention), 1, 1, len(children)),
            **(yield from self._listed(views.applications_in(*queue.walk()), ended)),
        }

    def _applications(self) -> Steps[Page]:
        return "apps.html", (yield from self._listed(self._views.applications(), self._views.ended()))

    def _listed(self, live: Iterable[AppRow], ended: Iterable[AppRow]) -> Steps[dict[str, Any]]:
        """A search of the live ones goes on among those that have ended."""
        views, search, only_ended = self._views, self._search, self._query.get("view") == "ended"
        state = "" if only_ended else self._query.get("state", "").lower()
        if state == "running":
            live = (app for app in live if app.running)
        elif state == "waiting":
            live = (app for app in live if views.has_waiting_pod(app.run))
        else:
            state = ""
        apps = ended if only_ended else chain(live, ended) if search.words and not state else live
        found = yield from search.applications(views, apps, self._search_waits)
        found, place = yield from applications.in_order(views, found)
        part = self._part(found, _ROWS)
        rows = yield from applications.described(views, part.rows, place, self._waits)
        return {
            "apps": Part(rows, part.number, part.pages, part.total),
            "ended": only_ended,
            "state": state,
            "unsearched": search.unsearched,
        }

    def _application(self, name: str) -> Steps[Page]:
        """Without `run`, the newest run of that id."""
        namespace, _, app_id = name.partition("/")
        views, address = self._views, self._query.get("run")
        app = views.find(namespace, app_id)
        if app is None:
            return (yield from self._pod(namespace, app_id))
        yield
        runs = views.runs(namespace, app.run.name)
        if address:
            app = next((run for run in runs if run.address == address), None)
        view = (yield from applications.described_alone(views, app, self._waits)) if app else None
        if not (app and view):
            return _missing(f"That run of {name} is not known. {history_label(views.history_begins())}", name)
        part = self._part(waiting_first((yield from collected(views.pods_of(app.run)))), _ROWS)
        members = yield from pod_views(part.rows, self._waits)
        first = max(0, [run.run for run in runs].index(app.run) - _RUNS // 2) if address else 0
        return "app.html", {
            "app": view,
            "use": views.use(app.run, self.now),
            "groups": views.groups(app.run),
            "story": applications.story(app, views.began()),
            "runs": Part(runs[first : first + _RUNS], 1, 1, len(runs)),
            "pods": Part(members, part.number, part.pages, part.total),
        }

    def _pod(self, namespace: str, name: str) -> Steps[Page]:
        """A holder that is another scheduler's pod has no page but its node's."""
        for pod in self._views.pods():
            if pod.name == name and pod.namespace == namespace and pod.node and not pod.outcome:
                return (yield from self._node(pod.node))
            yield
        history = history_label(self._views.history_begins())
        return _missing(f"No application {namespace}/{name} is known. {history}")

    def _notices(self) -> Steps[Page]:
        yield
        return "notices.html", {}

    def _nodes(self) -> Steps[Page]:
        views, state = self._views, self._query.get("state", "").lower()
        try:
            least = least_free(self._query)
        except BadQuestion as error:
            return _missing(f"{error}.")
        if state and state not in map(str.lower, NodeState):
            return _missing(f"The states of nodes are {listing(list(NodeState), len(NodeState))}.")
        marks, found = (yield from nodes.earmarks(views, self.now)), []
        rooms, devices = {pool.name: PoolRoom() for pool in views.tree.config.pools}, {}
        for node in (yield from nodes.entries(views, self.now)):
            if self._query.get("pool", node.pool) == node.pool and self._search.finds_node(node):
                found.append(node)
            free = views.free(node.spec.name)
            if NodeState.DELETED not in node.states:
                rooms.setdefault(node.pool, PoolRoom()).add(node.spec.name, node.states, free)
            devices[node.spec.name] = most_free(free)
            yield
        chosen = [
            node
            for node in found
            if (not state or state in map(str.lower, node.states))
            and ("earmarked" not in self._query or node.spec.name in marks)
            and ("windows" not in self._query or node.annotated)
            and devices[node.spec.name] >= least
        ]
        steps = sorted({*_FREE_DEVICES, least} - {0})
        part = self._part(chosen, _NODES)
        tiles = yield from nodes.described(views, part.rows, marks, self.now)
        return "nodes.html", {
            "nodes": Part(tiles, part.number, part.pages, part.total),
            "pools": [pool.name for pool in views.tree.config.pools],
            "rooms": rooms,
            "least": least,
            "with_free": {n: sum(devices[node.spec.name] >= n for node in found) for n in steps},
            **self._map(found, marks),
        }

    def _node(self, name: str) -> Steps[Page]:
        marks = yield from nodes.earmarks(self._views, self.now)
        node = nodes.entry(self._views, name, self.now)
        if node is None:
            return _missing(f"There is no node {name}.")
        allocations = self._views.allocations_on(name)
        return "node.html", {
            "node": nodes.node_view(self._views, node, allocations, marks, self.now),
            "allocations": self._part(allocations, _NODES),
        }

    def _usage(self) -> Steps[Page]:
        query, labels = self._query, self._views.tree.config.usage_labels
        choices = [*usage.PAYER_KEYS, "queue,pool", *(usage.LABEL + label for label in labels)]
        by = query["by"] if query.get("by") in choices else "queue"
        since, until = (query.get("month") or query.get(end, "") for end in ("since", "until"))
        try:
            days = period(since or ("" if until else _USUAL_PERIOD), until, self.now)
            report = yield from usage.report(self._accounts, *days, by.split(","))
        except BadQuestion as error:
            return _missing(f"{error}.")
        resource = query.get("resource", "")
        if resource not in report.units:
            resource = usage.most_used(report, queues.quota_capacity(self._views))
        report.rows.sort(key=lambda line: -line.used.get(resource, 0))
        only = next((line for line in report.rows if ",".join(line.key) == query.get("row")), None)
        return "usage.html", {
            "usage": report,
            "age": None if until else since or _USUAL_PERIOD,
            "months": months(date_of(self.now), _MONTHS),
            "choices": choices,
            "resource": resource,
            "only": only,
            "rows": self._part(report.rows, _ROWS),
            "chart": (yield from chart(self._accounts, report, resource, only.key if only else None)),
        }

    def _map(self, found: list[nodes.Entry], marks: nodes.Earmarks) -> dict[str, Any]:
        asked = self._views.tree.root.account.used
        offered = amounts(self._views.capacity())
        named = {*offered, *amounts(asked)}
        devices = [n for n in named if "/" in n and POOL not in n and (asked.get(n) or "gpu" in n)]
        counts = Counter(state for node in found for state in node.states)
        chosen = self._query.get("state", "").lower()
        return {
            "states": {
                state: counts[state] for state in NodeState if counts[state] or state.lower() == chosen
            },
            "earmarked": sum(node.spec.name in marks for node in found),
            "windows": sum(node.annotated for node in found),
            "meters": in_order([CPU, MEMORY, *devices])[:_METERS],
        }

    def _part(self, items: Sequence[_Item], size: int) -> Part[_Item]:
        """A page beyond the last is the last: lists shrink while people read them."""
        pages, asked = max(1, -(-len(items) // size)), self._query.get("page", "")
        number = max(1, min(pages, int(asked[:9]) if asked.isdecimal() else 1))
        return Part(items[(number - 1) * size : number * size], number, pages, len(items))


def _front(items: list[_Item], most: int, urgency: Callable[[_Item], tuple[float, ...]]) -> list[_Item]:
    """All of them in their usual order if there is room, else the most urgent."""
    return items if len(items) <= most else nsmallest(most, items, urgency)


def _missing(message: str, newest: str | None = None) -> Page:
    return "missing.html", {"message": message, "newest": newest}
