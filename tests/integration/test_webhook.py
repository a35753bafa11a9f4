"""The webhook and its admission policy, as the chart installs them."""

import base64
import copy
import json

import pytest
import yaml

from dibs.sandbox.api import MERGE
from tests.integration.chart import CHART, NAMESPACE, helm
from tests.integration.manifests import job, pod, queue, queue_file, template
from tests.integration.tenants import Person, deployment, move_in, owned, refusal, user_of, with_image
from tests.integration.webhook import DELEGATE, STAMP, stamp
from tests.integration.workloads import kinds

FORGED = {STAMP: stamp("boss")}


@pytest.fixture
def sue(webhook, cluster):
    return move_in(cluster, "cluster-admin")


def test_a_deployment_with_no_scheduler_name_runs_within_its_submitters_quota(webhook, cluster, sue):
    cluster.add_nodes(1, cpu=8)
    limits = [{"limit": "sue", "users": ["sue"], "maxresources": {"vcore": 2}}]
    assert "--trust-user-annotation" in webhook.run_arguments
    cluster.start_dibs(queue_file(queue("default", limits=limits)), args=["--trust-user-annotation"])

    sue.create(deployment(3, cpu=1))

    running = cluster.wait_pods("web", 2, "Running")
    (waiting,) = set(cluster.wait_pods("web", 3)) - set(running)
    cluster.wait_for(lambda: "sue" in cluster.message(waiting))
    assert len(cluster.items("ReplicaSet")) == 1


def test_a_stamped_gang_gets_its_placeholders(cluster, sue):
    cluster.add_nodes(1)
    cluster.start_dibs(args=["--trust-user-annotation"])

    sue.create(job("train", 1, cpu=1, min_member=2, app="train", schedulerName=None))

    cluster.wait_placeholders(1)
    assert user_of(cluster.pod(*cluster.wait_pods("train", 1, "Running"))) == "sue"


def test_dibs_gets_only_the_default_schedulers_pods_in_managed_namespaces(cluster, sue):
    def scheduler(item):
        return cluster.api.call(
            "POST",
            cluster.api.path("Pod", "", item["metadata"].get("namespace", cluster.namespace)) + "?dryRun=All",
            item,
        )["spec"]["schedulerName"]

    unnamed = pod("a", schedulerName=None)
    owners = [owned(unnamed, "Other", "example.com/v1"), owned(unnamed, "DaemonSet")]
    assert set(map(scheduler, [unnamed, *owners])) == {"dibs"}
    assert scheduler(pod("a", schedulerName="other")) == "other"
    cluster.patch("Namespace", NAMESPACE, {"metadata": {"labels": {"dibs/managed": "true"}}})
    elsewhere = [pod("a", schedulerName=None, namespace=name) for name in ("plain", NAMESPACE)]
    assert set(map(scheduler, elsewhere)) == {"default-scheduler"}
    cluster.patch("Namespace", NAMESPACE, {"metadata": {"labels": {"dibs/managed": None}}})


@pytest.mark.parametrize("state", ["up", "down"])
def test_pods_are_created_and_a_forged_user_is_refused(cluster, sue, down, state):
    web, own = sue.create(deployment()), sue.create(pod("own"))
    sue.create(job("later", 0) | {"spec": {"parallelism": 0, "template": template()}})
    if state == "down":
        down()

    created = sue.create(pod("new", schedulerName=None))
    expected = {"up": ("dibs", "sue"), "down": ("default-scheduler", None)}
    assert (created["spec"]["schedulerName"], user_of(created)) == expected[state]
    sue.patch(job("later", 0), {"spec": {"parallelism": 1}})
    assert user_of(cluster.pod(*cluster.wait_pods("later", 1))) == "sue"

    for item in (
        pod("a", annotations=FORGED),
        pod("a", annotations=FORGED, namespace="plain"),
        owned(pod("a", annotations=FORGED), "ReplicaSet"),
        job("a", 1, annotations=FORGED),
    ):
        assert "must name the sender, sue" in refusal(sue.create, item)
    assert "must name" in refusal(
        sue.patch, web, {"spec": {"template": {"metadata": {"annotations": FORGED}}}}
    )
    for change in (FORGED, {STAMP: None}):
        assert "cannot be changed" in refusal(sue.patch, own, {"metadata": {"annotations": change}})
    assert user_of(sue.patch(own, {"metadata": {"labels": {"any": "other"}}})) == "sue"

    more_groups = pod("a", annotations={STAMP: stamp("sue", "admins")})
    assert refusal(sue.tries, more_groups) if state == "down" else "admins" not in str(sue.tries(more_groups))


