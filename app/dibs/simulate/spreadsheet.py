"""A row for each job of each replay, as CSV."""

from collections.abc import Sequence
from itertools import chain

from dibs.simulate.figures import Figures
from dibs.simulate.runs import Run
from dibs.spreadsheet import Value, as_csv
from dibs_core.report import bill


def spreadsheet(replays: Sequence[Figures]) -> str:
    rows = (_row(figures, run).values() for figures in replays for run in figures.runs)
    return as_csv(chain([_row(replays[0], replays[0].runs[0])], rows))


def _row(figures: Figures, run: Run) -> dict[str, Value]:
    job = run.job
    return {
        "job": job.name,
        "submit": job.submit,
        "start": run.start,
        "end": run.end,
        "wait": run.wait,
        "slowdown": run.slowdown,
        "pods": job.pods,
        "queue": run.queue,
        "user": job.user.name,
        "deadline": job.deadline,
        "promised": run.promised,
        "preemptions": len(run.lost),
        "lost": run.lost_time,
        "outcome": run.fate,
        "reason": run.reason,
        "queue_file": figures.queue_file,
        "pools": " ".join(run.spread.pools),
        "priority": job.priority,
        "by_priority": run.lost_by_priority,
        "guess": run.guess and run.guess.typical,
        "longest_guess": run.guess and run.guess.longest,
        "guessed_from": run.guess and run.guess.basis,
        "last_preemption": run.lost[-1].message if run.lost else "",
        **{
            f"lost {name} {bill.unit(name)}": bill.hours(name, run.lost_work(name))
            for name in figures.resources
        },
        "broken_promises": " ".join(breach.cause for breach in run.breaches),
        "cut_at": run.cut_at,
    }
