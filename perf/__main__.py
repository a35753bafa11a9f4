"""`make perf`, or `python -m perf`."""

import shlex
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Annotated

import aiohttp
import typer
from rich.console import Console

from dibs.sandbox import SandboxError
from dibs.sandbox.processes import Processes
from dibs.sandbox.programs import kubernetes_minor
from perf import Invalid, Sample, report
from perf.cluster import OnCluster
from perf.runs import all_runs
from perf.stage import Stages
from perf.targets import BENCHMARKS, LEAST_MINOR, Samples
from perf.workloads import Workloads

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command()
def perf(
    benchmarks: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(BENCHMARKS)}. Default: all.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Runs of each.")] = 3,
    scale: Annotated[float, typer.Option(min=0.01, max=1, help="A share of the nodes and pods.")] = 1,
    peer: Annotated[
        str | None,
        typer.Option(metavar="COMMAND", help="Run in place of kube-scheduler. {kubeconfig} is filled in."),
    ] = None,
    scheduler_name: Annotated[str, typer.Option(metavar="NAME", help="The pods' schedulerName.")] = "dibs",
    trace: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER", exists=True, file_okay=False, help="Alibaba's trace openb, for `packing`."
        ),
    ] = None,
    swf: Annotated[
        Path | None,
        typer.Option(metavar="FILE", exists=True, dir_okay=False, help="The trace KTH-SP2, for `kth`."),
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write the table as Markdown.")
    ] = None,
) -> None:
    """Measure dibs against its targets. Exits with 1 if a run was invalid."""
    if unknown := [name for name in benchmarks or () if name not in BENCHMARKS]:
        raise typer.BadParameter(f"there is no benchmark {unknown[0]!r}, only {', '.join(BENCHMARKS)}")
    possible = [name for name in BENCHMARKS if LEAST_MINOR.get(name, 0) <= kubernetes_minor()]
    if early := [name for name in benchmarks or () if name not in possible]:
        raise typer.BadParameter(
            f"{early[0]} needs Kubernetes 1.{LEAST_MINOR[early[0]]}: set DIBS_SANDBOX_KUBERNETES"
        )
    for name, option, given, what in (("packing", "--trace", trace, "folder"), ("kth", "--swf", swf, "file")):
        if given is None:
            if name in (benchmarks or ()):
                raise typer.BadParameter(f"{name} needs the {what} of the trace", param_hint=option)
            possible.remove(name)
    if markdown and not markdown.parent.is_dir():
        raise typer.BadParameter(f"there is no folder {markdown.parent}", param_hint="--markdown")
    try:
        peer_name = Path(shlex.split("kube-scheduler" if peer is None else peer)[0]).name
    except (ValueError, IndexError):
        raise typer.BadParameter(f"{peer!r} is not a command line", param_hint="--peer") from None
    rows = [row for name in dict.fromkeys(benchmarks or possible) for row in BENCHMARKS[name]]
    with closing(Processes()) as scratch:
        cluster = OnCluster(Stages(scratch.directory), Workloads(scale, scheduler_name), peer)
        runs = all_runs(cluster, scale, trace or Path(), swf or Path())
        needed = {name: runs[name] for row in rows for name in row.runs}
        samples = _measure(needed, repeats)
    cells = [report.cells(row, samples, peer_name) for row in rows]
    caption = f"Medians of {repeats}, with the least and the most." if repeats > 1 else "One run of each."
    caption += f" {report.hardware()}."
    if scale < 1:
        caption += f" At {scale:g} of the full size, which the targets are not meant for."
    console = Console(markup=False, highlight=False)
    console.width = console.width if console.is_terminal else 200
    console.print(report.table(cells), caption)
    if markdown:
        markdown.write_text(report.markdown(cells, caption), encoding="utf-8")
    raise typer.Exit(len(samples) < len(needed))


def _measure(runs: Mapping[str, Callable[[], Sample]], repeats: int) -> Samples:
    """The runs take turns, so that a drift in the machine's speed falls on all alike."""
    samples: dict[str, list[Sample]] = {name: [] for name in runs}
    for repeat in range(1, repeats + 1):
        for name in list(samples):
            began = time.monotonic()
            try:
                samples[name].append(sample := runs[name]())
                outcome = ", ".join(f"{key} {report.number(value)}" for key, value in sample.items())
            except (Invalid, SandboxError, aiohttp.ClientError) as error:
                del samples[name]
                outcome = f"INVALID: {error}"
            typer.echo(f"[{repeat}/{repeats}] {name} ({time.monotonic() - began:.0f} s): {outcome}", err=True)
    return samples


if __name__ == "__main__":
    app(prog_name="python -m perf")
