"""The progress bar and the table."""

import sys
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

from dibs.printable import printable
from dibs.simulate.comparison import Mark
from dibs.simulate.figures import Figures
from dibs.simulate.remarks import headline, remarks
from dibs.simulate.replay import Replay
from dibs.simulate.runs import Run
from dibs.simulate.tables import tables

_UNWRAPPED = 10_000
_SIGNS = {Mark.BEST: "*", Mark.FLATTERED: "!"}


def play_with_progress(replay: Replay, number: int, of: int) -> list[Run]:
    console = Console(stderr=True)
    noun = "jobs" if replay.runs[1:] else "job"
    columns = (
        "Replaying" if of == 1 else f"Replay {number} of {of}",
        BarColumn(),
        MofNCompleteColumn(),
        noun,
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, refresh_per_second=4, transient=console.is_terminal) as progress:
        bar = progress.add_task("", total=len(replay.runs))
        return replay.play(lambda settled: progress.update(bar, completed=settled))


def say(line: str, stderr: bool = False) -> None:
    Console(stderr=stderr).print(_plain(line), soft_wrap=True)


def show(replays: Sequence[Figures]) -> None:
    say(headline(replays))
    # A narrow terminal had better wrap a line than have its figures cut short.
    console, compared = Console(width=_UNWRAPPED), len(replays) > 1
    for table in tables(replays):
        drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=not compared)
        for index, column in enumerate(table.columns):
            heading = _plain(column, " " if compared else "\n")
            drawn.add_column(heading, justify="left" if index < table.labels else "right")
        for line in table.lines:
            cells = list(line.cells)
            for at, mark in line.marks.items():
                cells[at] = f"{_SIGNS[mark]} {cells[at]}"
            drawn.add_row(*map(_plain, cells), style="bold" if "total" in line.style else None)
        console.print(_plain(""), *[_plain(table.title)] * bool(table.title), drawn, sep="\n")
        if table.marks:
            say("")
        for mark in table.marks:
            say(f"{_SIGNS[mark]} {mark.value}")
    for figures in replays:
        say("")
        if compared:
            say(f"With {figures.queue_file}:")
        for remark in remarks(figures):
            say("  " * compared + remark)


def _plain(text: str, space: str = " ") -> Text:
    shown = printable(text).replace(" ", space)
    return Text(shown.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
