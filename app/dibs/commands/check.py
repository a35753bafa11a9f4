"""`dibs check`."""

from pathlib import Path
from typing import Annotated

import typer


def check(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            readable=False,
            help="Queue files and workload manifests. Given one queue file, workloads are tested against it.",
        ),
    ],
) -> None:
    """Find mistakes in queue files and workload manifests, without a cluster."""
    from dibs.check.files import check_files

    findings = check_files(files)
    errors = warnings = 0
    for name in dict.fromkeys(map(str, files)):
        found = findings.about(name)
        errors += sum(finding.is_error for finding in found)
        warnings += sum(not finding.is_error for finding in found)
        for line in list(map(str, found)) or [f"{name}: ok"]:
            typer.echo("".join(c if c.isprintable() else repr(c)[1:-1] for c in line))
    if errors or warnings:
        typer.echo(f"{errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}")
    raise typer.Exit(1 if errors else 0)
