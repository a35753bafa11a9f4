"""`dibs plan`, run by someone who may only read."""

import json
import os
import subprocess
import sys

import pytest

from dibs.sandbox.gpus import H100
from dibs_core.controls import Action, Control
from dibs_shim.controls import stored
from dibs_shim.objects.names import ADMITTED_AT, ADMITTED_TO
from tests.integration.chart import NAMESPACE
from tests.integration.claim_log import with_gpus
from tests.integration.devices import claim_template, claiming, request
from tests.integration.history import name_of, node_of
from tests.integration.manifests import gang, group, job, pod, priority_class, queue, queue_file
from tests.integration.test_preemption import evicted
from tests.integration.workloads import owners

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture
def plan(cluster, tmp_path):
    """Its user may get, list and watch `resources`, and nothing else."""
    name = f"reader-{cluster.namespace}"
    cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
    token = cluster.control_plane.service_account_token(cluster.namespace, name)
    kubeconfig = cluster.control_plane.write_kubeconfig(name, token)

    def allow(resources=("*",)):
        head = {"apiVersion": f"{RBAC}/v1", "metadata": {"name": name}}
        rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]}
        subject = {"kind": "ServiceAccount", "name": name, "namespace": cluster.namespace}
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
        cluster.create(head | {"kind": "ClusterRole", "rules": [rule]})
        cluster.create(head | {"kind": "ClusterRoleBinding", "subjects": [subject], "roleRef": role})

    def run(queues, *options, manifests=()):
        command = ["plan", "--kubeconfig", kubeconfig, *options]
        if queues:
            (tmp_path / "queues.yaml").write_text(queues)
            command += ["--queues", tmp_path / "queues.yaml"]
        if manifests:
            (tmp_path / "job.yaml").write_text("\n---\n".join(map(json.dumps, manifests)))
            command += ["-f", tmp_path / "job.yaml", "-n", cluster.namespace]
        env = {"PATH": os.defpath}
        return subprocess.run(
            [sys.executable, "-m", "dibs", *command], env=env, capture_output=True, text=True
        )

    run.allow = allow
    return run


def parsed(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def pods_that(report, part):
    return sorted(name for each in report["queues"] for effect in each[part] for name in effect["pods"])


def put_in_force(cluster, file):
    metadata = {"name": "queues", "labels": {"app.kubernetes.io/name": "dibs"}}
    cluster.create(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"queues.yaml": file}}
    )


def versions(cluster):
    return {name_of(each): each["metadata"]["resourceVersion"] for each in cluster.api.items("Pod")}


def test_the_file_when_applied_starts_and_evicts_what_the_plan_said(cluster, plan):
    def file(*queues):
        return queue_file(*queues, properties={"preemption.delay": "100ms"})

    before = file(queue("owner"), queue("borrower"), queue("old"), queue("small", max={"cpu": 1}))
    after = file(
        queue("owner", guaranteed={"memory": "2Gi"}),
        queue("borrower", max={"memory": "1Gi"}),
        queue("small", max={"cpu": 2}),
        queue("new"),
    )
    plan.allow()
    put_in_force(cluster, before)
    cluster.add_nodes(4)
    dibs = cluster.start_dibs(before)
    cluster.create(*gang("study", 2, memory="1Gi", queue="borrower"), pod("legacy", cpu=1, queue="old"))
    cluster.create(*(pod(f"own-{n}", memory="1Gi", queue="small") for n in range(2)))
    cluster.wait_running("study-0", "study-1", "legacy", "own-0", "own-1")
    cluster.create(*gang("claim", 2, memory="1Gi", queue="owner"), pod("wide", cpu=2, queue="small"))
    cluster.create(pod("early", cpu=1, queue="new"), pod("huge", cpu=100, queue="new"))
    cluster.wait_reason("huge", "QueueRejected")
    running = {name_of(each) for each in cluster.pods() if node_of(each)}

    report = parsed(plan(after, "--dibs-namespace", cluster.namespace, "-o", "json"))
    moves = {
        m["application"]: (m["before"], m["after"], m["stays"]) for q in report["queues"] for m in q["moves"]
    }
    assert moves == {
        "early": (None, "root.new", False),
        "huge": (None, "root.new", False),
        "legacy": ("root.old", None, True),
    }
    assert [(q["queue"], q["over_max"]) for q in report["queues"] if q["over_max"]] == [
        ("root.borrower", [{"holder": "", "resource": "memory", "used": 2 << 30, "max": 1 << 30}])
    ]
    starts, victims = pods_that(report, "starts"), pods_that(report, "evicted")
    assert starts == ["claim-0", "claim-1", "early", "wide"]
    assert victims
    assert all(each["queue"] for each in report["queues"])
    assert (report["complete"], report["notes"]) == (True, [])

    dibs.write_queues(after)
    cluster.wait_running(*starts)
    for wait in (wait for each in report["queues"] for wait in each["waits"]):
        cluster.wait_reason(min(wait["pods"]), wait["reason"])
    assert evicted(cluster) == victims
    assert sorted({name_of(each) for each in cluster.pods() if node_of(each)} - running) == starts
    assert [name_of(each) for each in cluster.pods() if not node_of(each)] == pods_that(report, "waits")


