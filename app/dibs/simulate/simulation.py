"""`dibs simulate` from its files to its reports."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from dibs.simulate import terminal
from dibs.simulate.figures import Figures
from dibs.simulate.page import page
from dibs.simulate.replay import ONE_QUEUE, Replay
from dibs.simulate.scenario import read_scenario
from dibs.simulate.spreadsheet import spreadsheet
from dibs.simulate.strays import stray_warnings
from dibs.simulate.swf import read_swf
from dibs.simulate.workload import TraceError
from dibs.web.views.absent import Absent, overpromised
from dibs_shim import queuefile


class _CannotWrite(Exception):
    def __init__(self, path: Path, cause: str | None) -> None:
        super().__init__(f"{path}: cannot be written: {cause}")


def run_simulation(
    trace: Path, queues: Sequence[Path], deadlines: bool, csv: Path | None, html: Path | None
) -> int:
    """Returns the exit code."""
    try:
        _check_outputs([path for path in (csv, html) if path], [trace, *queues])
        files = {str(path): queuefile.load(path) for path in queues}
        workload = read_scenario(trace) if trace.suffix.lower() in (".yaml", ".yml") else read_swf(trace)
        warnings = _warn(str(warning) for loaded in files.values() for warning in loaded.warnings)
        for note in workload.notes:
            terminal.say(note)
            warnings.append(note.removeprefix("warning: "))
        configs = {path: loaded.config for path, loaded in files.items()} or {"": ONE_QUEUE}
        played, capacities = {}, {}
        for number, (path, config) in enumerate(configs.items(), 1):
            replay = Replay(workload, config, deadlines)
            capacities[path] = replay.scheduler.views.capacity()
            if files:
                doubts = [*Absent(config).warnings(capacities[path]), *stray_warnings(workload.jobs, config)]
                doubts += overpromised(replay.scheduler.views.tree.root, capacities[path])
                warnings += _warn(f"{path}: {doubt}" for doubt in doubts)
            played[path] = terminal.play_with_progress(replay, number, len(configs))
        compared = list(played.values())
        replays = [Figures(workload, runs, capacities[path], path, compared) for path, runs in played.items()]
        terminal.show(replays)
        if csv:
            _write(csv, spreadsheet(replays))
        if html:
            _write(html, page(replays, trace.name, deadlines, warnings))
    except (TraceError, queuefile.QueueFileError, _CannotWrite) as error:
        terminal.say(f"error: {error}", stderr=True)
        return 1
    return 0


def _warn(warnings: Iterable[str]) -> list[str]:
    """Returns them, for the page."""
    said = list(warnings)
    for warning in said:
        terminal.say(f"warning: {warning}", stderr=True)
    return said


def _check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Before the replay, which may take minutes."""
    taken = {os.path.realpath(path) for path in inputs}
    for path in outputs:
        if os.path.realpath(path) in taken:
            raise _CannotWrite(path, "the command also names it as another file")
        taken.add(os.path.realpath(path))
        if os.path.isdir(path):
            raise _CannotWrite(path, "it is a folder")
        if not os.path.isdir(path.parent):
            raise _CannotWrite(path, f"there is no folder {path.parent}")
        if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
            raise _CannotWrite(path, "permission denied")


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text, encoding="utf-8", errors="replace", newline="")
    except OSError as error:
        raise _CannotWrite(path, error.strerror) from None
