"""The process behind `dibs plan`: its inputs, its output and its exit status."""

import asyncio
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import structlog
import typer

from dibs.check.files import Files, read_files
from dibs.check.findings import Findings
from dibs.collector import kept_for_good
from dibs.plan.manifests import Manifests, Submitted
from dibs.plan.progress import Progress
from dibs.plan.prospects import prospects
from dibs.plan.reading import CannotRead, Reading, read
from dibs.plan.records import ManifestPlan, Plan
from dibs.plan.review import review
from dibs.plan.text import lines
from dibs.printable import printable
from dibs_core.config import Config
from dibs_core.words import listing
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials, KubeconfigError
from dibs_shim.clock import clock
from dibs_shim.queuefile import QueueFileError
from dibs_shim.runtime.reloading import QueueFile
from dibs_shim.runtime.replica import Settings


@dataclass(frozen=True, slots=True)
class Question:
    queues: Path | None
    manifests: Sequence[str]
    namespace: str | None
    """Of the manifests that name none."""
    kubeconfig: Path | None
    dibs_namespace: str
    settings: Settings


def run_plan(question: Question, as_json: bool) -> int:
    # What the watches would log is in the plan's notes, or is its error.
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    progress, reading, settings = Progress(), None, question.settings
    try:
        file = QueueFile(question.queues, settings.trust_user_annotation) if question.queues else None
        files = _read_files(question.manifests)
        config = file.loaded.config if file else next(iter(files.configs.values()), None)
        with kept_for_good():
            reading, submitted = asyncio.run(_read(question, config, files, progress))
    except* (QueueFileError, KubeconfigError, CannotRead) as group:
        typer.echo("\n".join(map(printable, f"dibs: {group.exceptions[0]}".split("\n"))), err=True)
    if reading is None:
        return 1
    reading.notes.extend(file.warnings if file else ())
    plan: Plan | ManifestPlan
    if question.manifests:
        plan = prospects(reading, submitted, clock.now(), progress)
    else:
        plan = review(reading, settings.scheduler_names, clock.now(), progress)
    typer.echo(json.dumps(asdict(plan), indent=2) if as_json else "\n".join(lines(plan)))
    return 0


def _read_files(names: Sequence[str]) -> Files:
    findings = Findings()
    files = read_files(names, findings)
    if errors := [str(finding) for finding in findings.found if finding.is_error]:
        raise CannotRead("\n".join(errors))
    if len(files.configs) > 1:
        raise CannotRead(f"a plan takes one queue file, not {listing(list(files.configs))}")
    return files


async def _read(
    question: Question, config: Config | None, files: Files, progress: Progress
) -> tuple[Reading, list[Submitted]]:
    credentials, settings = await Credentials.load(question.kubeconfig), question.settings
    namespace, credentials.namespace = question.namespace or credentials.namespace, question.dibs_namespace
    async with Client(credentials) as api:
        if not question.manifests:
            return await read(api, config, settings, progress), []
        manifests = Manifests(api, files, namespace, settings)
        reading = await read(api, config, settings, progress, await manifests.prepare())
        submitted = await manifests.submit(reading.loop)
    if not submitted:
        raise CannotRead(" ".join(["the files have no pods for dibs.", *manifests.notes]))
    for news in reading.loop.translator.review(sys.maxsize):
        reading.loop.tell(news)
    reading.notes.extend(manifests.notes)
    return reading, submitted
