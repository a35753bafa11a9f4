"""What `dibs check` says that a workload will be, and what follows from that."""

import json

import pytest
import yaml

from tests.check.test_check import places, workload
from tests.integration.manifests import YK, job, pod, queue, queue_file, template

GROUP = {"scheduling.x-k8s.io/pod-group": "g"}
GPU = "nvidia.com/gpu"
PLAIN = queue_file(queue("default"))
INFER = queue_file(queue("default", max={"cpu": 4}), properties={"dibs.gang.infer": "enabled"})
REQUEUE = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


def pod_group(members, version="scheduling.x-k8s.io/v1alpha1", **spec):
    fields = {"metadata": {"name": "g"}, "spec": {"minMember": members, **spec}}
    return {"apiVersion": version, "kind": "PodGroup", **fields}


def role(name, count, pods, **fields):
    return {"name": name, "template": {"spec": {"parallelism": count, "template": pods}}, **fields}


def operators(pods):
    """Each runs three of these at once."""
    roles = {"Master": {"template": pods}, "Worker": {"replicas": 2, "template": pods}}
    ray = {
        "headGroupSpec": {"template": pods},
        "workerGroupSpecs": [{"groupName": "gpu", "replicas": 2, "template": pods}],
    }
    return [
        workload("JobSet", {"replicatedJobs": [role("a", 1, pods), role("b", 2, pods)]}),
        workload(
            "LeaderWorkerSet", {"replicas": 9, "leaderWorkerTemplate": {"size": 3, "workerTemplate": pods}}
        ),
        workload("PyTorchJob", {"pytorchReplicaSpecs": roles}),
        workload("TFJob", {"tfReplicaSpecs": roles}),
        workload("MPIJob", {"mpiReplicaSpecs": roles}),
        workload("RayCluster", ray),
        workload("RayJob", {"rayClusterSpec": ray, "submissionMode": "SidecarMode"}),
    ]


def with_spec(item, **spec):
    return item | {"spec": item["spec"] | spec}


@pytest.mark.parametrize("index", range(7))
def test_an_operators_kind_is_a_gang_where_the_queue_infers_one(check, index):
    small, large = (operators(template(cpu=cpu))[index] for cpu in (1, 2))

    assert check(q=INFER, w=[small]) == (0, ["q.yaml: ok", "w.yaml: ok"])
    (note,) = check.notes
    assert "; queue root.default; a gang of 3 (1 " in note and note.endswith("by dibs.gang.infer")
    assert "the gang needs cpu 6, but queue root.default allows cpu 4" in check(q=INFER, w=[large])[1][1]

    assert check(q=PLAIN, w=[large])[0] == 0
    assert "no gang, but with the queue property dibs.gang.infer: enabled, a gang of 3" in check.notes[0]
    check(q=INFER, w=[operators(template(min_member=0))[index]])
    assert check.notes[0].endswith("; no gang")


@pytest.mark.parametrize("own", [None, template(cpu="500m")], ids=["KubeRay's", "its own"])
def test_a_ray_jobs_submitter_must_fit_beside_its_cluster(check, own):
    item = with_spec(operators(template(cpu=1))[6], submissionMode="K8sJobMode", submitterPodTemplate=own)
    assert check(q=INFER, w=[item]) == (0, ["q.yaml: ok", "w.yaml: ok"])
    assert "a gang of 4 (1 headgroup, 2 gpu and 1 submitter)" in check.notes[0]
    tight = queue_file(queue("default", max={"cpu": 3}), properties={"dibs.gang.infer": "enabled"})
    assert "the gang needs cpu 3500m, but" in check(q=tight, w=[item])[1][1]


LATER = {"dependsOn": [{"name": "init", "status": "Complete"}]}
STEP = {
    "container": {"image": "a"},
    "schedulerName": "dibs",
    "metadata": {"annotations": {"dibs/min-member": "2"}},
}
KUEUE = {
    "labels": {"kueue.x-k8s.io/pod-group-name": "k"},
    "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
}


