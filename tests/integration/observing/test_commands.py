"""`dibs queues`, `dibs apps` and `dibs why`."""

import json
import re

import pytest

from dibs.sandbox.processes import free_port
from tests.integration.manifests import YK, pod
from tests.integration.observing.command import error, output, row, run
from tests.integration.observing.prefix import PREFIX, under_prefix
from tests.integration.observing.scene import GPU, data


def test_queues_are_a_tree_with_use_against_guarantee_and_maximum(dibs):
    table = output(dibs, "queues")
    *figures, note = row(table, "adhoc")
    assert figures == ["adhoc", "1/5", "1", "cpu", "10", "-", "12", "4", "█████████░ 83%"]
    assert note == "blocked by maximum"
    assert row(table, "etl")[-1] == "over guarantee, 96 max of root.data"
    assert row(table, "etl")[:7] == ["etl", "1", "0", "cpu", "66", "48", "-"]
    assert "\n│  └─ etl" in table
    assert "\n   └─ vision" in table

    queues = json.loads(output(dibs, "queues", "-n", "data", "-o", "json"))
    assert [queue["path"] for queue in queues] == ["root", "root.data", "root.data.adhoc", "root.data.etl"]
    assert queues[3]["ceiling"]["cpu"] == 96_000


def test_apps_have_a_state_a_place_members_and_a_start(dibs):
    table = output(dibs, "apps")
    first, second = row(table, "pretrain"), row(table, "finetune")
    assert first[:6] == ["ml", "pretrain", "root.research.language", "Waiting", "1", "0/6"]
    assert re.fullmatch(r"by \d\d:\d\d UTC \(promised\)", first[7])
    assert second[4] == "2"
    assert re.fullmatch(r"about \d\d:\d\d UTC \(rough\)", second[7])
    assert row(table, "spark-nightly")[3:6] == ["Running", "-", "5/9 +4 held"]

    apps = json.loads(output(dibs, "apps", "-n", "data", "-o", "json"))
    assert [app["id"] for app in apps] == ["notebook", "report", "spark-nightly"]
    assert output(dibs, "apps", "-n", "shop") == "No applications.\n"


def test_why_says_what_is_short_who_holds_it_when_it_starts_and_what_would_fix_it(dibs):
    text = output(dibs, "why", "notebook", "-n", "data")
    assert text.startswith("Pod data/notebook is waiting.\n")
    for label, start in [
        ("Reason", "QuotaExceeded\n"),
        ("Short by", "cpu 2\n"),
        ("In use by", "data/report (cpu 10)\n"),
        ("Start", "estimated to start about"),
        ("To fix", "Raise the maximum of queue root.data.adhoc by cpu 2."),
    ]:
        assert f"\n{label:12} {start}" in text
    assert "\nAhead        ml/pretrain\n" in output(dibs, "why", "pod/sweep", "-n", "ml")


@pytest.mark.parametrize("subject", ["job/pretrain", "job.batch/pretrain", "Job/pretrain", "app/pretrain"])
def test_why_gives_one_answer_for_a_whole_job(dibs, subject):
    text = output(dibs, "why", subject, "-n", "ml")
    assert text.splitlines()[0].endswith(" ml/pretrain: 6 waiting.")
    assert text.count("Gang pretrain needs") == 1
    wait = json.loads(output(dibs, "why", subject, "-n", "ml", "-o", "json"))["application"]["wait"]
    assert (wait["short"][GPU], wait["start"]["promised"]) == (21, True)


@pytest.mark.parametrize(
    ("name", "namespace", "said"),
    [
        ("report", "data", "is bound to cpu-"),
        ("cleanup", "data", "has succeeded"),
        ("web-1", "shop", "not by dibs"),
    ],
)
def test_why_says_so_when_a_pod_does_not_wait(dibs, name, namespace, said):
    assert said in output(dibs, "why", name, "-n", namespace)


def test_why_names_the_namespace_that_was_meant(dibs):
    said = "dibs: no pod sweep is known in namespace default: there is one in namespace ml"
    assert error(run("why", "sweep", server=dibs.url)) == said
    assert run("why", "ml/sweep", server=dibs.url).exit_code == 2


def test_a_server_can_be_typed_loosely(dibs):
    for typed in (f"{dibs.url}/", dibs.url.removeprefix("http://"), f" {dibs.url} "):
        assert "adhoc" in run("queues", "--server", typed).stdout


def test_an_unreachable_dibs_is_one_line(dibs):
    closed = f"http://127.0.0.1:{free_port()}"
    assert error(run("apps", server=closed)).startswith(f"dibs: cannot reach dibs at {closed}: ")
    assert "404" in error(run("apps", server=f"{dibs.url}/elsewhere"))
    assert "is not a URL" in error(run("apps", server="ftp://127.0.0.1"))
    assert "--server" in error(run("apps"))


def test_the_real_api_server_finds_the_charts_service_for_a_viewer_and_refuses_others(busy):
    metadata = {"name": "reader", "namespace": "dibs"}
    busy.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
    token = busy.control_plane.service_account_token("dibs", "reader")
    kubeconfig = busy.control_plane.write_kubeconfig("kubeconfig-reader", token)
    assert error(run("queues", kubeconfig=kubeconfig)).endswith("ask for the Role dibs-viewer")

    busy.create(
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "dibs-viewer"},
            "subjects": [{"kind": "ServiceAccount", **metadata}],
        }
    )
    # That is as far as it can get: no pod is behind the Service, and Endpoints cannot be on loopback.
    busy.create({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "dibs", "namespace": "dibs"}})
    busy.wait_for(lambda: "no endpoints available" in error(run("queues", kubeconfig=kubeconfig)))


def test_the_kubeconfig_gives_the_way_to_dibs_and_the_namespace(busy, dibs):
    with under_prefix(dibs) as proxy:
        kubeconfig = busy.control_plane.write_kubeconfig("kubeconfig-ml", "token", proxy.url)
        config = json.loads(kubeconfig.read_text())
        config["contexts"][0]["context"]["namespace"] = "ml"
        kubeconfig.write_text(json.dumps(config))
        assert run("why", "sweep", kubeconfig=kubeconfig).stdout.startswith("Pod ml/sweep is waiting.")
        assert "spark-nightly" in run("apps", server=proxy.url + PREFIX).stdout
    assert output(dibs, "why", "sweep", kubeconfig=kubeconfig).startswith("Pod ml/sweep is waiting.")


def test_users_text_stays_text_in_the_terminal(busy, dibs):
    name = "[red]a\x1b]0;title\x07\x9b2J\nb\u202e"
    busy.create(pod("odd", **data("adhoc", 4, annotations={YK + "app-id": name})))
    try:
        busy.wait_reason("odd", "QuotaExceeded")
        for command in (["apps"], ["why", "odd", "-n", "data"]):
            text = re.sub(r"\x1b\[\d+m", "", output(dibs, *command, color=True))
            assert r"[red]a\x1b]0;title\x07\x9b2J\nb\u202e" in text
            assert text.replace("\n", "").isprintable()
        as_json = output(dibs, "apps", "-o", "json")
        assert as_json.replace("\n", "").isprintable()
        assert name in [app["id"] for app in json.loads(as_json)]
    finally:
        busy.delete("Pod", "odd", namespace="data")
        busy.wait_for(lambda: "[red]" not in output(dibs, "apps"))
