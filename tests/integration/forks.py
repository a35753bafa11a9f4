"""Forks `dibs run` from a process that has done its imports, which are half of a short test's CPU time."""

import json
import os
import signal
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

from dibs.sandbox.processes import Child

_DIBS = [sys.executable, "-m", "dibs"]


@cache
class Forks:
    """Stands in for a sandbox's `Processes`. There is one for each."""

    def __init__(self, processes):
        self._processes, self.directory, self._started = processes, processes.directory, 0
        os.mkfifo(orders := self.directory / "forks")
        self._parent = processes.start("forks", [sys.executable, "-P", __file__, orders])
        self._orders = orders.open("w", buffering=1)

    def start(self, name, command, env):
        if command[:3] != _DIBS:
            return self._processes.start(name, command, env)
        self._started += 1
        log = self.directory / f"{name}-forked-{self._started}.log"
        log.touch()
        print(json.dumps([command[3:], env, str(log)]), file=self._orders)
        self._parent.wait_until(log.with_suffix(".pid").exists)
        return Child(name, _Fork(log), log)


class _Fork:
    """As much of a Popen as the tests use."""

    def __init__(self, log):
        self.pid, self._status = int(log.with_suffix(".pid").read_text()), log.with_suffix(".status")

    def poll(self):
        return int(self._status.read_text()) if self._status.exists() else None

    def wait(self, timeout=60):
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired("dibs run", timeout)
            time.sleep(0.005)
        return status

    def send_signal(self, number):
        if self.poll() is None:
            # It is never reaped, so the pid stays its own.
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _write(path, number):
    path.with_suffix(".draft").write_text(str(number))
    path.with_suffix(".draft").replace(path)


def _serve(orders):
    """Returns in each child, with its order."""
    logs = {}

    def report(*_):
        for pid, log in list(logs.items()):
            end = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if end and logs.pop(pid, None):
                sign = 1 if end.si_code == os.CLD_EXITED else -1
                _write(log.with_suffix(".status"), sign * end.si_status)

    signal.signal(signal.SIGCHLD, report)
    for arguments, env, log in map(json.loads, orders):
        if not (pid := os.fork()):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return arguments, env, log
        _write(Path(log).with_suffix(".pid"), pid)
        logs[pid] = Path(log)
        os.kill(os.getpid(), signal.SIGCHLD)
    sys.exit()


if __name__ == "__main__":
    with open(sys.argv[1]) as orders:
        import dibs.daemon  # noqa: F401
        from dibs.cli import main

        sys.argv[1:], env, log = _serve(orders)
    os.environ.clear()
    os.environ.update(env)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    main()
