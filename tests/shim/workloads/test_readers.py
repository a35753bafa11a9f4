"""What each kind of workload says: its applications, its roles, its queue and its deadline."""

import pytest

from dibs_core.records import Source
from dibs_shim.workloads.manifests import read_manifest, workload_of
from dibs_shim.workloads.membership import Ties
from tests.integration.manifests import YK, container, job, pod
from tests.integration.workloads import kinds, owners, stand_ins
from tests.integration.workloads.owners import jobset, replicated, replicated_job
from tests.shim.workloads.scene import START, Scene, at, pod_of

LWS = "leaderworkerset.sigs.k8s.io/"
KUEUE = "kueue.x-k8s.io/"
GIB = 2**30


@pytest.fixture
def scene():
    return Scene(places=0)


def with_spec(manifest, **fields):
    return manifest | {"spec": manifest["spec"] | fields}


def under(parent, manifest):
    reference = {key: parent[key] for key in ("apiVersion", "kind")} | {"controller": True}
    reference |= {key: parent["metadata"][key] for key in ("name", "uid")}
    manifest["metadata"]["ownerReferences"] = [reference]
    return manifest


def reading(manifest):
    return read_manifest(manifest, "ml").known.reading


def ray(workers=4, group=None, **fields):
    cluster = owners.ray_cluster("r", workers, **fields)
    cluster["spec"]["workerGroupSpecs"][0] |= group or {}
    return cluster


def ray_job(**spec):
    return kinds.RAY_JOB("r", {"rayClusterSpec": ray()["spec"], **spec})


@pytest.mark.parametrize(
    ("manifest", "counts"),
    [
        (job("j", 3), {"members": 3}),
        (with_spec(job("j", 3), completions=2), {"members": 2}),
        (with_spec(job("j", 3), completions=None), {"members": 3}),
        (replicated("StatefulSet", "s", 3), {"members": 3}),
        (jobset("s", replicated_job("a", 1), replicated_job("b", 3, jobs=2)), {"a": 1, "b": 6}),
        (jobset("s", replicated_job("a", 1), replicated_job("a", 2)), {"a": 2}),
        (owners.leader_worker_set("l", replicas=5, size=3), {"leader": 1, "worker": 2}),
        (owners.pytorch_job("p", 3), {"master": 1, "worker": 3}),
        (with_spec(owners.pytorch_job("p", 3), elasticPolicy={"minReplicas": 2}), {"master": 1, "worker": 2}),
        (owners.tf_job("t", 2, 3), {"ps": 2, "worker": 3}),
        (owners.mpi_job("m", 3), {"launcher": 1, "worker": 3}),
        (ray(hosts=2, least=1), {"headgroup": 1, "workers": 8}),
        (ray(hosts=2, least=1, autoscaling=True), {"headgroup": 1, "workers": 2}),
        (ray(least=6), {"headgroup": 1, "workers": 6}),
        (ray(least=1, group={"maxReplicas": 3}), {"headgroup": 1, "workers": 3}),
        (ray(group={"suspend": True}), {"headgroup": 1, "workers": 0}),
        (ray_job(submissionMode="HTTPMode"), {"headgroup": 1, "workers": 4}),
        (ray_job(submitterPodTemplate=owners.template()), {"headgroup": 1, "workers": 4, "submitter": 1}),
        (job("j", 3) | {"kind": "CronJob", "spec": {"jobTemplate": job("j", 3)}}, {"members": 3}),
        (with_spec(job("j", 3), parallelism=-1), {"members": 0}),
    ],
)
def test_an_owner_says_how_many_pods_of_each_role_it_runs_and_where_their_templates_are(manifest, counts):
    declared = read_manifest(manifest, "ml")
    roles = workload_of(Source.ALL, [Ties(declared.ref)], declared).roles
    assert {role.name: role.count for role in roles} == counts
    assert declared.templates.keys() == counts.keys()
    for path in declared.templates.values():
        spot = manifest
        for step in path:
            spot = spot[step]
        assert spot["spec"]["containers"]


@pytest.mark.parametrize(
    ("spec", "status", "count"),
    [
        ({"completions": 10}, {"succeeded": 7}, 3),
        ({"completions": 10}, {"succeeded": 7, "uncountedTerminatedPods": {"succeeded": ["u"]}}, 2),
        ({"completions": 10}, {"succeeded": 4, "failedIndexes": "0,2-5"}, 1),
        ({"completions": None}, {"succeeded": 1}, 3),
    ],
)
def test_a_job_runs_no_more_than_it_has_left(scene, spec, status, count):
    owner = scene.stored(with_spec(job("j", 4, min_member="all"), **spec) | {"status": status})
    scene.put(owner, member := pod_of(owner, "p"))
    assert (scene.roles(member), scene.workload(member).remaining) == ({"members": count}, True)


