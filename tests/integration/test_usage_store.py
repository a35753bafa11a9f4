"""The history's ConfigMaps on a real API server, fed by a core whose days pass on a virtual clock."""

import asyncio
import gzip
from base64 import b64encode
from random import Random
from types import SimpleNamespace

import pytest

from dibs.web import metrics
from dibs.web.pace import Pace
from dibs.web.views import budgets
from dibs_core.budgets import Budget, Exhausted, Period
from dibs_core.history.runs import likeness
from dibs_core.history.usage import DAY, OTHER, Part, Payer
from dibs_shim.accounts import accounts
from dibs_shim.accounts.packing import sheet_of
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials
from tests.core.builders import config, pods, queue, shape
from tests.core.cluster import Cluster
from tests.core.test_bills import Labelled
from tests.integration.chart import CHART, NAMESPACE, helm
from tests.integration.faults.proxy import Proxy
from tests.integration.history import name_of

MIDNIGHT = 20_454 * DAY
"""2026-01-01, the first day of archive 21."""


class Site:
    def __init__(self, cluster, runner):
        self.cluster, self.run = cluster, runner.run
        self.core = Cluster(config(properties={"dibs.share": "history"}))
        self.core.now = MIDNIGHT
        self.api = None

    def lead(self, kubeconfig=None):
        """A new leader, which knows only the pods and the ConfigMaps."""

        async def start():
            await self.close()
            self.api = Client(await Credentials.load(kubeconfig or self.cluster.release.kubeconfig))
            self.accounts = accounts.Accounts(self.api, self.core.scheduler)
            await self.accounts.recall()
            await self.accounts.read_archives()

        self.core.manual = True
        self.core.restart()
        self.run(start())
        self.core.manual = False
        self.core.settle()

    async def close(self):
        if self.api:
            await self.api.__aexit__()

    def save(self, after=0):
        self.core.advance(after)
        self.run(self.accounts.read_archives())
        self.run(self.accounts.save())

    def core_hours(self, part="total"):
        return {
            day - MIDNIGHT // DAY: round(
                sum(getattr(use, part).get("cpu", 0) for use in sheet_of(rows).values()) / 3.6e6, 2
            )
            for day, rows in self.accounts.days(0, 10**6)
        }

    def configmaps(self):
        return {name_of(c): c for c in self.cluster.items("ConfigMap", NAMESPACE, labelSelector="dibs/usage")}


@pytest.fixture
def site(cluster, monkeypatch):
    with asyncio.Runner() as runner:
        site = Site(cluster, runner)
        monkeypatch.setattr(accounts, "clock", SimpleNamespace(now=lambda: site.core.now))
        site.lead()
        site.core.add_nodes(1, cpu=2)
        site.job = site.core.submit(pods(cpu=1))
        yield site
        runner.run(site.close())


def test_days_are_archived_and_kept_for_400_days_through_backup_and_upgrade(site, cluster):
    site.save(after=3600)
    site.save(after=DAY)
    assert sorted(site.configmaps()) == ["dibs-usage", "dibs-usage-21"]
    site.core.now += 20 * DAY
    site.lead()
    site.save()
    expected = dict.fromkeys(range(21), 24) | {21: 1}
    assert site.core_hours() == expected

    select = (f"--namespace={NAMESPACE}", "configmaps", "--selector=dibs/usage")
    backup = cluster.kubectl("get", *select, "--output=yaml")
    cluster.kubectl("delete", *select)
    cluster.kubectl("create", f"--namespace={NAMESPACE}", "--filename=-", input=backup)
    home, kubeconfig = cluster.sandbox.processes.directory, cluster.control_plane.kubeconfig
    assert helm(home, "upgrade", "dibs", CHART, "--reuse-values", kubeconfig=kubeconfig).returncode == 0
    site.lead()
    assert (site.core_hours(), site.accounts.problem) == (expected, None)

    site.save(after=430 * DAY)
    site.lead()
    assert site.core_hours() == dict.fromkeys(range(52, 451), 24) | {451: 1}
    assert len(site.configmaps()) == 31


