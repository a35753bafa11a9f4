"""Reports on usage, from accounts whose figures are known."""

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
from tests.app.test_views import look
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
    TODAY: {Payer("root.b", "ada", "ml", "h100"): Use({GPU: 2 * HOUR}, {}, {GPU: HOUR / 2})},
}


@pytest.fixture
def get(monkeypatch):
    def get(path, sheets=SHEETS):
        cluster = Cluster()
        cluster.now = NOW
        accounts = SimpleNamespace(days=lambda a, b: ((d, s) for d, s in sheets.items() if a <= d <= b))
        return look(monkeypatch, cluster, [path], Pace(), accounts)[0][1:]

    return get


@pytest.mark.parametrize(
    ("since", "until", "days"),
    [
        ("", "", "03-03 03-10"),
        ("12h", "", "03-10 03-10"),
        ("0d", "", "03-10 03-10"),
        (" 1 Day", "", "03-09 03-10"),
        ("2w", "1w", "02-24 03-03"),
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
            for text in ("7", "-7d", "01/02/2026", "2026-02-30", "999999w")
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
        "2026-03-03",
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
