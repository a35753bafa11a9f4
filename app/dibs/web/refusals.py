"""Answers that dibs and `dibs dashboard` both give in place of a page."""

from aiohttp import web
from yarl import URL

from dibs.process import is_loopback


def unavailable(why: str) -> web.Response:
    """A browser that gets this in place of a page asks again by itself."""
    return web.Response(text=why + "\n", status=503, headers={"Retry-After": "1", "Refresh": "2"})


def of_another_origin(request: web.Request) -> web.Response | None:
    """Guards a port on loopback, which needs no login, against the web pages that its user has open.

    A site that points its own name at 127.0.0.1 passes the browser's checks, but sends that name as the Host.
    """
    try:
        host = URL(f"//{request.host}").host or ""
    except ValueError:
        host = ""
    if not is_loopback(host):
        return web.Response(text="without a login, dibs answers only as localhost or 127.0.0.1\n", status=403)
    foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    follows_a_link = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
    if foreign and not follows_a_link:
        return web.Response(text="dibs does not answer pages of another origin\n", status=403)
    return None
