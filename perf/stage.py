"""A fresh control plane for each run, and the schedulers that can be started on it."""

import json
import os
import shlex
import shutil
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Literal

from dibs.sandbox import SandboxError
from dibs.sandbox.api import Object
from dibs.sandbox.control_plane import DEFAULT_FEATURES, ControlPlane, Features
from dibs.sandbox.processes import Child, Processes
from dibs.sandbox.programs import program
from dibs.sandbox.scheduler import SchedulerProcess
from perf.client import Client, in_parallel
from perf.usage import until_quiet

Contender = Literal["dibs", "peer", "limit"]

_RATE_LIMIT = 10_000


@dataclass(frozen=True)
class Stage:
    processes: Processes
    control_plane: ControlPlane
    client: Client

    async def until_quiet(self, *others: Child) -> None:
        await until_quiet(*(child.process.pid for child in (*self.control_plane.children.values(), *others)))

    def start_dibs(self, name: str) -> Child:
        arguments = ["--scheduler-name", name]
        return SchedulerProcess(self.processes, self.control_plane.kubeconfig, arguments=arguments).child

    def start_peer(self, name: str, command: str | None) -> Child:
        kubeconfig = str(self.control_plane.kubeconfig)
        if command:
            first, *rest = (word.replace("{kubeconfig}", kubeconfig) for word in shlex.split(command))
            if not (found := shutil.which(first)):
                raise SandboxError(f"--peer: there is no program {first!r}")
            env = {"PATH": os.environ.get("PATH", os.defpath), "KUBECONFIG": kubeconfig}
            return self.processes.start("peer", [os.path.abspath(found), *rest], env)
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": kubeconfig, "qps": _RATE_LIMIT, "burst": _RATE_LIMIT},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": name}],
        }
        (path := self.processes.directory / "peer.json").write_text(json.dumps(config))
        stock = [str(program("kube-scheduler")), f"--config={path}", "--secure-port=0"]
        stock.append(self.control_plane.features.gate_option)
        return self.processes.start("kube-scheduler", stock, env={})


class Stages:
    """Creating thousands of objects is slow, so each set is made once and etcd's data is copied."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory

    @asynccontextmanager
    async def fresh(
        self, name: str, objects: Sequence[Object], features: Features = DEFAULT_FEATURES
    ) -> AsyncIterator[Stage]:
        """`name` stands for these objects from now on."""
        seed = self._directory / name
        if not seed.exists():
            async with _open(None, features) as stage:
                for _, of_one_kind in groupby(objects, key=itemgetter("kind")):
                    await in_parallel(stage.client.create, of_one_kind)
                stage.control_plane.stop_api_server()
                # Without fsync, etcd's files are whole only after a clean stop.
                etcd = stage.control_plane.children["etcd"].process
                etcd.terminate()
                etcd.wait()
                shutil.copytree(stage.processes.directory / "etcd", seed)
        async with _open(seed, features) as stage:
            await stage.until_quiet()
            yield stage


@asynccontextmanager
async def _open(seed: Path | None, features: Features) -> AsyncIterator[Stage]:
    with closing(Processes()) as processes:
        if seed:
            shutil.copytree(seed, processes.directory / "etcd")
        control_plane = ControlPlane(processes, features=features)
        control_plane.start(controllers=False)
        client = Client(control_plane)
        async with client.session:
            yield Stage(processes, control_plane, client)
