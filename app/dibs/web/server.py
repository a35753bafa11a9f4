"""The HTTP server: probes and metrics from this replica, and everything else from the leader."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from socket import socket

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from yarl import URL

from dibs.process import is_loopback, serve
from dibs.web.key import KEY_HEADER
from dibs.web.login import Login
from dibs.web.metrics import register_metrics, scrape
from dibs.web.pace import Pace
from dibs.web.refusals import of_another_origin, unavailable
from dibs_shim.api.client import NETWORK_ERRORS, describe_error
from dibs_shim.runtime.replica import Check, Replica

REPLICA = web.AppKey("replica", Replica)
"""`request.app[REPLICA]` has `.scheduler`, `.queue_file` (`.loaded`, `.error`) and `.checks()`."""

_SESSION = web.AppKey("session", aiohttp.ClientSession)
_LOGIN = web.AppKey("login", Login)
"""Absent if none is needed."""
_PACE = web.AppKey("pace", Pace)
_VIEWS = web.AppKey[Callable[[], web.UrlDispatcher]]("views")
_OWN_PATHS = ("/healthz", "/readyz", "/metrics")
_FORWARDED = "Dibs-Forwarded"
_PASSED_HEADERS = ("Accept", "Content-Type", KEY_HEADER)
_LARGEST_BODY = 5 * 2**20
_HOP_HEADERS = ("connection", "content-length", "host", "keep-alive", "transfer-encoding", "upgrade")


def build_app(replica: Replica, host: str, auth: str | None) -> web.Application:
    """`auth` is `key` or `none`. Without it, the address that is listened on decides."""
    app = web.Application(middlewares=[_to_the_leader], client_max_size=_LARGEST_BODY)
    if auth is None and is_loopback(host):
        app.middlewares.insert(0, _only_this_machine)
    elif auth != "none":
        app[_LOGIN] = Login(replica.api)
    app[REPLICA] = replica
    app.cleanup_ctx.append(_session)
    register_metrics(replica)
    app.add_routes(
        [web.get("/healthz", _healthz), web.get("/readyz", _readyz), web.get("/metrics", _metrics)]
    )
    app[_PACE] = Pace(replica.loop.busy)
    views: Callable[[], web.UrlDispatcher] = cache(partial(_views, replica, app[_PACE]))
    app[_VIEWS] = views
    return app


def _views(replica: Replica, pace: Pace) -> web.UrlDispatcher:
    """The pages and the REST API. They are loaded when first asked for, since no bind needs them."""
    from dibs.web.dashboard import Dashboard
    from dibs.web.rest.routes import Rest
    from dibs.web.views.health import Health

    router, health = web.UrlDispatcher(), Health(replica)
    router.add_routes([web.get("/ws/v1/metrics", _metrics), *Rest(replica, pace, health).routes()])
    router.add_routes(Dashboard(replica, pace, health).routes())
    return router


@asynccontextmanager
async def serving(replica: Replica, listener: socket, auth: str | None = None) -> AsyncIterator[None]:
    app = build_app(replica, listener.getsockname()[0], auth)
    async with serve(app, listener), asyncio.TaskGroup() as group:
        keeping = group.create_task(app[_LOGIN].run()) if _LOGIN in app else None
        yield
        if keeping:
            keeping.cancel()


def _is_anonymous(request: web.Request) -> bool:
    """Whether any pod may be asking, so that the answer must name no user and no workload."""
    return _LOGIN in request.app and request.path in _OWN_PATHS


async def _healthz(request: web.Request) -> web.Response:
    checks = request.app[REPLICA].checks()
    lines = (f"{check.name}: {_finding(check, _is_anonymous(request))}\n" for check in checks)
    stuck = any(check.problem and check.vital for check in checks)
    return web.Response(text="".join(lines), status=503 if stuck else 200)


def _finding(check: Check, anonymous: bool) -> str:
    """The vital checks are about dibs alone. The others can quote applications and the queue file."""
    if check.problem and anonymous and not check.vital:
        return "failing; the log and `dibs queues` say why"
    return check.problem or "ok"


async def _readyz(request: web.Request) -> web.Response:
    replica = request.app[REPLICA]
    if replica.ready:
        return web.Response(text="ok\n")
    missing = (watch for watch in replica.loop.feed.watches if not watch.current)
    return web.Response(text="".join(f"{w.path}: {w.error or 'listing'}\n" for w in missing), status=503)


async def _metrics(request: web.Request) -> web.Response:
    body = await request.app[_PACE].run(scrape(request.app[REPLICA], _is_anonymous(request)))
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


async def _view(request: web.Request) -> web.StreamResponse:
    """These have a router of their own, because an application's cannot grow once it serves."""
    match = await request.app[_VIEWS]().resolve(request)
    request.match_info.update(match)
    return await match.handler(request)


async def _session(app: web.Application) -> AsyncIterator[None]:
    async with aiohttp.ClientSession(
        timeout=aiohttp.ClientTimeout(total=60, connect=3),
        cookie_jar=aiohttp.DummyCookieJar(),
        auto_decompress=False,
        skip_auto_headers=("Accept", "Accept-Encoding"),
    ) as app[_SESSION]:
        yield


@web.middleware
async def _only_this_machine(request: web.Request, handler: Handler) -> web.StreamResponse:
    refusal = None if request.path in _OWN_PATHS else of_another_origin(request)
    return await handler(request) if refusal is None else refusal


@web.middleware
async def _to_the_leader(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A standby knows the pods, but not the decisions: it has no earmarks and no explanations."""
    replica = request.app[REPLICA]
    if request.path in _OWN_PATHS:
        return await handler(request)
    if replica.leading:
        refusal = await request.app[_LOGIN].refusal(request) if _LOGIN in request.app else None
        if refusal is not None:
            return refusal
        await replica.loop.keeper.sound.wait()
        return await _view(request) if replica.ready else unavailable("dibs is still listing the cluster")
    address = replica.lease and replica.lease.leader_address
    if not address or _FORWARDED in request.headers:
        return unavailable("no replica of dibs leads at the moment")
    headers = {name: request.headers[name] for name in _PASSED_HEADERS if name in request.headers}
    try:
        async with request.app[_SESSION].request(
            request.method,
            URL(f"http://{address}{request.rel_url.raw_path_qs}", encoded=True),
            headers={**headers, _FORWARDED: "1"},
            data=await request.read() or None,
            allow_redirects=False,
        ) as answer:
            kept = [pair for pair in answer.headers.items() if pair[0].lower() not in _HOP_HEADERS]
            return web.Response(status=answer.status, body=await answer.read(), headers=kept)
    except (*NETWORK_ERRORS, ValueError) as error:
        return unavailable(f"cannot reach the leader at {address}: {describe_error(error)}")