def test_what_has_ended_before_a_role_has_ended_before_those_that_follow_it():
    manifest = jobset(
        "s",
        replicated_job("data", 1),
        replicated_job("model", 1, after={"data": "Complete"}),
        replicated_job("node", 2, after={"model": "Complete", "nothing": "Complete"}),
        replicated_job("launcher", 1, after={"node": "Ready"}),
    )
    both = ("data", "model")
    assert [role.after for role in reading(manifest).roles] == [(), ("data",), both, both]


def test_under_exclusive_placement_each_job_of_a_set_is_a_role(scene):
    exclusive = {"alpha.jobset.sigs.k8s.io/exclusive-topology": "rack"}
    roles = replicated_job("a", 3, jobs=2), replicated_job("b", 1, after={"a": "Complete"})
    owner = scene.stored(jobset("s", *roles, annotations=exclusive))
    scene.put(owner, member := pod_of(scene.stored(stand_ins.jobs_of(owner)[1]), "p", annotations=exclusive))
    assert (scene.read(member).role, scene.roles(member)) == ("a-1", {"a-0": 3, "a-1": 3, "b-0": 1})
    assert scene.workload(member).roles[-1].after == ("a-0", "a-1")


@pytest.mark.parametrize(("own", "topology"), [({}, "rack"), ({"dibs/topology": "host"}, "host")])
def test_under_exclusive_placement_a_group_stays_in_one_domain(scene, own, topology):
    labels, annotations = {LWS + "name": "l", LWS + "group-index": 0}, {LWS + "exclusive-topology": "rack"}
    assert scene.pod(labels=labels, annotations=annotations | own).gang.topology == topology


def test_a_role_has_the_size_that_the_server_will_give_its_pods():
    limited = container() | {"resources": {"limits": {"nvidia.com/gpu": 2, "memory": "3Gi"}}}
    manifest = owners.leader_worker_set("l", 1, 2, leader={"containers": [limited]})
    leader, worker = (role.template.shape.size for role in reading(manifest).roles)
    assert (leader, worker) == (
        {"nvidia.com/gpu": 2, "memory": 3 * GIB, "pods": 1},
        {"memory": GIB, "pods": 1},
    )


@pytest.mark.parametrize("fields", [{"memory": "lots"}, {"tolerations": "none"}])
def test_a_role_whose_template_cannot_be_read_still_counts(fields):
    assert [(role.count, role.template) for role in reading(owners.mpi_job("m", 3, **fields)).roles] == [
        (1, None),
        (3, None),
    ]


def identities(scene, *pods):
    return [(record.application, record.role) for record in map(scene.read, pods)]


def test_an_mpi_jobs_launcher_is_with_its_workers(scene):
    mpi = scene.stored(owners.mpi_job("pi", 1))
    launcher = pod_of(scene.stored(stand_ins.mpi_launcher(mpi)), "launcher")
    assert identities(scene, launcher, *stand_ins.mpi_workers(mpi)) == [
        ("pi~mpijob", "launcher"),
        ("pi~mpijob", "worker"),
    ]


@pytest.mark.parametrize(
    ("manifest", "make"),
    [
        (owners.pytorch_job("w", 1), stand_ins.training_pods),
        (owners.tf_job("w", 1, 1), stand_ins.training_pods),
        (owners.mpi_job("w", 2) | {"apiVersion": "kubeflow.org/v1"}, stand_ins.mpi_workers),
        (owners.ray_cluster("w", 1), stand_ins.ray_pods),
    ],
)
def test_an_operators_own_pods_keep_the_id_of_their_controller_and_have_its_roles(scene, manifest, make):
    scene.put(owner := scene.stored(manifest, uid="1234-abcdef"))
    pods = make(owner)
    for application, role in identities(scene, *pods):
        assert (application, role in scene.roles(pods[0])) == ("w~abcdef", True)


