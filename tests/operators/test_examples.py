"""Upstream's own examples, unedited, given a labelled namespace and the one queue property.

They ask for all sizes, so here a place is a large node that takes one pod.
"""

import json
import re

import pytest
import yaml

from tests.integration.manifests import YK
from tests.operators.modules import JOBSET, KUBERAY, LWS

LARGE = {"cpu": 500, "memory": "4Ti"}
EXTRAS = {"pods": 1, "nvidia.com/gpu": 8, "google.com/tpu": 8, "ephemeral-storage": "4Ti"}


def selectors(item):
    """All the node labels that anything in it selects."""
    children = item.values() if isinstance(item, dict) else item if isinstance(item, list) else ()
    found = dict(item.get("nodeSelector") or {}) if isinstance(item, dict) else {}
    for child in children:
        found |= selectors(child)
    return found


def submit(cluster, documents):
    cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {"dibs/managed": "true"}}})
    # Volcano's and KAI's queues are objects, whose CRDs go with those schedulers.
    text = yaml.safe_dump_all(item for item in documents if item["kind"] != "Queue")
    cluster.kubectl("apply", "--filename=-", input=text)


def runs_whole(cluster, documents, size, pods):
    """The first gang takes nothing of one place too few, and with a place for each all `pods` run."""
    submit(cluster, documents)
    place = LARGE | {"resources": EXTRAS, "labels": selectors(documents)}
    cluster.admit_only_whole("", size, **place)
    cluster.add_places(pods - size, **place)
    cluster.wait_pods("", pods, "Running")
    cluster.wait_placeholders(0)
    # A RayJob's submitter is made from no template, so it has no stamp.
    stamped = [pod for pod in cluster.pods() if pod["spec"]["containers"][0]["name"] != "ray-job-submitter"]
    assert {json.loads(pod["metadata"]["annotations"][YK + "user.info"])["user"] for pod in stamped} == {
        "admin"
    }


@pytest.mark.parametrize(
    ("name", "size"), [("driver-ready-worker-start", 3), ("messagequeue-driver-worker", 9)]
)
def test_jobset(cluster, operators, name, size):
    """Its module has no example files, but this design paper has whole JobSets."""
    operators.jobset()
    paper = (JOBSET.folder / "keps/104-StartupPolicy/README.md").read_text()
    (text,) = [block for block in re.findall(r"```\w*\n(.*?)```", paper, re.S) if f"name: {name}\n" in block]
    runs_whole(cluster, [yaml.safe_load(text)], size, size)


@pytest.mark.parametrize(
    ("file", "provider", "size", "pods"),
    [
        ("docs/examples/sample/lws.yaml", None, 4, 12),
        ("docs/examples/sample/lws-multi-template.yaml", None, 4, 12),
        ("docs/examples/sample/lws-restart-policy.yaml", None, 4, 12),
        ("docs/examples/sample/lws-rollout-strategy.yaml", None, 4, 16),
        ("docs/examples/llamacpp/k8s/lws.yaml", None, 5, 5),
        ("docs/examples/sglang/lws.yaml", None, 2, 4),
        ("docs/examples/tensorrt-llm/lws.yaml", None, 2, 2),
        ("docs/examples/vllm/GPU/lws.yaml", None, 2, 4),
        ("docs/examples/vllm/TPU/lws.yaml", None, 4, 8),
        ("config/samples/leaderworkerset_tpu.yaml", None, 4, 12),
        ("docs/examples/sample/gang-scheduling/lws-sample-volcano.yaml", "volcano", 4, 8),
    ],
)
def test_leader_worker_set(cluster, operators, file, provider, size, pods):
    operators.lws(provider)
    runs_whole(cluster, LWS.documents(file), size, pods)


def test_leader_worker_set_with_exclusive_placement(cluster, operators):
    operators.lws()
    for index in range(12):
        cluster.add_places(1, resources=EXTRAS, labels={"cloud.google.com/gke-nodepool": f"pool-{index % 3}"})
    submit(cluster, LWS.documents("docs/examples/sample/lws-exclusive-placement.yaml"))
    cluster.wait_pods("", 12, "Running")
    cluster.wait_placeholders(0)


@pytest.mark.parametrize(
    ("file", "mode", "size", "pods"),
    [
        ("ray-cluster.sample.yaml", "", 2, 2),
        ("ray-cluster.complete.yaml", "", 2, 2),
        ("ray-cluster.auth.yaml", "", 2, 2),
        ("ray-cluster.tpu-v4-multihost.yaml", "", 3, 3),
        ("ray-cluster.tpu-v6e-16-multihost.yaml", "", 5, 5),
        ("ray-job.sample.yaml", "", 3, 3),
        ("ray-job.sidecar-mode.yaml", "", 2, 2),
        ("pytorch-mnist/ray-job.pytorch-mnist.yaml", "", 4, 4),
        ("ray-job.tpu-v6e-256-multihost.yaml", "", 66, 66),
        ("ray-cluster.volcano-scheduler-queue.yaml", "volcano", 3, 3),
        ("ray-job.volcano-scheduler-queue.yaml", "volcano", 4, 4),
        ("ray-cluster.scheduler-plugins.yaml", "scheduler-plugins", 3, 3),
        ("ray-cluster.yunikorn-scheduler.yaml", "yunikorn", 3, 3),
        ("ray-job.yunikorn-scheduler.yaml", "yunikorn", 3, 3),
        ("ray-cluster.kai-scheduler.yaml", "kai-scheduler", 3, 3),
    ],
)
def test_kuberay(cluster, operators, file, mode, size, pods):
    operators.kuberay(mode)
    runs_whole(cluster, KUBERAY.documents(f"config/samples/{file}"), size, pods)
