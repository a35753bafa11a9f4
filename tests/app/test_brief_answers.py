"""What lists and searches say of waits that there is no time to explain, and how commands print them."""

import json
import subprocess
import sys

import pytest

from dibs.observe import printing
from dibs.web.pace import Pace
from dibs.web.rest import routes
from dibs.web.views.waits import Waits
from tests.app.test_views import look
from tests.core.builders import pods
from tests.core.cluster import Cluster


@pytest.fixture
def cluster():
    cluster = Cluster()
    cluster.add_nodes(1, cpu=1)
    for name in ("first", "second"):
        cluster.submit(pods(1, cpu=2), name=name)
    return cluster


def answers(monkeypatch, cluster, *paths):
    """Only the pod of `first` has a condition, and that is out of date."""
    conditions = {pod.uid: "QuotaExceeded" for pod in cluster.scheduler.waiting() if "first" in pod.name}
    return [text for _, _, text in look(monkeypatch, cluster, paths, Pace(), conditions=conditions)]


def test_a_list_explains_afresh_while_it_has_time(monkeypatch, cluster):
    [listed] = answers(monkeypatch, cluster, "/ws/v1/dibs/apps?brief=true")
    assert [(app["reason"], app["wait"]["reason"]) for app in json.loads(listed)] == [
        ("Unschedulable",) * 2
    ] * 2


def test_a_brief_list_of_a_large_cluster_has_the_same_starts_without_explaining(monkeypatch):
    cluster = Cluster()
    cluster.add_nodes(1, cpu=1)
    for name in ("runs", "first", "second"):
        cluster.submit(pods(1, cpu=1).having(runs_at_most=600), name=name)
    monkeypatch.setattr(routes, "_FEW_PODS", 2)
    paths = "/ws/v1/dibs/apps", "/ws/v1/dibs/apps?brief=true"
    whole, brief = (json.loads(text)[:2] for text in answers(monkeypatch, cluster, *paths))
    assert [app["start"] for app in brief] == [app["wait"]["start"] for app in whole]
    assert brief[0]["start"]["promised"]
    assert [(app["reason"], bool(app["wait"])) for app in brief] == [
        ("QuotaExceeded", False),
        ("Unschedulable", True),
    ]


def test_without_time_the_reason_is_the_one_on_the_pod(monkeypatch, cluster):
    monkeypatch.setattr(Waits, "spent", True)
    listed, found = answers(monkeypatch, cluster, "/ws/v1/dibs/apps", "/?view=apps&q=quotaexc")
    assert [(app["reason"], app["wait"]) for app in json.loads(listed)] == [
        ("QuotaExceeded", None),
        ("", None),
    ]
    assert ('"reason">QuotaExceeded<' in found, "team/first" in found, "team/second" in found) == (
        True,
        True,
        False,
    )
    assert "no time to find the reason of 1 waiting application" in found


def test_a_search_explains_only_the_pods_that_have_no_condition_yet(monkeypatch, cluster):
    [found] = answers(monkeypatch, cluster, "/?view=apps&q=unschedulable")
    assert ("team/first" in found, "team/second" in found) == (False, True)


def test_json_is_printed_as_the_standard_library_would():
    value = {"name": "zoë \x1b\x7f\x9b\u202e😀\\", "empty": [{}, []], "figures": [1, 2.5, None]}
    body = json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode()
    assert printing._indented(body) == json.dumps(value, indent=2)


def test_a_command_that_asks_loads_neither_the_scheduler_nor_a_server():
    script = "import sys, dibs.cli, dibs.observe.tables, dibs.observe.answer; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "dibs.observe.connection" in loaded
    assert not {"aiohttp.web", "dibs_core.planning", "dibs_shim.runtime"} & set(loaded)
