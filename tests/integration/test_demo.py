"""`dibs demo` and `dibs sandbox`, each on a control plane of its own."""

import os
import re
import signal
import subprocess
import sys
import zipfile
from itertools import takewhile
from pathlib import Path

import pytest
import urllib3

ROOT = Path(__file__).parents[2]


@pytest.fixture
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("scratch")


def test_the_demo_runs_from_a_wheel_outside_the_checkout(tmp_path, scratch):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site := tmp_path / "site")
    assert (site / "dibs/sandbox/queues.yaml").read_text() == (ROOT / "queues.yaml").read_text()

    env = os.environ | {"PYTHONPATH": str(site), "TMPDIR": str(scratch)}
    done = subprocess.run(
        [sys.executable, "-m", "dibs", "demo"], cwd=tmp_path, env=env, capture_output=True, text=True
    )

    assert done.returncode == 0, done.stdout + done.stderr
    assert re.findall(r"(\w+)-\w+ starts on node", done.stdout) == ["first"] * 3 + ["second"] * 3
    assert done.stdout.count("a placeholder of first holds") == 2
    assert "second waits: " in done.stdout
    assert "\x1b" not in done.stdout
    assert list(scratch.iterdir()) == []


def test_the_sandbox_works_as_it_says_and_leaves_nothing(scratch):
    command, env = (
        [sys.executable, "-m", "dibs", "sandbox", "--nodes", "2"],
        os.environ | {"TMPDIR": str(scratch)},
    )
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            said = "".join(takewhile(lambda line: "Ctrl-C" not in line, sandbox.stdout))
            script = (
                "\n".join(re.findall("export .*", said))
                + f"\ndibs() {{ {sys.executable} -m dibs $*; }}"
                + """
                kubectl get nodes -o name
                kubectl apply -f examples/init-container.yaml
                kubectl wait job/unpack --for=jsonpath={.status.ready}=2 --timeout=30s
                dibs hold queue/root
                timeout 30 sh -c 'until kubectl get configmap dibs-usage -n dibs; do sleep 1; done'
                echo "$DIBS_SERVER"
            """
            )
            shell = {"PATH": os.defpath, "HOME": str(scratch.parent)}
            lines = subprocess.check_output(
                ["sh", "-ec", script], cwd=ROOT, env=shell, text=True
            ).splitlines()
            assert lines[:3] == ["node/node-1", "node/node-2", "job.batch/unpack created"]
            assert urllib3.request("GET", f"{lines[-1]}/readyz").status == 200
            while b"queue root" not in urllib3.request("GET", f"{lines[-1]}/ws/v1/dibs/alerts").data:
                assert sandbox.poll() is None
            assert Path(re.search(r"Queues: +(\S+)", said)[1]).is_file()

            os.kill(int(re.search(r"Process: +(\d+)", said)[1]), signal.SIGKILL)
            assert "dibs was killed by signal 9, and starts again" in sandbox.stdout.readline()
            script = (
                "\n".join(re.findall("export .*", said))
                + """
                kubectl run after --image=none --overrides='{"spec": {"schedulerName": "dibs"}}'
                kubectl wait pod/after --for=condition=PodScheduled=false --timeout=60s
                kubectl get pod after -o yaml
            """
            )
            assert "reason: Held" in subprocess.check_output(["sh", "-ec", script], env=shell, text=True)
            assert urllib3.request("GET", f"{lines[-1]}/readyz").status == 200
        finally:
            sandbox.send_signal(signal.SIGTERM)
    assert sandbox.returncode == 0
    assert list(scratch.iterdir()) == []
    with pytest.raises(urllib3.exceptions.HTTPError):
        urllib3.request("GET", lines[-1], retries=False)
