"""`dibs check`."""

from collections import defaultdict
from typing import Annotated

import typer

from dibs.printable import printable

_NOTHING = "nothing to check: found no queues, and no pods or settings for dibs"


def check(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE...",
            help="Queue files, Helm values and workload manifests; - is standard input. "
            "Given one queue file, workloads are tested against it.",
        ),
    ],
) -> None:
    """Find mistakes in queue files and manifests, and say which gang each workload will be."""
    from dibs.check.files import check_files, name_of

    findings = check_files(files)
    by_file, notes = findings.by_file(), defaultdict(list)
    for note in findings.notes:
        notes[note.file].append(note)
    errors = warnings = 0
    for name in dict.fromkeys(map(name_of, files)):
        found = by_file[name]
        errors += sum(finding.is_error for finding in found)
        warnings += sum(not finding.is_error for finding in found)
        for line in list(map(str, found)) or [f"{name}: {'ok' if name in findings.checked else _NOTHING}"]:
            typer.echo(printable(line))
        for note in notes[name]:
            typer.echo(printable(f"{note.place}: note: {note.text}"))
    if errors or warnings:
        typer.echo(f"{errors} error{'s' * (errors != 1)}, {warnings} warning{'s' * (warnings != 1)}")
    raise typer.Exit(1 if errors else 0)
