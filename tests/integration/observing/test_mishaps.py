"""Runs that end, nodes that fail and a restart, in a real browser. The tests share a cluster."""

import re
from contextlib import closing
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from dibs.sandbox.api import MERGE
from tests.integration.cluster import Cluster
from tests.integration.manifests import group, job, pod, queue, queue_file
from tests.integration.observing.command import error, output, row, run

GPU = "nvidia.com/gpu"
QUEUES = queue_file(
    queue("default"),
    queue("owner", guaranteed={"example.com/seat": 2}, properties={"preemption.delay": "100ms"}),
    pools=[{"name": name, "nodeselector": {"pool": name}} for name in ("a100", "h100")],
)


@pytest.fixture(scope="module")
def busy(sandbox):
    with closing(Cluster(sandbox, "mishaps")) as cluster:
        cluster.add_node("plain", resources={"example.com/seat": 4})
        for name in ("a100-1", "a100-2", "h100-1", "h100-2"):
            cluster.add_node(name, resources={GPU: 8}, labels={"pool": name[:4]})
        cluster.start_dibs(QUEUES)
        yield cluster


@pytest.fixture
def dibs(busy):
    return busy.schedulers[-1]


def on(node, **fields):
    return {"nodeSelector": {"kubernetes.io/hostname": node}, **fields}


def ended(page, dibs, name, outcome):
    """Its story."""
    page.goto(f"{dibs.url}/?app=mishaps/{name}")
    expect(page.locator("#app .badge")).to_have_text([outcome])
    assert row(output(dibs, "apps", "--ended"), name)[3] == outcome
    return page.locator("#story")


def test_a_job_that_passes_its_deadline_has_failed(busy, dibs, page):
    busy.create(job("slow", 3, **on("plain", min_member=3)))
    busy.wait_pods("slow", 3, "Running")
    busy.patch("Job", "slow", {"spec": {"activeDeadlineSeconds": 1}})
    story = ended(page, dibs, "slow", "Failed")
    expect(story).to_contain_text("Ended: Failed. Job slow failed: DeadlineExceeded.")
    expect(story).not_to_contain_text("Lost")

    busy.delete("Job", "slow")
    page.goto(f"{dibs.url}/?view=apps&q=job/slow")
    expect(page.locator("#apps .badge")).to_have_text(["Failed"])


def test_a_drivers_success_stands_when_its_unowned_workers_are_removed(busy, dibs, page):
    fields = on("plain", app="etl", groups=[group("driver", 1), group("workers", 2)])
    busy.create(pod("etl-driver", group="driver", **fields))
    busy.create(*(pod(f"etl-{n}", group="workers", **fields) for n in range(2)))
    busy.wait_running("etl-0", "etl-1")
    busy.finish("etl-driver")
    busy.delete("Pod", "etl-0", "etl-1")
    expect(ended(page, dibs, "etl", "Succeeded")).not_to_contain_text("Lost")


def test_a_pod_that_fails_or_is_drained_has_a_line_in_the_story(busy, dibs, page):
    busy.create(*(pod(f"fragile-{n}", **on("plain", app="fragile")) for n in range(3)))
    busy.wait_running("fragile-1", "fragile-2")
    busy.finish("fragile-0", exit_code=3)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "fragile-1"}}
    busy.api.call("POST", busy.api.path("Pod", "fragile-1/eviction", busy.namespace), eviction)
    page.goto(f"{dibs.url}/?app=mishaps/fragile")
    expect(page.locator("#app .badge")).to_have_text(["Running", "1 failed", "1 evicted"])
    expect(page.locator("#story")).to_contain_text("Pod fragile-0 failed: container main exited with code 3.")
    expect(page.locator("#story")).to_contain_text("Pod fragile-1 was evicted from node plain: EvictionBy")


