from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from dibs.web.views.budgets import alerts, budget_view
from dibs_core.budgets import DAY, Budget, Exhausted, Period, date_of
from dibs_core.config import Pool
from dibs_core.history.usage import Part
from dibs_core.records import Reason
from tests.core.builders import config, gang, pods, queue
from tests.core.cluster import Cluster
from tests.core.test_seeded_accounts import Timed

HOUR = 3600
MARCH = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
WAIT, BORROW = Exhausted.WAIT, Exhausted.BORROW


def budget(hours, exhausted=BORROW, name="cpu"):
    return Budget(Period.MONTH, {name: hours * 1000 * HOUR}, exhausted)


def site(*queues, cpu=4, **settings):
    cluster = Cluster(config(*queues, **settings))
    cluster.now = MARCH
    cluster.add_nodes(1, cpu=cpu)
    return cluster


def line(cluster, path="root.team"):
    return budget_view(cluster.scheduler.views, path, cluster.now).lines[0]


@pytest.mark.parametrize(
    ("period", "day", "first", "next_first"),
    [
        (Period.WEEK, "2026-03-01", "2026-02-23", "2026-03-02"),
        (Period.WEEK, "2026-03-02", "2026-03-02", "2026-03-09"),
        (Period.MONTH, "2028-02-29", "2028-02-01", "2028-03-01"),
        (Period.MONTH, "2026-12-31", "2026-12-01", "2027-01-01"),
        (Period.QUARTER, "2026-03-31", "2026-01-01", "2026-04-01"),
        (Period.QUARTER, "2026-10-01", "2026-10-01", "2027-01-01"),
    ],
)
def test_periods_follow_the_calendar(period, day, first, next_first):
    days = period.days(datetime.fromisoformat(f"{day}T23:59:59Z").timestamp())
    assert [str(date_of(each * DAY)) for each in (days.start, days.stop)] == [first, next_first]


def test_under_wait_nothing_new_starts_until_the_midnight_at_which_the_month_ends():
    cluster = site(queue("org", queue("a"), queue("b"), budget=budget(10, WAIT)), queue("team"), cpu=8)
    running = cluster.submit(pods(2, cpu=1).having(queue="root.org.a"))
    cluster.advance(5 * HOUR - 1)
    assert cluster.submit(pods(cpu=1).having(queue="root.org.b", runs_at_most=10)).placed == 1
    cluster.advance(1)
    late = cluster.submit(gang(2, cpu=1).having(queue="root.org.b"))
    assert (running.placed, late.placed, late.wait.reason) == (2, 0, Reason.QUOTA_EXCEEDED)
    assert "root.org has spent this month's budget of cpu" in late.wait.message
    assert "until 2026-04-01 00:00 UTC" in late.wait.message
    assert cluster.submit(pods(cpu=1)).placed == 1

    cluster.advance(MARCH + 31 * DAY - 1 - cluster.now)
    assert (running.placed, late.placed) == (2, 0)
    cluster.advance(1 + HOUR)
    assert (late.placed, line(cluster, "root.org").spent) == (2, 4)


@pytest.mark.parametrize("advised", [budget(100, WAIT), budget(1, BORROW), None])
def test_the_advice_works(advised):
    cluster = site(queue("team", budget=budget(1, WAIT)))
    cluster.submit(pods(cpu=1))
    cluster.advance(HOUR)
    late = cluster.submit(pods(cpu=1))
    assert late.wait.fixes == ("Raise the budget of root.team, or set its exhausted to borrow.",)
    cluster.reconfigure(config(queue("team", budget=advised)))
    assert late.placed == 1


def test_placeholders_count_and_a_gang_that_runs_still_gets_its_members():
    cluster = site(queue("team", budget=budget(3, WAIT)))
    job = cluster.submit(gang(3, present=1, cpu=1).having(runs_at_most=DAY))
    cluster.advance(600)
    assert line(cluster).spent == pytest.approx(0.5, abs=0.01)
    cluster.reconfigure(config(queue("team", budget=budget(0.4, WAIT))))
    job.add("workers"), job.add("workers")
    assert (job.placed, line(cluster).left) == (3, 0)


def test_under_borrow_it_uses_idle_room_but_is_served_last_whatever_its_priority():
    properties = {"dibs.preemption.priority": "cluster"}
    team = queue("team", guaranteed={"cpu": 4}, budget=budget(1), properties=properties)
    cluster = site(queue("org", team, guaranteed={"cpu": 4}), queue("other"))
    ours = pods(cpu=4).having(queue="root.org.team", priority=9)
    first = cluster.submit(ours)
    second, theirs = cluster.submit(ours), cluster.submit(pods(cpu=4).having(namespace="other"))
    cluster.advance(HOUR)
    assert "has no guarantee and is served last" in second.wait.message
    cluster.finish(first)
    cluster.advance(HOUR)
    assert (theirs.placed, second.placed) == (1, 0)
    cluster.finish(theirs)
    assert second.placed == 1


