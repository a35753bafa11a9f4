"""`dibs run` as a process: how it starts, reloads, reports its health and ends."""

import json
import os
import socket
import subprocess
import sys

import pytest

from dibs.sandbox.processes import free_port
from tests.integration.manifests import pod, queue, queue_file


def failure(*args, env=None):
    """The one line with which a start fails."""
    command = [sys.executable, "-m", "dibs", "run", "--listen=127.0.0.1:0", *map(str, args)]
    done = subprocess.run(
        command, env={"PATH": os.defpath, **(env or {})}, capture_output=True, text=True, timeout=30
    )
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


def test_a_bad_queue_file_ends_the_start_with_file_line_and_cause(sandbox, tmp_path):
    queues = tmp_path / "queues.yaml"
    queues.write_text(queue_file(queue("ml", max={"memory": "lots"})))
    number = 1 + next(n for n, line in enumerate(queues.read_text().splitlines()) if "lots" in line)

    line = failure("--kubeconfig", sandbox.control_plane.kubeconfig, "--queues", queues)

    assert line.startswith(f"dibs: {queues}:{number}: ")
    assert "lots" in line


def test_a_wrong_token_ends_the_start(sandbox):
    kubeconfig = sandbox.control_plane.write_kubeconfig("kubeconfig-wrong", "wrong")

    expected = f"dibs: cannot use kubeconfig {kubeconfig}: {sandbox.control_plane.server}: Unauthorized"
    assert failure(env={"KUBECONFIG": str(kubeconfig)}) == expected


def test_a_server_that_is_not_there_ends_the_start(sandbox):
    server = f"https://127.0.0.1:{free_port()}"
    kubeconfig = sandbox.control_plane.write_kubeconfig("kubeconfig-nowhere", "token", server)

    assert f"{server}: Cannot connect" in failure(env={"DIBS_KUBECONFIG": str(kubeconfig)})