def test_a_partly_preempted_job_is_marked(busy, dibs, page):
    busy.create(job("sweep", 4, resources={"example.com/seat": 1}))
    busy.wait_pods("sweep", 4, "Running")
    busy.create(pod("claim", queue="root.owner", resources={"example.com/seat": 2}))
    busy.wait_running("claim")
    page.goto(f"{dibs.url}/?view=apps&q=preempted")
    expect(page.locator("#apps .badge")).to_have_text(["Running", "2 preempted"])
    expect(page.locator("#apps")).to_contain_text("Preempted by mishaps/claim")
    assert row(output(dibs, "apps"), "sweep")[3] == "Running, 2 preempted"


def test_gpus_that_a_node_no_longer_offers_hide_no_free_ones(busy, dibs, page):
    busy.create(pod("train", **on("a100-1", resources={GPU: 8})))
    busy.wait_running("train")
    busy.api.call("PATCH", "/api/v1/nodes/a100-1/status", {"status": {"allocatable": {GPU: "0"}}}, MERGE)
    page.goto(dibs.url)
    apart = "and 8 on overcommitted nodes"
    expect(page.locator(f'#totals [data-key="{GPU}"]')).to_contain_text(f"0 of 24 {apart}")
    expect(page.locator('#pools [data-key="a100"]')).to_contain_text(f"0 / 8 {apart}")
    expect(page.locator('#queues [data-key="root"]')).to_contain_text("8 on deleted or overcommitted nodes")
    page.locator("#totals").get_by_role("link", name=apart).click()
    expect(page.locator(".tile .badge")).to_have_text(["Overcommitted"])
    page.locator(".tile").click()
    expect(page.locator("#node")).to_contain_text(f"hold {GPU} 8 more than it offers")

    nodes, pools = output(dibs, "nodes").split("\n\n")
    assert row(nodes, "a100-1")[1] == "Overcommitted"
    assert "0/8 +8 overcommitted" in row(pools, "a100")


def test_a_deleted_nodes_pods_stay_in_their_pools_lines(busy, dibs, page):
    busy.create(pod("orphan", **on("h100-1", resources={GPU: 4})))
    busy.wait_running("orphan")
    busy.delete("Node", "h100-1")
    page.goto(dibs.url)
    expect(page.locator('#pools [data-key="h100"]')).to_contain_text("0 / 8 and 4 on deleted nodes")
    expect(page.locator('#queues [data-key="root.default"]')).to_contain_text(
        f"{GPU}@h100 4 / 8 in the pool · 4 on deleted", use_inner_text=True
    )
    assert "0/8 +4 on deleted nodes" in row(output(dibs, "nodes").split("\n\n")[1], "h100")


def test_after_a_restart_the_pages_say_when_history_begins(busy, dibs, page):
    busy.create(pod("brief", **on("plain")), pod("lasting", **on("plain")))
    busy.finish("brief")
    ended(page, dibs, "brief", "Succeeded")
    created = datetime.fromisoformat(busy.pod("lasting")["metadata"]["creationTimestamp"])
    busy.wait_for(lambda: (datetime.now(UTC) - created).total_seconds() > 1)
    stopped = datetime.now(UTC).replace(microsecond=0)
    dibs.stop()
    dibs = busy.start_dibs(QUEUES)
    busy.wait_for(lambda: dibs.get("/ws/v1/dibs/alerts").json()["history_begins"])

    texts = [run("apps", "--ended", server=dibs.url).stderr, error(run("why", "app/gone", server=dibs.url))]
    for query in ("app=mishaps/brief", "app=mishaps/lasting&run=1-1", "view=ended", "view=apps&q=brief"):
        page.goto(f"{dibs.url}/?{query}")
        texts.append(page.locator("main").inner_text())
    for text in texts:
        begins = re.search("History begins at (.*?) UTC", text)[1]
        assert stopped <= datetime.fromisoformat(f"{begins}Z") <= datetime.now(UTC)
    page.goto(f"{dibs.url}/?app=mishaps/lasting")
    expect(page.locator("#story")).to_contain_text("dibs started, and knows no more of what happened before.")
