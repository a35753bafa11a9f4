"""The dashboard, in a real browser."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.integration.manifests import YK, pod
from tests.integration.observing.command import output
from tests.integration.observing.prefix import PREFIX, under_prefix
from tests.integration.observing.scene import data


def width(tile, kind):
    """Of the tile's first bar, in percent, as the browser draws it."""
    bar = tile.locator("svg").first
    drawn = sum(rect.bounding_box()["width"] for rect in bar.locator(f"rect.{kind}").all())
    return pytest.approx(100 * drawn / bar.bounding_box()["width"], abs=1)


def test_the_overview_has_the_tree_the_lines_and_the_map(dibs, page):
    page.goto(dibs.url)
    adhoc = page.locator('#queues [data-key="root.data.adhoc"]')
    expect(adhoc).to_contain_text("10 / 12 max blocked by maximum")
    assert width(adhoc, "full") == 100 * 10 / 12

    line = page.locator('#lines [data-key="root.research.language"] li')
    expect(line.locator(".title a")).to_have_text(["ml/pretrain", "ml/finetune"])
    expect(line.locator(".reason")).to_have_text(["Unschedulable", "WaitingInQueue"])
    expect(line.locator(".start")).to_contain_text(["(promised)", "(rough)"])


def test_the_map_tells_pods_placeholders_earmarks_and_foreign_pods_apart(busy, dibs, page):
    page.goto(f"{dibs.url}/?view=nodes")
    held = busy.placeholders()[0]["spec"]["nodeName"]
    for node, kind, percent in [
        (held, "placeholder", 50),
        ("cpu-1", "foreign", 25),
        ("cpu-1", "earmark", 0),
        (busy.node_of("segment-0"), "pod", 75),
        ("gpu-6", "earmark", 75),
    ]:
        assert width(page.locator(f'[data-key="{node}"]'), kind) == percent, (node, kind)

    looks = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        fills = page.locator(".legend rect").evaluate_all(
            "all => all.map(rect => getComputedStyle(rect).fill)"
        )
        assert len(set(fills)) == 4
        looks.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(looks) == 2

    page.get_by_role("link", name="Earmarked 6").click()
    expect(page.locator(".tile b")).to_have_text([f"gpu-{n}" for n in range(1, 7)])


@pytest.mark.parametrize(
    ("app", "cause"),
    [
        ("data/notebook", "root.data.adhoc uses cpu 10 of its maximum cpu 12"),
        ("ml/sweep", "would delay ml/pretrain"),
        ("ml/pretrain", "First in root.research.language; starts by"),
        ("ml/finetune", "behind ml/pretrain"),
    ],
)
def test_kubectl_describe_dibs_why_and_the_dashboard_give_the_same_cause(busy, dibs, page, app, cause):
    namespace, prefix = app.split("/")
    name = busy.pods(prefix)[0]["metadata"]["name"]

    def same_everywhere():
        wait = json.loads(output(dibs, "why", name, "-n", namespace, "-o", "json"))["pods"][0]["wait"]
        page.goto(f"{dibs.url}/?app={app}")
        shown = [page.locator(f"#why .{part}").text_content() for part in ("reason", "message")]
        return shown == [wait["reason"], wait["message"]] == [busy.reason(name), busy.message(name)] and wait

    wait = busy.wait_for(same_everywhere)
    assert wait["message"] in output(dibs, "why", name, "-n", namespace)
    assert cause in wait["message"]
    # kubectl shows events, which have the figures of the moment when the cause arose.
    busy.wait_event(name, wait["reason"])
    described = busy.kubectl("describe", "pod", name, "-n", namespace)
    assert re.search(f"{wait['reason']} .* {cause}", described.partition("Events:")[2])


def test_an_application_has_a_story_groups_and_members(dibs, page):
    page.goto(f"{dibs.url}/?app=data/spark-nightly")
    expect(page.locator("#story li")).to_contain_text(["Submitted to root.data.etl", "Started."])
    expect(page.locator("#story li")).to_contain_text(
        ["Admitted", "Made 8 placeholders.", "Swapped 4 placeholders"]
    )
    expect(page.locator("#groups tbody").last.locator("td")).to_have_text(
        ["8", "cpu 8, memory 24Gi", "4", "4", "4", "0"]
    )
    expect(page.locator("#pods .badge")).to_have_text(["Bound"] * 5 + ["Placeholder"] * 4)

    page.goto(f"{dibs.url}/?view=ended")
    page.get_by_role("link", name="data/cleanup").click()
    expect(page.locator("#story li").last).to_contain_text("Ended: Succeeded.")
    assert page.goto(f"{dibs.url}/?app=data/absent").status == 404


def test_every_page_works_under_the_proxys_path_and_loads_nothing_from_elsewhere(dibs, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with under_prefix(dibs) as proxy:
        page.goto(f"{proxy.url}{PREFIX}/")
        for link, heading in [
            ("Queues", "Queues"),
            ("vision", "root.research.vision"),
            ("ml/evaluate", "ml/evaluate"),
            (re.compile("^gpu-"), re.compile("^gpu-")),
            ("Nodes", "Nodes"),
            ("Applications", "Applications"),
        ]:
            page.get_by_role("link", name=link, exact=True).first.click()
            expect(page.locator("h1")).to_have_text(heading)
        page.get_by_role("searchbox").fill("Spark")
        page.keyboard.press("Enter")
        expect(page.locator("#apps tbody th")).to_have_text(["data/spark-nightly"])
        page.get_by_role("link", name="Overview").click()
        expect(page.locator("main")).to_have_css("display", "grid")
        assert all(url.startswith(f"{proxy.url}{PREFIX}/") for url in asked)

        proxy.down = True
        expect(page.get_by_role("alert")).to_contain_text("out of date")
        expect(page.locator("#lines")).to_contain_text("pretrain")
        proxy.down = False
        expect(page.locator("#offline")).to_be_hidden()


def test_a_refresh_keeps_scroll_focus_and_typing_and_users_text_stays_text(busy, dibs, page):
    name = '"><img src=x onerror=alert(1)>&{{7*7}}#?/'
    page.set_viewport_size({"width": 900, "height": 300})
    page.goto(f"{dibs.url}/?view=apps")
    page.get_by_role("searchbox").fill("half a wor")
    link = page.get_by_role("link", name="ml/sweep")
    link.focus()
    top = link.bounding_box()["y"]
    assert page.evaluate("scrollY") > 0

    busy.create(pod("odd", **data("adhoc", 4, annotations={YK + "app-id": name})))
    try:
        odd = page.get_by_role("link", name=f"data/{name}")
        expect(odd).to_be_attached()
        expect(link).to_be_focused()
        assert link.bounding_box()["y"] == pytest.approx(top, abs=2)
        expect(page.get_by_role("searchbox")).to_have_value("half a wor")

        odd.click()
        expect(page.locator("h1")).to_have_text(f"data/{name}")
        expect(page.locator("main img")).to_have_count(0)
    finally:
        busy.delete("Pod", "odd", namespace="data")
        busy.wait_for(lambda: "onerror" not in output(dibs, "apps"))