def test_guesses_and_shares_outlast_the_pods(site):
    site.core.advance(7 * DAY)
    site.core.finish(site.job)
    site.save()
    site.core.delete(*site.core.pods.values())
    site.core.now += 7 * DAY
    site.lead()
    running = site.core.submit(pods(cpu=2).having(namespace="other"))
    heavy, _ = (site.core.submit(pods(cpu=1).having(namespace=name)) for name in ("team", "light"))
    assert running.placed == 1
    assert site.core.scheduler.views.guess(heavy.pods[0].uid).longest == 7 * DAY
    assert "and root.team 12.5% of the cluster's cpu" in heavy.wait.message


def test_preemption_is_marked_on_days_that_are_archived(site):
    site.core.reconfigure(config(queue("owner", guaranteed={"cpu": 2}), queue("team")))
    site.save(after=6 * DAY)
    site.core.submit(pods(cpu=2).having(namespace="owner"))
    site.save(after=3600)
    site.lead()
    assert site.core_hours("preempted") == dict.fromkeys(range(6), 24) | {6: 0.02}


def test_idle_cluster_is_not_written_about(site):
    site.core.finish(site.job)
    site.save(after=60)
    before = site.configmaps()
    site.save(after=60)
    assert site.configmaps() == before != {}


def test_write_whose_answer_is_lost_counts_once(site, cluster):
    site.save()
    with Proxy(cluster.control_plane) as proxy:
        site.lead(cluster.release.write_kubeconfig(proxy.url))
        fault = proxy.drop_reply("^PUT .*/configmaps/")
        site.save(after=3600)
        assert "cannot be written" in site.accounts.problem
        fault.lift()
        site.save(after=3600)
        assert site.accounts.problem is None
    site.lead()
    assert site.core_hours() == {0: 2}


def packed(text, cut=None):
    return b64encode(gzip.compress(text.encode())[:cut]).decode()


TODAY = "2026-01-01.json.gz"
DAMAGE = [
    ({"data": {"format": "2"}}, "its format is '2'"),
    ({"data": {"through": "yesterday"}}, "through is not a time"),
    ({"data": {"notes": "mine"}}, "the key notes is unknown"),
    ({"binaryData": {"notes": packed("[]")}}, "the key notes is unknown"),
    ({"binaryData": {TODAY: b64encode(b"[]").decode()}}, "is not gzip"),
    ({"binaryData": {TODAY: packed("[]", -4)}}, "is cut off"),
    ({"binaryData": {TODAY: packed('[["q","u","n","",{"cpu":NaN},{},{}]]')}}, "in row 1"),
    ({"binaryData": {"runs.json.gz": packed('[["q","u","user","any",[]]]')}}, "runs.json.gz is not as"),
    ({"binaryData": {"preempted.json.gz": packed("[[]]")}}, "preempted.json.gz is not as"),
    ({"binaryData": {"shares.json.gz": packed("{}")}}, "shares.json.gz is not as"),
]


def test_damaged_data_is_reported_and_left_alone_until_it_is_mended(site, cluster):
    site.save(after=3600)
    for damage, complaint in DAMAGE:
        sound = site.configmaps()["dibs-usage"]
        damaged = cluster.patch("ConfigMap", "dibs-usage", damage, NAMESPACE)
        site.save(after=1)
        assert complaint in site.accounts.problem
        site.lead()
        site.save(after=3600)
        assert complaint in site.accounts.problem
        assert site.configmaps()["dibs-usage"]["metadata"] == damaged["metadata"]

        mended = {part: dict.fromkeys(keys) | sound[part] for part, keys in damage.items()}
        cluster.patch("ConfigMap", "dibs-usage", mended, NAMESPACE)
        site.save()
        assert site.accounts.problem is None
    site.lead()
    assert site.core_hours() == {0: 1 + len(DAMAGE)}


