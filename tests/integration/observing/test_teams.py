"""Limits, fair shares, budgets, reservations and the search, in a real browser."""

import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from tests.integration.cluster import Cluster
from tests.integration.observing import teams
from tests.integration.observing.command import output, row
from tests.integration.observing.teams import A100, GPU, H100

TEAM = "root.research.team-"
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def busy(sandbox):
    with closing(Cluster(sandbox, "ml")) as cluster:
        teams.build(cluster)
        yield cluster


def figures(page, path, resource):
    """What follows the resource's bar."""
    return page.locator(f'tr[data-key="{path}"] .resource[title="{resource}"]:not(.budget) + svg + .figures')


def test_a_queue_is_measured_against_its_maximums_by_pool(dibs, page):
    page.goto(dibs.url)
    expect(figures(page, f"{TEAM}10", GPU)).to_contain_text("8 / 16 max by pool")
    expect(figures(page, f"{TEAM}2", GPU)).to_contain_text("24 / 48 in the cluster")
    expect(figures(page, "root.adhoc", "cpu@cpu")).to_have_text("10 / 12 max in all pools")
    assert "16 max by pool" in output(dibs, "queues")


def test_queues_that_are_blocked_or_held_are_marked_and_sort_by_their_numbers(dibs, page):
    page.goto(f"{dibs.url}/?view=queues")
    expect(figures(page, "root.adhoc", "cpu")).to_have_text("10 / 12 max blocked by maximum")
    expect(page.locator('[data-key="root.adhoc"] rect.full')).to_have_count(1)
    expect(page.locator('[data-key="root.data"] th')).to_contain_text("at maxapplications")
    expect(page.locator('[data-key="root.paused"] .badge')).to_have_text("Held")
    expect(page.locator(f'[data-key^="{TEAM}"] .branch > div > a')).to_have_text(
        ["team-1", "team-2", "team-10"]
    )

    table = output(dibs, "queues")
    assert (row(table, "adhoc")[-1], row(table, "data")[-1]) == ("blocked by maximum", "at maxapplications")
    for text in (table, output(dibs, "apps"), dibs.get("/ws/v1/partition/default/queues").data.decode()):
        assert list(dict.fromkeys(re.findall(r"team-(\d+)", text))) == ["1", "2", "10"]


def test_only_an_unusual_taint_marks_a_gpu_node(dibs, page):
    page.goto(f"{dibs.url}/?view=nodes")
    expect(page.locator(".tile:has(.badge.tainted) b")).to_have_text(["a100-4"])
    expect(page.locator(".tile .taint")).to_have_text(["example.com/broken"])
    expect(page.locator('#room [data-key="a100"]')).to_contain_text("on a100-4 Tainted")
    table = output(dibs, "nodes").partition("\n\n")[0]
    assert (row(table, "a100-2")[1], row(table, "a100-4")[1]) == ("Ready", "Tainted")


@pytest.mark.parametrize(
    ("view", "found"),
    [
        (
            "queues",
            {
                "at maximum": [f"{TEAM}10"],
                "blocked": ["root.adhoc"],
                "maxapplications": ["root.data"],
                "draining": ["root.retired"],
                "Storage  migration": ["root.paused"],
                "spent": ["root.lavish"],
            },
        ),
        (
            "apps",
            {
                "boosted": ["ml/notebook"],
                '"board demo"': ["ml/notebook"],
                "migration": ["ml/backup"],
                "draining": ["ml/leftover"],
                "job/sweep": ["ml/sweep"],
                "jobs.batch/fine": ["ml/finetune"],
                "pod/load": ["ml/load"],
                "deploy/sweep": [],
                "at maximum": [],
            },
        ),
        (
            "nodes",
            {
                "broken": ["a100-4"],
                "example.com/broken=xid-79": ["a100-4"],
                "example.com/broken=xid-79:NoSchedule": ["a100-4"],
                "example.com/broken=xid": [],
                "team-10": ["a100-1"],
            },
        ),
    ],
)
def test_a_search_finds_what_the_pages_show(dibs, page, view, found):
    names = {"queues": ".branch > div > a", "apps": "tbody th", "nodes": ".tile b"}[view]
    page.goto(f"{dibs.url}/?view={view}")
    for words, expected in found.items():
        with page.expect_navigation():
            page.get_by_role("searchbox").fill(words)
            page.keyboard.press("Enter")
        assert page.locator(names).all_text_contents() == expected, words


