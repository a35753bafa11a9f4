import os
import select
import subprocess
import sys

import pytest

from dibs.sandbox import SandboxError
from dibs.sandbox.processes import Processes

PARENT = """
import sys
from dibs.sandbox.processes import Processes
processes = Processes()
print(processes.directory, flush=True)
processes.start("stubborn", ["sh", "-c", 'trap "" TERM HUP; exec sleep 600 > "$0"', sys.argv[1]])
input()
"""


def test_children_and_files_go_with_a_parent_that_is_killed(tmp_path):
    os.mkfifo(fifo := tmp_path / "held-by-the-child")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-c", PARENT, fifo], **pipes) as parent,
        fifo.open() as child_alive,
    ):
        directory = parent.stdout.readline().strip()
        assert os.path.isdir(directory)
        parent.kill()

        # Each pipe ends when the last process that holds it does.
        assert select.select([child_alive], [], [], 30)[0]
        assert parent.stdout.read() == ""
        assert not os.path.exists(directory)


def test_a_child_that_fails_is_reported_with_its_log():
    processes = Processes()
    try:
        child = processes.start("etcd", ["sh", "-c", "echo disk full; exit 3"])
        with pytest.raises(SandboxError, match=r"etcd exited with status 3.*\ndisk full"):
            child.wait_until(lambda: False)
    finally:
        processes.close()