@pytest.mark.parametrize(
    ("items", "notes"),
    [
        ([job("j", 3)], ["Job j: one application; queue root.default; no gang"]),
        ([job("j", 3, min_member="all")], ["a gang of 3, by dibs/min-member: all"]),
        (
            [job(name, 2, app="etl", min_member="all") for name in "ab"],
            ["Job a and Job b: application etl; queue root.default; a gang of 4,"],
        ),
        (
            [job("a", 1, labels=GROUP), job("b", 2, labels=GROUP), pod_group(3)],
            ["Job a and Job b: application g~podgroup; queue root.default; a gang of 3, by its pod group"],
        ),
        ([job("j", 2, labels=GROUP), pod_group(5)], ["a gang of 2,"]),
        (
            [operators(template(labels=GROUP))[2], pod_group(2)],
            ["PyTorchJob w: one application; queue root.default; a gang of 2,"],
        ),
        ([pod(name, **KUEUE) for name in "ab"], ["application k~podgroup; queue root.default; a gang of 2,"]),
        ([operators(template())[1]], ["LeaderWorkerSet w: one application for each group"]),
        (
            [
                workload(
                    "JobSet",
                    {"replicatedJobs": [role("init", 1, template()), role("run", 3, template(), **LATER)]},
                )
            ],
            ["a gang of 1 (1 init), then a gang of 3 (3 run)"],
        ),
        (
            [workload("Workflow", {"templates": [STEP | {"name": name} for name in "ab"]})],
            [f"template {name} of Workflow w: one application for each step" for name in "ab"],
        ),
    ],
)
def test_each_workload_is_told_its_application_and_its_gang(check, items, notes):
    assert check(q=INFER, w=items) == (0, ["q.yaml: ok", "w.yaml: ok"])
    assert all(part in note for part, note in zip(notes, check.notes, strict=True)), check.notes


def test_a_pod_group_in_another_file_names_the_queue_and_a_total(check):
    member = job("j", 2, annotations={"scheduling.k8s.io/group-name": "g"}, schedulerName="volcano")
    group = pod_group(2, "scheduling.volcano.sh/v1beta1", queue="root.ml", minResources={"cpu": 3})

    status, lines = check(q=queue_file(queue("ml", max={"cpu": 2})), w=[member], g=[group])

    assert (status, lines[2]) == (1, "g.yaml: ok")
    assert "minResources needs cpu 3, but queue root.ml allows cpu 2" in lines[1]


@pytest.mark.parametrize(
    ("items", "status", "says"),
    [
        ([job("j", 2, labels=GROUP)], 0, "wait for PodGroup g, which is not in these files"),
        ([job("j", 2, labels=GROUP, namespace="other"), pod_group(2)], 0, "not in these files"),
        ([pod_group(2, minResources={"memory": "1GB"})], 1, "in minResources, memory"),
        ([pod("p", min_member="all")], 1, "dibs cannot tell how many"),
        ([job("j", 60_000, min_member="all")], 1, "the limit for a gang is 50,000"),
        ([with_spec(job("j", 2), parallelism="many")], 1, "'parallelism'"),
        (
            [job(name, 2, app="a", queue=f"root.{name}") for name in ("default", "b")],
            0,
            "their application is in",
        ),
        (
            [
                workload(
                    "JobSet",
                    {"replicatedJobs": [role("a", 1, template()), role("b", 1, template(schedulerName="x"))]},
                )
            ],
            0,
            "1 pod in group 'b', but their template is not for dibs",
        ),
    ],
)
def test_a_gang_that_would_not_form_is_named(check, items, status, says):
    found, lines = check(q=INFER, w=items)
    assert (found, says in lines[1]) == (status, True), lines


def test_a_size_that_nobody_wrote_is_not_enforced(check):
    roles = [role("a", 1, template(cpu=4, min_member=2)), role("b", 2, template(cpu=1, min_member=2))]
    assert check(q=INFER, w=[workload("JobSet", {"replicatedJobs": roles})])[1] == [
        "q.yaml: ok",
        "w.yaml: ok",
    ]


def test_a_managed_namespaces_pods_need_no_scheduler_name(check):
    upstream = operators(template(cpu=2, schedulerName=None))[0]
    managed = {"kind": "Namespace", "metadata": {"name": "default", "labels": {"dibs/managed": "true"}}}

    assert check(q=INFER, w=[upstream])[0] == 0
    assert check.notes[0].startswith("JobSet w, if its namespace is labelled dibs/managed: one application")
    assert "the gang needs cpu 6" in check(q=INFER, w=[upstream, managed])[1][1]
    assert check.notes[0].startswith("JobSet w: ")
    managed["metadata"]["labels"]["dibs/managed"] = "True"
    assert 'only where dibs/managed is "true"' in check(w=[managed])[1][0]


def guaranteed(own=None, other=None, **root):
    other = queue("other", guaranteed={"cpu": 1}, properties=other or {})
    return queue_file(queue("default", properties=own or {}), other, **root)


