"""`dibs check` on the kinds that make pods."""

import json
from pathlib import Path

import pytest

from tests.check.test_check import places, workload
from tests.integration.manifests import YK, group, queue, queue_file, template

GROUPS = json.dumps([group("workers", 2, memory="1Gi")])
DIBS = {"schedulerName": "dibs"}
STEP = {"name": "step", "container": {"image": "busybox"}}
FLINK = {"spec": {**DIBS, "containers": [{"name": "flink-main-container"}]}}


def kinds(annotations):
    """Each puts the annotations on pods whose size is not in the file."""
    marks = {"annotations": annotations}
    conf = {f"spark.kubernetes.driver.annotation.{key}": text for key, text in annotations.items()}
    return [
        workload("SparkApplication", {"driver": {**marks, **DIBS}}),
        workload("SparkApplication", {"executor": {"template": {"metadata": marks, **FLINK}}}),
        workload("SparkApplication", {"sparkConf": {**conf, "spark.kubernetes.scheduler.name": "dibs"}}),
        workload("SparkApplication", {"driverSpec": {"podTemplateSpec": {"metadata": marks, "spec": DIBS}}}),
        workload("ScheduledSparkApplication", {"template": {"batchScheduler": "yunikorn", "driver": marks}}),
        workload(
            "FlinkDeployment", {"podTemplate": FLINK, "jobManager": {"podTemplate": {"metadata": marks}}}
        ),
        workload("Workflow", {**DIBS, "podMetadata": marks, "templates": [STEP]}),
        workload("CronWorkflow", {"workflowSpec": {"templates": [{**STEP, **DIBS, "metadata": marks}]}}),
        workload("Workflow", {"podMetadata": marks, "workflowTemplateRef": {"name": "t"}}),
        workload("TrainJob", {"podTemplateOverrides": [{"metadata": marks}]}),
        workload("Unheard", {"workers": [{"podAnnotations": annotations}]}),
    ]


def gang(text=GROUPS):
    return {YK + "task-groups": text, YK + "task-group-name": "workers"}


@pytest.mark.parametrize("index", range(len(kinds({}))))
def test_annotations_are_checked_wherever_a_kind_puts_them(check, index):
    assert check(w=[kinds(gang())[index]]) == (0, ["w.yaml: ok"])
    status, (error, _) = check(w=[kinds(gang(GROUPS[:-1]))[index]])
    assert (status, "not valid JSON" in error) == (1, True)
    line = int(error.split(":")[1])
    assert "task-groups" in Path("w.yaml").read_text().splitlines()[line - 1]
    assert "did you mean 'dibs/min-member'?" in check(w=[kinds({"dibs/minmember": "2"})[index]])[1][0]


def with_metadata(item, **metadata):
    return {**item, "metadata": metadata}


UNNAMED = template(schedulerName=None, min_member=2, memory="1Gi")
SMALL = {YK + "queue": "root.small"}
SHORTHAND = {"annotations": {"dibs/min-member": "2"}}


@pytest.mark.parametrize(
    "item",
    [
        workload(
            "SparkApplication",
            {"batchScheduler": "yunikorn", "batchSchedulerOptions": {"queue": "small"}, "driver": SHORTHAND},
        ),
        workload(
            "FlinkDeployment",
            {
                "podTemplate": {"metadata": SHORTHAND, **FLINK},
                "flinkConfiguration": {"kubernetes.jobmanager.labels": "team:x, queue:root.small"},
            },
        ),
        with_metadata(
            workload("RayCluster", {"workerGroupSpecs": [{"replicas": 2, "template": UNNAMED}]}), labels=SMALL
        ),
        with_metadata(
            workload("DaskCluster", {"worker": {"spec": template()["spec"]}}), labels=SMALL, **SHORTHAND
        ),
        workload(
            "Job",
            {
                **DIBS,
                "tasks": [
                    {"replicas": 2, "template": template(schedulerName=None, min_member=2, queue="small")}
                ],
            },
        )
        | {"apiVersion": "batch.volcano.sh/v1alpha1"},
    ],
    ids=lambda item: item["kind"],
)
def test_what_an_operator_hands_down_reaches_the_queue(check, item):
    _, (error, _, summary) = check(w=[item], q=queue_file(queue("small", max={"pods": 1})))
    assert "the gang needs pods 2, but queue root.small allows pods 1" in error
    assert summary == "1 error, 0 warnings"


