"""Shows the demo: a live picture on a terminal, and a line for each change anywhere else."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from dibs.demo.scene import JOBS, MEMBERS, NODES, Pod, Scene

_COLOURS = dict(zip(JOBS, ("cyan", "magenta"), strict=True))


class Display:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._started = time.monotonic()
        self._scene = Scene(())
        self._live = Live(console=console, auto_refresh=False)

    @contextmanager
    def open(self) -> Iterator[None]:
        if self._console.is_interactive:
            with self._live:
                yield
        else:
            yield

    def say(self, text: str) -> None:
        self._console.print(Text.assemble((f"{time.monotonic() - self._started:5.1f}s  ", "dim"), text))

    def show(self, scene: Scene) -> None:
        before, self._scene = self._scene, scene
        if self._console.is_interactive:
            self._live.update(_picture(scene), refresh=True)
            return
        known = {pod.name: _news(pod) for pod in before.pods}
        for pod in scene.pods:
            if (news := _news(pod)) not in (known.get(pod.name), None):
                self.say(f"  {news}")
        names = {pod.name for pod in scene.pods}
        for pod in before.pods:
            if pod.placeholder and pod.node and pod.name not in names:
                self.say(f"  a placeholder of {pod.job} leaves {pod.node}")
        for job in JOBS:
            if scene.why(job) not in ("", before.why(job)):
                self.say(f"  {job} waits: {scene.why(job)}")


def _news(pod: Pod) -> str | None:
    if pod.node is None:
        return None
    if pod.placeholder:
        return f"a placeholder of {pod.job} holds {pod.node}"
    return f"{pod.name} starts on {pod.node}" if pod.holds_room else f"{pod.name} {pod.phase.lower()}"


def _picture(scene: Scene) -> RenderableType:
    nodes = Table.grid(*[""] * NODES, expand=True)
    for column in nodes.columns:
        column.ratio = 1
    nodes.add_row(*(_node(scene, f"node-{number + 1}") for number in range(NODES)))

    queue = Table("Job", "Pods", "Holds", "State", title="Queue root.default", title_justify="left")
    queue.box, queue.expand = box.SIMPLE_HEAD, True
    queue.columns[-1].ratio = 1
    for job in JOBS:
        if members := scene.members(job):
            name = Text(job, _COLOURS[job])
            queue.add_row(
                name, f"{len(members)} of {MEMBERS}", f"{scene.held(job)}Gi", Text(_state(scene, job))
            )
    return Group("", nodes, "", queue)


def _node(scene: Scene, name: str) -> Panel:
    pod = next((pod for pod in scene.pods if pod.node == name and pod.holds_room), None)
    if pod is None:
        content = Text("\nfree", "dim")
    elif pod.placeholder:
        content = Text(f"{'░' * 12}\nplaceholder", _COLOURS[pod.job])
    else:
        content = Text(f"{'█' * 12}\n{pod.name}", _COLOURS[pod.job])
    content.justify = "center"
    return Panel(content, title=f"{name} 1Gi", border_style="dim")


def _state(scene: Scene, job: str) -> str:
    if scene.count(job, "Succeeded") == MEMBERS:
        return "Complete"
    if not scene.held(job):
        return f"Waiting. {scene.why(job)}"
    counts = {
        "running": scene.count(job, "Running"),
        "held by a placeholder": len(scene.placeholders(job)),
        "done": scene.count(job, "Succeeded"),
    }
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count) or "Starting"
