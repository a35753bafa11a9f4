"""Reports on usage, from accounts whose figures are known."""

import asyncio
import csv
import io
import json
import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from dibs.observe.usage import usage_csv, usage_table
from dibs.web.pace import Pace
from dibs.web.views import usage
from dibs.web.views.period import BadQuestion, period
from dibs.web.views.records import UsageReport
from dibs_core.history.usage import DAY, Payer
from dibs_core.records import Use
from dibs_core.report.bill import describe_use
from dibs_shim.accounts.packing import row_of
from tests.app.test_views import look
from tests.core.builders import config
from tests.core.cluster import Cluster

NOW = datetime(2026, 3, 10, 15, tzinfo=UTC).timestamp()
TODAY, HOUR, GPU = int(NOW // DAY), 3600, "nvidia.com/gpu"
ODD = '=cmd|"<b>x</b>",\x1b[31m\n'
ROUTE = "/ws/v1/dibs/usage"
SHEETS = {
    TODAY - 20: {Payer("root.a", "ada", "ml", ""): Use({"cpu": 100_000 * HOUR}, {}, {})},
    TODAY - 1: {
        Payer("root.a", "ada", "ml", "h100"): Use({"cpu": 500 * HOUR, GPU: 6 * HOUR}, {GPU: HOUR}, {}),
        Payer("root.b", ODD, "ml", ""): Use({"memory": 3 * 2**30 * HOUR}, {}, {}),
    },
    TODAY: {
        Payer("root.b", "ada", "ml", "h100", (("CostCentre", "42"),)): Use(
            {GPU: 2 * HOUR}, {}, {GPU: HOUR / 2}
        )
    },
}


@pytest.fixture
def get(monkeypatch):
    def get(path, sheets=SHEETS, lacking=None, offered=None):
        cluster = Cluster()
        cluster.now = NOW
        cluster.reconfigure(config(usage_labels=("CostCentre",)))
        cluster.add_nodes(1, **offered or {"cpu": 1000, GPU: 8})
        rows = {day: [row_of(*pair) for pair in sheet.items()] for day, sheet in sheets.items()}
        accounts = SimpleNamespace(
            days=lambda first, last: (pair for pair in rows.items() if first <= pair[0] <= last),
            lacking=lambda first, last: lacking,
            read=asyncio.Event(),
        )
        accounts.read.set()
        return look(monkeypatch, cluster, [path], Pace(), accounts)[0][1:]

    return get


@pytest.mark.parametrize(
    ("since", "until", "days"),
    [
        ("", "", "03-04 03-10"),
        ("7d", "", "03-04 03-10"),
        ("36h", "", "03-09 03-10"),
        ("2026-02", "2026-02", "02-01 02-28"),
        ("2026-03", "2026-03", "03-01 03-10"),
        ("12h", "", "03-10 03-10"),
        ("0d", "", "03-10 03-10"),
        (" 1 Day", "", "03-10 03-10"),
        ("2w", "1w", "02-25 03-03"),
        ("", "2026-02-28", "02-22 02-28"),
        ("2026-02-01", "2026-02-01", "02-01 02-01"),
        ("2026-02-01T00:00:00Z", "2026-03-01T00:00:00Z", "02-01 02-28"),
        ("2026-02-01T00:30:00+01:00", "2026-03-01 00:01", "01-31 03-01"),
        ("2026-03-01", "2026-03-31", "03-01 03-10"),
    ],
)
def test_a_period_is_the_days_that_it_touches(since, until, days):
    assert " ".join(f"{day:%m-%d}" for day in period(since, until, NOW)) == days


@pytest.mark.parametrize(
    ("since", "until", "cause"),
    [
        *(
            (text, "", "'since' must be an age")
            for text in ("7", "-7d", "01/02/2026", "2026-02-30", "2026-13", "999999w")
        ),
        ("", "9999-12-31", "'until' must be an age"),
        ("2026-03-11", "", "in the future"),
        ("2026-02-02", "2026-02-01", "must be before"),
    ],
)
def test_a_bad_period_says_why(since, until, cause):
    with pytest.raises(BadQuestion, match=cause):
        period(since, until, NOW)


def test_the_route_sums_the_days_in_the_units_of_a_bill(get):
    report = json.loads(get(f"{ROUTE}?by=pool&by=namespace")[1])
    assert report["units"] == {"cpu": "core-hours", "memory": "GiB-hours", GPU: "GPU-hours"}
    assert [list(row.values()) for row in report["rows"]] == [
        [{"pool": "", "namespace": "ml"}, {"memory": 3}, {}, {}],
        [{"pool": "h100", "namespace": "ml"}, {"cpu": 0.5, GPU: 8}, {GPU: 1}, {GPU: 0.5}],
    ]
    assert json.loads(get(f"{ROUTE}?since=30d")[1])["total"]["used"] == {"cpu": 100.5, "memory": 3, GPU: 8}
    assert [get(f"{ROUTE}?{bad}")[0] for bad in ("by=team", "since=x", "format=xml")] == [400] * 3


def test_an_answer_past_the_limit_of_rows_is_refused(get, monkeypatch):
    monkeypatch.setattr(usage, "MOST_ROWS", 2)
    assert get(ROUTE)[0] == 200
    status, text = get(f"{ROUTE}?by=queue,day")
    assert (status, "more rows than the limit of 2" in text) == (400, True)


def test_names_stay_text_in_the_spreadsheet_the_terminal_and_the_page(get):
    first = next(csv.DictReader(io.StringIO(get(f"{ROUTE}?by=user&format=csv")[1])))
    assert list(first.values()) == [
        "2026-03-04",
        "2026-03-10",
        f"'{ODD}",
        "memory",
        "GiB-hours",
        "3",
        "0",
        "0",
    ]
    report = TypeAdapter(UsageReport).validate_json(get(f"{ROUTE}?by=user")[1])
    table = usage_table(report)
    assert table[5].split() == ["ada", GPU, "8.00", "GPU-hours", "100.0%", "1.00", "0.50"]
    assert "\x1b[31m" not in "".join(table)
    assert [row["user"][:6] for row in csv.DictReader(usage_csv(report))] == ["'=cmd|", "ada", "ada"]
    assert "<b>x" not in get("/?view=usage&by=user&resource=memory")[1]


def test_the_chart_has_every_hour_in_eight_colours_however_many_there_are(get):
    sheet = {Payer("root.a", f"user{n}", "ml", ""): Use({GPU: n * HOUR}, {}, {}) for n in range(1, 101)}
    page = get("/?view=usage&by=user&since=1970-01-01", {TODAY - 3: sheet, TODAY: sheet})[1]
    bars = re.findall(r'height="([\d.]+)%"><title>2026-03-07, (.*?):', page)
    assert [name for _, name in bars] == [*(f"user{n}" for n in range(100, 93, -1)), "all others"]
    assert sum(float(height) for height, _ in bars) == pytest.approx(100 * 5050 / 6000, abs=0.01)
    assert "Page 1 of 2" in page
    assert "Nothing was used" in get("/?view=usage&until=2020-01-01")[1]


def test_a_little_use_is_not_shown_as_none():
    assert describe_use({"cpu": 1, "pods": 9}) == "cpu <0.01 core-hours"


def test_use_is_summed_by_a_label_of_the_queue_file(get):
    rows = json.loads(get(f"{ROUTE}?by=Label:CostCentre")[1])["rows"]
    assert [(row["of"]["label:CostCentre"], row["used"][GPU]) for row in rows] == [("", 6), ("42", 2)]
    status, text = get(f"{ROUTE}?by=label:costcentre")
    assert (status, "usagelabels lists CostCentre" in text) == (400, True)
    assert ">no CostCentre<" in get("/?view=usage&by=label:CostCentre")[1]


def test_short_figures_come_only_on_request_and_are_marked(get):
    for form in ("json", "csv"):
        status, text = get(f"{ROUTE}?format={form}", lacking="it is damaged")
        assert (status, "would be short: it is damaged" in text) == (503, True)
    rows = csv.DictReader(io.StringIO(get(f"{ROUTE}?format=csv&partial=true", lacking="it is damaged")[1]))
    assert {row["lacking"] for row in rows} == {"it is damaged"}
    report = TypeAdapter(UsageReport).validate_json(get(f"{ROUTE}?partial=true", lacking="it is damaged")[1])
    assert "The figures are short: it is damaged." in usage_table(report)[0]
    assert "These figures are short:</b> it is damaged" in get("/?view=usage", lacking="it is damaged")[1]


@pytest.mark.parametrize(("cores", "first"), [(1000, GPU), (10, "cpu")])
def test_the_page_opens_on_the_resource_of_which_most_was_used(get, cores, first):
    assert f"<h2>{first} <small>" in get("/?view=usage", offered={"cpu": cores, GPU: 8})[1]


def test_the_chart_of_one_row_has_only_its_hours(get):
    page = get(f"/?view=usage&by=queue,pool&row=root.a,h100&month=2026-03&resource={GPU}")[1]
    assert re.findall("<title>(2026.*?)</title>", page) == ["2026-03-09, root.a, h100: 6.00 GPU-hours"]
    assert "2026-03-01 to 2026-03-10" in page