def test_a_leader_worker_set_has_an_application_for_each_group_of_the_size_that_its_pods_say(scene):
    def member(group, index, size):
        labels = {LWS + "name": "serve", LWS + "group-index": group, LWS + "worker-index": index}
        return pod("p", labels=labels, annotations={LWS + "size": size})

    scene.put(owners.leader_worker_set("serve", 2, size=4))
    pods = [member(0, 0, 2), member(0, 1, 2), member(1, 0, 4)]
    assert identities(scene, *pods) == [
        ("serve-0~leaderworkerset", "leader"),
        ("serve-0~leaderworkerset", "worker"),
        ("serve-1~leaderworkerset", "leader"),
    ]
    assert [scene.roles(each)["worker"] for each in pods] == [1, 1, 3]
    assert all(role.template for role in scene.workload(pods[0]).roles)


@pytest.mark.parametrize(
    ("members", "application"),
    [("2", "web~deployment"), ("all", "web~deployment"), ("0", "web-5d9~abcdef"), (None, "web-5d9~abcdef")],
)
def test_only_a_deployment_with_a_gang_spans_its_replica_sets(scene, members, application):
    replicas = scene.stored(replicated("ReplicaSet", "web-5d9", 2, min_member=members), uid="abcdef")
    assert scene.read(pod_of(replicas, "p", {"pod-template-hash": "5d9"})).application == application


def test_a_flink_cluster_is_one_application(scene):
    labels = stand_ins.FLINK | {"app": "wordcount", "pod-template-hash": "5d9"}
    manager = scene.stored(replicated("Deployment", "wordcount", 1))
    replicas = scene.stored(replicated("ReplicaSet", "wordcount-5d9", 1, labels=labels, min_member=3))
    pods = pod_of(replicas, "manager"), stand_ins.task_manager(manager, 1)
    assert identities(scene, *pods) == [("wordcount~flink", None)] * 2


@pytest.mark.parametrize(
    ("node", "step"),
    [
        ("", "flow"),
        ("(1)", "flow"),
        ("[0].train", "flow[0].train"),
        ("[0].train(1:lr:0.1,data:s3://a.b/c)", "flow[0].train"),
        (".train(1:b)(2)", "flow.train"),
        ("[0].each(3:v1.2)[1].train(0:a)", "flow[0].each(3)[1].train"),
    ],
)
def test_an_argo_step_is_one_application_with_its_items_and_retries(scene, node, step):
    flow = scene.stored(kinds.WORKFLOW("flow", {}), uid="abcdef")
    assert scene.read(stand_ins.argo_pod(flow, "p", node)).application == f"{step}~abcdef"


def test_another_projects_job_is_not_taken_for_a_job(scene):
    owner = scene.stored(job("j", 2, min_member="all") | {"apiVersion": "batch.example.com/v1"})
    scene.put(member := pod_of(owner, "p"))
    assert "no owner of a kind" in scene.why(member)


IN_GROUP = {"scheduling.x-k8s.io/pod-group": "g"}


@pytest.mark.parametrize(
    ("fields", "source", "count"),
    [
        (
            {"groups": [{"name": "w", "minMember": 2, "minResource": {}}], "labels": IN_GROUP},
            "TASK_GROUPS",
            2,
        ),
        ({"min_member": "3", "labels": IN_GROUP}, "MIN_MEMBER", 3),
        ({"min_member": "0", "labels": IN_GROUP}, "MIN_MEMBER", 0),
        ({"min_member": " All\n", "labels": IN_GROUP}, "ALL", 0),
        ({"labels": IN_GROUP}, "POD_GROUP", 0),
        ({"labels": {KUEUE + "pod-group-name": "g"}}, "POD_GROUP", 0),
        ({"annotations": {"scheduling.k8s.io/group-name": "g"}}, "POD_GROUP", 0),
        ({}, "INFERRED", 0),
    ],
)
def test_a_gang_comes_from_the_first_source_that_a_pod_has(scene, fields, source, count):
    master, _ = stand_ins.training_pods(scene.stored(owners.pytorch_job("p", 1, **fields)))
    gang = scene.read(master).gang
    assert (gang.source.name, gang.groups[0].count) == (source, count)


def test_an_id_comes_before_an_operator_and_that_before_a_pod_group_and_that_before_a_job(scene):
    def master(**fields):
        return stand_ins.training_pods(scene.stored(owners.pytorch_job("p", 1, **fields), uid="abcdef"))[0]

    in_job = pod_of(scene.stored(job("j", 1, labels=IN_GROUP)), "p")
    pods = master(labels=IN_GROUP, app="mine"), master(labels=IN_GROUP), in_job
    assert [scene.read(each).application for each in pods] == ["mine", "p~abcdef", "g~podgroup"]


