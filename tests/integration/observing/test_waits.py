"""What waits, advice and warnings say, in a real browser, and the commands and conditions that must agree."""

import json
import re
import time
from contextlib import closing

import pytest
from playwright.sync_api import expect

from dibs_shim.api.times import timestamp
from tests.integration.cluster import Cluster
from tests.integration.manifests import YK, group, job, pod, queue, queue_file, taint
from tests.integration.observing.command import output, row, run
from tests.integration.observing.troubled import deployment, on
from tests.integration.test_maintenance import annotate

GPU = "nvidia.com/gpu"
DRIVER = {"spark-role": "driver"}


def queues(line="2Gi"):
    return queue_file(
        queue("default"),
        queue("line", max={"memory": line}),
        queue("spark", max={"vcore": 12}),
        *(queue(f"team-{n}", guaranteed={GPU: 8}) for n in range(43)),
        pools=[{"name": name, "nodeselector": {"pool": name}} for name in ("a100", "h100")],
    )


def in_line(number):
    return pod(f"line-{number:02}", **on("line", memory="1Gi", queue="root.line"))


def spark(name, number, **fields):
    return pod(
        f"{name}-{number:02}", **on("cpu", app=f"etl-{number:02}", cpu=1, queue="root.spark", **fields)
    )


@pytest.fixture(scope="module")
def busy(sandbox):
    with closing(Cluster(sandbox, "lab")) as cluster:
        dibs = cluster.start_dibs(queues(), wait=False)
        cluster.add_node("line", memory="10Gi", labels={"pool": "line"})
        cluster.add_node("cpu", cpu=64, labels={"pool": "cpu"})
        cluster.add_node("a100", resources={GPU: 16}, labels={"pool": "a100"})
        cluster.add_node("a100-lent", resources={GPU: 8}, labels={"pool": "a100"}, taints=[taint("lent")])
        cluster.add_node("h100", resources={GPU: 8}, labels={"pool": "h100"})
        for name in ("guessed", "bounded"):
            cluster.add_node(name, labels={"pool": name})
            annotate(cluster, name, f"{timestamp(time.time() + 7200)}/{timestamp(time.time() + 9000)}")
        dibs.wait_until_ready()
        cluster.create(
            pod("train", **on("h100", resources={GPU: 8})),
            pod("ten-hours", **on("guessed", sleep=36_000)),
            pod("brief", **on("bounded", activeDeadlineSeconds=3000)),
            *(spark("driver", n, labels=DRIVER) for n in range(12)),
        )
        cluster.wait_running("train", "ten-hours", "brief", *(f"driver-{n:02}" for n in range(12)))
        yield cluster


def told(page, dibs, name):
    """The page's message and advice, which `dibs why` must have too."""
    page.goto(f"{dibs.url}/?app=lab/{name}")
    message = page.locator("#why .message").inner_text()
    fixes = page.locator("#why dt:text-is('To fix') + dd div").all_inner_texts()
    text = output(dibs, "why", f"app/{name}", "-n", "lab")
    assert all(line in text for line in (message.partition(". ")[0], *fixes))
    return message, fixes


def test_advice_at_place_48_names_quota_and_nodes_and_starts_that_job(busy, dibs, page):
    busy.create(*map(in_line, range(51)))
    busy.wait_reason("line-50", "QuotaExceeded")
    message, fixes = told(page, dibs, "line-49")
    expect(page.locator("#app")).to_contain_text(re.compile(r"Place in line\s*48"))
    assert message.startswith("Too little quota is left: queue root.line uses memory 2Gi of its maximum")
    assert fixes == [
        "Raise the maximum of queue root.line by memory 48Gi, and add nodes that suit it, "
        "with room for 40 x (memory 1Gi). That counts 47 applications that may go first."
    ]

    dibs.write_queues(queues(line="50Gi"))
    busy.add_node("line-more", memory="40Gi", labels={"pool": "line"})
    busy.wait_bound("line-49")
    assert busy.node_of("line-50") is None


def test_only_a_deadline_gives_an_all_clear_before_a_window(dibs, page):
    page.goto(f"{dibs.url}/?view=nodes&windows=1")
    expect(page.locator(".tile .overrun")).to_have_text(["1 may overrun"])
    page.locator('.tile[data-key="guessed"]').click()
    expect(page.locator("#maintenance .cause")).to_have_text(
        [re.compile("may still be here then: no deadline")]
    )
    expect(page.locator("#maintenance tbody")).to_have_text(re.compile(r"lab/ten-hours[\s\S]*\(guess\)"))
    page.goto(f"{dibs.url}/?node=bounded")
    expect(page.locator("#maintenance .cause")).to_have_text([re.compile("has a deadline before then")])
    assert row(output(dibs, "nodes"), "lab/ten-hours")[-1].endswith("(guess)")


