"""Tells queue files from manifests, and checks each."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from dibs.check.applications import check_applications
from dibs.check.findings import Findings
from dibs.check.namespaces import read_namespaces
from dibs.check.templates import read_templates
from dibs_core.config import Config
from dibs_shim.queuefile import Note, QueueFileError, parse
from dibs_shim.queuefile.configmap import holds_queues, objects
from dibs_shim.queuefile.document import decode, documents, read_bytes
from dibs_shim.queuefile.extent import MOST_BYTES
from dibs_shim.queuefile.source import Source, Spot

_STDIN = "<stdin>"
_EMPTY = "nothing to check: the file is empty; as a queue file, it gives each namespace a queue, open to all"
_SIGNS_OF_AN_OBJECT = ("apiVersion", "kind", "metadata", "spec")


def name_of(argument: str) -> str:
    return _STDIN if argument == "-" else str(Path(argument))


class Files(NamedTuple):
    configs: dict[str, Config]
    """The queue files, by name."""
    items: list[Spot]
    """The Kubernetes objects."""


def read_files(arguments: Sequence[str], findings: Findings) -> Files:
    configs: dict[str, Config] = {}
    manifests: list[list[Spot]] = []
    for name, argument in {name_of(argument): argument for argument in arguments}.items():
        try:
            data = _read(argument)
            found = documents(decode(data, name), Source(name), typed=True)
            if not found:
                findings.add(Note(name, 1, _EMPTY), is_error=False)
                continue
            is_manifest = any(spot.at(key).value for spot in found for key in _SIGNS_OF_AN_OBJECT)
            if is_manifest:
                manifests.append(objects(found))
            if not is_manifest or any(map(holds_queues, manifests[-1])):
                loaded = parse(data, name, strict=True)
                configs[name] = loaded.config
                findings.checked.add(name)
                for note in (*loaded.warnings, *loaded.people_warnings):
                    findings.add(note, is_error=False)
        except QueueFileError as error:
            findings.add(error.note, is_error=True)
    return Files(configs, [item for manifest in manifests for item in manifest])


def check_files(arguments: Sequence[str]) -> Findings:
    findings = Findings()
    configs, items = read_files(arguments, findings)
    namespaces = read_namespaces(items, findings)
    templates = read_templates(items, namespaces, findings)
    if any(template.meant for template in templates) and len(configs) > 1:
        text = "workloads are not tested against quotas, since this is not the only queue file"
        findings.add(Note(list(configs)[1], None, text), is_error=False)
    config = next(iter(configs.values())) if len(configs) == 1 else None
    check_applications(templates, config, namespaces, findings)
    return findings


def _read(argument: str) -> bytes:
    if argument != "-":
        return read_bytes(Path(argument))
    return sys.stdin.buffer.read(MOST_BYTES + 1) if sys.stdin else b""
