"""Views on a core that changes under them, and at sizes that need pages. No API server takes part."""

import asyncio
import json
import time
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from pydantic import TypeAdapter

from dibs.observe.answer import answer
from dibs.web import pace
from dibs.web.dashboard import Dashboard
from dibs.web.rest.queues import go_duration
from dibs.web.rest.routes import Rest
from dibs.web.views.amounts import beside, rounded
from dibs.web.views.health import Health
from dibs.web.views.records import Why
from dibs_core.config import Limit
from dibs_core.records import User
from dibs_shim.clock import clock
from tests.core.builders import Needs, config, pods, queue
from tests.core.cluster import Cluster
from tests.core.machines.base import Machine

P = "/ws/v1/partition/default"


class Stirring(pace.Pace):
    """Pauses wherever a view allows it, and calls `stir` in each pause."""

    def __init__(self, stir):
        self.stir = stir

    async def run(self, steps):
        while True:
            try:
                next(steps)
            except StopIteration as done:
                return done.value
            self.stir()


def look(monkeypatch, cluster, paths, pace, accounts=None, conditions=None):
    """The status and the text of each answer. `paths` may be a generator that changes the cluster."""
    monkeypatch.setattr(time, "time", lambda: cluster.now)
    # A command that an earlier test ran in this process may have set the clock.
    monkeypatch.setattr(clock, "_epoch", None)
    monkeypatch.setattr(Needs, "labels", {}, raising=False)
    replica = SimpleNamespace(
        scheduler=cluster.scheduler,
        started=0,
        accounts=accounts,
        checks=list,
        queue_file=SimpleNamespace(warnings=[]),
        loop=SimpleNamespace(
            controls=SimpleNamespace(problem=None, controls={}),
            status=SimpleNamespace(condition=lambda uid: ((conditions or {}).get(uid, ""), "")),
            feed=SimpleNamespace(watches=[]),
            translator=SimpleNamespace(bystanders={}, devices=SimpleNamespace(device_classes=None)),
        ),
    )

    async def ask():
        app = web.Application()
        health = Health(replica)
        app.add_routes([*Rest(replica, pace, health).routes(), *Dashboard(replica, pace, health).routes()])
        async with TestClient(TestServer(app)) as client:
            return [(path, (got := await client.get(path)).status, await got.text()) for path in paths]

    return asyncio.run(ask())


def every_view(machine):
    yield from ("/", "/?view=apps", "/?view=ended", "/?view=nodes", "/?view=queues", "/?queue=root.org")
    yield from ("/ws/v1/partitions", "/ws/v1/dibs/apps", "/ws/v1/dibs/queues", "/ws/v1/scheduler/healthcheck")
    yield from ("/?view=apps&q=job+unsched", "/?queue=root&view=ended", "/?view=nodes&state=deleted&q=node")
    yield from ("/ws/v1/dibs/nodes", "/ws/v1/dibs/apps?ended=true&queue=root", "/ws/v1/dibs/alerts")
    for rest in ("queues", "nodes", "applications/active", "applications/completed", "usage/users"):
        yield f"{P}/{rest}"
    for job in machine.jobs[-2:]:
        yield from (f"/?app=team/{job.name}", f"{P}/application/{job.name}")
        yield f"/ws/v1/dibs/why?namespace=team&app={job.name}"
    yield f"/?node={next(iter(machine.cluster.nodes))}"


@pytest.mark.parametrize("seed", [1, 2, 5, 8])
def test_every_view_is_whole_though_the_state_changes_in_its_pauses(monkeypatch, seed):
    machine = Machine(seed)
    cluster, random = machine.cluster, machine.random
    changes = [machine.submit, machine.add_member, machine.end_job, machine.delete_job, machine.lose_pod]
    changes += [machine.pass_time, machine.reload, machine.foreign, machine.lose_node, machine.add_node]
    changes += [machine.submit, machine.work, machine.work]
    for _ in range(8):
        machine.submit()
        machine.pass_time()
        machine.work()

    def stir():
        if random.random() < 0.04:
            random.choice(changes)()
            # Facts come between rounds of decisions, so a view also meets what is not yet settled.
            cluster.hear()

    paths = (path for _ in range(2) for path in every_view(machine))
    for path, status, text in look(monkeypatch, cluster, paths, Stirring(stir)):
        assert status in (200, 404), path
        assert json.loads(text) is not None if path.startswith("/ws") else text.endswith("</html>")
    assert cluster.decided
    assert cluster.scheduler.audit() == []


def test_looking_changes_no_decision(monkeypatch):
    def decisions(looking):
        machine = Machine(5)

        def paths():
            for _ in range(6):
                for action in (
                    machine.submit,
                    machine.work,
                    machine.submit,
                    machine.pass_time,
                    machine.end_job,
                ):
                    action()
                yield from every_view(machine) if looking else ()

        look(monkeypatch, machine.cluster, paths(), Stirring(lambda: None))
        machine.rest()
        return machine.cluster.decided

    assert decisions(looking=True) == decisions(looking=False) != []


@pytest.fixture
def large():
    cluster = Cluster(manual=True)
    cluster.add_nodes(300, cpu=1)
    for number in range(420):
        cluster.submit(pods(cpu=1), f"job-{number:03}")
    cluster.settle()
    return cluster