@pytest.mark.parametrize(
    ("queues", "item", "warns"),
    [
        (guaranteed(), job("j", 8, min_member=8), True),
        (guaranteed(), with_spec(job("j", 8, min_member=8), podFailurePolicy=REQUEUE), False),
        (guaranteed(), job("j", 6), False),
        (guaranteed(), workload("Deployment", {"replicas": 2, "template": template(min_member=2)}), False),
        (guaranteed(), operators(template(min_member="all"))[0], True),
        (guaranteed(own={"preemption.policy": "disabled"}), job("j", 8, min_member=8), False),
        (guaranteed(other={"preemption.policy": "fence"}), job("j", 8, min_member=8), False),
        (queue_file(queue("default", guaranteed={"cpu": 1})), job("j", 8, min_member=8), False),
    ],
)
def test_a_gang_that_a_preemption_would_fail_gets_a_warning(check, queues, item, warns):
    status, lines = check(q=queues, w=[item])
    assert (status, "podFailurePolicy" in lines[1]) == (0, warns), lines


@pytest.mark.parametrize(
    ("operator", "codes", "first", "warns"),
    [
        ("NotIn", [0], True, True),
        ("In", [1, 137], True, True),
        ("NotIn", [0], False, False),
        ("In", [42], True, False),
        ("NotIn", [137, 143], True, False),
    ],
)
def test_the_first_rule_that_matches_an_evicted_pod_decides(check, operator, codes, first, warns):
    failing = [{"action": "FailJob", "onExitCodes": {"operator": operator, "values": codes}}]
    rules = failing + REQUEUE["rules"] if first else REQUEUE["rules"] + failing
    item = with_spec(job("j", 8, min_member=8), podFailurePolicy={"rules": rules})
    assert ("the first rule" in check(q=guaranteed(), w=[item])[1][1]) == warns


@pytest.mark.parametrize(
    ("policy", "warns"), [({}, True), ({"maxRestarts": 0}, True), ({"maxRestarts": 3}, False)]
)
def test_a_job_set_outlasts_a_preemption_only_with_restarts(check, policy, warns):
    item = with_spec(operators(template(min_member="all"))[0], failurePolicy=policy)
    assert ("podFailurePolicy" in check(q=guaranteed(), w=[item])[1][1]) == warns


def test_the_advice_on_preemption_ends_the_warning(check):
    fragile = job("j", 8, min_member=8)
    advice = check(q=guaranteed(), w=[fragile])[1][1].partition("restartPolicy: Never and ")[2]
    assert (
        check(q=guaranteed(), w=[with_spec(fragile, **yaml.safe_load(advice.rstrip(".")))])[1][1]
        == "w.yaml: ok"
    )


@pytest.mark.parametrize(
    ("item", "warns"),
    [
        (job("j", 1, activeDeadlineSeconds=3601), True),
        (job("j", 1, activeDeadlineSeconds=3600), False),
        (with_spec(job("j", 1), activeDeadlineSeconds=7200), True),
        (with_spec(job("j", 1, activeDeadlineSeconds=60), activeDeadlineSeconds=7200), False),
        (pod("p", restartPolicy="Always", activeDeadlineSeconds=7200), False),
    ],
)
def test_a_deadline_that_the_queue_would_cut_gets_a_warning(check, item, warns):
    _, lines = check(q=queue_file(queue("default"), properties={"dibs.runtime.max": "1h"}), w=[item])
    assert lines[1].endswith("after 3600 s" if warns else "ok")


def pooled(most):
    document = yaml.safe_load(queue_file(queue("default", max=most)))
    pools = [{"name": name, "nodeselector": {"gpu": name}} for name in ("a100", "h100")]
    document["partitions"][0]["pools"] = pools
    return yaml.safe_dump(document)


def among(operator, *values):
    term = {"matchExpressions": [{"key": "gpu", "operator": operator, "values": list(values)}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.mark.parametrize(
    ("resource", "count", "where", "says"),
    [
        (GPU, 4, {}, "w.yaml: ok"),
        (GPU, 3, {"nodeSelector": {"gpu": "h100"}}, f"error: the gang needs {GPU}@h100 3, but"),
        (GPU, 5, among("In", "a100", "h100"), "error: the gang fits in none of the pools a100, h100"),
        (GPU, 5, {}, "It can run only on nodes that are in no pool"),
        (GPU, 3, among("NotIn", "a100"), "warning: the gang fits in none of the pools h100"),
        (GPU, 9, {"nodeSelector": {"gpu": "t4"}}, "w.yaml: ok"),
        ("cpu", 6, among("In", "a100", "h100"), "w.yaml: ok"),
        ("cpu", 7, among("In", "a100", "h100"), "error: the gang fits in none"),
    ],
)
def test_a_gang_is_tested_against_the_pools_that_are_open_to_it(check, resource, count, where, says):
    gang = job("j", count, min_member=count, resources={resource: 1}, **where)
    assert says in check(q=pooled({f"{resource}@a100": 4, f"{resource}@h100": 2}), w=[gang])[1][1]


DEVICES = "gpu.example.com.deviceclass.resource.k8s.io/devices"


def claim(kind, **asked):
    spec = {
        "devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com", **asked}}]}
    }
    spec = {"spec": spec} if kind == "ResourceClaimTemplate" else spec
    return {"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": "c"}, "spec": spec}


