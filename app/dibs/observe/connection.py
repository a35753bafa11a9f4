"""Reaching dibs: at a URL, or through the API server's proxy. dibs never gets the user's credentials."""

import asyncio
import re
from base64 import b64decode
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from typing import NamedTuple, Self

import aiohttp
from yarl import URL

from dibs.web.key import CHALLENGE_HEADER, FIELD, KEY_HEADER, SECRET, secret_path
from dibs_shim.api.client import NETWORK_ERRORS, Client, Reply, describe_error
from dibs_shim.api.credentials import Credentials, KubeconfigError

ROUTES = "/ws/v1/dibs/"
SECONDS, ALERTS_SECONDS = 60, 8
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")

_CONNECT_SECONDS = 5
_ASK_FOR_THE_ROLE = "; ask for the Role dibs-viewer"
_PROXY_HINTS = {403: _ASK_FOR_THE_ROLE, 404: "; if dibs is not in the namespace dibs, give --server"}


class NoAnswer(Exception):
    """The message is one line for people."""


class Answer(NamedTuple):
    reply: Reply
    headers: Mapping[str, str]


class Connection:
    """`api` is the way to the cluster. Without it, the usual kubeconfig is read when it is first needed."""

    def __init__(self, server: str | None, api: Client | None = None, dibs_namespace: str = "dibs") -> None:
        self._base = _url(server.strip()) if server and server.strip() else None
        self._proxy = f"/api/v1/namespaces/{dibs_namespace}/services/dibs:http/proxy"
        self._api = api
        self._loading = asyncio.Lock()
        self._closing = AsyncExitStack()
        self._key: dict[str, str] = {}

    async def __aenter__(self) -> Self:
        if not self._base:
            await self._cluster("; set KUBECONFIG, or give --server")
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._closing.aclose()

    async def namespace(self) -> str | None:
        """That of the kubeconfig's context, if there is one."""
        with suppress(NoAnswer):
            return (await self._cluster()).credentials.namespace
        return None

    async def get(self, path: str, query: Mapping[str, str], seconds: float, accept: str = "*/*") -> Answer:
        """Logs in when dibs asks for that. `path` is percent-encoded."""
        answer = await self._send(path, query, seconds, accept)
        if namespace := answer.headers.get(CHALLENGE_HEADER):
            await self._log_in(namespace)
            answer = await self._send(path, query, seconds, accept)
        if CHALLENGE_HEADER in answer.headers:
            raise NoAnswer(
                f"dibs refuses the key in the Secret {namespace}/{SECRET}; "
                "try again, and check that your kubeconfig is for its cluster"
            )
        return answer

    def body(self, reply: Reply) -> bytes:
        if reply.ok:
            return reply.body
        with suppress(ValueError, KeyError, TypeError):
            if reply.json()["status_code"] == reply.status:
                raise NoAnswer(reply.message)
        if self._base:
            raise NoAnswer(f"cannot reach dibs at {self._base.with_user(None)}: {reply.message[:300]}")
        assert self._api
        hint = _PROXY_HINTS.get(reply.status, "")
        raise NoAnswer(
            f"cannot reach dibs through {self._api.credentials.server}: {reply.message[:300]}{hint}"
        )

    async def _cluster(self, hint: str = "") -> Client:
        async with self._loading:
            if self._api is None:
                try:
                    credentials = await Credentials.load()
                except KubeconfigError as error:
                    raise NoAnswer(f"{error}{hint}") from None
                self._api = await self._closing.enter_async_context(Client(credentials))
        return self._api

    async def _log_in(self, namespace: str) -> None:
        if not _NAMESPACE.fullmatch(namespace):
            raise NoAnswer("the server asks for a login, but not as dibs does")
        api = await self._cluster("; dibs needs a login, which takes a kubeconfig for its cluster")
        reply = await api.send("GET", secret_path(namespace), timeout=ALERTS_SECONDS)
        if not reply.ok:
            hint = _ASK_FOR_THE_ROLE * (reply.status == 403)
            raise NoAnswer(f"cannot log in to dibs: {reply.message[:300]}{hint}")
        key = b64decode((reply.json().get("data") or {}).get(FIELD, ""))
        self._key = {KEY_HEADER: key.decode()} if key.isalnum() else {}

    async def _send(self, path: str, query: Mapping[str, str], seconds: float, accept: str) -> Answer:
        try:
            async with (
                asyncio.timeout(seconds),
                self._request(path, query, {"Accept": accept, **self._key}) as response,
            ):
                return Answer(await self._read(response), response.headers)
        except (*NETWORK_ERRORS, UnicodeError) as error:
            return Answer(Reply(0, describe_error(error).encode()), {})

    def _request(
        self, path: str, query: Mapping[str, str], headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        if self._base:
            url = self._base.with_path(self._base.raw_path.rstrip("/") + path, encoded=True)
            timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS)
            return aiohttp.request("GET", url.with_query(query), headers=headers, timeout=timeout)
        assert self._api
        return self._api.stream(self._proxy + path, query, headers)

    async def _read(self, response: aiohttp.ClientResponse) -> Reply:
        if self._api and not self._base:
            return await self._api.note("GET", response)
        return Reply(response.status, await response.read())


async def fetch(server: str | None, route: str, query: dict[str, str]) -> tuple[bytes, bytes]:
    """The answer, and dibs' alerts. A query with no `namespace` gets the kubeconfig context's."""
    async with Connection(server) as dibs:
        if "namespace" not in query and (namespace := await dibs.namespace()):
            query = {"namespace": namespace} | query
        # The alerts come at once from a dibs that is only busy, so a hung one is not waited for.
        alerts, _ = await dibs.get(ROUTES + "alerts", query, ALERTS_SECONDS)
        reply = (await dibs.get(ROUTES + route, query, SECONDS)).reply if alerts.status else alerts
        return dibs.body(reply), alerts.body if alerts.ok else b""


def _url(server: str) -> URL:
    with suppress(ValueError):
        base = URL(server if "://" in server else f"http://{server}")
        if base.scheme in ("http", "https") and base.host:
            return base
    raise NoAnswer(f"the server {server!r} is not a URL such as http://127.0.0.1:9080")