def test_a_migration_is_rehearsed_with_no_dibs_and_nothing_is_written(cluster, plan):
    plan.allow()
    cluster.add_nodes(3)
    theirs = {"memory": "1Gi", "queue": "a", "schedulerName": "yunikorn"}
    groups = [group("all", 2, memory="1Gi")]
    cluster.create(pod("runs", **theirs), pod("driver", app="spark", group="all", groups=groups, **theirs))
    cluster.create(pod("last", annotations={"yunikorn.apache.org/app-id": "x\x1b[2J"}, **theirs))
    cluster.bind("runs", "node-1")
    cluster.wait_running("runs")
    cluster.create(pod("held", queue="b", schedulerName="yunikorn"))
    hold = Control(Action.HOLD, "", "root.b", 1e9, "incident", frozenset())
    data = {"format": stored.FORMAT, stored.key_of(hold): stored.text_of(hold)}
    cluster.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": stored.NAME}, "data": data})
    before = versions(cluster)

    options = "--scheduler-name", "yunikorn", "--dibs-namespace", cluster.namespace
    done = plan(queue_file(queue("a"), queue("b")), *options)
    assert done.returncode == 0, done.stderr
    summary, details = done.stdout.split("\nroot.a\n")
    assert "Plan for 4 applications of yunikorn on 3 nodes" in summary
    assert "  Start         1 application, 1 pod\n  Wait          2 applications, 2 pods\n" in summary
    start, wait, _, _, held = details.splitlines()
    assert "(1 pod): Held: " in held
    assert "incident" in held
    assert start.startswith(f"  starts   {cluster.namespace}/spark (1 pod")
    assert wait.startswith(f"  waits    {cluster.namespace}/x\\x1b[2J (1 pod): Unschedulable: ")
    assert versions(cluster) == before


def test_missing_rights_are_named_in_one_line(plan):
    plan.allow(["pods"])
    done = plan(queue_file(queue("a")))
    assert (done.returncode, done.stdout) == (1, "")
    assert "a plan needs the right to list and watch" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_a_manifest_when_submitted_has_the_queue_gang_and_victims_that_the_plan_said(cluster, plan):
    properties = {"preemption.delay": "100ms", "dibs.preemption.priority": "cluster"}
    file = queue_file(queue("ml"), queue("data"), properties=properties)
    plan.allow()
    put_in_force(cluster, file)
    cluster.add_nodes(4)
    cluster.start_dibs(file)
    low, high = f"low-{cluster.namespace}", f"high-{cluster.namespace}"
    cluster.create(priority_class(low, -5), priority_class(high, 5))
    cluster.create(*(pod(f"kept-{n}", memory="1Gi", queue="data") for n in range(2)))
    cluster.create(*(pod(f"low-{n}", memory="1Gi", queue="data", priorityClassName=low) for n in range(2)))
    cluster.wait_running("kept-0", "kept-1", "low-0", "low-1")
    usual = {"limits": [{"type": "Container", "defaultRequest": {"memory": "1Gi"}}]}
    cluster.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "usual"}, "spec": usual})
    train = job("train", 2, queue="ml", annotations={"dibs/min-member": "all"}, priorityClassName=high)
    before = versions(cluster)

    report = parsed(plan(None, "--dibs-namespace", cluster.namespace, "-o", "json", manifests=[train]))
    (told,) = report["applications"]
    victims = sorted(name for effect in told["evicts"] for name in effect["pods"])
    assert (told["queue"], sum(told["gang"].values()), victims) == ("root.ml", 2, ["low-0", "low-1"])
    assert (told["waits"], report["notes"], versions(cluster)) == (None, [], before)

    cluster.create(train)

    def members():
        return [each for each in cluster.pods() if name_of(each).startswith("train-") and node_of(each)]

    cluster.wait_for(lambda: len(members()) == 2)
    assert evicted(cluster) == victims
    assert sorted(map(node_of, members())) == sorted(told["starts"]["pods"].values())
    marks = [each["metadata"]["annotations"] for each in members()]
    assert {each[ADMITTED_TO] for each in marks} == {told["queue"]}
    assert len({each[ADMITTED_AT] for each in marks}) == 1, "a gang is admitted at one time"


