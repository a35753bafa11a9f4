"""The process behind `dibs webhook`."""

import asyncio
import sys
from collections.abc import AsyncIterator, Collection
from contextlib import nullcontext
from pathlib import Path

import structlog
from aiohttp import web

from dibs.observe.connection import Connection, NoAnswer
from dibs.process import CannotListen, configure_logs, listen_on
from dibs.webhook import queues, resizes, workloads
from dibs.webhook.certificate import Certificate, CertificateError
from dibs.webhook.review import Request, Review
from dibs_shim.objects.models.base import Misfit

log = structlog.get_logger()

# A review holds an object and its last version, and the API server takes 3 MiB for each.
_LARGEST_BODY = 8 * 2**20


def run_webhook(
    listen: str, tls_dir: Path, scheduler_name: str, delegates: Collection[str], server: str | None
) -> int:
    configure_logs()
    try:
        certificate = Certificate(tls_dir)
        dibs = Connection(server) if server else None
        listener = listen_on(listen)
    except (CertificateError, CannotListen, NoAnswer) as error:
        print(f"dibs: {error}", file=sys.stderr)
        return 1
    log.info("started", port=listener.getsockname()[1], scheduler_name=scheduler_name)
    web.run_app(
        _app(scheduler_name, delegates, dibs),
        sock=listener,
        ssl_context=certificate.context,
        shutdown_timeout=2,
        access_log=None,
        print=None,
    )
    return 0


def _app(scheduler_name: str, delegates: Collection[str], dibs: Connection | None) -> web.Application:
    async def mutate(call: web.Request) -> web.Response:
        request = await _read(call)
        return web.json_response(workloads.mutate(request, scheduler_name, delegates).to(request))

    async def validate(call: web.Request) -> web.Response:
        request = await _read(call)
        # A large queue file takes seconds, and pods must not wait for it.
        return web.json_response((await asyncio.to_thread(queues.validate, request)).to(request))

    async def resize(call: web.Request) -> web.Response:
        request = await _read(call)
        return web.json_response((await resizes.validate(request, dibs)).to(request))

    async def connected(_: web.Application) -> AsyncIterator[None]:
        async with dibs or nullcontext():
            yield

    async def healthz(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    app = web.Application(client_max_size=_LARGEST_BODY)
    app.add_routes(
        [
            web.post("/mutate", mutate),
            web.post("/validate", validate),
            web.post("/resize", resize),
            web.get("/healthz", healthz),
        ]
    )
    app.cleanup_ctx.append(connected)
    return app


async def _read(call: web.Request) -> Request:
    try:
        return Review.from_json(await call.read()).request
    except Misfit as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview: {error}\n") from None
