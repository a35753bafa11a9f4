"""The dashboard and the commands while dibs is unwell, behind the path of the API server's Service proxy."""

import signal
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.integration.faults.proxy import POD_WATCH, Proxy
from tests.integration.manifests import pod, queue, queue_file
from tests.integration.observing.command import error, run
from tests.integration.observing.prefix import PREFIX, under_prefix


def test_every_failing_check_is_shown_and_old_figures_are_not_stamped_as_new(cluster, page):
    with Proxy(cluster.control_plane) as proxy:
        kubeconfig = cluster.release.write_kubeconfig(proxy.url)
        dibs = cluster.start_dibs(queue_file(queue("default")), kubeconfig=kubeconfig)
        cluster.wait_for(lambda: proxy.watching(POD_WATCH))
        page.goto(dibs.url)
        expect(page.locator("#alerts .alert")).to_have_count(0)

        # The lease is spared, and so are the usage accounts, which may or may not be stored by now.
        outage = proxy.answer(r"^(?!.*/namespaces/dibs/)", 503)
        proxy.cut_watches()
        dibs.write_queues("partitions: [\n")
        expect(page.locator("#alerts .alert")).to_contain_text(["is refused", "“API server” fails"])
        expect(page.locator("#updated")).to_contain_text("Figures as of")
        assert "the check 'API server' fails" in run("apps", server=dibs.url).stderr
        checks = dibs.get("/ws/v1/scheduler/healthcheck").json()["HealthChecks"]
        assert [check["Name"] for check in checks if not check["Succeeded"]] == ["queue file", "API server"]

        outage.lift()
        expect(page.locator("#updated")).to_contain_text("Updated")
        expect(page.locator("#alerts .alert")).to_have_count(1)
        dibs.kill()


def test_through_a_standby_a_hung_leader_is_reported_in_10_s_and_the_page_follows_the_next(cluster, page):
    leader, standby = cluster.start_dibs(), cluster.start_dibs()
    cluster.create(pod("before"))
    with under_prefix(standby) as proxy, ThreadPoolExecutor() as pool:
        page.goto(f"{proxy.url}{PREFIX}/?view=apps")
        expect(page.locator("#apps")).to_contain_text("before")
        expect(page.locator("#apps .start")).to_have_text("no estimate")

        leader.child.process.send_signal(signal.SIGSTOP)
        asked = pool.submit(run, "apps", server=proxy.url + PREFIX)
        try:
            expect(page.get_by_role("alert")).to_contain_text("hung", timeout=10_000)
            assert error(asked.result(timeout=10)).endswith("no answer in time")
        finally:
            leader.kill()
        expect(page.get_by_role("alert")).to_contain_text("cannot reach the leader")
        expect(page.locator("#apps")).to_contain_text("before")

        cluster.create(pod("after"))
        expect(page.locator("#apps")).to_contain_text("after")
        expect(page.locator("#offline")).to_be_hidden()
