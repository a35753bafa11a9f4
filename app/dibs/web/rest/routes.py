"""Which route answers with what. All but the alerts and the queue file's are views that `Pace` runs."""

import asyncio
import re
from collections.abc import Callable, Iterable
from dataclasses import fields

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic_core import to_json

from dibs.web.pace import Pace, Steps, collected
from dibs.web.rest import applications, config, nodes, queues, usage
from dibs.web.rest.encoding import JSON, PARTITION, failure, pieces
from dibs.web.rest.health import report
from dibs.web.views import applications as application_views
from dibs.web.views import nodes as node_views
from dibs.web.views import queues as queue_views
from dibs.web.views import usage as usage_views
from dibs.web.views.health import Health
from dibs.web.views.nodes import earmarks
from dibs.web.views.period import BadQuestion, period
from dibs.web.views.room import least_free, most_free
from dibs.web.views.usage_csv import spreadsheet
from dibs.web.views.waits import ONLY_STARTS, THOROUGH, Waits
from dibs.web.views.why import Unknown, why
from dibs_core.queues.routing import ROOT, is_full_path
from dibs_core.queues.tree import Queue
from dibs_core.report.rows import AppRow, AppState
from dibs_core.resources import Resources
from dibs_shim.api.client import wait_for
from dibs_shim.clock import clock
from dibs_shim.objects.annotations import whole_number
from dibs_shim.queuefile.extent import MOST_BYTES
from dibs_shim.runtime.replica import Replica

_View = Callable[[web.Request], Steps[object]]

_P = "/ws/v1/partition/{partition}"
_NAME = "{name:[^/]+}"
_QUEUE = _P + "/queue/{queue:[^/]+}"
_QUEUE_NAME = re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}")
_SUBJECTS = ("pod", "job", "app", "owner")
_FEW_PODS = 2000
"""With no more, explanations are cheap, and they are newer than the pods' conditions."""
_READING_SECONDS = 10
"""How long a question about usage waits for a new leader to read the accounts."""


