"""`dibs check`."""

import json
import re
import textwrap

import pytest

from dibs.check.admission import MOST_CONTAINERS
from dibs_shim.workloads.membership import KINDS
from dibs_shim.writes import sizing
from tests.integration.manifests import YK, container, group, job, pod, queue, queue_file, template
from tests.queuefile.files import REPO, SAMPLE, in_configmap

JOB = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 3
  template:
    metadata:
      creationTimestamp: null
      labels:
      annotations:
        yunikorn.apache.org/task-group-name: workers
        yunikorn.apache.org/task-groups: |
          [{"name": "workers", "minMember": 3, "minResource": {"cpu": "500m", "memory": "1024Mi"}}]
    spec:
      schedulerName: dibs
      containers:
        - name: main
          resources:
            requests: {cpu: 0.5, memory: 1Gi}
"""
LARGER = JOB.replace("1Gi", "2Gi")
WORKERS = {"group": "workers", "groups": [group("workers", 2, memory="1Gi")]}


def test_the_annotations_of_a_binding_are_no_mistakes(check):
    written = {"dibs/queue": "root.ml", "dibs/admitted-at": "2026-01-01T00:00:00.000000Z"}
    assert check(saved=[pod("p", annotations=written)]) == (0, ["saved.yaml: ok"])


def test_an_exported_placeholder_is_no_mistake_but_its_marks_on_a_template_are(check):
    labels = {"dibs/placeholder": "true", "dibs/gang": "1a", "dibs/group": "2b"}
    marks = {"dibs/slot": "0", "dibs/queue": "root.ml", YK + "app-id": "etl"}
    held = pod("held", group="workers", labels=labels, annotations=marks)
    member = pod("driver", app="etl", queue="root.ml", memory="1Gi", **WORKERS)
    assert check(q=queue_file(queue("ml")), w=[held, member]) == (0, ["q.yaml: ok", "w.yaml: ok"])
    _, lines = check(w=[job("j", 1, annotations={"dibs/queue": "root.ml"})])
    assert f"does not act on 'dibs/queue'; did you mean '{YK}queue'?" in lines[0]


def test_json_may_escape_an_emoji(check):
    _, lines = check(w=json.dumps(pod("\N{ROCKET} \\ud83d\\ude80", memory="2Gi", **WORKERS)))
    assert "Pod \N{ROCKET} \\ud83d\\ude80 differs" in lines[0]
    assert "remove the // comment" in check(w="// saved\n" + json.dumps(pod("p"), indent=2))[1][0]


def test_a_dash_is_standard_input(check):
    assert check("-", "-", stdin=JOB) == (0, ["<stdin>: ok"])
    status, lines = check("-", stdin=JOB, q=queue_file(queue("default", max={"pods": 2})))
    assert (status, lines[0][:35]) == (1, "<stdin>:13: error: the gang needs p")
    assert "larger than the limit of 4 MiB" in check("-", stdin="#" * 5_000_000)[1][0]


@pytest.mark.parametrize(
    "content",
    [
        "# only a comment\n",
        [{"kind": "Service", "metadata": {"name": "s"}}],
        [{"kind": "List", "items": []}],
        [{"kind": "NetworkPolicy", "spec": {"podSelector": {"matchLabels": {"dibs/placeholder": "true"}}}}],
        [{"kind": "Namespace", "metadata": {"name": "ml"}}],
        [{"kind": "ConfigMap", "data": {"queue.yaml": SAMPLE}}],
        [{"kind": "SparkApplication", "spec": {"driver": {"cores": 1}}}],
        [pod("web", schedulerName="default-scheduler")],
    ],
)
def test_a_file_with_nothing_to_check_is_not_called_ok(check, content):
    status, lines = check(w=content, job=JOB, q=queue_file(queue("default", max={"pods": 2})))
    assert "nothing to check" in lines[0]
    assert (status, "the gang needs pods 3" in lines[1]) == (1, True), "the one queue file still counts"


@pytest.mark.parametrize(
    "head",
    [
        "yunikornDefaults:\n  queues.yaml: |\n",
        "yunikorn:\n  yunikornDefaults:\n    queues.yaml: |\n",
        "configuration: |\n",
        "queues: |\n",
    ],
)
def test_helm_values_are_read_for_their_queues(check, head):
    values = "image: {tag: 1.0}\n" + head + textwrap.indent(SAMPLE, " " * 6)
    assert check(v=values) == (0, ["v.yaml: ok"])
    line = 9 + head.count("\n")
    assert check(v=values.replace("submitacl", "submitACL"))[1][0].startswith(
        f"v.yaml:{line}: error: unknown key"
    )


def test_helm_values_without_queues_are_named_as_such(check):
    status, lines = check(v="yunikornDefaults:\n  queue.yaml: x\n")
    assert status == 1
    assert lines[0].endswith("yunikornDefaults has no queues.yaml; did you mean 'queues.yaml'?")


def bound(kind, namespace="default", **spec):
    return {"kind": kind, "metadata": {"name": "b", "namespace": namespace}, "spec": spec}


@pytest.mark.parametrize(
    ("item", "says"),
    [
        (bound("ResourceQuota", hard={"requests.memory": "2Gi"}), "needs memory 3Gi, but ResourceQuota 'b'"),
        (bound("ResourceQuota", hard={"count/pods": 2, "pods": 9}), "allows pods 2"),
        (bound("ResourceQuota", hard={"memory": "3Gi", "services": 0}), "job.yaml: ok"),
        (bound("ResourceQuota", "other", hard={"pods": 2}), "job.yaml: ok"),
        (bound("ResourceQuota", hard={"pods": 2}, scopes=["BestEffort"]), "job.yaml: ok"),
        (bound("LimitRange", limits=[{"type": "Pod", "max": {"cpu": 0.4}}]), "allows cpu 400m in a pod"),
        (bound("LimitRange", limits=[{"type": "Container", "max": {"memory": "31Mi"}}]), "32 containers"),
        (bound("LimitRange", limits=[{"type": "Container", "max": {"memory": "1Gi"}}]), "job.yaml: ok"),
    ],
)
def test_a_gang_is_tested_against_its_namespaces_limits(check, item, says):
    status, lines = check(job=JOB, b=[item])
    assert (status, says in lines[0]) == (0, True), lines
    assert MOST_CONTAINERS == sizing._MOST_CONTAINERS


def test_good_files_are_ok(check):
    assert check(q=SAMPLE, cm=in_configmap(SAMPLE)) == (0, ["q.yaml: ok", "cm.yaml: ok"])
    assert check(job="\ufeff" + JOB.replace("\n", "\r\n")) == (0, ["job.yaml: ok"])


def test_every_file_is_checked_and_one_error_fails_the_run(check):
    assert check("gone.yaml", q=SAMPLE.replace("submitacl", "submitACL"), job=JOB) == (
        1,
        [
            "gone.yaml: error: cannot be read: No such file or directory",
            "q.yaml:8: error: unknown key 'submitACL' in a queue; did you mean 'submitacl'?",
            "job.yaml: ok",
            "2 errors, 0 warnings",
        ],
    )


@pytest.mark.parametrize(
    ("acl", "line", "says"), [("sue", 8, "this ACL names only people"), ("''", 6, "this tree admits nobody")]
)
def test_a_queue_file_that_shuts_pods_out_gets_a_warning(check, acl, line, says):
    status, (warning, summary) = check(q=SAMPLE.replace("'*'", acl))
    assert (status, summary) == (0, "0 errors, 1 warning")
    assert warning.startswith(f"q.yaml:{line}: warning: {says}")


@pytest.mark.parametrize(
    ("right", "wrong", "start", "says"),
    [
        ("1Gi", "2Gi", "12: error", "memory 2Gi requested, 1Gi declared"),
        ("}}]", "}}", "13: error", "not valid JSON"),
        (": 3,", ": -3,", "13: error", "minMember"),
        (": 3,", ": 50001,", "13: error", "the limit is 50,000"),
        ("1Gi", "1GB", "15: error", "unknown unit 'GB'"),
        ("name: workers", "name: 7", "12: error", "put it in quotes"),
        ("groups: |", "groups:", "13: error", "put it in quotes"),
        ("{cpu: 0.5, memory: 1Gi}", "[1]", "20: error", "expected a mapping in 'requests'"),
        ("kind: Job\n", "", "1: error", "it has no kind"),
        ("  parallelism: 3\n", "  parallelism: 3\n" * 2, "7: error", "duplicate key"),
        ("name: workers", "name: worker", "12: warning", "did you mean 'workers'?"),
        ("org/task-groups", "org/taskgroups", "13: warning", f"did you mean '{YK}task-groups'?"),
        ("org/task-groups", "org/taskgroups", "12: warning", "no pod of this application"),
        ("org/task-group-name", "io/task-group-name", "12: warning", f"did you mean '{YK}task-group-name'?"),
        ("org/task-group-name", "io/task-group-name", "13: warning", "in no group"),
        ("      annotations:\n", "", "12: warning", "no effect as a label"),
        ("schedulerName: dibs", "hostname: x", "15: warning", "add schedulerName: dibs"),
        ("schedulerName: dibs", "schedulerName: dib", "16: warning", "did you mean 'dibs'?"),
        ("parallelism: 3", "parallelism: 2", "13: warning", "only 2 would exist"),
        ("parallelism: 3", "parallelism: 2.0", "13: warning", "only 2 would exist"),
        ("kind: Job", "kind: job", "2: warning", "did you mean 'Job'?"),
        ("parallelism: 3", "completions: 3", "13: warning", "only 1 would exist"),
        ("name: train", "annotations: {dibs/min-member: '3'}", "4: warning", "move it to"),
        (
            "task-group-name: workers",
            "schedulingPolicyParameters: gangSchedulingStyle=hard",
            "12: warning",
            "none of",
        ),
    ],
)
def test_a_mistake_in_a_manifest_is_named_with_its_line(check, right, wrong, start, says):
    status, lines = check(job=JOB.replace(right, wrong))
    assert [line for line in lines if line.startswith(f"job.yaml:{start}: ") and says in line], lines
    assert status == start.endswith("error")


VERSIONS = {kind.singular: kind.api_version for kind in KINDS} | {"Job": "batch/v1", "CronJob": "batch/v1"}


def workload(kind, spec):
    return {"apiVersion": VERSIONS.get(kind, "v1"), "kind": kind, "metadata": {"name": "w"}, "spec": spec}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda t: {"kind": "Pod", **t},
        lambda t: workload("Deployment", {"template": t}),
        lambda t: workload("StatefulSet", {"template": t}),
        lambda t: workload("CronJob", {"jobTemplate": {"spec": {"template": t}}}),
        lambda t: workload("RayCluster", {"workerGroupSpecs": [{"template": t}]}),
        lambda t: {
            "kind": "List",
            "items": [workload("Service", {}), workload("Job", {"parallelism": 2, "template": t})],
        },
    ],
    ids=["Pod", "Deployment", "StatefulSet", "CronJob", "RayCluster", "List"],
)
def test_templates_are_found_in_any_kind_and_init_containers_count(check, wrap):
    assert check(w=[wrap(template(app="a", memory="1Gi", **WORKERS))]) == (0, ["w.yaml: ok"])
    greedy = template(memory="1Gi", initContainers=[container("init", memory="2Gi")], **WORKERS)
    status, lines = check(w=json.dumps(wrap(greedy), indent="\t"))
    assert status == 1
    assert "memory 2Gi requested" in lines[0]


def test_a_gang_declared_on_one_template_binds_the_others_of_its_application(check):
    driver = pod("driver", app="etl", memory="1Gi", **WORKERS)
    workers = job("workers", 2, app="etl", group="workers", memory="2Gi")
    status, lines = check(a=[driver], b=[workload("Service", {}), workers])
    assert (status, lines[0]) == (1, "a.yaml: ok")
    assert "Pod workers differs from task group workers" in lines[1]

    roles = [template(memory="1Gi", **WORKERS), template(group="workers", memory="2Gi")]
    assert check(w=[workload("JobSet", {"jobs": [{"template": role} for role in roles]})])[0] == 1


def test_jobs_of_one_application_may_share_a_gang(check):
    assert check(w=[job(name, 1, app="etl", min_member=2) for name in "ab"]) == (0, ["w.yaml: ok"])


def test_objects_on_one_line_are_separate_applications(check):
    items = [job(name, 2, min_member=2, memory=size) for name, size in (("a", "1Gi"), ("b", "2Gi"))]
    assert check(w=json.dumps({"kind": "List", "items": items})) == (0, ["w.yaml: ok"])


def test_another_schedulers_pod_is_not_tested_against_the_queues(check):
    assert check(q=queue_file(queue("only")), w=[pod("web", schedulerName="default-scheduler")])[0] == 0


LIMIT = {"groups": ["system:serviceaccounts:default"], "maxresources": {"cpu": 1}}


@pytest.mark.parametrize(
    ("queues", "error"),
    [
        (queue("default", max={"memory": "3Gi"}), None),
        (
            queue("default", max={"memory": "2Gi"}),
            "13: error: the gang needs memory 3Gi, but queue root.default allows memory 2Gi",
        ),
        (queue("default", max={"pods": 2}), "the gang needs pods 3"),
        (
            queue("default", limits=[LIMIT]),
            "needs cpu 1500m, but the limit of group system:serviceaccounts:default",
        ),
        (queue("other"), "7: error: No queue accepts this pod."),
    ],
)
def test_with_a_queue_file_a_gang_is_tested_against_its_quotas(check, queues, error):
    status, lines = check(job=JOB, q=queue_file(queues))
    assert status == bool(error)
    assert (error or "job.yaml: ok") in lines[0]


@pytest.mark.parametrize(
    ("asked", "ignored"), [("root.Team-A", False), ("team-a", False), ("root.teama", True)]
)
def test_a_queue_that_is_asked_for_in_vain_gets_a_warning(check, asked, ignored):
    asking = JOB.replace("labels:", f"labels: {{queue: {asked}}}") + "  backoffLimit: 2147483647\n"
    status, lines = check(REPO / "queues.yaml", job=asking)
    assert status == 0
    assert ("but the rules give them root.default" if ignored else "job.yaml: ok") in lines[1]


def test_a_queue_that_adjusts_takes_a_mismatch_at_its_real_size(check):
    def adjusting(most):
        return queue_file(queue("default", max={"memory": most}), properties={"dibs.gang.mismatch": "adjust"})

    assert check(job=LARGER, q=adjusting("6Gi"))[0] == 0
    assert "the gang needs memory 6Gi" in check(job=LARGER, q=adjusting("5Gi"))[1][0]


def test_a_namespace_in_the_files_sets_its_quota(check):
    def namespace(quota):
        return {
            "kind": "Namespace",
            "metadata": {"name": "ml", "annotations": {YK + "namespace.quota": quota}},
        }

    big = pod("big", namespace="ml", cpu=2)
    _, lines = check(REPO / "queues.yaml", w=[big, namespace('{"cpu": "1"}')])
    assert "the pod needs cpu 2, but queue root.ml allows cpu 1" in lines[1]
    assert "namespace.quota is ignored: it must be JSON" in check(w=[namespace("cpu=1")])[1][0]


def test_two_queue_files_leave_quotas_untested_and_say_so(check):
    status, lines = check(a=SAMPLE, b=SAMPLE, job=JOB)
    assert status == 0
    assert "not tested against quotas" in lines[1]


def test_text_from_a_file_cannot_steer_the_terminal(check):
    _, lines = check(job=LARGER.replace("name: train", r'name: "\e[2J[bold]x\nok\u202e"'))
    assert r"Pod \x1b[2J[bold]x\nok\u202e differs" in lines[0]


def test_the_examples_pass_but_for_the_one_about_a_mismatch(check):
    manifests = [path for path in (REPO / "examples").glob("*.yaml") if "apiVersion:" in path.read_text()]
    assert "mismatch" in [path.stem for path in manifests]
    for path in manifests:
        status, lines = check(path, REPO / "queues.yaml")
        assert (status, "can be preempted" in str(lines)) == (path.stem == "mismatch", False), path
    status, lines = check(*(REPO / "examples" / "preemption").glob("*.yaml"))
    assert (status, [line[-4:] for line in lines]) == (0, [": ok"] * 3)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[step], (*path, step))


@pytest.mark.parametrize("junk", [None, 7, True, "x", ["x"], {"x": [1]}], ids=repr)
def test_a_wrong_type_anywhere_in_a_manifest_gives_no_traceback(check, junk):
    original = [job("j", 2, memory="1Gi", affinity={"nodeAffinity": {}}, tolerations=[{}], **WORKERS)]
    damaged = []
    for *parents, last in list(places(original))[1:]:
        holder = copy = json.loads(json.dumps(original))
        for step in parents:
            holder = holder[step]
        holder[last] = junk
        damaged += copy
    status, lines = check(q=queue_file(queue("default")), w=damaged)
    assert status == 1
    assert all(re.match(r"w\.yaml:\d+: (error|warning): ", line) for line in lines[1:-1])
