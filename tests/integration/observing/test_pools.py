"""examples/gpu-cluster, applied unchanged, and its pools as people and scripts see them."""

from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.integration.cluster import Cluster
from tests.integration.observing.command import output, row, run

EXAMPLE = Path(__file__).parents[3] / "examples" / "gpu-cluster"
QUEUES = (EXAMPLE / "queues.yaml").read_text()
A100, H100 = "nvidia.com/gpu@a100", "nvidia.com/gpu@h100"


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
    assert row(nodes, "h100-1")[:6] == ["h100-1", "Tainted", "h100", "64/96", "512Gi/1Ti", "8/8"]
    assert row(pools, "a100") == ["a100", "4", "256/384", "2Ti/4Ti", "32/32"]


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


def test_a_pool_with_no_node_and_a_resource_that_none_has_are_warnings(busy, dibs, page):
    dibs.write_queues(QUEUES.replace("H100-80GB-HBM3", "H100").replace(f"{A100}: 32", "nvidia.com/a100: 32"))
    page.goto(f"{dibs.url}/?view=queues")
    warnings = [
        "pool h100 has no node",
        "no node has 'nvidia.com/a100', which is in the quota of root.vision",
    ]
    expect(page.locator("#warnings li")).to_contain_text(warnings)
    assert warnings[1] in run("queues", server=dibs.url).stderr