def test_a_manifest_that_must_wait_is_told_why_and_until_when(cluster, plan):
    plan.allow()
    cluster.add_nodes(1)
    cluster.create(pod("runs", memory="1Gi", queue="a", activeDeadlineSeconds=7200))
    cluster.bind("runs", "node-1")
    cluster.wait_running("runs")
    manifests = [job("next", 1, memory="1Gi", queue="a"), pod("lost", queue="b"), pod("small", queue="a")]
    manifests.append(pod("theirs", schedulerName="default-scheduler"))
    done = plan(queue_file(queue("a")), manifests=manifests)
    assert done.returncode == 0, done.stderr
    head, waits, lost, small = done.stdout.split("\n\n")
    assert "Pod theirs is for another scheduler" in head
    assert "When    starts by" in waits and f"when {cluster.namespace}/runs ends" in waits
    assert "Queue   none" in lost and "QueueRejected" in lost
    assert "Starts  1 pod at once, on node-1" in small


@pytest.mark.parametrize(
    ("file", "fields", "cause"),
    [
        (None, {}, "give --queues"),
        (queue_file(queue("a")), {"priorityClassName": "absent"}, "there is no PriorityClass absent"),
        (queue_file(queue("a")), {"annotations": {"dibs/min-member": "x"}}, "job.yaml:1: error: "),
        (queue_file(queue("a")), {"schedulerName": "other"}, "no pods for dibs"),
    ],
    ids=["no queues", "no class", "no gang", "no pods"],
)
def test_a_manifest_that_cannot_be_planned_is_refused_with_the_cause(cluster, plan, file, fields, cause):
    plan.allow()
    done = plan(file, "--dibs-namespace", cluster.namespace, manifests=[pod("p", queue="a", **fields)])
    assert (done.returncode, done.stdout) == (1, "")
    assert cause in done.stderr and "Traceback" not in done.stderr


def test_a_budget_is_planned_from_the_accounts_and_outlasts_a_kill(cluster, plan):
    file = queue_file(
        queue("default", budget={"period": "quarter", "hours": {"cpu": 0.01}, "exhausted": "wait"}),
        queue("greedy", guaranteed={"cpu": 99}),
    )
    cluster.add_nodes(1, cpu=64)
    dibs = cluster.start_dibs(file)
    cluster.create(pod("early", cpu=60))
    cluster.wait_for(lambda: dibs.get("/ws/v1/dibs/alerts").json()["budgets"])
    cluster.wait_for(
        lambda: dibs.metric("dibs_budget_spent_hours", queue="root.default", resource="cpu") > 0.08
    )
    dibs.kill()
    cluster.finish("early")
    cluster.create(pod("late", cpu=1))
    plan.allow()
    report = parsed(plan(file, "-o", "json", "--dibs-namespace", NAMESPACE))
    assert (pods_that(report, "starts"), pods_that(report, "waits")) == ([], ["late"])
    assert any("has spent this quarter's budget" in note for note in report["notes"])
    assert any("guarantees add up to cpu 99, but the nodes have 64" in note for note in report["notes"])
    cluster.start_dibs(file)
    cluster.wait_reason("late", "QuotaExceeded", "has spent this quarter's budget")


def test_operators_gangs_and_claims_from_templates_are_planned(cluster, plan):
    plan.allow()
    with with_gpus(cluster) as claims:
        claims.add_nodes([H100] * 2, [H100] * 2)
        whole = {"queue": "a", "min_member": "all", "memory": "10Mi"}
        manifests = [
            claim_template("two", request(2)),
            job("gpus", 2, resourceClaims=claiming(template="two"), **whole),
            job("more", 1, resourceClaims=claiming(template="two"), **whole),
            owners.jobset("set", owners.replicated_job("workers", 2, jobs=2, **whole)),
            owners.pytorch_job("torch", 2, **whole),
            owners.leader_worker_set("serve", 2, 3, **whole),
        ]
        report = parsed(plan(queue_file(queue("a")), "-o", "json", manifests=manifests))
    told = {each["application"]: each for each in report["applications"]}
    sizes = {"gpus": 2, "more": 1, "set": 4, "torch": 3, "serve-0": 3, "serve-1": 3}
    assert {name: sum(each["gang"].values()) for name, each in told.items()} == sizes
    assert sorted(told["gpus"]["starts"]["pods"].values()) == ["node-1", "node-2"]
    assert {name: each["waits"]["reason"] for name, each in told.items() if each["waits"]} == {
        "more": "Unschedulable"
    }
