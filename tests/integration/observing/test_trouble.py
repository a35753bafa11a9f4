"""What has gone wrong, and how to find it: the pages in a real browser, and the commands that must agree."""

import json
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.integration.cluster import Cluster
from tests.integration.manifests import pod
from tests.integration.observing import troubled
from tests.integration.observing.command import error, output, row, run


@pytest.fixture(scope="module")
def busy(sandbox):
    with closing(Cluster(sandbox, "lab")) as cluster:
        troubled.build(cluster)
        yield cluster


def search(page, words):
    with page.expect_navigation():
        page.get_by_role("searchbox").fill(words)
        page.keyboard.press("Enter")


def test_a_queue_shows_its_real_maximum_the_tighter_bound_and_how_it_stands(dibs, page):
    page.goto(f"{dibs.url}/?queue=root.work")
    roomy, capped = (page.locator(f'#children [data-key="root.work.{name}"]') for name in ("roomy", "capped"))
    expect(roomy).to_contain_text("3 / 1000 max · 204 in the cluster")
    expect(capped).to_contain_text("2 / 2 max · 1 guaranteed over guarantee at maximum")
    assert (roomy.locator("rect.full").count(), capped.locator("rect.full").count()) == (0, 1)

    table = output(dibs, "queues")
    assert row(table, "roomy")[-1] == "204 in the cluster"
    assert row(table, "capped")[-1] == "over guarantee, at maximum"


def test_a_warning_about_the_queue_file_stays_in_view(dibs, page):
    page.goto(f"{dibs.url}/?view=nodes")
    page.set_viewport_size({"width": 900, "height": 400})
    page.locator(".tile").last.scroll_into_view_if_needed()
    expect(page.locator("header")).not_to_be_in_viewport()
    expect(page.locator("#warned")).to_be_in_viewport(ratio=1)
    expect(page.locator("#warned")).to_contain_text("cpus")
    assert "cpus" in run("queues", server=dibs.url).stderr


@pytest.mark.parametrize(
    ("name", "outcome", "ran", "cause"),
    [
        ("fine", "Succeeded", r"ran \d+ s", ""),
        ("crash", "Failed", r"ran \d+ s", "Pod crash failed: container main exited with code 3."),
        (
            "guest",
            "Preempted",
            r"ran \d+ s",
            "Preempted by lab/claim, to give queue root.work.owner its guarantee.",
        ),
        ("regretted", "Deleted", "never started", "Pod regretted was deleted before it started."),
    ],
)
def test_an_ended_run_has_its_outcome_cause_end_and_run_time(dibs, page, name, outcome, ran, cause):
    page.goto(f"{dibs.url}/?view=ended")
    listed = page.locator("#apps tbody", has=page.get_by_role("link", name=f"lab/{name}"))
    expect(listed.locator(".badge")).to_have_text(outcome)
    expect(listed.locator(".start")).to_have_text(re.compile(rf"ended \d+ s ago, {ran}"))
    expect(listed.locator(".cause")).to_have_text([cause] if cause else [])
    cells = row(output(dibs, "apps", "--ended"), name)
    assert (cells[3], cells[6]) == (outcome, cause or "-")


def test_yunikorns_completed_list_has_only_what_ran(dibs):
    apps = dibs.get("/ws/v1/partition/default/applications/completed").json()
    assert {app["applicationID"].partition("~")[0] for app in apps} == {"fine", "crash", "guest", "etl"}


def test_a_rerun_says_what_happened_to_the_last_run_which_has_its_own_address(dibs, page):
    page.goto(f"{dibs.url}/?app=lab/guest")
    expect(page.locator("#app .badge")).to_have_text("Waiting")
    expect(page.locator(".last-run")).to_contain_text("Preempted by lab/claim")
    page.get_by_role("link", name="Last run").click()
    expect(page.locator("#app .badge")).to_have_text("Preempted")
    expect(page.locator("#runs .badge")).to_have_text(["Waiting", "Preempted"])
    expect(page.locator("#pods .badge.waiting")).to_have_count(0)
    page.locator("#runs a").click()
    expect(page.locator("#app .badge")).to_have_text("Waiting")

    assert page.goto(f"{dibs.url}/?app=lab/guest&run=1-1").status == 404
    assert re.search(
        "Last run +ended .* ago. Preempted by lab/claim", output(dibs, "why", "job/guest", "-n", "lab")
    )


def test_an_ended_gang_keeps_its_groups_and_the_story_of_its_placeholders(dibs, page):
    page.goto(f"{dibs.url}/?app=lab/etl")
    expect(page.locator("#story li")).to_contain_text(
        ["Made 3 placeholders.", "3 placeholders timed out", "Ended: Succeeded."]
    )
    expect(page.locator("#groups tbody").last.locator("td")).to_have_text(["3", "cpu 1", "0", "0", "0", "3"])
    page.goto(f"{dibs.url}/?app=lab/claim")
    expect(page.locator("#story")).to_contain_text("The gang is whole, with 1 member.")


def test_a_misspelt_queue_gets_an_event(busy, dibs, page):
    message = busy.wait_event("lost", "SettingIgnored")["message"]
    assert message.startswith("The pod asks for queue root.work.romy, but is in root.default.")
    assert message.endswith("Did you mean root.work.roomy?")
    page.goto(f"{dibs.url}/?app=lab/lost")
    expect(page.locator("#story")).to_contain_text(message)


