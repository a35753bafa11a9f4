"""The HTTP server: probes and metrics from this replica, and everything else from the leader."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial
from socket import socket

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from yarl import URL

from dibs.web.metrics import register_metrics, scrape
from dibs.web.pace import Pace
from dibs_shim.api.client import NETWORK_ERRORS, describe_error
from dibs_shim.runtime.replica import Replica

REPLICA = web.AppKey("replica", Replica)
"""`request.app[REPLICA]` has `.scheduler`, `.queue_file` (`.loaded`, `.error`) and `.checks()`."""

_SESSION = web.AppKey("session", aiohttp.ClientSession)
_PACE = web.AppKey("pace", Pace)
_VIEWS = web.AppKey[Callable[[], web.UrlDispatcher]]("views")
_OWN_PATHS = ("/healthz", "/readyz", "/metrics")
_FORWARDED = "Dibs-Forwarded"
_LARGEST_BODY = 5 * 2**20
_HOP_HEADERS = ("connection", "content-length", "host", "keep-alive", "transfer-encoding", "upgrade")


def build_app(replica: Replica) -> web.Application:
    app = web.Application(middlewares=[_to_the_leader], client_max_size=_LARGEST_BODY)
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
async def serving(replica: Replica, listener: socket) -> AsyncIterator[None]:
    runner = web.AppRunner(build_app(replica), access_log=None, shutdown_timeout=0.5)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()


async def _healthz(request: web.Request) -> web.Response:
    checks = request.app[REPLICA].checks()
    lines = (f"{check.name}: {check.problem or 'ok'}\n" for check in checks)
    stuck = any(check.problem and check.vital for check in checks)
    return web.Response(text="".join(lines), status=503 if stuck else 200)


async def _readyz(request: web.Request) -> web.Response:
    replica = request.app[REPLICA]
    if replica.ready:
        return web.Response(text="ok\n")
    missing = (watch for watch in replica.loop.feed.watches if not watch.current)
    return web.Response(text="".join(f"{w.path}: {w.error or 'listing'}\n" for w in missing), status=503)


async def _metrics(request: web.Request) -> web.Response:
    body = await request.app[_PACE].run(scrape(request.app[REPLICA]))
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
async def _to_the_leader(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A standby knows the pods, but not the decisions: it has no earmarks and no explanations."""
    replica = request.app[REPLICA]
    if request.path in _OWN_PATHS:
        return await handler(request)
    if replica.leading:
        await replica.loop.keeper.sound.wait()
        return await _view(request) if replica.ready else _unavailable("dibs is still listing the cluster")
    address = replica.lease and replica.lease.leader_address
    if not address or _FORWARDED in request.headers:
        return _unavailable("no replica of dibs leads at the moment")
    headers = {name: request.headers[name] for name in ("Accept", "Content-Type") if name in request.headers}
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
        return _unavailable(f"cannot reach the leader at {address}: {describe_error(error)}")


def _unavailable(why: str) -> web.Response:
    """A browser that gets this in place of a page asks again by itself."""
    return web.Response(text=why + "\n", status=503, headers={"Retry-After": "1", "Refresh": "2"})
