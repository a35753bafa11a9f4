"""What the chart's API server never sends, and a start that fails. The rest is in tests/integration."""

import subprocess
import sys
from base64 import b64encode
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dibs.webhook.queues import validate
from dibs.webhook.review import Request
from dibs.webhook.workloads import mutate
from dibs_shim.objects.names import USER_INFO
from dibs_shim.queuefile import DEFAULT

ODD = st.sampled_from([None, 1, "text", [], [1], {}])


def shaped(**fields):
    return st.fixed_dictionaries({}, optional=fields) | ODD


METADATA = shaped(annotations=shaped(**{USER_INFO: ODD}), ownerReferences=ODD)
POD_SPEC = shaped(containers=ODD, initContainers=ODD, schedulerName=ODD)
OBJECTS = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["Pod", "Job"]),
        "metadata": METADATA,
        "spec": POD_SPEC | shaped(template=shaped(metadata=METADATA, spec=POD_SPEC)),
    }
)


def request(item, old=None):
    fields = {"uid": "1", "userInfo": {"username": "sue"}, "object": item, "oldObject": old}
    return Request.from_data(fields)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(OBJECTS, OBJECTS | st.none())
def test_any_shape_gets_a_patch_that_applies_and_leaves_nothing_to_do(item, old):
    for step in mutate(request(item, old), "dibs").patch:
        *parents, key = (part.replace("~1", "/") for part in step["path"].split("/")[1:])
        item = holder = deepcopy(item)
        for parent in parents:
            holder = holder[parent]
        holder[key] = step["value"]

    assert not mutate(request(item, old), "dibs").patch


def config_map(text, field="data"):
    return {"kind": "ConfigMap", "metadata": {"name": "dibs"}, field: {"queues.yaml": text}}


def test_a_queue_file_is_judged_as_a_running_dibs_would_judge_it():
    good, bad = config_map(DEFAULT.text), config_map("partitions: 1\n")

    assert "half-written" in validate(request(config_map(""), good)).refusal
    assert "the file is empty" in validate(request(config_map(""))).warnings[0]
    assert validate(request(config_map(b64encode(b"partitions: 1").decode(), "binaryData"))).refusal
    assert validate(request(good, bad)).refusal is None
    assert validate(request(bad, bad)).refusal is None


@pytest.mark.parametrize(
    ("files", "option", "cause"),
    [
        (["tls.crt"], "--scheduler-name=dibs", "tls.key: No such file"),
        (["tls.crt", "tls.key"], "--scheduler-name=dibs", "are not a certificate"),
        ([], "--scheduler-name=Dibs", "'Dibs'"),
    ],
)
def test_a_start_that_cannot_work_names_the_cause(tmp_path, files, option, cause):
    for name in files:
        (tmp_path / name).write_text("text")
    command = [
        sys.executable,
        "-m",
        "dibs",
        "webhook",
        "--listen=127.0.0.1:0",
        f"--tls-dir={tmp_path}",
        option,
    ]

    done = subprocess.run(command, capture_output=True, text=True, timeout=60)

    assert done.returncode != 0 and cause in done.stderr and "Traceback" not in done.stderr