def test_the_overview_of_a_large_cluster_begins_with_what_needs_attention(dibs, page):
    page.goto(dibs.url)
    paths = ["", ".default", ".work.capped", ".work", ".work.owner", ".work.roomy"]
    expect(page.locator("#queues .branch > div > a")).to_have_text([f"root{path}" for path in paths])
    expect(page.locator(".tile b").first).to_have_text("z-down")
    expect(page.locator('.tile[data-key="z-gpu"] .resource')).to_have_text(["cpu", "memory", *troubled.GPUS])
    page.get_by_role("link", name="1 NotReady").click()
    expect(page.locator(".tile b")).to_have_text(["z-down"])


def test_nodes_show_their_state_and_filters_keep_the_search(dibs, page):
    page.goto(f"{dibs.url}/?view=nodes")
    search(page, "Spare")
    expect(page.locator(".tile .badge")).to_have_text(["NotReady", "Tainted"])
    page.get_by_role("link", name="Tainted 1").click()
    expect(page.get_by_role("searchbox")).to_have_value("Spare")
    search(page, "pool=spare z-")
    page.locator(".tile").click()
    expect(page.locator("#conditions")).to_contain_text("dedicated=db:NoSchedule")
    page.goto(f"{dibs.url}/?node=z-down")
    expect(page.locator("#conditions")).to_contain_text("Unknown NodeStatusUnknown: <b>Silent</b>.")
    page.goto(f"{dibs.url}/?node=z-gpu")
    expect(page.locator("#node")).to_contain_text("1.95Gi / 2Gi")

    table = output(dibs, "nodes")
    assert row(table, "z-gpu")[:6] == ["z-gpu", "Ready", "4/4", "1.95Gi/2Gi", "2/2", "0/2"]
    assert (row(table, "z-down")[1], row(table, "z-tainted")[-1]) == ("NotReady", "dedicated=db:NoSchedule")


def test_pods_on_a_deleted_node_are_accounted_for(busy, dibs, page):
    busy.create(pod("orphan", cpu=3, nodeName="z-gone"))
    try:
        page.goto(dibs.url)
        page.get_by_role("link", name="and 3 on deleted nodes").click()
        page.locator('.tile.deleted[data-key="z-gone"]').click()
        expect(page.locator("#allocations")).to_contain_text("lab/orphan")
        assert row(output(dibs, "nodes"), "z-gone")[1:3] == ["Deleted", "3/0"]
    finally:
        busy.delete("Pod", "orphan", gracePeriodSeconds=0)


def test_search_finds_ids_pods_queues_reasons_and_ended_work(busy, dibs, page):
    [web] = json.loads(output(dibs, "apps", "--queue", "work.capped", "-o", "json"))[:1]
    page.goto(f"{dibs.url}/?view=apps")
    for words, names in [
        (web["id"], [web["name"]]),
        (busy.wait_pods("web", 1)[0], [web["name"]]),
        ("root.work.capped", [web["name"], "filler"]),
        ("QuotaExceeded", [web["name"]]),
        ("running capped", ["filler"]),
        ("crash", ["crash"]),
        ("guest", ["guest", "guest"]),
    ]:
        search(page, words)
        expect(page.locator("#apps tbody th")).to_have_text([f"lab/{name}" for name in names])
    page.get_by_role("link", name="Ended", exact=True).click()
    expect(page.locator("#apps .badge")).to_have_text(["Preempted"])
    assert "there is no queue root.wrok" in error(run("apps", "--queue", "wrok", server=dibs.url))


def test_holders_are_links(dibs, page):
    for holder, heading in [("lab/hog", "lab/hog"), ("lab/sidecar", "z-gpu")]:
        page.goto(f"{dibs.url}/?app=lab/blocked")
        expect(page.locator("#why dd").get_by_role("link", name=holder)).to_be_visible()
        page.locator("#why .message").get_by_role("link", name=holder).first.click()
        expect(page.locator("h1")).to_have_text(heading)


@pytest.mark.parametrize(
    ("subject", "said"),
    [
        ("gated", "pod gated has scheduling gates (example.com/quota)"),
        ("theirs", "pod theirs is for the scheduler default-scheduler"),
        ("deploy/elsewhere", "is for the scheduler default-scheduler"),
        ("absent", "it does not exist"),
        ("regretted", "has ended (Deleted)"),
        ("sts/absent", "kubectl describe statefulset absent"),
    ],
)
def test_why_tells_a_missing_pod_from_a_gated_one_and_another_schedulers(dibs, subject, said):
    assert said in error(run("why", subject, "-n", "lab", server=dibs.url))


@pytest.mark.parametrize("subject", ["deploy/web", "deployment.apps/web"])
def test_why_takes_a_deployment(dibs, subject):
    text = output(dibs, "why", subject, "-n", "lab")
    assert text.startswith("Deployment lab/web: 1 waiting.")
    assert "QuotaExceeded" in text


def test_nothing_is_cut_off_on_a_phone(dibs, page):
    page.set_viewport_size({"width": 360, "height": 740})
    cut = """all => all
        .filter(e => e.scrollWidth > e.clientWidth + 1 || e.getBoundingClientRect().right > 360)
        .map(e => e.outerHTML.slice(0, 100))"""
    lists = (f"view={view}" for view in ("", "queues", "apps", "ended", "nodes"))
    for query in (*lists, "queue=root.work", "app=lab/guest", "node=z-gpu"):
        page.goto(f"{dibs.url}/?{query}")
        assert page.locator("html, .card, .wide, .cause, .resource, .tile b").evaluate_all(cut) == [], query