def test_the_submitter_is_whoever_last_chose_what_runs(cluster, sue, down):
    bob = Person(cluster, 'bjørn "b" <b@example.com>\\')
    web = sue.create(deployment())
    restart = {"spec": {"template": {"metadata": {"annotations": {"restartedAt": "now"}}}}}

    assert bob.replace(deployment())["spec"]["template"] == web["spec"]["template"]
    assert (
        user_of(bob.patch(web, {"spec": {"minReadySeconds": 1}})) == user_of(bob.patch(web, restart)) == "sue"
    )
    assert user_of(bob.patch(web, with_image("new"))) == 'bjørn "b" <b@example.com>\\'
    # As `kubectl rollout undo` does.
    assert user_of(bob.patch(web, {"spec": {"template": web["spec"]["template"]}})).startswith("bjørn")

    down()
    assert "must name the sender, sue" in refusal(sue.patch, web, with_image("sues"))
    assert not refusal(bob.patch, web, with_image("newer"))
    assert not refusal(sue.patch, web, {"spec": {"replicas": 1}})


def test_a_job_made_by_hand_from_anothers_cronjob_is_ones_own(cluster, sue):
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"suspend": True, "template": template()}}}
    cron = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "yearly"}, "spec": spec}
    assert user_of(sue.create(cron)["spec"]["jobTemplate"]) == "sue"

    cluster.kubectl("--as=bob", "--as-group=ml", "create", "job", "now", "--from=cronjob/yearly")

    assert user_of(cluster.get("Job", "now")) == "bob"
    cluster.delete("CronJob", "yearly")


def test_only_delegates_and_the_controllers_of_guarded_owners_may_name_another(cluster, sue):
    forged = pod("a", annotations=FORGED)
    assert user_of(Person(cluster, DELEGATE).tries(forged)) == "boss"
    assert "webhook.delegates" in refusal(Person(cluster, "system:serviceaccount:portal:other").tries, forged)

    def controller_creates(item):
        return cluster.api.call("POST", cluster.api.path("Pod", "", cluster.namespace) + "?dryRun=All", item)

    assert user_of(controller_creates(owned(forged, "Job", "batch/v1"))) == "boss"
    assert "must name" in refusal(controller_creates, owned(forged, "Job", "batch.volcano.sh/v1alpha1"))
    assert user_of(controller_creates(owned(pod("a"), "Workflow", "argoproj.io/v1alpha1"))) is None


def custom_owners(pods):
    """Their specs, by kind. Each call of `pods` gives one template."""
    jobs = [{"name": name, "template": {"spec": {"template": pods()}}} for name in "ab"]

    def roles():
        return {"First": {"template": pods()}, "Worker": {"template": pods()}}

    def ray():
        return {"headGroupSpec": {"template": pods()}, "workerGroupSpecs": [{"template": pods()}]}

    return {
        kinds.JOBSET: {"replicatedJobs": jobs},
        kinds.LEADER_WORKER_SET: {
            "leaderWorkerTemplate": {"leaderTemplate": pods(), "workerTemplate": pods()}
        },
        kinds.PYTORCH_JOB: {"pytorchReplicaSpecs": roles()},
        kinds.TF_JOB: {"tfReplicaSpecs": roles()},
        kinds.MPI_JOB: {"mpiReplicaSpecs": roles()},
        kinds.JAX_JOB: {"jaxReplicaSpecs": roles()},
        kinds.XGBOOST_JOB: {"xgbReplicaSpecs": roles()},
        kinds.PADDLE_JOB: {"paddleReplicaSpecs": roles()},
        kinds.RAY_CLUSTER: ray(),
        kinds.RAY_JOB: {"rayClusterSpec": ray(), "submitterPodTemplate": pods()},
        kinds.Kind("ray.io/v1", "RayService"): {"rayClusterConfig": ray()},
    }


