"""What a reader copies from the manual is accepted, and means what the page says."""

import re
import shlex

import pytest
import yaml
from typer.main import get_command
from typer.testing import CliRunner

from dibs.cli import app
from tests.manual.pages import DOCS, PAGES, ROOT, blocks, name_of

BLOCKS = [block for page in PAGES for block in blocks(page)]

RECIPES = {
    "gpus": ["no gang", "no gang"],
    "inference": ["no gang", "a gang of 4"],
    "jobs": ["a gang of 8"],
    "notebooks": ["no gang"],
    "ray": ["a gang of 5"],
    # The first gang here and the third of training are declared by operators, which the check cannot see.
    "spark": ["its operator declares", "a gang of 5", "a gang of 3"],
    "spot": ["a gang of 2"],
    "sweeps": ["no gang", "a gang of 4"],
    "training": ["a gang of 4", "a gang of 8", "its operator declares", "a gang of 2"],
}


def each_yaml(*keys):
    """Runs the test on each block that has one of these keys at its top."""
    start = re.compile(rf"^({'|'.join(keys)}):", re.MULTILINE)
    found = [block for block in BLOCKS if block.language == "yaml" and start.search(block.text)]
    assert found
    return pytest.mark.parametrize("text", [b.text for b in found], ids=[b.where for b in found])


def dibs(*arguments, stdin=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def notes(text, *files):
    """What `dibs check` says of each workload. It must have nothing else to say but `ok`."""
    lines = dibs("check", *files, "-", stdin=text).splitlines()
    assert all(line.endswith(": ok") or ": note: " in line for line in lines), lines
    return [line.partition(": note: ")[2] for line in lines if ": note: " in line]


def queue_file(partition=None, queue=None):
    root = {"name": "root", "submitacl": "*", "queues": [{"name": "team", **(queue or {})}]}
    return yaml.safe_dump({"partitions": [{"name": "default", "queues": [root], **(partition or {})}]})


@each_yaml("partitions")
def test_queue_files_are_ok(text):
    assert notes(text) == []


@each_yaml("properties", "limits", "resources")
def test_settings_of_a_queue_are_ok(text):
    pools = {"pools": [{"name": "h100", "nodeselector": {"model": "h100"}}]}
    assert notes(queue_file(pools, queue=yaml.safe_load(text))) == []


@each_yaml("nodesortpolicy", "equivalents", "usagelabels")
def test_settings_of_the_partition_are_ok(text):
    assert notes(queue_file(partition=yaml.safe_load(text))) == []


@each_yaml("kind")
def test_manifests_are_ok(text):
    notes(text, ROOT / "queues.yaml")


def test_failure_policies_name_the_status_that_clients_require():
    """The API server fills it in, but kubectl refuses a List without it."""
    texts = [path.read_text() for path in (*PAGES, *(ROOT / "examples").rglob("*.yaml"))]
    fragile = yaml.safe_load(blocks(DOCS / "run" / "jobs.md")[0].text)
    del fragile["spec"]["podFailurePolicy"]
    texts.append(dibs("check", ROOT / "queues.yaml", "-", stdin=yaml.safe_dump(fragile)))
    patterns = [re.findall(r"onPodConditions: \[(.*?)\]", text) for text in texts]
    assert patterns[-1]
    assert {pattern for found in patterns for pattern in found} == {
        '{type: DisruptionTarget, status: "True"}'
    }


@each_yaml("annotations")
def test_annotations_are_ok_on_a_job(text):
    job = yaml.safe_load(blocks(DOCS / "run" / "jobs.md")[0].text)
    job["spec"]["template"]["metadata"] = yaml.safe_load(text)
    assert "a gang of 8" in notes(yaml.safe_dump(job))[0]


@each_yaml("jobs")
def test_scenarios_run_every_job(text, tmp_path):
    scenario = tmp_path / "scenario.yaml"
    scenario.write_text(text)
    assert "Not run" not in dibs("simulate", scenario, "--queues", ROOT / "queues.yaml")


@pytest.mark.parametrize("page", sorted((DOCS / "run").glob("*.md")), ids=name_of)
def test_each_recipe_is_the_gang_that_its_page_describes(page):
    manifests = [block.text for block in blocks(page) if block.text.startswith("apiVersion:")]
    said = [note for text in manifests for note in notes(text)]
    assert re.findall(r"no gang|its operator declares|a gang of \d+", "\n".join(said)) == RECIPES.get(
        page.stem, []
    )


def test_commands_have_only_options_that_exist():
    commands = get_command(app).commands
    shells = [block.text for block in BLOCKS if block.language in ("sh", "console")]
    lines = re.findall(r"^(?:\$ )?dibs (.*)", "\n".join(shells), re.MULTILINE)
    assert lines
    for line in lines:
        name, *words = shlex.split(line.partition(" | ")[0], comments=True)
        known = {spelling for option in commands[name].params for spelling in option.opts}
        assert {word for word in words if word.startswith("-")} <= known, line
