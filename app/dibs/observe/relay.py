"""The server behind `dibs dashboard`: it passes requests on to dibs, with its user's login."""

import asyncio
import sys
from contextlib import suppress
from functools import partial
from socket import socket

from aiohttp import web

from dibs.observe.connection import ALERTS_SECONDS, ROUTES, Connection, NoAnswer
from dibs.printable import printable
from dibs.process import CannotListen, address_of, configure_logs, listen_on, serve
from dibs.web.refusals import of_another_origin, unavailable
from dibs_shim.api.client import Reply

_SECONDS = 120
_PASSED = ("Content-Type", "Content-Disposition", "Content-Security-Policy", "Retry-After", "Refresh")
_ADDED = {
    "Cache-Control": "no-cache",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def run_relay(server: str | None, listen: str) -> int:
    configure_logs()
    try:
        with listen_on(listen, loopback_only=True) as listener, suppress(KeyboardInterrupt):
            asyncio.run(_run(server, listener))
    except (CannotListen, NoAnswer) as error:
        print(f"dibs: {printable(str(error))}", file=sys.stderr)
        return 1
    return 0


async def _run(server: str | None, listener: socket) -> None:
    async with Connection(server) as dibs:
        dibs.body((await dibs.get(ROUTES + "alerts", {}, ALERTS_SECONDS)).reply)
        app = web.Application()
        app.router.add_get("/{path:.*}", partial(_relay, dibs))
        async with serve(app, listener):
            print(f"The dashboard is at http://{address_of(listener)}/ until you press Ctrl-C.", flush=True)
            await asyncio.Event().wait()


async def _relay(dibs: Connection, request: web.Request) -> web.Response:
    if (refusal := of_another_origin(request)) is not None:
        return refusal
    # It would lead out of dibs' proxy to the rest of the API, under the user's credentials.
    if ".." in request.path.split("/"):
        raise web.HTTPNotFound
    try:
        accept = request.headers.get("Accept", "*/*")
        reply, headers = await dibs.get(request.rel_url.raw_path, request.query, _SECONDS, accept)
        body = reply.body if _is_from_dibs(reply) else dibs.body(reply)
    except NoAnswer as error:
        return unavailable(str(error))
    passed = {name: headers[name] for name in _PASSED if name in headers}
    return web.Response(status=reply.status, body=body, headers=passed | _ADDED)


def _is_from_dibs(reply: Reply) -> bool:
    """Rather than from the network or the API server."""
    if not reply.ok:
        with suppress(ValueError, KeyError, TypeError):
            return bool(reply.json()["kind"] != "Status")
    return bool(reply.status)