@pytest.fixture(scope="module")
def crds(sandbox):
    kinds.install(sandbox, map(kinds.crd, custom_owners(dict)))
    yield
    kinds.uninstall(sandbox, custom_owners(dict))


def test_every_template_of_an_operators_kind_is_stamped_and_guarded(cluster, sue, down, crds):
    made = []
    specs = custom_owners(lambda: made.append({"spec": template()["spec"]}) or made[-1])
    items = [kind("a", spec) for kind, spec in specs.items()]
    cluster.wait_for(lambda: not any(refusal(sue.tries, item) for item in items))

    assert sum(json.dumps(sue.tries(item)["spec"]).count("sue") for item in items) == len(made) == 23

    down()
    for each in made:
        before = copy.deepcopy(items)
        each["metadata"] = {"annotations": FORGED}
        (changed,) = (item for item, was in zip(items, before, strict=True) if item != was)
        assert "must name the sender" in refusal(sue.tries, changed), changed
        del each["metadata"]


def test_an_owner_with_many_roles_can_be_edited_by_a_colleague(cluster, sue, crds):
    groups = [{"template": template(sleep=number)} for number in range(200)]
    large = kinds.RAY_CLUSTER("large", {"workerGroupSpecs": groups})
    cluster.wait_for(lambda: not refusal(sue.tries, large))
    sue.create(large)

    edited = Person(cluster, "bob").patch(
        large, {"spec": {"workerGroupSpecs": [{"template": template()}, *groups]}}
    )

    assert list(map(user_of, (group["template"] for group in edited["spec"]["workerGroupSpecs"]))) == [
        "bob",
        *["sue"] * 200,
    ]


def test_a_queue_file_that_dibs_would_refuse_is_refused(cluster, sue, down):
    def write(data):
        path = cluster.api.path("ConfigMap", "dibs", NAMESPACE) + "?dryRun=All"
        return refusal(cluster.api.call, "PATCH", path, {"data": data}, MERGE)

    good = queue_file(queue("ml"))
    bad = good.replace("submitacl", "submitACL")
    cluster.wait_for(lambda: "queues.yaml:5: unknown key 'submitACL'" in write({"queues.yaml": bad}))
    assert "no key queues.yaml" in write({"queues.yaml": None, "queues.yml": good})
    assert not write({"queues.yaml": good})
    other = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "dibs"},
        "data": {"queues.yaml": bad},
    }
    assert not refusal(sue.tries, other)

    down()
    assert not write({"queues.yaml": bad})


def test_the_certificate_outlasts_an_upgrade_and_a_new_one_needs_no_restart(webhook, cluster, sue, tmp_path):
    assert webhook.upgrade() == webhook.secret

    rendered = helm(tmp_path, "template", "dibs", CHART, "--set=webhook.enabled=true").stdout
    (new,) = (item["data"] for item in yaml.safe_load_all(rendered) if item["kind"] == "Secret")
    webhook.mount({"tls.crt": new["tls.crt"]})
    assert webhook.answers()
    assert "the last good one stays" in webhook.child.log

    webhook.mount(new)
    assert (webhook.tls_dir / "ca.crt").read_bytes() != base64.b64decode(webhook.secret["ca.crt"])
    assert webhook.answers()
    webhook.mount(webhook.secret)


@pytest.mark.parametrize(("body", "cause"), [("{", "truncated"), ('{"request": {}}', "field `uid`")])
def test_what_is_no_review_is_a_bad_request(webhook, body, cause):
    for path in ("/mutate", "/validate"):
        reply = webhook.call("POST", path, body)
        assert reply.status == 400 and cause in reply.data.decode()


def test_its_pod_passes_the_restricted_level(webhook, cluster):
    level = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": level}})

    created = cluster.create(pod("webhook") | {"spec": webhook.pod_spec})

    assert created["spec"]["schedulerName"] == "default-scheduler"
