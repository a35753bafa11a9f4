"""The benchmarks on a real control plane."""

import asyncio
import compileall
import signal
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from importlib.resources import files
from statistics import median

from dibs.sandbox.api import Object
from dibs.sandbox.control_plane import DEFAULT_FEATURES, POD_GROUPS
from dibs.sandbox.processes import Child
from dibs.sandbox.programs import program
from dibs_shim.objects import names
from perf import Sample, require, scaled
from perf.checks import check_devices, check_placement
from perf.client import PODS, Client, in_parallel
from perf.stage import Contender, Stage, Stages
from perf.usage import cpu_seconds, peak_mib
from perf.workloads import PODS_PER_NODE, Backlog, Workloads, node_name, pod_groups

_WARM_UPS = 5


@dataclass(frozen=True)
class OnCluster:
    stages: Stages
    workloads: Workloads
    peer: str | None
    """The command line of another scheduler than kube-scheduler."""

    def measure(self, run: Callable[[], Coroutine[None, None, Sample]]) -> Sample:
        """The programs are installed first: a download needs its own event loop, and must not be timed."""
        program("etcd")
        program("kube-apiserver")
        if self.peer is None:
            program("kube-scheduler")
        return asyncio.run(run())

    async def backlog(self, kind: Backlog, who: Contender) -> Sample:
        if kind in ("devices", "shares"):
            nodes = self.workloads.nodes(500)
            devices, pods = self.workloads.devices(len(nodes), shares=kind == "shares")
        else:
            nodes = self.workloads.nodes(1000)
            devices, pods = [], self.workloads.backlog(kind, len(nodes))
        groups = pod_groups(pods)
        features = POD_GROUPS if groups else DEFAULT_FEATURES
        _compile()
        async with (
            self.stages.fresh(kind, [*nodes, *devices, *groups, *pods], features) as stage,
            stage.client.watching_binds() as binds,
        ):
            if who == "limit":
                await stage.client.connect()
            began, sample = time.perf_counter(), {}
            if who == "limit":
                places = [(p["metadata"]["name"], node_name(i // PODS_PER_NODE)) for i, p in enumerate(pods)]
                await in_parallel(lambda place: stage.client.bind(*place), places)
                await binds.reach(len(pods))
            else:
                scheduler = self._start(stage, who)
                await binds.reach(len(pods), scheduler)
                sample = {"cpu": cpu_seconds(scheduler.process.pid), "peak": peak_mib(scheduler.process.pid)}
                scheduler.kill()
            check_placement(nodes, pods, found := await stage.client.pods())
            if devices:
                check_devices(nodes, devices, found, await stage.client.claims())
        first, last = binds.times[0], binds.times[-1]
        sample["first bind"] = first - began
        return sample | {"rate": (len(pods) - 1) / (last - first), "from start": len(pods) / (last - began)}

    async def swaps(self, who: Contender) -> Sample:
        """dibs makes the placeholders in both cases. The clock starts once all workers exist."""
        nodes, (drivers, workers) = self.workloads.nodes(100), self.workloads.late_workers()
        async with self.stages.fresh("nodes", nodes) as stage, stage.client.watching_binds() as binds:
            client, dibs = stage.client, self._start(stage, "dibs")
            await in_parallel(client.create, drivers)
            await binds.reach(len(drivers) + len(workers), dibs)
            await stage.until_quiet(dibs)
            dibs.process.send_signal(signal.SIGSTOP if who == "dibs" else signal.SIGKILL)
            swaps = _pair(await client.pods(), workers)
            await in_parallel(client.create, workers)
            await stage.until_quiet()
            began = time.perf_counter()
            if who == "dibs":
                dibs.process.send_signal(signal.SIGCONT)
            else:
                await in_parallel(lambda swap: _swap(client, *swap), swaps)
            await binds.reach(len(drivers) + 2 * len(workers), dibs if who == "dibs" else None)
            found = await client.pods()
        check_placement(nodes, [*drivers, *workers], found)
        taken = sorted(_room(pod) for pod in found if _group(pod) == "worker")
        require(taken == sorted(_room(held) for held, _ in swaps), "workers are not where placeholders were")
        return {"rate": len(workers) / (binds.times[-1] - began)}

    async def latency(self, who: Contender) -> Sample:
        nodes, count = self.workloads.nodes(100), _WARM_UPS + scaled(50, self.workloads.scale, least=5)
        pods = [self.workloads.pod(f"pod-{index}", 0, "single") for index in range(count)]
        async with self.stages.fresh("nodes", nodes) as stage, stage.client.watching_binds() as binds:
            scheduler, waits = self._start(stage, who), []
            for index, pod in enumerate(pods):
                if index == _WARM_UPS:
                    await stage.until_quiet(scheduler)
                began = time.perf_counter()
                await stage.client.create(pod)
                await binds.reach(index + 1, scheduler)
                waits.append(binds.times[index] - began)
            check_placement(nodes, pods, await stage.client.pods())
        return {"median": 1000 * median(waits[_WARM_UPS:])}

    def _start(self, stage: Stage, who: Contender) -> Child:
        name = self.workloads.scheduler_name
        return stage.start_dibs(name) if who == "dibs" else stage.start_peer(name, self.peer)


def _compile() -> None:
    """As pip does for the image. A checkout may have no bytecode, and would compile dibs at each start."""
    for package in ("dibs", "dibs_core", "dibs_shim"):
        compileall.compile_dir(str(files(package)), quiet=2)


def _application(pod: Object) -> str:
    return str(pod["metadata"]["annotations"][names.APP_ID])


def _group(pod: Object) -> str:
    return str(pod["metadata"]["annotations"][names.TASK_GROUP_NAME])


def _room(pod: Object) -> tuple[str, str]:
    return _application(pod), pod["spec"]["nodeName"]


def _pair(pods: list[Object], workers: list[Object]) -> list[tuple[Object, Object]]:
    held = [pod for pod in pods if names.PLACEHOLDER in pod["metadata"]["labels"]]
    require(len(held) == len(workers), f"{len(held)} placeholders for {len(workers)} workers")
    return list(zip(sorted(held, key=_application), sorted(workers, key=_application), strict=True))


async def _swap(client: Client, placeholder: Object, worker: Object) -> None:
    await client.call("DELETE", f"{PODS}/{placeholder['metadata']['name']}", {"gracePeriodSeconds": 0})
    await client.bind(worker["metadata"]["name"], placeholder["spec"]["nodeName"])