def test_pages_are_cut_but_lists_are_complete(monkeypatch, large):
    paths = ["/?view=apps&page=2", "/?view=apps&page=99999999999999", "/?view=nodes&page=-1"]
    paths += [f"{P}/nodes", f"{P}/applications/active", "/ws/v1/dibs/apps"]
    second, last, tiles, nodes, apps, own = (
        text for _, _, text in look(monkeypatch, large, paths, pace.Pace())
    )
    assert (second.count("<tbody"), "Page 2 of 9" in second, '"place">51<' in second) == (50, True, True)
    assert (last.count("<tbody"), tiles.count('class="tile')) == (20, 240)
    assert (len(json.loads(nodes)), len(json.loads(apps))) == (300, 420)
    assert [app["place"] for app in json.loads(own)] == [*range(1, 121), *[None] * 300]


def test_a_generated_id_is_shown_by_its_name_and_found_by_either(monkeypatch):
    cluster = Cluster()
    cluster.submit(pods(cpu=1), "train~0a1b2c")
    routes = ("/?app=team/", f"{P}/application/", "/ws/v1/dibs/why?namespace=team&app=")
    paths = [route + name for name in ("train", "train~0a1b2c", "trai") for route in routes]
    answers = look(monkeypatch, cluster, paths, pace.Pace())
    assert [status for _, status, _ in answers] == [200] * 6 + [404] * 3
    assert "</span>train</h1>" in answers[3][2]


@pytest.mark.parametrize("kind", ["user", "group"])
def test_usage_shows_the_limit_of_todays_queue_file(monkeypatch, kind):
    def limited(cpu):
        limit = Limit(**{f"{kind}s": ("ml",)}, max={"cpu": cpu}, max_applications=3)
        return config(queue("team", limits=(limit,) if cpu else ()))

    cluster = Cluster(limited(2000))
    cluster.add_nodes(1, cpu=4)
    cluster.submit(pods(cpu=1).having(user=User("ml", ("ml",))))

    def paths():
        for cpu in (3000, 0, 1000, 0):
            cluster.reconfigure(limited(cpu))
            yield f"{P}/usage/{kind}s"

    shown = [
        [
            (team["resourceUsage"]["vcore"], team.get("maxResources"), team.get("maxApplications"))
            for holder in json.loads(text)
            for team in holder["queues"]["children"]
        ]
        for _, _, text in look(monkeypatch, cluster, paths(), pace.Pace())
    ]
    unlimited = [(1000, None, None)] if kind == "user" else []
    assert shown == [[(1000, {"vcore": 3000}, 3)], unlimited, [(1000, {"vcore": 1000}, 3)], unlimited]


def test_why_points_from_a_bare_name_to_its_application(monkeypatch):
    cluster = Cluster()
    cluster.submit(pods(cpu=1), "train~0a1b2c")
    ((_, status, text),) = look(
        monkeypatch, cluster, ["/ws/v1/dibs/why?namespace=team&pod=train"], pace.Pace()
    )
    assert status == 404
    assert "did you mean app/train?" in text


def test_a_view_lets_the_scheduler_in_after_each_slice_however_many_look(monkeypatch):
    clock, turns = [0.0], []
    monkeypatch.setattr(pace, "perf_counter", lambda: clock[0])

    def view():
        for _ in range(12):
            clock[0] += 0.002
            yield

    async def main():
        shared = pace.Pace()
        viewers = asyncio.gather(*(shared.run(view()) for _ in range(4)))
        while not viewers.done():
            before = clock[0]
            await asyncio.sleep(0)
            turns.append(clock[0] - before)

    asyncio.run(main())
    assert (sum(turns), max(turns)) == pytest.approx((0.096, 0.006))


@pytest.mark.parametrize(
    ("name", "amount", "text"),
    [
        ("cpu", 0, "0"),
        ("cpu", 2500, "2.5"),
        ("cpu", 100_000, "100"),
        ("memory", 2**30, "1Gi"),
        ("memory", 1536 * 2**20, "1.5Gi"),
        ("memory", 2**30 + 1, "1Gi"),
        ("memory", 2001 * 2**20, "1.95Gi"),
        ("memory", 2**31 - 1, "1.99Gi"),
        ("pods", 150_000, "150000"),
    ],
)
def test_amounts_are_rounded_for_tables(name, amount, text):
    assert rounded(name, amount) == text


def test_amounts_that_differ_never_look_the_same():
    used, most = 2048 * 2**20, 2049 * 2**20
    assert (beside("memory", used, most), beside("memory", most, used)) == ("2Gi", "2049Mi")


def test_durations_are_spelt_as_in_go():
    assert list(map(go_duration, (0.25, 30, 90, 7200))) == ["250ms", "30s", "1m30s", "2h0m0s"]


def test_a_wait_without_a_start_says_how_many_are_ahead(monkeypatch, large):
    monkeypatch.setattr(large.scheduler.views, "start", lambda uid, now: None)
    paths = ["/?view=apps", "/?app=team/job-340", "/ws/v1/dibs/why?namespace=team&app=job-340"]
    listed, alone, why = (text for _, _, text in look(monkeypatch, large, paths, pace.Pace()))
    said = "no estimate, 40 ahead"
    assert (listed.count(said), alone.count(said)) == (1, 2)
    assert any(line.endswith(said) for line in answer(TypeAdapter(Why).validate_json(why)))