@pytest.mark.parametrize(
    ("item", "most", "says"),
    [
        (claim("ResourceClaimTemplate", count=2), {DEVICES: 6}, "w.yaml: ok"),
        (claim("ResourceClaimTemplate", count=2), {DEVICES: 5}, f"error: the gang needs {DEVICES} 6"),
        (claim("ResourceClaimTemplate", allocationMode="All"), {DEVICES: 2}, f"needs {DEVICES} 3"),
        (claim("ResourceClaimTemplate"), {f"{DEVICES}@h100": 2}, f"needs {DEVICES}@h100 3"),
        (claim("ResourceClaim", count=2), {DEVICES: 2}, "w.yaml: ok"),
        (claim("ResourceClaim", count=2), {DEVICES: 1}, f"error: the gang needs {DEVICES} 2"),
        (
            claim("ResourceClaim", allocationMode="Some"),
            {},
            "error: pods with this claim wait: it uses allocationMode",
        ),
        (claim("ResourceClaim") | {"apiVersion": "resource.k8s.io/v1beta1"}, {}, "devices are not counted"),
    ],
)
def test_claims_in_the_files_count_for_each_pod_or_once_if_shared(check, item, most, says):
    uses = [{"name": "gpu", f"r{item['kind'][1:]}Name": "c"}]
    gang = job("j", 3, min_member=3, resourceClaims=uses, nodeSelector={"gpu": "h100"})
    assert says in check(q=pooled(most), w=[gang, item])[1][1]


@pytest.mark.parametrize(
    ("asked", "most", "says"),
    [
        ({}, 2, "error: the gang needs nvidia.com/gpu 3"),
        ({"capacity": {"requests": {"memory": "1Gi"}}}, "0.5", "w.yaml: ok"),
        ({"capacity": {"requests": {"memory": "1Gi"}}}, 0, "allows nvidia.com/gpu 0"),
    ],
)
def test_claims_count_under_the_extended_resource_of_a_class_in_the_files(check, asked, most, says):
    served = claim("DeviceClass") | {"metadata": {"name": "gpu.example.com"}}
    served["spec"] = {"extendedResourceName": "nvidia.com/gpu"}
    gang = job("j", 3, min_member=3, resourceClaims=[{"name": "gpu", "resourceClaimTemplateName": "c"}])
    files = [gang, claim("ResourceClaimTemplate", **asked), served]
    assert says in check(q=pooled({"nvidia.com/gpu": most}), w=files)[1][1]


def test_slices_of_a_gpu_count_as_gpus(check):
    gang = job("j", 3, min_member=3, resources={"nvidia.com/mig-3g.40gb": 1})
    assert "needs nvidia.com/gpu 1.286" in check(q=pooled({"nvidia.com/gpu": 1}), w=[gang])[1][1]


@pytest.mark.parametrize("junk", [None, -7, "x", ["x"], {"x": [1]}], ids=repr)
def test_a_wrong_type_anywhere_in_an_owner_or_a_pod_group_gives_no_traceback(check, junk):
    pods = {"metadata": {"labels": GROUP | {YK + "queue": "default"}}, "spec": {"containers": [{}]}}
    damaged = []
    for item in [
        pod_group(2, minResources={"cpu": 1}),
        claim("ResourceClaim", count=1),
        claim("ResourceClaimTemplate", selectors=[{"cel": {"expression": "true"}}]),
        *operators(pods),
        with_spec(job("j", 1), podFailurePolicy=REQUEUE),
    ]:
        for *parents, last in list(places(item))[1:]:
            holder = copy = json.loads(json.dumps(item))
            for step in parents:
                holder = holder[step]
            holder[last] = junk
            damaged.append(copy)
    status, lines = check(q=INFER, w=json.dumps({"kind": "List", "items": damaged}))
    assert status == 1
    assert all(line.startswith("w.yaml:1: ") for line in lines[1:-1])
