"""The simulated kubelet's arithmetic, and its reading of commands."""

import math

import pytest

from dibs.sandbox.admission import Load, refusal, request
from dibs.sandbox.containers import run_time
from tests.integration.manifests import container, node, pod


def sidecar(cpu):
    return container(cpu=cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [container(cpu="1"), container(cpu="250m")]}, 1250),
        ({"containers": [container(cpu="400u"), container(cpu="400u")]}, 1),
        ({"cpu": "1e3"}, 1_000_000),
        ({"cpu": 1, "initContainers": [container(cpu=3), container(cpu=2)]}, 3000),
        ({"cpu": 1, "initContainers": [sidecar(1), container(cpu=3)]}, 4000),
        ({"cpu": 1, "initContainers": [container(cpu=3), sidecar(1)]}, 3000),
        ({"cpu": 3, "initContainers": [container(cpu=3), sidecar(1)]}, 4000),
        ({"cpu": 1, "overhead": {"cpu": "100m"}}, 1100),
    ],
)
def test_effective_request(spec, millicores):
    assert request(pod("a", **spec)) == {"pods": 1, "cpu": millicores}


def test_a_pod_level_request_replaces_only_what_it_names():
    manifest = pod("a", cpu=1, memory="1.5Gi")
    manifest["spec"]["resources"] = {"requests": {"cpu": "2"}}
    assert request(manifest) == {"pods": 1, "cpu": 2000, "memory": 1536 * 2**20}


@pytest.mark.parametrize(
    ("key", "operator", "values", "admitted"),
    [
        ("cores", "In", ["8"], True),
        ("cores", "NotIn", ["8"], False),
        ("absent", "NotIn", ["8"], True),
        ("absent", "Exists", [], False),
        ("absent", "DoesNotExist", [], True),
        ("cores", "Gt", ["7"], True),
        ("cores", "Lt", ["8"], False),
        ("kubernetes.io/os", "Gt", ["7"], False),
    ],
)
def test_node_affinity(key, operator, values, admitted):
    terms = [{}, {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    manifest = pod("a", namespace="default", affinity={"nodeAffinity": required})
    assert (refusal(manifest, node("n", labels={"cores": "8"}), Load()) is None) == admitted


@pytest.mark.parametrize(
    ("command", "seconds"),
    [
        (["sleep", "5"], 5),
        (["/bin/sleep", "1.5m"], 90),
        (["sh", "-c", "sleep 5"], 5),
        (["/bin/bash", "-ec", "echo a && sleep 2; exec sleep 3\n"], 5),
        (["sleep", "infinity"], math.inf),
        (["sh", "-c", "while true; do date; sleep 1; done"], math.inf),
        (["sh", "-c", "echo sleep 5"], math.inf),
        (["python", "train.py"], math.inf),
        ([], math.inf),
    ],
)
def test_only_a_sleep_ends(command, seconds):
    assert run_time(pod("a", containers=[container(command=command)])["spec"]) == seconds


def test_a_pod_runs_its_init_containers_then_its_longest_container():
    parts = {
        "initContainers": [container(sleep=1), sidecar(1)],
        "containers": [container(sleep=s) for s in (2, 5)],
    }
    assert run_time(pod("a", **parts)["spec"]) == 6
    assert run_time(pod("a", restartPolicy="Always", **parts)["spec"]) == math.inf
