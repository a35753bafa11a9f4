"""The tables of `dibs queues`, `dibs apps` and `dibs nodes`."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from dibs.observe.budgets import budget_table
from dibs.observe.maintenance import maintenance_tables
from dibs.observe.printing import Cell, table
from dibs.web.views.amounts import (
    CLUSTER,
    beside,
    in_order,
    queue_figure,
    queue_notes,
    rounded,
    shown_resources,
    sizes,
    tighter_bound,
)
from dibs.web.views.records import AppView, NodeState, NodeView, PoolView, QueueView, Standing
from dibs.web.views.room import PoolRoom, free_devices
from dibs.web.views.times import run_time, start_label
from dibs_core.durations import span
from dibs_core.queues.quota import APPLICATIONS
from dibs_core.records import Fate
from dibs_core.report.rows import AppState
from dibs_core.resources import CPU, MEMORY
from dibs_core.words import listing

_BAR = 10
_COLOURS: dict[str, str] = {
    Fate.SUCCEEDED: "green",
    Fate.PREEMPTED: "red",
    NodeState.READY: "green",
    NodeState.MAINTENANCE: "yellow",
    NodeState.RESERVED: "yellow",
    NodeState.CORDONED: "yellow",
    NodeState.TAINTED: "yellow",
    NodeState.PRESSURE: "red",
    NodeState.OVERCOMMITTED: "red",
    NodeState.NOT_READY: "red",
    AppState.RUNNING: "green",
    AppState.WAITING: "yellow",
    AppState.RESERVING: "cyan",
    AppState.REJECTED: "red",
    AppState.EVICTED: "red",
    AppState.FAILED: "red",
}


def queue_table(queues: list[QueueView]) -> list[str]:
    header = (
        "QUEUE",
        "RUNNING",
        "WAITING",
        "RESOURCE",
        "USED",
        "GUARANTEED",
        "MAX",
        "PENDING",
        "USE",
        "NOTE",
    )
    last_children = set({queue.path.rpartition(".")[0]: queue.path for queue in queues}.values())
    rows = (row for queue in queues for row in _queue_rows(queue, last_children))
    return table(header, rows) + budget_table(queues)


def _queue_rows(queue: QueueView, last_children: set[str]) -> Iterator[list[Cell]]:
    names = queue.path.split(".")
    lasts = [".".join(names[:depth]) in last_children for depth in range(2, len(names) + 1)]
    stems = ["   " if last else "│  " for last in lasts]
    branch = "".join(stems[:-1]) + ("└─ " if lasts[-1] else "├─ ") if lasts else ""
    running = f"{queue.running}/{queue.max_applications}" if queue.max_applications else str(queue.running)
    name = names[-1] + " (draining)" * queue.draining + " (held)" * bool(queue.control)
    start: list[Cell] = [branch + name, running, str(queue.waiting)]
    once = queue.standing.get(APPLICATIONS, [])
    for name in shown_resources(queue):
        figures = (queue.guaranteed, queue.max, queue.pending)
        used = queue.used.get(name, 0)
        rest = [queue_figure(queue, name, figure[name]) if name in figure else "-" for figure in figures]
        standing = queue.standing.get(name, [])
        stopped = any(each is not Standing.OVER_GUARANTEE for each in standing)
        bar = (_bar(used, queue.ceiling.get(name, 0)), "red" if stopped else "blue")
        notes: list[str] = [*once, *standing]
        if name in queue.max or queue.ceiling_from.get(name, CLUSTER) != CLUSTER:
            notes.append(tighter_bound(queue, name))
        notes += queue_notes(queue, name)
        yield [*start, name, queue_figure(queue, name, used), *rest, bar, ", ".join(filter(None, notes))]
        start, once = ["".join(stems) + "│" * (not queue.leaf), "", ""], []


def _bar(used: float, ceiling: float) -> str:
    if not ceiling:
        return "-"
    filled = _BAR if used >= ceiling else min(_BAR - 1, int(-(-used * _BAR // ceiling)))
    return f"{'█' * filled}{'░' * (_BAR - filled)} {int(used * 100 // ceiling)}%"


def app_table(apps: list[AppView]) -> list[str]:
    if not apps:
        return ["No applications."]
    header = (
        "NAMESPACE",
        "APPLICATION",
        "QUEUE",
        "STATE",
        "PLACE",
        "MEMBERS",
        "AGE",
        "START",
        "REASON",
        "USED",
    )
    now = time.time()
    if any(app.control for app in apps):
        return table((*header, "CONTROL"), ([*_app_row(app, now), app.control or "-"] for app in apps))
    return table(header, (_app_row(app, now) for app in apps))


def _app_row(app: AppView, now: float) -> list[Cell]:
    return [
        app.namespace,
        app.name,
        app.queue or "-",
        (", ".join((app.state, *app.losses)), "red")
        if app.lost
        else (app.state, _COLOURS.get(app.state, "")),
        str(app.place or "-"),
        app.members + (f" +{app.placeholders} held" if app.placeholders else ""),
        span(now - app.created),
        start_label(app, now) or "-",
        app.reason or "-",
        sizes(app.used) or "-",
    ]


def ended_table(apps: list[AppView]) -> list[str]:
    if not apps:
        return ["No applications are known to have ended."]
    now = time.time()
    rows: Iterator[list[Cell]] = (
        [
            app.namespace,
            app.name,
            app.queue or "-",
            (app.outcome or app.state, _COLOURS.get(app.outcome or "", "")),
            f"{span(now - (app.ended or now))} ago",
            run_time(app).removeprefix("ran "),
            app.cause or "-",
        ]
        for app in apps
    )
    return table(("NAMESPACE", "APPLICATION", "QUEUE", "OUTCOME", "ENDED", "RAN", "CAUSE"), rows)


def node_table(nodes: list[NodeView]) -> list[str]:
    if not nodes:
        return ["No nodes."]
    names = in_order([CPU, MEMORY, *(name for node in nodes for name in node.resources if "/" in name)])
    pooled = any(node.pool for node in nodes)
    devices = any(free_devices(node.capacity) for node in nodes)
    use = (*map(str.upper, names), *["FREE DEVICES"] * devices)
    header = ("NODE", "STATE", *["POOL"] * pooled, *use, "HELD", "EARMARKED FOR", "TAINTS")
    lines = table(header, (_node_row(node, names, pooled, devices) for node in nodes))
    if pooled or devices:
        lines += ["", *_pool_table(nodes, names)]
    return [*lines, *maintenance_tables(nodes, time.time())]


def _node_row(node: NodeView, names: list[str], pooled: bool, devices: bool) -> list[Cell]:
    return [
        node.name,
        (",".join(node.states), _COLOURS.get(node.states[0], "")),
        *[node.pool or "-"] * pooled,
        *_fractions(names, node.used, node.capacity),
        *[sizes(free_devices(node.free)) or "-"] * devices,
        sizes(node.placeholders) or "-",
        listing([mark.application for mark in node.earmarks], 2) or "-",
        ", ".join(node.taints) or "-",
    ]


def _pool_table(nodes: list[NodeView], names: list[str]) -> list[str]:
    pools: defaultdict[str, PoolView] = defaultdict(PoolView)
    rooms: defaultdict[str, PoolRoom] = defaultdict(PoolRoom)
    for node in nodes:
        pools[node.pool or "-"].add(node.states, node.capacity, node.used)
        rooms[node.pool or "-"].add(node.name, node.states, node.free)
    rows = ([name, str(it.nodes), *_sums(names, it), *_room(rooms[name])] for name, it in pools.items())
    return table(("POOL", "NODES", *map(str.upper, names), "FREE DEVICES", "LARGEST POD THAT FITS NOW"), rows)


def _sums(names: list[str], pool: PoolView) -> Iterator[str]:
    for name, text in zip(names, _fractions(names, pool.used, pool.capacity), strict=True):
        apart = ((pool.excess[name], "overcommitted"), (pool.on_deleted[name], "on deleted nodes"))
        yield text + "".join(f" +{rounded(name, amount)} {where}" for amount, where in apart if amount)


def _room(room: PoolRoom) -> list[str]:
    largest = f"{sizes(room.largest)} on {room.node}{' (tainted)' * room.tainted}"
    return [sizes(room.devices) or "-", largest if room.node else "none"]


def _fractions(names: list[str], used: Mapping[str, float], capacity: Mapping[str, float]) -> list[str]:
    pairs = ((name, used.get(name, 0), capacity.get(name, 0)) for name in names)
    return [
        f"{beside(name, n, most)}/{beside(name, most, n)}" if n or most else "-" for name, n, most in pairs
    ]
