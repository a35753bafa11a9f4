from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from dibs.cli import app

ROOT = Path(__file__).parents[2]


def simulate(*arguments):
    return " ".join(CliRunner().invoke(app, ["simulate", *map(str, arguments)]).output.split())


def on_two_nodes(tmp_path, *jobs):
    jobs = [{"resources": {"cpu": 1}, "duration": "1h", **job} for job in jobs]
    path = tmp_path / "scenario.yaml"
    path.write_text(yaml.safe_dump({"nodes": [{"count": 2, "resources": {"cpu": 1}}], "jobs": jobs}))
    return simulate(path)


def test_promises_that_a_guarantee_breaks_are_named(tmp_path):
    team, path = "- name: team-a\n", tmp_path / "queues.yaml"
    limited = f"{team}            properties: {{dibs.runtime.max: 1h}}\n"
    path.write_text((ROOT / "queues.yaml").read_text().replace(team, limited))
    said = simulate(ROOT / "examples/scenario.yaml", "--queues", path)
    assert "2 broken. Job benchmark of root.team-a was promised a start at" in said
    assert all(f"Job report-{n} took its room, for the guarantee of root.team-b." in said for n in (2, 7))


def test_promise_that_a_higher_priority_breaks_is_named(tmp_path):
    urgent = {"name": "urgent", "submit": "30m", "priority": 1}
    said = on_two_nodes(tmp_path, {"deadline": "1h"}, {"name": "big", "pods": 2, "submit": 1}, urgent)
    assert "waited 30 min longer. Job urgent went first, with a higher priority." in said


@pytest.mark.parametrize(
    ("given", "said"), [("batch", "1 made"), ("service", "0 made"), ("daemon", "must be batch or service")]
)
def test_only_batch_work_gets_the_queues_deadline(tmp_path, given, said):
    queues, scenario = tmp_path / "queues.yaml", tmp_path / "scenario.yaml"
    root = {"name": "root", "submitacl": "*", "properties": {"dibs.runtime.max": "2h"}}
    rules = [{"name": "tag", "value": "namespace", "create": True}]
    queues.write_text(
        yaml.safe_dump({"partitions": [{"name": "default", "placementrules": rules, "queues": [root]}]})
    )
    job = {"resources": {"cpu": 1}, "duration": "1h"}
    scenario.write_text(
        yaml.safe_dump({"nodes": [{"resources": {"cpu": 1}}], "jobs": [{**job, "class": given}, job]})
    )
    assert said in simulate(scenario, "--queues", queues)