def test_twelve_drivers_that_fill_their_queue_are_a_deadlock_with_a_remedy(busy, dibs, page):
    busy.create(*(spark("executor", n) for n in range(12)))
    cause = "Deadlock: queue root.spark has too little cpu left beside 12 drivers whose workers cannot start."
    busy.wait_reason("executor-00", "QuotaExceeded", cause)
    message, fixes = told(page, dibs, "etl-00")
    assert message.startswith(cause) and "estimated" not in page.locator("main").inner_text()
    expect(page.locator("#why dt:text-is('Start') + dd")).to_have_text("no estimate")
    assert (
        "the newest first: lab/etl-11" in fixes[0]
        and "maxapplications of queue root.spark to 11" in fixes[-1]
    )
    page.goto(f"{dibs.url}/?view=apps&q=deadlock")
    expect(page.locator("#apps tbody th")).to_have_text([f"lab/etl-{n:02}" for n in range(12)])

    busy.delete("Pod", "executor-11", "driver-11", gracePeriodSeconds=0)
    busy.wait_bound("executor-00")
    assert "Deadlock" not in told(page, dibs, "etl-01")[0]


def test_guarantees_beyond_the_cluster_draw_a_warning(dibs, page):
    warning = f"the guarantees add up to {GPU} 344, but the nodes have 32"
    page.goto(f"{dibs.url}/?view=queues")
    expect(page.locator("#warnings")).to_contain_text(warning)
    assert warning in run("queues", server=dibs.url).stderr


def test_pod_that_chose_h100s_is_told_of_those_alone(busy, dibs, page):
    busy.create(pod("tune", **on("h100", resources={GPU: 4})))
    condition = busy.wait_reason("tune", "Unschedulable")
    message, fixes = told(page, dibs, "tune")
    for text in (condition, message):
        assert text.startswith(
            f"The nodes that suit it are short of {GPU}. The pod needs {GPU} 4 in pool h100"
        )
        assert "In use by lab/train." in text and not re.search("a100|selector|taint|Held", text), text
    assert fixes == [f"Add nodes that suit it in pool h100, with room for 1 x ({GPU} 4)."]
    expect(page.locator("#why dt")).to_have_text(["Short by", "In use by", "Start", "To fix"])


def test_advice_for_bad_task_groups_names_the_template_or_the_driver(busy, dibs, page):
    groups = [group("driver", 1, cpu=99), group("executor", 1, cpu=1)]
    busy.create(
        job("batch", 1, app="batch", groups="[{"),
        deployment("web", app="web", groups="[{"),
        pod("bad-driver", app="bad", labels=DRIVER, group="driver", groups="[{", cpu=1),
        pod("bad-executor", app="bad", group="executor", cpu=1),
        pod("off-driver", app="off", labels=DRIVER, group="driver", groups=groups, cpu=99),
        pod("off-executor", app="off", group="executor", groups=groups, cpu=2),
    )
    [batch], [web] = busy.wait_pods("batch", 1), busy.wait_pods("web", 1)
    for name in (batch, web, "bad-executor"):
        busy.wait_reason(name, "InvalidTaskGroups")
    busy.wait_reason("off-executor", "PlaceholderMismatch", "that count are those of pod off-driver.")

    for name, fix in {
        "batch": f"in job/batch, in the template that pod {batch} was made from. Then submit that again.",
        "web": f"in deployment/web, in the template that pod {web} was made from. Its rollout replaces",
        "bad": "Correct the annotation on driver pod bad-driver. It need not be created again.",
        "off": "Correct the minResource of group executor on driver pod off-driver.",
    }.items():
        assert fix in told(page, dibs, name)[1][0]
    assert "on driver pod bad-driver" in output(dibs, "why", "bad-executor", "-n", "lab")

    corrected = [group(name, 1, cpu=1) for name in ("driver", "executor")]
    busy.annotate("bad-driver", {YK + "task-groups": json.dumps(corrected)})
    busy.wait_running("bad-driver", "bad-executor")
