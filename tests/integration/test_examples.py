"""Each example, applied unchanged with the real kubectl on a cluster like that of `dibs sandbox`."""

import re
import shlex
from pathlib import Path

import pytest

from tests.integration.books import books
from tests.integration.history import holds_room, name_of, node_of

ROOT = Path(__file__).parents[2]


@pytest.fixture
def apply(cluster):
    cluster.sandbox.add_nodes(4)
    cluster.start_dibs(queues=(ROOT / "queues.yaml").read_text())
    return lambda name: cluster.kubectl("apply", "-f", ROOT / "examples" / name)


def complete(cluster, *jobs):
    cluster.kubectl("wait", "--for=condition=Complete", "--timeout=60s", "job", *jobs)


def test_two_jobs(cluster, apply):
    apply("two-jobs.yaml")
    complete(cluster, "first", "second")

    history = cluster.history
    # The Job controller works on both at once, and it is a job's first pod that takes its place in line.
    earlier = history.ever(lambda pod: True)[0].partition("-")[0]
    assert [name.startswith(earlier) for name in history.binds()] == [True] * 3 + [False] * 3
    for pods in history.states():
        holders = [earlier in name for name, pod in pods.items() if holds_room(pod)]
        assert all(holders) or sum(holders) <= 1


def test_late_workers(cluster, apply):
    apply("late-workers.yaml")
    cluster.wait_running("late-0")
    held = cluster.wait_placeholders(2)
    assert list(map(name_of, cluster.pods())) == ["late-0"]

    cluster.wait_running("late-1", "late-2")
    assert {cluster.node_of("late-1"), cluster.node_of("late-2")} == set(map(node_of, held))
    assert cluster.placeholders() == []


def test_mismatch(cluster, apply):
    apply("mismatch.yaml")
    for name in cluster.wait_pods("mismatch", 2):
        cluster.wait_event(name, "PlaceholderMismatch")
    assert '{"memory": "768Mi"}' in cluster.kubectl("events", "--types=Warning")
    assert cluster.history.binds() == cluster.history.placeholders() == []

    comments = (ROOT / "examples/mismatch.yaml").read_text().replace("\\\n#", "")
    cluster.kubectl(*shlex.split(re.search("kubectl (annotate .*)", comments)[1]))
    cluster.wait_pods("mismatch", 2, "Running")


def test_init_container(cluster, apply):
    apply("init-container.yaml")
    names = cluster.wait_pods("unpack", 2, "Running")
    assert books(cluster.schedulers[0])["nodes"]["memory"] == 2 * 2**30
    assert len(set(map(cluster.node_of, names))) == 2
    complete(cluster, "unpack")
