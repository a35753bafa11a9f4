"""When a login is asked for, how long a key lasts, and what is sent where."""

import asyncio
from base64 import b64decode
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer, make_mocked_request

from dibs.observe.connection import Connection, NoAnswer
from dibs.web import login
from dibs.web.public_queues import public_path
from dibs.web.server import build_app
from dibs_shim.api.client import Client, Reply
from dibs_shim.api.credentials import Credentials
from dibs_shim.queuefile import parse
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.replica import Replica, Settings
from tests.queuefile.files import tree


class Secrets:
    """An API server that has only the one Secret."""

    credentials = SimpleNamespace(namespace="dibs")

    def __init__(self):
        self.written, self.read = asyncio.Queue(), []

    def may_write(self):
        return True

    async def send(self, method, path, body=None, **_):
        if method == "PATCH":
            self.written.put_nowait(b64decode(body["data"]["key"]).decode())
        else:
            self.read.append(path)
        return Reply(200, b'{"data": {"key": "YWJj"}}')


def test_a_key_is_replaced_after_five_minutes_and_void_after_ten(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(login, "time", clock)
    now = 3000

    async def check():
        nonlocal now
        keeper = login.Login(api := Secrets())
        running = asyncio.create_task(keeper.run())

        async def admits(key):
            return await keeper.refusal(make_mocked_request("GET", "/", {"Dibs-Key": key})) is None

        first = await api.written.get()
        now += 20
        assert await api.written.get() == first, "a deleted Secret comes back"
        now += 280
        second = await api.written.get()
        assert (first != second, await admits(first), await admits(second)) == (True, True, True)
        now += 300
        assert (await admits(first), await admits(second), await admits("")) == (False, True, False)
        running.cancel()

    asyncio.run(check())


@pytest.mark.parametrize(
    ("listening", "auth", "host", "guard"),
    [
        ("::", None, "localhost", "login"),
        ("0.0.0.0", None, "localhost", "login"),
        ("10.0.0.7", None, "localhost", "login"),
        ("127.0.0.1", "key", "localhost", "login"),
        ("::", "none", "dibs.dibs", None),
        ("127.0.0.1", None, "localhost:9080", None),
        ("::1", None, "[::1]:9080", None),
        ("127.0.0.1", None, "localhost.example:9080", "only as localhost"),
        ("127.0.0.1", "none", "dibs.example", None),
    ],
)
def test_the_address_decides_the_guard_unless_it_is_given(monkeypatch, listening, auth, host, guard):
    async def refuse(*_):
        return web.Response(text="login", status=403)

    monkeypatch.setattr(login.Login, "refusal", refuse)

    async def ask():
        credentials = Credentials(None)
        credentials.tls = False
        async with Client(credentials) as api:
            replica = Replica(api, None, QueueFile(None, False), Settings(("dibs",), "pause", False))
            async with TestClient(TestServer(build_app(replica, listening, auth))) as client:
                return await (await client.get("/", headers={"Host": host})).text()

    assert (guard or "still listing") in asyncio.run(ask())


def test_a_server_gets_nothing_but_the_key_and_cannot_ask_for_another_secret():
    heard = []

    async def challenge(request):
        heard.append(request.headers)
        return web.Response(status=403, headers={"Dibs-Login": request.query["namespace"]})

    async def check():
        app = web.Application()
        app.router.add_get("/", challenge)
        api = Secrets()
        async with TestServer(app) as server, Connection(str(server.make_url("")), api) as dibs:
            with pytest.raises(NoAnswer, match="not as dibs does"):
                await dibs.get("/", {"namespace": "kube-system/secrets/other?"}, 60)
            with pytest.raises(NoAnswer, match="refuses the key in the Secret batch/dibs-login"):
                await dibs.get("/", {"namespace": "batch"}, 60)
        return api.read

    assert asyncio.run(check()) == ["/api/v1/namespaces/batch/secrets/dibs-login"]
    assert [headers.get("Dibs-Key") for headers in heard] == [None, None, "abc"]
    assert not any("Authorization" in headers for headers in heard)


@pytest.mark.parametrize(
    ("rule", "path", "shown"),
    [
        ("{name: tag, value: namespace}", "root.ml", "root.ml"),
        ("{name: user}", "root.sue", "root"),
        ("{name: user}", "root.a", "root.a"),
        ("{name: user, parent: {name: fixed, value: A}}", "root.a.sue", "root.a"),
        ("{name: user, parent: {name: fixed, value: root.a}}", "root.ml", "root.ml"),
        ("{name: user, parent: {name: tag, value: namespace}}", "root.ml.sue", "root"),
        ("{name: provided, parent: {name: user}}", "root.sue.sweeps", "root"),
    ],
)
def test_a_queue_that_may_be_named_after_a_user_counts_under_the_one_above(rule, path, shown):
    text = tree("name: a, parent: true", partition=f"placementrules: [{rule}]")

    assert public_path(parse(text.encode(), "queues.yaml").config)(path) == shown
