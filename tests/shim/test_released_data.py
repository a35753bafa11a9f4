"""What release 0.1 stored opens whole. Its own code wrote the files in `released`, so they never change.

From 22:00 UTC, zoë ran 2 CPUs and a GPU for three hours. Then bob had a gang with a placeholder, and a pod
that was preempted for sue's.
"""

import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import pytest

from dibs_core.controls import Action, Control
from dibs_core.history.runs import Basis, likeness
from dibs_core.history.usage import DAY
from dibs_core.records import Checkpoint
from dibs_core.scheduler import Scheduler
from dibs_shim.accounts.accounts import Accounts
from dibs_shim.api.client import Reply
from dibs_shim.clock import clock
from dibs_shim.controls import stored
from tests.core.builders import ToyRules, config, shape
from tests.shim.world import World

FOLDER = Path(__file__).with_name("released")
BEGAN = datetime(2026, 3, 1, 22, tzinfo=UTC).timestamp()
SAVED = BEGAN + 3 * 3600 + 400
GPU = "nvidia.com/gpu"


def released(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


class Server:
    credentials = SimpleNamespace(namespace="dibs")

    def __init__(self, *configmaps):
        self.configmaps = {each["metadata"]["name"]: each for each in configmaps}

    async def send(self, method, path, body=None, **_):
        if body:
            self.configmaps[body["metadata"]["name"]] = body
        found = body or self.configmaps.get(path.rpartition("/")[2])
        return Reply(200 if found else 404, json.dumps(found).encode())


def opened(server):
    scheduler = Scheduler(config(), ToyRules({}))
    accounts = Accounts(server, scheduler)
    asyncio.run(accounts.recall())
    asyncio.run(accounts.read_archives())
    assert accounts.problem is None
    return accounts, scheduler


@pytest.fixture(params=["as released", "saved again", "a day in its archive alone"])
def server(request, monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: SAVED)
    main = released("dibs-usage")
    server = Server(main, released("dibs-usage-25"))
    if request.param == "saved again":
        accounts, scheduler = opened(server)
        scheduler.history.usage.complete = True
        asyncio.run(accounts.save())
        assert server.configmaps["dibs-usage"] is not main
    elif request.param != "as released":
        del main["binaryData"]["2026-03-01.json.gz"]
    return server


def test_usage(server):
    accounts, scheduler = opened(server)
    first = int(BEGAN // DAY)
    assert dict(accounts.days(first, first + 1)) == {
        first: [["root.ml", "zoë", "lab", "fast", {"cpu": 2000 * 7200, GPU: 7200}, {}, {}]],
        first + 1: [
            ["root.ml", "bob", "team", "fast", {"cpu": 1_119_000}, {"cpu": 99_500}, {"cpu": 920_000}],
            ["root.ml", "zoë", "lab", "fast", {"cpu": 2000 * 3600, GPU: 3600}, {}, {}],
            ["root.web", "sue", "team", "fast", {"cpu": 4000 * 70}, {}, {}],
        ],
    }
    assert (scheduler.history.usage.since, scheduler.history.usage.through) == (BEGAN, SAVED)


@pytest.mark.parametrize(
    ("user", "series", "size", "members", "guess"),
    [
        ("zoë", "job/train", shape(cpu=9), 1, (Basis.SERIES, (10_800,))),
        ("zoë", "", shape(cpu=2, **{GPU: 1}), 1, (Basis.SIZE, (10_800,))),
        ("bob", "", shape(cpu=1), 2, (Basis.SIZE, (100,))),
        ("bob", "", shape(cpu=9), 1, (Basis.USER, (100,))),
    ],
)
def test_run_times_are_found_for_like_work(server, user, series, size, members, guess):
    found = opened(server)[1].history.runs.guess(likeness("root.ml", user, series, size.size, members))
    assert (found.basis, found.runs) == guess


def test_past_use(server):
    averages = opened(server)[1].history.averages
    cpus = {saved[:2]: saved.amounts["cpu"] for saved in averages.save(SAVED)}
    assert cpus == pytest.approx(
        {
            ("root.ml", None): 25.8735,
            ("root.ml", "zoë"): 24.5914,
            ("root.ml", "bob"): 1.28214,
            ("root.web", None): 0.320889,
        }
    )
    assert averages.of("root.ml", "zoë", SAVED)[f"{GPU}@fast"] == pytest.approx(0.0122957)


def test_controls_keep_their_keys_and_name_the_same_application():
    found = stored.parse(released("dibs-controls")["data"], {})
    pod = World().read(released("pod"))
    assert found.problem is None
    assert list(found.controls.values()) == [
        Control(Action.HOLD, *pod.key, SAVED, "Bad data, see “notes”", frozenset([pod.controller])),
        Control(Action.BOOST, "team", "a/b c", SAVED, "", frozenset(["one", "two"])),
        Control(Action.HOLD, "", "root.web", SAVED, "Upgrade"),
    ]
    assert list(found.controls) == list(map(stored.key_of, found.controls.values()))


def test_checkpoint():
    assert World().read(released("pod")).checkpoint == Checkpoint(
        queue="root.old",
        max=(("cpu", 4000), (GPU, 2)),
        turn_at=SAVED - 60.5,
        dissolved=True,
        given_up=(("workers", 1),),
        incomplete=("ps",),
        admitted=(("workers", 3),),
    )
