"""A pod that is read right after a sibling gets the record that it would get by itself."""

import json
from copy import deepcopy
from dataclasses import fields
from pathlib import Path
from string import Template

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dibs_core.records import Pod
from dibs_shim.objects import names
from dibs_shim.objects.models.pods import PodObject
from dibs_shim.objects.topology import INDEXES
from dibs_shim.workloads.pod import PodReader
from tests.integration.manifests import mounting
from tests.shim.pod_strategies import applications
from tests.shim.world import HOST

JOB_POD = Template((Path(__file__).parents[3] / "perf" / "job-pod.json").read_text())
INDEX = INDEXES[1]


def job_pod():
    return json.loads(JOB_POD.safe_substitute(cpu=100, memory=100, member=0, job="train", queue="root.ml"))


def sibling(first):
    second = deepcopy(first)
    meta = second["metadata"]
    meta |= {"name": "second", "uid": "second", "creationTimestamp": "2020-01-01T00:00:00Z"}
    meta["labels"][INDEX] = meta["annotations"][INDEX] = "7"
    meta["annotations"][names.ADMITTED_AT] = "2020-01-01T00:00:01Z"
    second["spec"] |= {
        "volumes": mounting("volume-0-second"),
        "nodeName": "other" * ("nodeName" in first["spec"]),
    }
    second["status"] = first.get("status", {}) | {"startTime": "2020-01-01T00:00:02Z"}
    return second


def is_read_as_by_itself(first, second):
    """Also tells whether that spared the work."""
    reader, model = PodReader(["dibs"], True), PodObject.from_data(second)
    reader.read(PodObject.from_data(first))
    alone, after = PodReader(["dibs"], True).read(model), reader.read(model)
    for field in fields(Pod):
        assert getattr(after, field.name) == getattr(alone, field.name), field.name
    return reader._sample is not None and reader._sample.record is not after


def leaves(data, path=()):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield from leaves(value, (*path, key)) if isinstance(value, dict | list) else [(*path, key)]


def test_a_jobs_next_pod_is_not_read_in_full():
    assert is_read_as_by_itself(job_pod(), sibling(job_pod()))


def test_whichever_field_it_lacks():
    for *path, last in leaves(sibling(job_pod())):
        part = second = sibling(job_pod())
        for key in path:
            part = part[key]
        del part[last]
        is_read_as_by_itself(job_pod(), second)


@pytest.mark.parametrize(
    "change",
    [
        {"labels": {names.APP_ID: "run-uniqueautogen"}},
        {"ownerReferences": []},
        {
            "labels": {
                "leaderworkerset.sigs.k8s.io/" + key: "0" for key in ("name", "group-index", "worker-index")
            }
        },
    ],
    ids=["an id from its uid", "no controller", "an operator's index"],
)
def test_where_more_follows_from_what_is_its_own(change):
    first = job_pod()
    first["metadata"] |= change
    is_read_as_by_itself(first, sibling(first))


def test_where_its_index_says_whom_it_spreads_from():
    first = job_pod()
    spread = {"maxSkew": 1, "topologyKey": HOST, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
    first["spec"]["topologySpreadConstraints"] = [spread | {"matchLabelKeys": [INDEX]}]
    assert not is_read_as_by_itself(first, sibling(first))


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(applications(), st.sampled_from(["Job", "StatefulSet", "RayCluster"]))
def test_whatever_the_pods_are_like(pods, kind):
    for first in pods:
        owner = {"kind": kind, "name": "owner", "uid": "owner", "controller": True}
        first["metadata"] |= {"name": "first", "uid": "first", "ownerReferences": [owner]}
        is_read_as_by_itself(first, sibling(first))