@pytest.mark.parametrize("back", [600, 7200, 3 * DAY])
def test_accounts_that_were_stored_before_the_clock_was_set_back_go_on(site, back):
    site.save(after=4 * DAY + 3600)
    site.core.now -= back
    site.lead()
    site.save(after=1800)
    site.lead()
    assert site.accounts.problem is None
    assert sum(site.core_hours().values()) == pytest.approx(4 * 24 + 1.5, abs=0.02)


def test_damaged_archive_costs_only_its_own_days_and_only_meanwhile(site, cluster):
    site.save(after=DAY + 3600)
    site.save()
    site.save(after=3600)
    damaged = cluster.patch("ConfigMap", "dibs-usage-21", {"data": {"format": "0"}}, NAMESPACE)
    site.lead()
    site.save(after=2 * DAY)
    site.lead()
    assert site.core_hours() == {1: 24, 2: 24, 3: 2}
    assert "dibs-usage-21 is left as it is" in site.accounts.problem
    first = MIDNIGHT // DAY
    assert site.accounts.lacking(first - 9, first + 3) == site.accounts.problem
    assert site.accounts.lacking(first + 1, first + 3) is None
    assert site.configmaps()["dibs-usage-21"]["metadata"] == damaged["metadata"]

    cluster.patch("ConfigMap", "dibs-usage-21", {"data": {"format": "1"}}, NAMESPACE)
    site.save()
    assert (site.core_hours(), site.accounts.problem) == ({0: 24, 1: 24, 2: 24, 3: 2}, None)
    assert len(site.configmaps()["dibs-usage-21"]["binaryData"]) == 3


