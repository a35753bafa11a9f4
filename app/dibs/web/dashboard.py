"""Serves the pages. All are at `/` and tell themselves apart by query, so that any path prefix will do."""

import re
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined

from dibs.web.pace import Pace
from dibs.web.pages import Pages
from dibs.web.views.amounts import (
    beside,
    in_order,
    queue_figure,
    queue_notes,
    rounded,
    short_name,
    shown_resources,
    sizes,
    tighter_bound,
)
from dibs.web.views.health import Health
from dibs.web.views.records import WaitView
from dibs.web.views.room import free_devices
from dibs.web.views.times import (
    end_label,
    history_label,
    last_run_label,
    outlook,
    run_time,
    start_label,
    window_label,
)
from dibs_core.durations import span
from dibs_core.report.bill import describe_use, figure
from dibs_core.report.phrases import clock
from dibs_core.words import counted
from dibs_shim.runtime.replica import Replica

_STATIC = Path(__file__).with_name("static")
_FILES = ("dashboard.css", "dashboard.js", "icon.svg")
_HEADERS = {
    "Cache-Control": "no-cache",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
}


class Dashboard:
    def __init__(self, replica: Replica, pace: Pace, health: Health) -> None:
        self._health = health
        self._replica = replica
        self._pace = pace
        self._templates = Environment(
            loader=PackageLoader("dibs.web"),
            autoescape=True,
            undefined=StrictUndefined,
            auto_reload=False,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        functions = (
            _link,
            _percent,
            _moment,
            _pieces,
            beside,
            clock,
            counted,
            describe_use,
            end_label,
            figure,
            free_devices,
            history_label,
            last_run_label,
            outlook,
            queue_figure,
            queue_notes,
            run_time,
            tighter_bound,
            in_order,
            rounded,
            short_name,
            shown_resources,
            sizes,
            span,
            start_label,
            window_label,
        )
        self._templates.globals.update({function.__name__.lstrip("_"): function for function in functions})

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/", self._page), *(web.get(f"/static/{name}", _file) for name in _FILES)]

    async def _page(self, request: web.Request) -> web.StreamResponse:
        pages = Pages(self._replica, request.query)
        template, shown = await self._pace.run(pages.chosen())
        text = self._templates.get_template(template).generate(
            shown, now=pages.now, query=dict(request.query), alerts=self._health.alerts()
        )
        response = web.StreamResponse(
            status=404 if template == "missing.html" else 200,
            headers={**_HEADERS, "Content-Type": "text/html; charset=utf-8"},
        )
        return await self._pace.send(request, response, (piece.encode() for piece in text))


async def _file(request: web.Request) -> web.FileResponse:
    return web.FileResponse(_STATIC / request.path.rpartition("/")[2], headers=_HEADERS)


def _link(query: dict[str, str] | None = None, /, **changes: object) -> str:
    """A change to None drops the parameter."""
    kept = {name: value for name, value in {**(query or {}), **changes}.items() if value is not None}
    return "?" + urlencode(kept, safe="/")


def _pieces(wait: WaitView) -> list[str]:
    """Its message, cut so that every second piece is the name of a holder, or of the application ahead."""
    names = sorted(
        filter(None, {wait.ahead, *(holder.name for holder in wait.holders)}), key=len, reverse=True
    )
    pattern = rf"(?<!\S)({'|'.join(map(re.escape, names))})(?=[.,;)]*(?:\s|$))"
    return re.split(pattern, wait.message) if names else [wait.message]


def _percent(amount: int, of: int) -> str:
    return f"{min(100, 100 * amount / of) if of > 0 else 100 * (amount > 0):.4g}%"


def _moment(time: float, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return datetime.fromtimestamp(time, UTC).strftime(form)
