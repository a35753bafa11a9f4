"""examples/gpu-cluster, applied unchanged, and its pools as people and scripts see them."""

import csv
import json
import re
import time
from contextlib import closing
from datetime import date
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from tests.integration.cluster import Cluster
from tests.integration.manifests import pod
from tests.integration.observing.command import error, output, row, run

EXAMPLE = Path(__file__).parents[3] / "examples" / "gpu-cluster"
QUEUES = (EXAMPLE / "queues.yaml").read_text()
GPU, A100, H100 = "nvidia.com/gpu", "nvidia.com/gpu@a100", "nvidia.com/gpu@h100"


@pytest.fixture(scope="module")
def busy(sandbox):
    with closing(Cluster(sandbox, "gpus")) as cluster:
        cluster.kubectl("apply", "-f", EXAMPLE / "nodes.yaml")
        cluster.start_dibs(QUEUES)
        cluster.kubectl("apply", "-f", EXAMPLE / "teams.yaml")
        cluster.wait_pods("", 9, "Running")
        yield cluster


def test_the_commands_show_use_by_pool(dibs):
    language = output(dibs, "queues").partition("language")[2].partition("speech")[0]
    assert row(language, H100)[:4] == [H100, "16", "8", "16"]
    assert "memory@" not in language
    nodes, pools = output(dibs, "nodes").split("\n\n")
    assert row(nodes, "h100-1")[:6] == ["h100-1", "Ready", "h100", "64/96", "512Gi/1Ti", "8/8"]
    assert row(pools, "a100")[:5] == ["a100", "4", "256/384", "2Ti/4Ti", "32/32"]
    assert output(dibs, "nodes", "--free", "1").strip() == "No nodes."


def test_the_nodes_page_shows_free_gpus_and_filters_by_them(dibs, page):
    page.goto(f"{dibs.url}/?view=nodes")
    expect(page.locator("#room [data-key=h100]")).to_contain_text("cpu 32, memory 512Gi on h100-")
    expect(page.locator(".tile .free")).to_have_text([f"0 {GPU} free"] * 6)
    page.get_by_role("link", name="1+ free (0)").click()
    expect(page.locator("#map")).to_have_text("No nodes.")


def test_metrics_have_pools_and_yunikorns_routes_do_not(dibs):
    assert dibs.metric("dibs_queue_used", queue="root.speech", resource="cpu@cpu") == 32
    assert dibs.metric("dibs_nodes_allocated", resource=A100) == 32
    assert dibs.metric("dibs_nodes_allocatable", resource="cpu@h100") == 192
    for route in ("queues", "nodes", "applications/active", "usage/users", "../../partitions"):
        answer = dibs.get(f"/ws/v1/partition/default/{route}").data.decode()
        assert '"nvidia.com/gpu"' in answer and "@" not in answer, route
    assert dibs.get("/ws/v1/partition/default/queues").json()["allocatedResource"]["nvidia.com/gpu"] == 48


def test_the_dashboard_shows_use_by_pool(dibs, page):
    page.goto(dibs.url)
    expect(page.locator("#warned")).to_have_count(0)
    expect(page.locator('#queues [data-key="root.vision"]')).to_contain_text(
        f"{A100} 24 / 32 max", use_inner_text=True
    )
    expect(page.locator('#pools [data-key="h100"] .figures')).to_have_text(
        ["128 / 192", "1Ti / 2Ti", "16 / 16"]
    )
    page.get_by_role("link", name="Pool h100", exact=True).click()
    expect(page.locator(".tile b")).to_have_text(["h100-1", "h100-2"])


def test_the_service_takes_its_gpus_back(busy, dibs):
    busy.kubectl("apply", "-f", EXAMPLE / "inference.yaml")
    assert {busy.node_of(name)[:4] for name in busy.wait_pods("chat", 4, "Running")} == {"a100"}
    busy.wait_pods("sweep", 2, "Running")
    evictions = {s.labels["reason"]: s.value for s in dibs.metrics() if s.name == "dibs_evictions_total"}
    unused = "PreemptedForFairShare", "PreemptedByPriority", "PreemptedByReservation", "Consolidated"
    assert evictions == {"Preempted": 1, **dict.fromkeys(unused, 0)}