def test_a_workflows_parameter_is_not_taken_for_a_value(check):
    for item in kinds({"dibs/min-member": "{{workflow.parameters.size}}"})[6:9]:
        status, lines = check(w=[item])
        assert (status, "nothing to check" in lines[0]) == (0, True)


FOUR = template(min_member=4)


def jobset(*replicas):
    job = {"spec": {"parallelism": 1, "template": FOUR}}
    jobs = [{"name": f"role-{index}", "replicas": n, "template": job} for index, n in enumerate(replicas)]
    return workload("JobSet", {"replicatedJobs": jobs})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (
            lambda n: workload("Job", {"parallelism": 4, "completions": n, "template": FOUR}),
            "only 3 would",
        ),
        (
            lambda n: workload(
                "CronJob", {"jobTemplate": {"spec": {"parallelism": 9, "completions": n, "template": FOUR}}}
            ),
            "only 3 would",
        ),
        (lambda n: workload("Deployment", {"replicas": n, "template": FOUR}), "only 3 would"),
        (lambda n: jobset(1, n - 1), "only 3 would"),
        (
            lambda n: workload("TFJob", {"tfReplicaSpecs": {"Worker": {"replicas": n, "template": FOUR}}}),
            "only 3 would",
        ),
        (lambda n: {"kind": "Pod", **template(min_member=3 if n < 4 else 1)}, "a single Pod"),
    ],
)
def test_an_owner_that_runs_fewer_pods_than_its_gang_gets_a_warning(check, make, cause):
    assert check(w=[make(4)]) == (0, ["w.yaml: ok"])
    status, (warning, _) = check(w=[make(3)])
    assert (status, "would exist at once" in warning, cause in warning) == (0, True, True)


@pytest.mark.parametrize(
    "marks", [{"labels": SMALL}, {"labels": {"queue": "a"}}, {"annotations": SMALL}, {"app": "etl"}], ids=str
)
def test_a_setting_on_a_pod_for_the_default_scheduler_gets_a_warning(check, marks):
    status, lines = check(w=[workload("Deployment", {"template": template(schedulerName=None, **marks)})])
    assert (status, lines[0].endswith("; add schedulerName: dibs")) == (0, True)


def test_a_setting_around_the_template_gets_a_warning_unless_the_pods_have_it(check):
    def cron(**own):
        outer = {"metadata": {"labels": {"queue": "a"}}, "spec": {"template": template(**own)}}
        return workload("CronJob", {"jobTemplate": outer})

    assert "queue has no effect here; move it to the labels" in check(w=[cron()])[1][0]
    assert check(w=[cron(queue="a")]) == (0, ["w.yaml: ok"])


@pytest.mark.parametrize("junk", [None, 7, ["x"], {"x": [1]}], ids=repr)
def test_a_wrong_type_anywhere_in_an_operators_kind_gives_no_traceback(check, junk):
    damaged = []
    for item in [*kinds({"dibs/min-member": "2"}), jobset(1)]:
        for *parents, last in list(places(item))[1:]:
            holder = copy = json.loads(json.dumps(item))
            for step in parents:
                holder = holder[step]
            holder[last] = junk
            damaged.append(copy)
    status, lines = check(w=json.dumps({"kind": "List", "items": damaged}))
    assert status == 1
    assert all(line.startswith("w.yaml:1: ") for line in lines[:-1])