def test_a_busy_port_ends_the_start(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        line = failure("--kubeconfig", sandbox.control_plane.kubeconfig, "--listen", address)

    assert line == f"dibs: cannot listen on {address}: Address already in use"


def test_the_first_bind_loads_nothing_that_it_does_not_need(cluster):
    later = ("jinja2", "dibs.web.dashboard", "dibs.web.rest", "dibs.web.views")
    never = ("urllib3", "kubernetes_asyncio", "cel_expr_python", "dibs.webhook", "dibs.simulate")
    cluster.add_nodes(1)
    cluster.create(pod("a"))
    dibs = cluster.start_dibs(env={"PYTHONPROFILEIMPORTTIME": "1"})

    def loaded(prefixes):
        lines = (line for line in dibs.log.splitlines() if line.startswith("import time:"))
        modules = [line.rpartition("|")[2].strip() for line in lines]
        return tuple(prefix for prefix in prefixes if any(name.startswith(prefix) for name in modules))

    cluster.wait_running("a")
    assert dibs.get("/healthz").status == dibs.get("/metrics").status == 200
    assert loaded(later + never) == ()

    assert dibs.get("/").status == 200
    assert loaded(later + never) == later


def test_a_kubeconfig_with_no_authority_trusts_those_of_the_system(cluster, tmp_path):
    config = json.loads(cluster.dibs_identity()[0].read_text())
    authority = config["clusters"][0]["cluster"].pop("certificate-authority")
    (kubeconfig := tmp_path / "kubeconfig").write_text(json.dumps(config))

    assert "certificate verify failed" in failure("--kubeconfig", kubeconfig)
    assert cluster.start_dibs(kubeconfig=kubeconfig, env={"SSL_CERT_FILE": authority}).ready()


def test_options_can_come_from_the_environment(cluster):
    cluster.add_nodes(1)
    cluster.start_dibs(env={"DIBS_SCHEDULER_NAME": "one, two", "DIBS_PLACEHOLDER_IMAGE": "mirror/pause:9"})

    cluster.create(pod("a"), pod("b", schedulerName="one"), pod("c", schedulerName="two", min_member=2))

    cluster.wait_running("b", "c")
    (placeholder,) = cluster.placeholders()
    assert placeholder["spec"]["containers"][0]["image"] == "mirror/pause:9"
    assert placeholder["spec"]["schedulerName"] == "two"
    assert (cluster.node_of("a"), cluster.reason("a")) == (None, None)


def test_a_bad_reload_changes_nothing_shows_everywhere_and_fails_no_probe(cluster):
    cluster.add_nodes(1)
    dibs = cluster.start_dibs(queues=queue_file(queue("default", max={"memory": "100Mi"})))
    cluster.create(pod("big", memory="200Mi"))
    cluster.wait_reason("big", "QuotaExceeded")

    for spoil, cause in (
        (lambda: dibs.write_queues("partitions: ["), ":1: "),
        (dibs.queue_file.unlink, ": cannot"),
    ):
        spoil()
        complaint = f"{dibs.queue_file}{cause}"
        cluster.wait_for(lambda complaint=complaint: complaint in dibs.get("/healthz").data.decode())
        assert complaint in dibs.log
        assert (dibs.get("/healthz").status, dibs.metric("dibs_config_valid")) == (200, 0)
        assert dibs.metric("dibs_queue_max", queue="root.default", resource="memory") == 100 * 2**20

    dibs.write_queues(queue_file(queue("default", max={"memory": "1Gi"})))

    cluster.wait_running("big")
    assert dibs.metric("dibs_config_valid") == dibs.metric("dibs_config_reloads_total", result="applied") == 1
    assert dibs.metric("dibs_config_reloads_total", result="refused") == 2


def test_metrics_show_the_books_and_logs_are_json(cluster):
    cluster.add_nodes(2)
    limits = {"max": {"memory": "3Gi", "vcore": "2500m"}, "guaranteed": {"memory": "1Gi"}}
    dibs = cluster.start_dibs(queues=queue_file(queue("default", **limits)))
    cluster.create(pod("a", memory="1Gi", cpu="250m", min_member=2, app="x"))
    cluster.wait_running("a")
    cluster.create(pod("b", memory="1Gi", cpu="250m", min_member=2, app="x"), pod("c", memory="512Mi"))
    cluster.wait_running("b")
    cluster.wait_reason("c", "Unschedulable")

    def of_queue(figure, resource):
        return dibs.metric(f"dibs_queue_{figure}", queue="root.default", resource=resource)

    gibibytes = [of_queue(figure, "memory") / 2**30 for figure in ("used", "pending", "guaranteed", "max")]
    assert gibibytes == [2, 0.5, 1, 3]
    assert (of_queue("used", "cpu"), of_queue("max", "cpu")) == (0.5, 2.5)
    expected = {
        "dibs_placeholders_created_total": 1,
        "dibs_swaps_total": 1,
        "dibs_placeholders": 0,
        "dibs_bind_duration_seconds_count": 3,
        "dibs_pod_wait_duration_seconds_count": 2,
        "dibs_leader": 1,
    }
    assert {name: dibs.metric(name) for name in expected} == expected
    assert dibs.stop() == 0
    assert json.loads(dibs.log.splitlines()[-1])["event"] == "stopped"


@pytest.mark.parametrize("method", ["apply", "decide"])
def test_a_bug_in_the_core_ends_the_process(cluster, tmp_path, method):
    (tmp_path / "sitecustomize.py").write_text(
        "from dibs_core.scheduler import Scheduler\n"
        f"real = Scheduler.{method}\n"
        "def broken(self, *args):\n"
        "    if self.views.pod_count():\n"
        "        raise ValueError('broken on purpose')\n"
        "    return real(self, *args)\n"
        f"Scheduler.{method} = broken\n"
    )
    dibs = cluster.start_dibs(env={"PYTHONPATH": str(tmp_path)})

    cluster.create(pod("a"), pod("b"))
    cluster.add_nodes(1, memory="1Mi", unschedulable=True)

    assert dibs.wait() == 1
    assert "ValueError: broken on purpose" in json.loads(dibs.log.splitlines()[-1])["exception"]
    cluster.schedulers.remove(dibs)