def test_usage_is_the_same_in_the_command_the_counters_and_the_pages(busy, dibs, page):
    def counted():
        return dibs.metric("dibs_usage_hours_total", queue="root.language", pool="h100", resource=GPU)

    before = counted()
    rows = csv.DictReader(output(dibs, "usage", "--by", "queue", "--by", "pool", "-o", "csv").splitlines())
    gpus = {(row["queue"], row["pool"]): float(row["used"]) for row in rows if row["unit"] == "GPU-hours"}
    assert {("root.speech", "a100"), ("root.vision", "a100")} < gpus.keys()
    assert 0 < before - 1e-6 <= gpus["root.language", "h100"] <= counted() + 1e-6
    (app,) = json.loads(output(dibs, "apps", "--queue", "language", "-o", "json"))
    least, seconds, most = time.time() - app["started"], counted() * 3600 / 16, time.time() - app["started"]
    assert least - 2 < seconds < most + 2
    assert "'since' must be an age" in error(run("usage", "--since", "soon", server=dibs.url))

    page.goto(dibs.url)
    page.get_by_role("link", name="Usage").click()
    page.get_by_role("link", name="By pool").click()
    expect(page.locator("#bill tbody th")).to_have_text(["a100", "h100", "cpu", "Total"])
    assert page.locator("#chart rect.c0").last.bounding_box()["height"] > 0
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert ",h100,nvidia.com/gpu,GPU-hours," in download.value.path().read_text()

    busy.finish(*busy.wait_pods("transcribe", 2))
    busy.wait_for(lambda: "transcribe" in output(dibs, "apps", "--ended"))
    page.goto(f"{dibs.url}/?app={busy.namespace}/transcribe")
    expect(page.locator(".use")).to_contain_text(re.compile(r"Used\s*cpu .* core-hours, .* GPU-hours"))


def test_a_pool_with_no_node_and_a_resource_that_none_has_are_warnings(busy, dibs, page):
    dibs.write_queues(QUEUES.replace("H100-80GB-HBM3", "H100").replace(f"{A100}: 32", "nvidia.com/a100: 32"))
    page.goto(f"{dibs.url}/?view=queues")
    warnings = [
        "pool h100 has no node",
        "no node has 'nvidia.com/a100', which is in the quota of root.vision",
    ]
    expect(page.locator("#warnings li")).to_contain_text(warnings)
    assert warnings[1] in run("queues", server=dibs.url).stderr


def test_budgets_labels_and_the_choices_of_the_usage_page(busy, dibs, page):
    file = yaml.safe_load(QUEUES)
    partition = file["partitions"][0]
    leaves = {queue["name"]: queue for queue in partition["queues"][0]["queues"]}
    leaves["language"]["budget"] = {"period": "month", "hours": {f"{GPU}@h100": 0.001}, "exhausted": "wait"}
    leaves["vision"]["budget"] = {"period": "quarter", "hours": {GPU: 100_000}}
    partition["usagelabels"] = ["example.com/centre"]
    dibs.write_queues(yaml.safe_dump(file))
    busy.wait_for(lambda: "spent: new work waits" in output(dibs, "queues"))
    late, paid = pod("late", queue="root.language"), pod("paid", queue="root.vision", cpu=1)
    paid["metadata"]["labels"]["example.com/centre"] = "4711"
    busy.create(late, paid)
    busy.wait_reason("late", "QuotaExceeded", "has spent this month's budget")
    busy.wait_running("paid")
    assert json.loads(busy.pod("paid")["metadata"]["annotations"]["dibs/receipt"]) == {"pool": "cpu"}
    assert "4711" in output(dibs, "usage", "--by", "label:example.com/centre")
    assert "root.language has spent" in run("queues", server=dibs.url).stderr
    assert dibs.metric("dibs_budget_left_hours", queue="root.language", resource=f"{GPU}@h100") == 0
    assert 0 < dibs.metric("dibs_budget_spent_hours", queue="root.vision", resource=GPU) < 100

    page.goto(f"{dibs.url}/?view=queues")
    expect(page.locator("#budgets")).to_contain_text("root.language has spent")
    expect(page.locator('[data-key="root.vision"] .figures.budget')).to_contain_text("/ 100,000 GPU-hours")
    page.get_by_role("link", name="Usage").click()
    page.get_by_role("link", name="7 days").click()
    first, last = (
        date.fromisoformat(page.get_by_label(end).input_value()) for end in ("First day", "Last day")
    )
    assert (last - first).days == 6
    page.get_by_role("link", name="By queue and pool").click()
    page.get_by_role("link", name="root.language, h100").click()
    expect(page.locator("#chart rect").last).to_contain_text("root.language, h100")
    expect(page.locator("#chart rect", has_not_text="root.language")).to_have_count(0)
    page.get_by_label("Month").select_option(f"{last:%Y-%m}")
    page.get_by_role("button", name="Show month").click()
    expect(page.locator("#usage .heading")).to_contain_text(f"{last:%Y-%m}-01 to")
    expect(page.locator("#usage h2")).to_contain_text("of root.language, h100")
    page.get_by_label("First day").fill(str(first))
    page.get_by_role("button", name="Show days").click()
    page.get_by_label("Last day").fill(str(first))
    page.get_by_role("button", name="Show days").click()
    expect(page.locator("#usage")).to_contain_text("Nothing was used")
