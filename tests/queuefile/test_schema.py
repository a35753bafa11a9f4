"""queues.schema.json agrees with the reader."""

import json

import pytest
import yaml
from jsonschema import Draft202012Validator

from dibs_core.queues.policy import PROPERTIES
from dibs_shim.queuefile.schema import schema
from tests.queuefile.files import REPO, SAMPLE, YUNIKORN, read, refusal, tree

SHIPPED = json.loads((REPO / "queues.schema.json").read_text())


def faults(text):
    return [error.message for error in Draft202012Validator(SHIPPED).iter_errors(yaml.safe_load(text))]


def test_the_shipped_schema_is_current():
    assert schema() == SHIPPED, "run: python -m dibs_shim.queuefile.schema > queues.schema.json"
    Draft202012Validator.check_schema(SHIPPED)
    assert SHIPPED["$defs"]["Properties"]["properties"].keys() == PROPERTIES.keys()


@pytest.mark.parametrize(
    "path", [REPO / "queues.yaml", *sorted(YUNIKORN.glob("valid/*.yaml"))], ids=lambda path: path.stem
)
def test_real_files_pass(path):
    assert faults(path.read_text()) == []


@pytest.mark.parametrize(
    "settings",
    [
        "maxapplications: '10', parent: 'true'",
        "limits: ~, resources: ~, parent: ~, properties: ~",
        "resources: {max: {cpu: 0.5, memory: 1.5 Gi, pods: '1e3'}}",
        "properties: {dibs.order: Strict, priority.offset: -5, dibs.gang.repair.timeout: off, mine: 1}",
    ],
)
def test_what_the_reader_takes_passes(settings):
    text = tree(f"name: 2024, {settings}")
    assert read(text).config.root.children[0].name == "2024"
    assert faults(text) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("submitacl", "submitACL"),
        ("10Gi", "10GB"),
        ("vcore: 4", "vcore: -4"),
        ("name: a", "name: a.b"),
        ("provided", "given"),
        ("true", "maybe"),
        ("maxapplications: 10", "maxapplications: ten"),
        ("maxapplications: 10", "properties: {dibs.order: fifo}"),
        ("- name: b", "- parent: true"),
    ],
)
def test_what_the_reader_refuses_fails(right, wrong):
    text = SAMPLE.replace(right, wrong)
    assert refusal(text)
    assert faults(text)