def test_under_borrow_its_guarantee_protects_nothing_and_preempted_time_is_given_back():
    cluster = site(
        queue("team", guaranteed={"cpu": 4}, budget=budget(8)), queue("other", guaranteed={"cpu": 4})
    )
    ours = cluster.submit(pods(cpu=4))
    theirs = cluster.submit(pods(cpu=4).having(namespace="other"))
    cluster.advance(2 * HOUR - 1)
    assert (ours.placed, theirs.placed) == (1, 0)
    cluster.advance(400)
    assert (ours.placed, theirs.placed, line(cluster).spent) == (0, 1, 0)


def test_a_budget_in_a_pool_counts_only_that_pool():
    cluster = site(queue("team", budget=budget(100, name="cpu@fast")), pools=(Pool("fast", {"disk": "ssd"}),))
    cluster.add_nodes(1, {"disk": "ssd"}, cpu=4)
    cluster.submit(pods(2, cpu=3))
    cluster.advance(HOUR)
    assert (line(cluster).spent, line(cluster).left) == (3, 97)


def test_the_day_on_which_it_runs_out_and_the_alert_at_nine_tenths():
    cluster = site(queue("team", budget=budget(250)))
    assert line(cluster).runs_out is None
    job = cluster.submit(pods(cpu=1))
    cluster.advance(224 * HOUR)
    assert (line(cluster).runs_out, list(alerts(cluster.scheduler.views, cluster.now))) == (
        date(2026, 3, 11),
        [],
    )
    cluster.advance(2 * HOUR)
    cluster.finish(job)
    assert list(alerts(cluster.scheduler.views, cluster.now)) == [
        "Queue root.team has spent 90% of this month's budget of cpu, and will run out on 2026-03-11."
    ]


def test_rebuilt_books_start_nothing_under_a_spent_budget():
    cluster = site(queue("team", budget=budget(1, WAIT)))
    cluster.submit(pods(cpu=1))
    cluster.advance(HOUR - 5)
    cluster.scheduler.reset(cluster.config)
    cluster.now += 10
    cluster.unheard += cluster.listing()
    assert cluster.submit(pods(cpu=1)).placed == 0


class Budgeted(Timed):
    """The week ends during the run. The accounts stay with the core, so each budget can be summed anew."""

    def __init__(self, seed):
        super().__init__(seed)
        self.spent_at_times = 0
        self.cluster.now = Period.WEEK.days(self.cluster.now).stop * DAY - 900
        self.no_wake_up_is_lost.gets_fresh_core = iter(bool, True)

    def queues(self):
        def budgeted(each):
            seconds = {"cpu": self.random.choice([30, 100, 1000]) * 1000}
            options = [None, *(Budget(Period.WEEK, seconds, exhausted) for exhausted in Exhausted)]
            children = tuple(map(budgeted, each.children))
            return replace(each, budget=self.random.choice(options), children=children)

        config = super().queues()
        return replace(config, root=replace(config.root, children=tuple(map(budgeted, config.root.children))))

    def save(self):
        pass

    def restart(self):
        cluster = self.cluster
        cluster.scheduler._ctx.world.rules.placed.clear()
        cluster.scheduler.reset(cluster.config)
        cluster.calls.clear()
        cluster.unheard.clear()
        cluster.unheard += cluster.listing()
        cluster.hear()

    def rest(self):
        super().rest()
        cluster = self.cluster
        entries, views = cluster.scheduler.history.usage.entries(cluster.now), cluster.scheduler.views
        for path, each in cluster.config.budgets.items():
            days = each.period.days(cluster.now)
            own = [e for e in entries if f"{e.payer.queue}.".startswith(f"{path}.") and e.day in days]
            seconds = sum(e.size["cpu"] * e.seconds * (-1 if e.part is Part.PREEMPTED else 1) for e in own)
            assert views.spending(path, cluster.now).seconds.get("cpu", 0) == pytest.approx(seconds, abs=1)
            spent = views.tree.by_path[path].spent is not None
            assert spent == (seconds > each.seconds["cpu"]) or seconds == pytest.approx(each.seconds["cpu"])
            self.spent_at_times += spent

    def feasible(self, job):
        stopped = self.cluster.scheduler.views.tree.by_path[job.pods[0].queue].stopped_by
        return not stopped and super().feasible(job)


def test_promises_hold_under_budgets_and_their_figures_are_the_accounts():
    runs = [Budgeted(seed).run() for seed in range(16) if seed % 4]
    assert sum(run.spent_at_times > 0 and run.bound > 0 for run in runs) > 6
