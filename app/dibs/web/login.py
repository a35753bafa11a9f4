"""The login: a key in a Secret, so that Kubernetes decides who is a viewer and dibs sees no credentials.

The API server's proxy drops a caller's credentials, but passes on the header with the key. Only the leader
has the key, and a new leader makes its own.
"""

import asyncio
import hmac
import secrets
import time
from base64 import b64encode
from math import inf

import structlog
from aiohttp import web

from dibs.web.key import CHALLENGE_HEADER, FIELD, KEY_HEADER, SECRET, secret_path
from dibs.web.refusals import unavailable
from dibs_shim.api.client import APPLY, Client

log = structlog.get_logger()

_PERIOD = 300
"""A key is handed out for one period and is good for one more, which bounds what a former viewer keeps."""
_REWRITE_SECONDS = 15
"""The Secret may have been deleted or changed."""
_RETRY_SECONDS, _POLL_SECONDS, _CALL_SECONDS = 2, 0.2, 5


class Login:
    def __init__(self, api: Client) -> None:
        self._api = api
        self._namespace = api.credentials.namespace
        self._seed = secrets.token_bytes()
        self._tried = asyncio.Event()
        self._problem: str | None = None

    async def run(self) -> None:
        written, due = "", -inf
        while True:
            key = self._key()
            if self._api.may_write() and (key != written or time.monotonic() >= due):
                await self._write(key)
                written, due = key, time.monotonic() + (_RETRY_SECONDS if self._problem else _REWRITE_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)

    async def refusal(self, request: web.Request) -> web.Response | None:
        given = request.headers.get(KEY_HEADER, "").encode(errors="replace")
        if any(hmac.compare_digest(given, self._key(age).encode()) for age in (0, 1)):
            return None
        # The caller will read the Secret next, and must not find the last leader's key there.
        await self._tried.wait()
        if self._problem:
            return unavailable(f"no one can log in, since {self._problem}")
        text = (
            "dibs needs a login. With the Role dibs-viewer, use its commands, or run `dibs dashboard` for "
            f"the pages and the REST API. A script can send the header {KEY_HEADER}, with the {FIELD} "
            f"in the Secret {self._namespace}/{SECRET}. It changes every {_PERIOD // 60} minutes.\n"
        )
        # A 401 would make Kubernetes' clients doubt their own credentials.
        return web.Response(text=text, status=403, headers={CHALLENGE_HEADER: self._namespace})

    def _key(self, age: int = 0) -> str:
        period = int(time.monotonic() // _PERIOD) - age
        return hmac.new(self._seed, str(period).encode(), "sha256").hexdigest()

    async def _write(self, key: str) -> None:
        body = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": SECRET},
            "data": {FIELD: b64encode(key.encode()).decode()},
        }
        reply = await self._api.send(
            "PATCH",
            secret_path(self._namespace),
            body,
            params={"fieldManager": "dibs", "force": "true"},
            content_type=APPLY,
            background=True,
            timeout=_CALL_SECONDS,
        )
        problem = None
        if not reply.ok:
            hint = " (the chart's Role allows it; --auth none does without a login)" * (reply.status == 403)
            problem = f"the Secret {self._namespace}/{SECRET} cannot be written: {reply.message}{hint}"
        if problem and not self._problem:
            log.warning("no one can log in", error=problem)
        self._problem = problem
        self._tried.set()
