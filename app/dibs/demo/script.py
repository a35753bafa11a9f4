"""The demo's steps."""

import time
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from queue import Empty, SimpleQueue

import yaml
from rich.console import Console
from rich.text import Text

from dibs.demo import claims
from dibs.demo.display import Display
from dibs.demo.scene import JOBS, MEMBERS, NODES, Pod, Scene
from dibs.sandbox import SandboxError
from dibs.sandbox.cluster import Sandbox, open_sandbox
from dibs.sandbox.mirror import Mirror
from dibs.sandbox.scheduler import SchedulerProcess

_PATIENCE = 60
_TIME_TO_READ = 0.7


def play(console: Console) -> bool:
    """True if everything that the demo claims came true."""
    console.print(
        f"{NODES} nodes have 1Gi each. Two jobs each need {MEMBERS} pods of 1Gi at once.", style="bold"
    )
    console.print("Placed one pod at a time, each job could get two and wait for ever.\n")
    console.print("Starting etcd, the Kubernetes API server, its controllers and dibs...")
    with open_sandbox() as sandbox:
        sandbox.add_nodes(NODES)
        scheduler = SchedulerProcess(sandbox.processes, sandbox.control_plane.kubeconfig)
        scheduler.wait_until_ready()
        scenes = _Performance(sandbox, Display(console)).run()
        results = claims.check(scenes, len(sandbox.kubelet.refused))
    console.print()
    for claim, holds in results.items():
        console.print(Text.assemble(("ok     ", "green") if holds else ("FAILED ", "bold red"), claim))
    if all(results.values()):
        console.print("\nTo try jobs of your own: dibs sandbox (in a checkout, make sandbox)")
    return all(results.values())


class _Performance:
    def __init__(self, sandbox: Sandbox, display: Display) -> None:
        self._sandbox = sandbox
        self._display = display
        self._scenes = [Scene(())]
        self._unseen: SimpleQueue[Scene] = SimpleQueue()
        self._pods = Mirror(sandbox.api, "Pod", lambda changed, gone: self._record())

    def run(self) -> list[Scene]:
        self._pods.start()
        try:
            with self._display.open():
                self._steps()
        finally:
            self._pods.stop()
        return self._scenes

    def _steps(self) -> None:
        api, say = self._sandbox.api, self._display.say
        first, second = JOBS
        manifests = yaml.safe_load_all(files("dibs.demo").joinpath("two-jobs.yaml").read_bytes())
        # Raising each Job's parallelism by turns gives the worst order in which their pods could arrive.
        jobs = {
            job["metadata"]["name"]: job | {"spec": job["spec"] | {"parallelism": 1}} for job in manifests
        }

        say(f"Job {first} is submitted. Only one of its pods exists so far.")
        api.create(jobs[first])
        self._until(f"room for {first}", lambda scene: scene.held(first) == MEMBERS)
        say(f"dibs holds room for all {MEMBERS}, with placeholders for the missing pods.")
        self._watch(_TIME_TO_READ)

        say(f"Job {second} is submitted. One node is free, but it needs {MEMBERS}.")
        api.create(jobs[second])
        self._until(f"a decision on {second}", lambda scene: bool(scene.why(second) or scene.held(second)))

        say("The other pods arrive, one from each job in turn.")
        for count in range(2, MEMBERS + 1):
            for job in JOBS:
                api.patch("Job", job, {"spec": {"parallelism": count}})
                self._watch(_TIME_TO_READ)

        self._until(f"room for {second}", lambda scene: scene.held(second) > 0)
        say(f"{first} has left enough room, and {second} starts.")
        self._until("both jobs to complete", lambda scene: all(map(self._complete, JOBS)))
        self._pods.catch_up()
        self._watch(0)

    def _complete(self, job: str) -> bool:
        conditions = (self._sandbox.api.get("Job", job) or {}).get("status", {}).get("conditions", [])
        return any(condition["type"] == "Complete" for condition in conditions)

    def _record(self) -> None:
        self._unseen.put(Scene(map(Pod.of, self._pods.objects.values())))

    def _until(self, what: str, reached: Callable[[Scene], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not reached(self._scenes[-1]):
            if time.monotonic() > deadline:
                raise SandboxError(f"The demo failed: it waited {_PATIENCE} s for {what}.")
            self._watch(0.1)

    def _watch(self, seconds: float) -> None:
        self._sandbox.processes.check()
        deadline = time.monotonic() + seconds
        with suppress(Empty):
            while True:
                self._scenes.append(self._unseen.get(timeout=max(0, deadline - time.monotonic())))
                self._display.show(self._scenes[-1])