@pytest.mark.parametrize(
    ("fields", "queue"),
    [
        ({"annotations": {"scheduling.volcano.sh/queue-name": "a"}}, "a"),
        ({"labels": {"volcano.sh/queue-name": "default"}}, ""),
        ({"labels": {KUEUE + "queue-name": "default"}}, "default"),
        ({"labels": {"kai.scheduler/queue": "a"}}, "a"),
        ({"labels": {KUEUE + "queue-name": "a", "queue": "b"}}, "b"),
        ({"labels": {KUEUE + "queue-name": "a"}, "annotations": {YK + "queue": "b"}}, "b"),
    ],
)
def test_other_schedulers_queue_names_are_a_fallback(scene, fields, queue):
    assert scene.pod(**fields).queue == queue


@pytest.mark.parametrize(("of_group", "queue"), [("gpu", "gpu"), ("default", "team")])
def test_a_pod_groups_queue_comes_before_its_owners(scene, of_group, queue):
    owner = job("j", 1, annotations={"scheduling.k8s.io/group-name": "g"})
    scene.stored(owner, labels={KUEUE + "queue-name": "team"})
    scene.put(owner, kinds.VOLCANO_GROUP("g", {"queue": of_group}), member := pod_of(owner, "p"))
    assert scene.workload(member).queue == queue


def test_min_resources_leave_out_what_volcano_lists_for_quotas():
    listed = {"cpu": 2, "pods": "3", "count/pods": "3", "requests.cpu": "2", "limits.memory": "1Gi"}
    assert reading(kinds.VOLCANO_GROUP("g", {"minResources": listed})).min_resources == {"cpu": 2000}


def started(manifest, seconds):
    return manifest | {"status": {"startTime": at(seconds)}}


def deadline_of(scene, pod):
    workload = scene.workload(pod)
    return workload and [time - START for time in workload.deadlines.values()]


def test_a_jobs_deadline_runs_from_its_start(scene):
    owner = scene.stored(with_spec(job("j", 1), activeDeadlineSeconds=100))
    scene.put(owner, member := pod_of(owner, "p"))
    assert scene.workload(member) is None
    scene.put(started(owner, 7))
    assert scene.workload(member).deadlines == {owner["metadata"]["uid"]: START + 107}


@pytest.mark.parametrize(
    ("manifest", "make", "deadlines"),
    [
        (owners.tf_job("t", 1, 1), stand_ins.training_pods, [107]),
        (owners.mpi_job("m", 1), stand_ins.mpi_workers, []),
    ],
)
def test_a_kubeflow_deadline_bounds_the_pods_that_it_ends(scene, manifest, make, deadlines):
    owner = scene.stored(started(with_spec(manifest, runPolicy={"activeDeadlineSeconds": 100}), 7))
    scene.put(owner, member := make(owner)[0])
    assert deadline_of(scene, member) == deadlines


@pytest.mark.parametrize(("shutdown", "deadlines"), [(True, [117]), (False, [])])
def test_a_ray_jobs_deadline_bounds_a_cluster_that_is_shut_down(scene, shutdown, deadlines):
    spec = {"activeDeadlineSeconds": 100, "shutdownAfterJobFinishes": shutdown, "ttlSecondsAfterFinished": 10}
    parent = scene.stored(started(kinds.RAY_JOB("r", spec), 7))
    cluster = scene.stored(under(parent, ray()))
    scene.put(head := stand_ins.ray_pods(cluster)[0], cluster, parent)
    assert deadline_of(scene, head) == deadlines


def test_the_earlier_of_a_train_jobs_and_a_jobs_deadline_counts(scene):
    train_job = kinds.Kind("trainer.kubeflow.org/v1alpha1", "TrainJob")("t", {"activeDeadlineSeconds": 100})
    resumed = {"type": "Suspended", "status": "False", "lastTransitionTime": at(20)}
    parent = scene.stored(train_job | {"status": {"conditions": [resumed]}})
    owner = scene.stored(under(parent, jobset("t", replicated_job("a", 1), replicated_job("b", 1))))
    quick, slow = map(scene.stored, stand_ins.jobs_of(owner))
    scene.put(parent, owner, started(with_spec(quick, activeDeadlineSeconds=30), 20), slow)
    scene.put(member := pod_of(quick, "a"), pod_of(slow, "b"))
    assert deadline_of(scene, member) == [50, 120]
