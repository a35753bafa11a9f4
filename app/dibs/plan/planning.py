"""The process behind `dibs plan`: its inputs, its output and its exit status."""

import asyncio
import json
from dataclasses import asdict
from pathlib import Path

import structlog
import typer

from dibs.plan.progress import Progress
from dibs.plan.reading import CannotRead, Reading, read
from dibs.plan.review import review
from dibs.plan.text import lines
from dibs.printable import printable
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials, KubeconfigError
from dibs_shim.clock import clock
from dibs_shim.queuefile import QueueFileError
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.replica import Settings


def run_plan(queues: Path, kubeconfig: Path | None, namespace: str, settings: Settings, as_json: bool) -> int:
    # What the watches would log is in the plan's notes, or is its error.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    progress, reading = Progress(), None
    try:
        file = QueueFile(queues, settings.trust_user_annotation)
        reading = asyncio.run(_read(file, kubeconfig, namespace, settings, progress))
    except* (QueueFileError, KubeconfigError, CannotRead) as group:
        typer.echo("\n".join(map(printable, f"dibs: {group.exceptions[0]}".split("\n"))), err=True)
    if reading is None:
        return 1
    reading.notes.extend(file.warnings)
    plan = review(reading, settings.scheduler_names, clock.now(), progress)
    typer.echo(json.dumps(asdict(plan), indent=2) if as_json else "\n".join(lines(plan)))
    return 0


async def _read(
    file: QueueFile, kubeconfig: Path | None, namespace: str, settings: Settings, progress: Progress
) -> Reading:
    credentials = await Credentials.load(kubeconfig)
    credentials.namespace = namespace
    async with Client(credentials) as api:
        return await read(api, file.loaded.config, settings, progress)
