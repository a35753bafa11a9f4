"""No pod that the API server accepts raises an error, from the watch to the routes and the writes."""

import asyncio
import json
import os
import socket
import ssl
import time
from urllib.parse import urlencode

import aiohttp
import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from dibs.simulate.cluster import VirtualCluster
from dibs.web import pace
from dibs.web.server import serving
from dibs_core import decisions as do
from dibs_core.config import Config
from dibs_core.facts import PodChanged
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials
from dibs_shim.api.times import timestamp
from dibs_shim.objects import names
from dibs_shim.objects.checkpoints import checkpoint_patch
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.replica import Replica, Settings
from dibs_shim.writes import binds
from dibs_shim.writes.constraints import PlaceholderConstraints
from dibs_shim.writes.manifest import manifest
from dibs_shim.writes.sizing import fit
from tests.integration.manifests import node, pod
from tests.shim.pod_strategies import INT64, applications
from tests.shim.world import ZONE, World

EXAMPLES = int(os.environ.get("EXAMPLES", "80"))
PARTITION = "/ws/v1/partition/default"
LISTS = ("/", "/?view=apps", "/?node=node-0", "/metrics", "/ws/v1/dibs/apps", f"{PARTITION}/nodes")


class Run(VirtualCluster):
    """The replica's own translator, core and routes, with no API server behind them."""

    def __init__(self, replica, runner):
        self.world = World(trust_user_annotation=True)
        self.world.translator, self.world.rules = replica.loop.translator, replica.loop.translator.rules
        super().__init__(Config(), self.world.rules, time.time())
        self.scheduler, self.runner = replica.scheduler, runner
        self.manifests = []
        self.world.rules.forget_placements()
        self.scheduler.reset(Config())

    def put(self, item):
        item = json.loads(json.dumps(item))
        item["metadata"].setdefault("name", f"pod-{len(self.manifests)}")
        item["metadata"]["creationTimestamp"] = timestamp(self.now)
        self.manifests.append(item)
        for fact in self.world.put(item):
            if isinstance(fact, PodChanged):
                self.store(fact.pod)
            elif not isinstance(fact, do.Notice):
                self.unheard.append(fact)

    def settle(self):
        for _ in range(100):
            self.hear()
            for call in self.decide():
                json.dumps(self.body(call), allow_nan=False)
                self.carry_out(call)
            if self.at_rest:
                assert self.scheduler.audit() == []
                return
        raise AssertionError("the core does not come to rest")

    def body(self, call):
        async def refuse(shares):
            return "no"

        match call:
            case do.Bind():
                return binds._binding(call, call.admitted_at)
            case do.Save():
                return checkpoint_patch(call.checkpoint)
            case do.Preview(hold) | (do.CreatePlaceholder() as hold):
                shares, _ = self.runner.run(fit(hold.size, refuse))
                return manifest(hold, "pause", PlaceholderConstraints(hold, self.world.rules), shares)

    def paths(self):
        yield from (*LISTS, f"{PARTITION}/applications/active")
        for row in self.scheduler.views.applications():
            namespace, application = row.run.key
            yield "/?" + urlencode({"app": f"{namespace}/{application}"})
            yield "/ws/v1/dibs/why?" + urlencode({"namespace": namespace, "app": application})


@pytest.fixture(scope="module")
def served():
    """A replica that is asked over HTTP, and never run."""

    async def serve():
        credentials = Credentials(None)
        credentials.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        async with Client(credentials) as api:
            replica = Replica(api, None, QueueFile(None, True), Settings(("dibs",), "pause", True))
            replica.loop.feed.listed.set()
            with socket.create_server(("127.0.0.1", 0)) as listener:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}"
                async with serving(replica, listener), aiohttp.ClientSession(url) as session:
                    yield replica, session

    async def step(server):
        return await anext(server, None)

    with asyncio.Runner() as runner, pytest.MonkeyPatch.context() as patch:
        patch.setattr(pace, "_LONGEST_REST", 0)
        yield runner, *runner.run(step(server := serve()))
        runner.run(step(server))


async def ask(session, paths):
    for path in paths:
        async with session.get(path) as answer:
            assert answer.status < 500, path
            await answer.read()


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/nowhere", 404),
        ("GET", "/ws/v1/partition/other/nodes", 404),
        ("POST", "/", 405),
        ("POST", "/healthz", 405),
        ("HEAD", "/static/icon.svg", 200),
        ("POST", "/ws/v1/validate-conf", 200),
    ],
)
def test_routes_tell_paths_and_methods_apart(served, method, path, status):
    runner, _, session = served

    async def answer():
        body = {"data": "partitions: []", "expect100": True} if method == "POST" else {}
        async with session.request(method, path, **body) as response:
            return response.status

    assert runner.run(answer()) == status


def admitted(moment):
    return [[pod("a", min_member=2, nodeName="node-0", annotations={names.ADMITTED_AT: moment})]]


@settings(
    max_examples=EXAMPLES,
    derandomize="EXAMPLES" not in os.environ,
    database=None,
    deadline=None,
    phases=[Phase.explicit, Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)
@given(st.lists(applications(), min_size=1, max_size=3), st.booleans())
@example(admitted("9999-12-31T23:59:59-23:00"), True)
@example(admitted("0001-01-01T00:00:00+23:00"), True)
@example([[pod("a", min_member=2, policy=f"placeholderTimeoutInSeconds={'9' * 18}")]], False)
@example(
    [[pod(n, cpu=8, activeDeadlineSeconds=1, terminationGracePeriodSeconds=INT64)] for n in "abcd"], False
)
def test_no_pod_raises_an_error(served, workloads, before_the_start):
    runner, replica, session = served
    run = Run(replica, runner)
    try:
        for index, zone in enumerate("ab"):
            run.put(node(f"node-{index}", index, cpu=8, labels={ZONE: zone}))
        for pods in workloads:
            if not before_the_start:
                run.settle()
            for item in pods:
                run.put(item)
        for wait in (0, 10, 1000):
            run.now += wait
            run.settle()
            for waiting in run.scheduler.waiting():
                run.scheduler.explain(waiting.uid, run.now)
            if wait == 10:
                runner.run(ask(session, list(run.paths())))
        for uid in [uid for uid, found in run.pods.items() if not found.placeholder]:
            run.remove(uid)
        run.settle()
        assert not any(run.scheduler.views.allocated().values())
    finally:
        for item in run.manifests:
            run.world.remove(item)