def test_ten_thousand_queues_and_five_thousand_users_fit_and_keep_their_sum(site):
    random, history = Random(1), site.core.scheduler.history
    users = [f"{random.getrandbits(64):x}@example.com" for _ in range(5000)]
    cores = 1
    for at in range(15_000):
        cpu = 1000 if at == 7 else random.randint(1, 64)
        payer = Payer(f"root.org{at % 50}.team{at % 10_000}", random.choice(users), f"ns{at % 10_000}", "")
        size, cores = shape(cpu=cpu, memory=random.getrandbits(36)).size, cores + cpu
        history.usage.open(payer, size, Part.WORK, MIDNIGHT)
        history.runs.learn(likeness(payer.queue, payer.user, "", size, 1), random.uniform(1, DAY))
    site.save(after=3.5 * DAY)
    assert site.accounts.problem is None

    site.lead()
    assert site.core_hours() == pytest.approx(
        {0: 24 * cores, 1: 24 * cores, 2: 24 * cores, 3: 12 * cores}, rel=1e-5
    )
    ((_, rows),) = site.accounts.days(MIDNIGHT // DAY, MIDNIGHT // DAY)
    sheet = sheet_of(rows)
    assert [payer.namespace for payer in sheet if payer.queue == "root.org7.team7" and payer.user != OTHER][
        :1
    ]
    assert {f"root.org{at}.{OTHER}" for at in range(50)} <= {payer.queue for payer in sheet}


def test_queues_that_have_gone_are_forgotten_but_their_sum_does_not_fall(site):
    def summed():
        steps = metrics._usage(SimpleNamespace(accounts=site.accounts), lambda _: "root")
        samples = site.run(Pace().run(steps))[0].samples
        return sum(sample.value for sample in samples if sample.labels["resource"] == "cpu")

    site.core.finish(site.job)
    for number in range(3):
        job = site.core.submit(pods(cpu=1).having(namespace=f"team{number}"))
        site.save(after=3600)
        site.core.finish(job)
    assert summed() == pytest.approx(3)

    site.save(after=DAY)

    assert (site.accounts.totals(), len(site.accounts.departed)) == ({}, 1)
    assert summed() == pytest.approx(3)


def test_a_preempted_pod_that_leaves_at_midnight_with_no_leader_keeps_its_mark(site):
    site.core.reconfigure(config(queue("owner", guaranteed={"cpu": 2}), queue("team")))
    site.save(after=2 * DAY - 50)
    site.core.submit(pods(cpu=2).having(namespace="owner"))
    site.core.advance(35)
    assert site.core.scheduler.history.usage.urgent
    site.save()
    site.core.now += 60
    site.core.reap()
    for _ in range(2):
        site.lead()
        site.save()
        assert site.core_hours("preempted") == {0: 24, 1: 24} | dict.fromkeys(
            site.core_hours().keys() & {2}, 0
        )
    assert "preempted.json.gz" not in site.configmaps()["dibs-usage"]["binaryData"]


def budgeted(hours, period=Period.MONTH):
    return config(queue("team", budget=Budget(period, {"cpu": hours * 3.6e6}, Exhausted.WAIT)))


def spent(site):
    site.core.settle()
    lines = budgets.budget_view(site.core.scheduler.views, "root.team", site.core.now).lines
    return [round(line.spent, 2) for line in lines]


def test_a_budget_counts_earlier_days_and_the_time_with_no_leader(site):
    site.save(after=20 * DAY)
    site.core.reconfigure(budgeted(500))
    site.save()
    assert spent(site) == [480]
    site.core.now += DAY
    site.core.manual = True
    late = site.core.submit(pods(cpu=1))
    site.lead()
    assert (spent(site), late.placed) == ([504], 0)

    site.save(after=10 * DAY + 3600)
    site.lead()
    assert (spent(site), late.placed) == ([2], 1)


def test_a_budget_stays_spent_for_the_next_leader_though_preempted_time_was_given_back(site):
    def demoted():
        return site.core.scheduler.views.tree.by_path["root.team"].spent is not None

    budget = Budget(Period.MONTH, {"cpu": 3.6e6}, Exhausted.BORROW)
    site.core.reconfigure(config(queue("team", budget=budget)))
    site.save()
    site.save(after=2 * 3600)
    for pod in list(site.core.pods.values()):
        site.core.stop(pod.uid, expelled=True)
    site.save(after=60)
    assert (spent(site), demoted()) == ([0], True)

    for _ in range(2):
        site.lead()
        assert (spent(site), demoted()) == ([0], True)
        site.core.submit(pods(cpu=1).having(runs_at_most=1))
        site.save(after=60)
    site.core.now += 31 * DAY
    site.lead()
    assert not demoted()


def test_a_standby_guesses_ends_by_the_leaders_run_times(site):
    job = site.core.submit(pods(cpu=1))
    site.core.advance(100)
    site.core.finish(job)
    site.save()
    standby = Cluster().scheduler

    site.run(accounts.Accounts(site.api, standby).follow_runs())

    assert standby.history.runs.save() == site.core.scheduler.history.runs.save() != []


def test_a_budget_whose_days_cannot_be_read_is_not_enforced_until_they_can(site, cluster):
    site.core.reconfigure(budgeted(10))
    site.save(after=2 * DAY)
    site.save()
    site.save(after=60)
    late = site.core.submit(pods(cpu=1))
    assert late.placed == 0
    cluster.patch("ConfigMap", "dibs-usage-21", {"data": {"format": "0"}}, NAMESPACE)
    site.lead()
    assert (spent(site), late.placed) == ([], 1)
    assert "no budget is enforced on root.team" in budgets.unenforced(
        site.core.scheduler.views, site.core.now
    )

    cluster.patch("ConfigMap", "dibs-usage-21", {"data": {"format": "1"}}, NAMESPACE)
    site.save()
    site.core.finish(late)
    assert (spent(site), site.core.submit(pods(cpu=1)).placed) == ([48.02], 0)


def test_labels_are_stored_beside_rows_that_have_none(site):
    site.save(after=3600)
    site.core.reconfigure(config(usage_labels=("project",)))
    site.core.submit(pods(cpu=1).having(traits=Labelled(project="x")))
    site.save(after=7200)
    site.lead()
    ((_, rows),) = site.accounts.days(0, 10**6)
    assert {payer.labels: use.total["cpu"] / 3.6e6 for payer, use in sheet_of(rows).items()} == {
        (): 3,
        (("project", "x"),): 2,
    }