def test_a_filter_that_is_on_has_a_chip(dibs, page):
    page.goto(f"{dibs.url}/?view=nodes&state=cordoned&free=3&pool=gone")
    expect(page.locator(".choices [aria-current]")).to_have_text(["gone", "Cordoned 0", "3+ free (0)"])
    assert page.goto(f"{dibs.url}/?view=nodes&state=cordonned").status == 404
    expect(page.locator("main")).to_contain_text("Cordoned")


def test_the_overviews_counts_lead_to_what_they_count(dibs, page):
    for name, listed, count in [
        ("Running 6", "#apps tbody", 6),
        ("Waiting 5", "#apps tbody", 5),
        ("Nodes 8", ".tile", 8),
        ("with 1 earmarked", ".tile", 1),
        (f"{GPU} 66%", ".tile", 2),
        ("4 nodes", ".tile", 4),
        ("2 running", "#apps tbody", 2),
    ]:
        page.goto(dibs.url)
        with page.expect_navigation():
            page.get_by_role("link", name=re.compile(r"\s*".join(name.replace("/", ".").split()))).click()
        assert page.locator(listed).count() == count, name


def test_fair_shares_are_shown_for_each_pool(dibs, page):
    page.goto(f"{dibs.url}/?queue=root.research")
    for team, resource, share in [(1, A100, 18), (2, A100, 6), (10, H100, 8)]:
        expect(figures(page, f"{TEAM}{team}", resource)).to_contain_text(f"fair share {share}")


def test_budgets_say_what_is_left_and_what_happens_when_they_are_spent(dibs, page):
    page.goto(f"{dibs.url}/?queue={TEAM}10")
    expect(page.locator("#queue")).to_contain_text("each quarter; once it is spent, the queue only borrows")
    expect(page.locator(".figures.budget")).to_contain_text(
        re.compile(r"/ 50,000 GPU-hours\s+· \S+ left until")
    )
    page.goto(f"{dibs.url}/?queue=root.lavish")
    expect(page.locator(".figures.budget em")).to_have_text("spent: new work waits")
    expect(page.locator("#queue rect.full")).to_have_count(1)


def test_a_reservation_leads_from_its_queue_to_its_nodes_and_back(dibs, page):
    page.goto(f"{dibs.url}/?queue={TEAM}1")
    expect(page.locator(".reservation")).to_contain_text(re.compile(r"1 node, until .* UTC"))
    page.get_by_role("link", name="1 node").click()
    expect(page.locator(".tile .badge")).to_have_text(["Reserved"])
    expect(page.locator(".tile")).to_have_count(1)

    page.goto(f"{dibs.url}/?node=a100-1")
    expect(page.locator("#reservations")).to_contain_text("has lost 1 of its 2 nodes")
    page.locator("#reservations h2 a").click()
    expect(page.locator(".reservation")).to_contain_text("(1 lost)")


def test_notices_leave_a_phone_its_screen_and_lead_to_their_whole_text(dibs, page):
    page.set_viewport_size(PHONE)
    page.goto(dibs.url)
    expect(page.locator("#alerts .alert")).to_have_count(3)
    assert page.locator(".pinned").bounding_box()["height"] < PHONE["height"] / 10
    for notice in page.locator("#alerts a").all():
        expect(notice).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="Holds and boosts (2)").click()
    expect(page.locator(".notices li", has_text="migration")).to_contain_text("queue root.paused: Held since")
    for words in ("board demo", "storage migration", "root.lavish has spent", "'cpus'"):
        expect(page.locator(".notices li", has_text=words)).to_be_visible()


def test_nothing_is_cut_off_or_broken_up_on_a_phone(dibs, page):
    page.set_viewport_size(PHONE)
    cut = "all => all.filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.outerHTML.slice(0, 100))"
    for query in ("", "view=notices", f"queue={TEAM}10", "node=a100-1", "view=nodes"):
        page.goto(f"{dibs.url}/?{query}")
        assert page.locator("html, .card, .tile").evaluate_all(cut) == [], query
    assert page.locator('#room [data-key="a100"] th').bounding_box()["height"] < 30