class Rest:
    def __init__(self, replica: Replica, pace: Pace, health: Health) -> None:
        self._health = health
        self._replica = replica
        self._views = replica.scheduler.views
        self._pace = pace
        self._parsing = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        views: dict[str, _View] = {
            "/ws/v1/partitions": self._partitions,
            f"{_P}/queues": self._queues,
            _QUEUE: self._queues,
            f"{_QUEUE}/applications": self._queue_applications,
            f"{_QUEUE}/applications/{{state}}": self._queue_applications,
            f"{_P}/applications/{{state}}": self._applications,
            f"{_P}/application/{_NAME}": self._application,
            f"{_QUEUE}/application/{_NAME}": self._application,
            f"{_P}/nodes": self._nodes,
            f"{_P}/node/{_NAME}": self._node,
            f"{_P}/usage/{{kind:user|group}}s": self._usage,
            f"{_P}/usage/{{kind:user|group}}/{_NAME}": self._usage,
            "/ws/v1/scheduler/healthcheck": lambda _: report(self._health),
            "/ws/v1/dibs/queues": self._own_queues,
            "/ws/v1/dibs/apps": self._own_applications,
            "/ws/v1/dibs/nodes": self._own_nodes,
            "/ws/v1/dibs/why": self._why,
        }
        return [
            *(web.get(path, self._handler(view)) for path, view in views.items()),
            web.get("/ws/v1/dibs/alerts", self._alerts),
            web.get("/ws/v1/dibs/resize", self._resize),
            web.get("/ws/v1/dibs/usage", self._own_usage),
            web.get("/ws/v1/config", self._config),
            web.post("/ws/v1/validate-conf", self._validate),
        ]

    def _handler(self, view: _View) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            if request.match_info.get("partition", PARTITION).lower() != PARTITION:
                raise failure(web.HTTPNotFound, "Partition not found")
            return await self._send(request, JSON, pieces(await self._pace.run(view(request))))

        return handle

    async def _send(self, request: web.Request, kind: str, body: Iterable[bytes]) -> web.StreamResponse:
        response = web.StreamResponse(headers={"Content-Type": f"{kind}; charset=UTF-8"})
        return await self._pace.send(request, response, body)

    def _partitions(self, _: web.Request) -> Steps[object]:
        return [(yield from nodes.partition(self._views, self._replica.started))]

    def _queues(self, request: web.Request) -> Steps[object]:
        subtree = "queue" not in request.match_info or "subtree" in request.query
        return (yield from queues.queue(self._views, self._queue(request), subtree))

    def _queue(self, request: web.Request) -> Queue:
        path = request.match_info.get("queue", "root")
        if queue := self._views.tree.by_path.get(path.lower()):
            return queue
        for name in path.split("."):
            if not _QUEUE_NAME.fullmatch(name):
                message = f"Invalid queue name {name!r}: a name is 1 to 64 letters, digits and _ : # / @ -"
                raise failure(web.HTTPBadRequest, message)
        raise failure(web.HTTPNotFound, "Queue not found")

    def _queue_applications(self, request: web.Request) -> Steps[object]:
        apps = self._views.applications_in(self._queue(request))
        if request.match_info.get("state", "active").lower() != "active":
            raise failure(web.HTTPBadRequest, "The only state of a queue's applications is: active")
        return (yield from self._listed(apps, _statuses(request)))

    def _applications(self, request: web.Request) -> Steps[object]:
        match request.match_info["state"].lower():
            case "active":
                return (yield from self._listed(self._views.applications(), _statuses(request)))
            case "rejected":
                return (yield from self._listed(self._views.rejected(), ("rejected",)))
            case "completed":
                ran = (a for a in self._views.ended() if a.started is not None or a.state is AppState.FAILED)
                return (yield from self._listed(ran, ("completed", "failed")))
        raise failure(web.HTTPBadRequest, "The states of applications are: active, rejected, completed")

    def _listed(self, apps: Iterable[AppRow], states: tuple[str, ...]) -> Steps[object]:
        reserved = yield from applications.reservations(self._views, clock.now())
        return (
            applications.application(self._views, app.run, reserved, {})
            if applications.yunikorn_state(app).lower() in states
            else None
            for app in apps
        )

    def _application(self, request: web.Request) -> Steps[object]:
        """An id can be in use in several namespaces. The oldest answers, unless `?namespace=` says which."""
        name, namespace = request.match_info["name"], request.query.get("namespace")
        queue = self._queue(request) if "queue" in request.match_info else None
        named = (app for app in self._views.called(name) if namespace in (None, app.run.key[0]))
        active = (app for app in named if app.pods and not app.rejection and queue in (None, app.queue))
        if app := min(active, key=lambda app: (app.created, app.run.arrival), default=None):
            now = clock.now()
            waits = Waits(self._replica, now)
            logs = yield from applications.allocation_logs(self._views, app.run, waits, now)
            reserved = yield from applications.reservations(self._views, now)
            if found := applications.application(self._views, app.run, reserved, logs):
                return found
        raise failure(web.HTTPNotFound, "Application not found")

    def _nodes(self, _: web.Request) -> Steps[object]:
        marks = yield from earmarks(self._views, clock.now())
        return (nodes.node(self._views, spec.name, marks) for spec in self._views.nodes())

    def _node(self, request: web.Request) -> Steps[object]:
        marks = yield from earmarks(self._views, clock.now())
        if node := nodes.node(self._views, request.match_info["name"], marks):
            return node
        raise failure(web.HTTPNotFound, "Node not found")

    def _usage(self, request: web.Request) -> Steps[object]:
        kind, name = request.match_info["kind"], request.match_info.get("name")
        found = yield from usage.usages(self._views, kind)
        if name is None:
            return (usage.holder(self._views, kind, *entry) for entry in found.items())
        if name not in found:
            raise failure(web.HTTPNotFound, f"{kind.capitalize()} not found")
        return usage.holder(self._views, kind, name, found[name])

    def _own_queues(self, request: web.Request) -> Steps[object]:
        views = yield from queue_views.queues(self._views, request.query.get("namespace"))
        return (view for view in views)

    def _own_applications(self, request: web.Request) -> Steps[object]:
        query, views = request.query, self._views
        namespace, asked = query.get("namespace") or None, query.get("queue", "").strip().lower()
        ended = _flag(request, "ended")
        apps = yield from collected(views.ended() if ended else views.applications(namespace))
        if asked:
            path = asked if asked == ROOT or is_full_path(asked) else f"{ROOT}.{asked}"
            apps = [app for app in apps if application_views.within(app, path)]
            if not apps and path not in views.tree.by_path:
                raise failure(web.HTTPNotFound, f"there is no queue {path}; `dibs queues` lists them")
        apps, place = yield from application_views.in_order(
            views, (app for app in apps if namespace in (None, app.run.key[0]))
        )
        brief = _flag(request, "brief") and views.pod_count() > _FEW_PODS
        waits = Waits(self._replica, clock.now(), ONLY_STARTS if brief else THOROUGH)
        found = yield from application_views.described(views, apps, place, waits, brief)
        return (view for view in found)

    def _own_nodes(self, request: web.Request) -> Steps[object]:
        try:
            least = least_free(request.query)
        except BadQuestion as error:
            raise failure(web.HTTPBadRequest, str(error)) from None
        views, now = self._views, clock.now()
        marks = yield from earmarks(views, now)
        found = []
        for node in (yield from node_views.entries(views, now)):
            if not least or most_free(views.free(node.spec.name)) >= least:
                found.append(node)
            yield
        return (node_views.node_view(views, n, views.allocations_on(n.spec.name), marks, now) for n in found)

    async def _own_usage(self, request: web.Request) -> web.StreamResponse:
        query = request.query
        if (form := query.get("format", "json").lower()) not in ("json", "csv"):
            raise failure(web.HTTPBadRequest, "'format' is json or csv")
        try:
            days = period(query.get("since", ""), query.get("until", ""), clock.now())
            by = usage_views.keys(query.getall("by", ()), self._views.tree.config.usage_labels)
            await wait_for(self._replica.accounts.read, _READING_SECONDS)
            found = await self._pace.run(usage_views.report(self._replica.accounts, *days, by))
        except BadQuestion as error:
            raise failure(web.HTTPBadRequest, str(error)) from None
        if found.lacking and not _flag(request, "partial"):
            advice = "To have them all the same, ask with --partial, or partial=true"
            raise failure(
                web.HTTPServiceUnavailable, f"the figures would be short: {found.lacking}. {advice}"
            )
        if form == "csv":
            return await self._send(request, "text/csv", map(str.encode, spreadsheet(found)))
        head = {field.name: getattr(found, field.name) for field in fields(found)}
        return await self._send(request, JSON, pieces(head | {"rows": (row for row in found.rows)}))

    async def _alerts(self, _: web.Request) -> web.Response:
        """It does not wait its turn, so that a busy dibs can be told from a hung one."""
        return web.Response(body=to_json(self._health.alerts()), content_type=JSON)

    async def _resize(self, request: web.Request) -> web.Response:
        """It does not wait its turn either, since the API server waits for it."""
        pairs = (part.partition("=") for part in request.query.get("size", "").split(","))
        amounts = {name: whole_number(text) for name, _, text in pairs}
        if "uid" not in request.query or None in amounts.values():
            raise failure(web.HTTPBadRequest, "Give a pod's uid, and a size such as cpu=1500,memory=1024")
        size = Resources({name: amount for name, amount in amounts.items() if amount})
        return web.json_response({"refusal": self._views.against_resize(request.query["uid"], size)})

    def _why(self, request: web.Request) -> Steps[object]:
        query = request.query
        given = [(kind, query[kind]) for kind in _SUBJECTS if query.get(kind)]
        if len(given) != 1:
            raise failure(web.HTTPBadRequest, f"Give one of the parameters {', '.join(_SUBJECTS)}")
        [(kind, name)] = given
        if kind == "owner":
            kind, _, name = name.partition("/")
            if not (kind and name):
                raise failure(web.HTTPBadRequest, "An owner is KIND/NAME, such as deployment/web")
        waits, namespace = Waits(self._replica, clock.now()), query.get("namespace") or "default"
        bystanders = list(self._replica.loop.translator.bystanders.values())
        try:
            return (yield from why(self._views, waits, bystanders, namespace, kind.lower(), name))
        except Unknown as error:
            raise failure(web.HTTPNotFound, str(error)) from None

    async def _config(self, request: web.Request) -> web.Response:
        loaded, as_json = self._replica.queue_file.loaded, JSON in request.headers.get("Accept", "")
        async with self._parsing:
            text = await asyncio.to_thread(lambda: config.rendered(loaded.text, loaded.checksum, as_json))
        return web.Response(text=text, content_type=JSON if as_json else "application/x-yaml")

    async def _validate(self, request: web.Request) -> web.Response:
        try:
            # One byte more than a queue file may have is enough to refuse it.
            body = await request.content.readexactly(MOST_BYTES + 1)
        except asyncio.IncompleteReadError as short:
            body = short.partial
        async with self._parsing:
            return web.json_response(await asyncio.to_thread(config.verdict, body))


def _flag(request: web.Request, name: str) -> bool:
    return request.query.get(name, "false").lower() not in ("false", "0")


def _statuses(request: web.Request) -> tuple[str, ...]:
    status = request.query.get("status", "").lower()
    if status and status not in applications.ACTIVE_STATES:
        allowed = ", ".join(applications.ACTIVE_STATES)
        raise failure(web.HTTPBadRequest, f"The statuses of active applications are: {allowed}")
    return (status,) if status else applications.ACTIVE_STATES
