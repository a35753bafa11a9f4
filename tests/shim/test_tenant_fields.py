"""Whatever a tenant can write and dibs reads, where that could change who pays or who goes first."""

import json

import pytest

from dibs_core.scheduler import Scheduler
from dibs_shim import queuefile
from dibs_shim.objects import names
from tests.integration.manifests import group, node, pod, queue, queue_file
from tests.shim.workloads.scene import Scene, at
from tests.shim.world import World

QUEUES = queue_file(
    queue("closed", submitacl="sue"),
    queue("default", submitacl="*", max={"cpu": 2}),
    queue("other", submitacl="*"),
).replace("submitacl: '*'", "submitacl: nobody", 1)


class Site(Scene):
    """One node, and a queue that only sue may use."""

    def __init__(self, trusting=True):
        super().__init__(places=0)
        self.translator._reader._trust_user_annotation = trusting
        self.core = Scheduler(queuefile.parse(QUEUES.encode(), "queues.yaml").config, self.rules)
        self.put(node("n", cpu=8))

    def used(self, name):
        self.bound()
        return self.core.views.tree.by_path[f"root.{name}"].account.used.get("cpu", 0) // 1000


def sent(user, name="p", second=0, owner=None, **fields):
    item = pod(name, **{"cpu": 1, **fields})
    item["metadata"]["annotations"][names.USER_INFO] = json.dumps({"user": user})
    item["metadata"] |= {"creationTimestamp": at(second - 60), "ownerReferences": [owner] if owner else []}
    return item


def owner(version, kind):
    return {"apiVersion": version, "kind": kind, "name": "train", "uid": "uid-of-train", "controller": True}


@pytest.mark.parametrize(
    "marks",
    [
        {"annotations": {names.QUEUE: "closed"}},
        *({"labels": {key: "closed"}} for key in (names.QUEUE, names.LEGACY_QUEUE, *names.FOREIGN_QUEUES)),
    ],
    ids=str,
)
def test_every_way_to_name_a_queue_meets_its_acl(marks):
    site = Site()
    site.put(sent("sue", "hers", **marks), sent("bob", "his", **marks))
    assert (site.used("closed"), site.used("default")) == (1, 1)


@pytest.mark.parametrize(
    "marks",
    [
        {"annotations": {names.APP_ID: "train"}},
        *({"labels": {key: "train"}} for key in (names.APP_ID, names.LEGACY_APP_ID, names.SPARK_APP_ID)),
        {"labels": {names.JOBSET_NAME: "train", names.JOBSET_UID: "uid-of-train"}},
        {"labels": {"type": "flink-native-kubernetes", "app": "train"}},
        {"labels": {names.KUEUE_GROUP: "train"}, "annotations": {names.KUEUE_COUNT: "1"}},
        {"owner": owner("batch/v1", "Job")},
        {"owner": owner("argoproj.io/v1alpha1", "Workflow")},
    ],
    ids=str,
)
def test_every_way_to_join_an_application_meets_the_acl_of_its_queue(marks):
    site, his = Site(), sent("bob", "his", 1, **marks)
    site.put(sent("sue", "hers", queue="closed", **marks), his)
    assert site.used("closed") == 1
    assert "closed to its user bob" in site.why(his)


@pytest.mark.parametrize(
    "marks",
    [
        {"labels": {names.PLACEHOLDER: "true"}},
        {"labels": {names.YUNIKORN_PLACEHOLDER_LABEL: "true"}},
        {"annotations": {names.SLOT: "1"}},
        *({"annotations": {key: "true"}} for key in names.YUNIKORN_PLACEHOLDER_ANNOTATIONS),
    ],
    ids=str,
)
def test_a_persons_pod_is_no_placeholder(marks):
    read = World(trust_user_annotation=True).read
    assert not read(sent("bob", group="workers", **marks)).placeholder
    assert read(sent("system:serviceaccount:yunikorn:admin", group="workers", **marks)).placeholder


def test_a_stamp_counts_only_where_it_is_trusted():
    site = Site(trusting=False)
    site.put(sent("sue", queue="closed"))
    assert (site.used("closed"), site.used("default")) == (0, 1)


def test_what_dibs_writes_at_a_bind_admits_no_pod_that_comes_with_it():
    site = Site()
    written = {names.ADMITTED_AT: at(-3600), names.ADMITTED_TO: "root.closed"}
    item = sent("bob", cpu=3, annotations=written)
    site.put(item)
    assert "QuotaExceeded" in site.why(item) and not site.used("closed")


def test_a_running_pod_cannot_claim_a_closed_queue_at_a_restart():
    site = Site()
    site.put(sent("bob", nodeName="n", queue="closed", annotations={names.ADMITTED_TO: "root.closed"}))
    assert (site.used("closed"), site.used("default")) == (0, 1)


def test_a_small_task_group_does_not_bring_in_a_large_member():
    site = Site()
    item = sent("bob", cpu=3, group="workers", groups=[group("workers", 1, cpu="1m")])
    site.put(item)
    assert site.bound() == []


@pytest.mark.parametrize(
    "fields",
    [
        {"annotations": {names.CLASS: "service"}},
        {"annotations": {names.ALLOW_PREEMPTION: "false"}},
        {"owner": owner("apps/v1", "DaemonSet")},
        {"priority": 10**9},
        {"activeDeadlineSeconds": 1},
        {"initContainers": [{"name": "big", "resources": {"requests": {"cpu": "3"}}}], "cpu": 1},
        {"overhead": {"cpu": "2"}, "cpu": 1},
    ],
    ids=str,
)
def test_nothing_else_gets_a_pod_past_a_quota(fields):
    site, item = Site(), sent("bob", **{"cpu": 3, **fields})
    site.put(item)
    assert "QuotaExceeded" in site.why(item)


@pytest.mark.parametrize(
    ("version", "real"), [("apps/v1", True), ("apps/v9", False), ("example.com/v1", False), ("", False)]
)
def test_only_the_daemon_sets_that_kubernetes_checks_are_believed(version, real):
    assert World().read(sent("bob", owner=owner(version, "DaemonSet"))).daemon is real
