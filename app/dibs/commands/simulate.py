"""`dibs simulate`."""

from pathlib import Path
from typing import Annotated

import typer


def simulate(
    trace: Annotated[
        Path,
        typer.Argument(
            metavar="TRACE",
            readable=False,
            help="A trace in Standard Workload Format, plain or gzipped, or a .yaml scenario.",
        ),
    ],
    queues: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            readable=False,
            help="The queue file to try. Repeat it to compare several. Default: one queue.",
        ),
    ] = None,
    no_deadlines: Annotated[
        bool,
        typer.Option("--no-deadlines", help="Hide deadlines from the scheduler. Jobs still end at them."),
    ] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", readable=False, help="Write a row for each job.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", readable=False, help="Write a page with charts.")
    ] = None,
) -> None:
    """Replay a workload through the scheduler on a virtual clock, to try a queue file."""
    from dibs.simulate.simulation import run_simulation

    raise typer.Exit(run_simulation(trace, queues or [], not no_deadlines, csv, html))
