"""Child processes and a scratch directory that cannot outlive this process."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from dibs.sandbox import SandboxError

# The pipe on its input closes however the parent ends, `kill -9` included.
_UNDERTAKER = 'read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2" || { sleep 1; rm -rf -- "$2"; }'


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Child:
    def __init__(self, name: str, process: subprocess.Popen[bytes], log_file: Path) -> None:
        self.name = name
        self.process = process
        self.log_file = log_file

    @property
    def log(self) -> str:
        return self.log_file.read_text(errors="replace")

    def check(self) -> None:
        """Raises if the process has ended."""
        if (status := self.process.poll()) is not None:
            raise self._error(f"exited with status {status}")

    def wait_until(self, ready: Callable[[], bool], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._error(f"was not ready after {timeout:g} s")
            time.sleep(0.05)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def _error(self, what: str) -> SandboxError:
        tail = "\n".join(self.log.splitlines()[-15:])
        return SandboxError(f"{self.name} {what}. The end of its log:\n{tail}")


class Processes:
    def __init__(self) -> None:
        self.directory = Path(tempfile.mkdtemp(prefix="dibs-sandbox-"))
        # Children join this process's group: one signal ends them all, and Ctrl-C reaches only the parent.
        self._leader = subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0)
        self._undertaker = subprocess.Popen(
            ["sh", "-c", _UNDERTAKER, "sh", str(self._leader.pid), self.directory],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self._children: dict[Child, Callable[[], subprocess.Popen[bytes]]] = {}
        """Each with what starts it."""

    def start(self, name: str, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Child:
        log_file = self.directory / f"{name}-{len(self._children)}.log"
        spawn = partial(self._spawn, command, env, log_file)
        child = Child(name, spawn(), log_file)
        self._children[child] = spawn
        return child

    def start_again(self, child: Child) -> None:
        """Gives a child that has ended a new process, which goes on with its log."""
        child.process = self._children[child]()

    def _spawn(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None, log_file: Path
    ) -> subprocess.Popen[bytes]:
        with log_file.open("ab") as log:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=env,
                process_group=self._leader.pid,
            )

    def check(self) -> None:
        """Raises if any child has ended."""
        for child in self._children:
            child.check()

    def close(self) -> None:
        for child in reversed(self._children):
            child.kill()
        self._undertaker.communicate()
        self._leader.communicate()
