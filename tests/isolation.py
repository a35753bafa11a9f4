"""A network with nothing but loopback, for programs that insist on listening on every address."""

import os
import shutil
import subprocess
import sys

import pytest

from dibs.sandbox.control_plane import PROGRAMS
from dibs.sandbox.programs import program


def prepare():
    """Installs the sandbox's programs while there is a network."""
    for tool in ("go", "unshare", "ip"):
        if not shutil.which(tool):
            sys.exit(
                f"These tests need Linux, Go 1.26 or later, unshare and ip, but {tool} is not on the PATH"
            )
    for name in (*PROGRAMS, "kubectl", "helm"):
        program(name)


def run_isolated(folder):
    """Replaces this process with pytest."""
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    os.execvp(isolated[0], [*isolated, sys.executable, "-m", "pytest", folder, *sys.argv[1:]])


def require_isolation(target):
    if subprocess.run(["ip", "-brief", "link", "show", "up"], capture_output=True).stdout.count(b"\n") != 1:
        pytest.exit(f"Run these tests with `make {target}`, which gives them a network of their own", 1)
