"""What the tables of a replay do not say."""

from collections.abc import Iterator, Sequence
from math import inf
from statistics import fmean, median

from dibs.simulate.figures import Figures
from dibs.simulate.runs import Run
from dibs_core.durations import span
from dibs_core.history.runs import Basis
from dibs_core.words import counted

_MOST_NAMED = 10
_SHORTEST_WAIT = 60
"""Starts are told to the minute."""


def headline(replays: Sequence[Figures]) -> str:
    first = replays[0]
    how = f"under {len(replays)} queue files" if replays[1:] else f"over {span(first.end - first.begin)}"
    return f"{counted(len(first.runs), 'job')} on {counted(len(first.workload.nodes), 'node')}, {how}"


def remarks(figures: Figures) -> Iterator[str]:
    runs = figures.runs
    made, broken = sum(run.promises for run in runs), sum(run.broken for run in runs)
    yield f"Promised starts: {made:,} made, {broken:,} broken."
    yield from _breaches(runs)
    yield from _guesses(runs)
    yield from _estimates(runs)
    yield from _kills(figures.total.killed)
    if preempted := sorted(figures.total.preempted, key=lambda run: -run.lost_time):
        times, lost = sum(len(run.lost) for run in preempted), sum(run.lost_time for run in preempted)
        jobs = counted(len(preempted), "job")
        yield f"Preempted: {jobs}, {counted(times, 'time')} in all, losing {span(lost)} of run time."
        if moves := sum(run.moves for run in preempted):
            yield f"Of those, consolidation moved a pod {counted(moves, 'time')}."
        for run in preempted[:_MOST_NAMED]:
            last = f" in {len(run.lost):,} preemptions. The last:" if run.lost[1:] else "."
            yield f"Job {run.job.name} of {run.queue} lost {span(run.lost_time)}{last} {run.lost[-1].message}"
        yield from _others(preempted)
    if unrun := figures.total.unrun:
        yield f"Did not run: {counted(len(unrun), 'job')}. A mean marked > covers only the jobs that ran."
        for run in unrun[:_MOST_NAMED]:
            yield f"Job {run.job.name} {run.fate}. {run.reason}"
        yield from _others(unrun)


def _kills(killed: Sequence[Run]) -> Iterator[str]:
    cut = {run: run.cut_at for run in killed if run.cut_at}
    if len(killed) > len(cut):
        yield f"Killed at the deadline: {counted(len(killed) - len(cut), 'job')}."
    if cut:
        yield (
            f"Killed by dibs.runtime.max: {counted(len(cut), 'job')}. "
            "Such a job counts as waiting for ever, and a mean marked > covers only the others."
        )
    for run, limit in list(cut.items())[:_MOST_NAMED]:
        job = run.job
        yield f"Job {job.name} of {run.queue} was killed after {span(limit)}, and takes {span(job.duration)}."
    yield from _others(list(cut))


def _breaches(runs: Sequence[Run]) -> Iterator[str]:
    let_down = [run for run in runs if run.breaches]
    for run in let_down[:_MOST_NAMED]:
        for promised, start, cause in run.breaches[:_MOST_NAMED]:
            late = f"waited {span(start - promised)} longer" if start < inf else "never started"
            job = f"Job {run.job.name} of {run.queue}"
            yield f"{job} was promised a start at {span(promised)}, and {late}. {cause}"
    yield from _others(let_down)


def _guesses(runs: Sequence[Run]) -> Iterator[str]:
    ran = [run for run in runs if run.end is not None]
    guessed = [(run.guess, run.run_time) for run in ran if run.guess and run.guess.basis is not Basis.NONE]
    if not guessed:
        return
    errors = [max(guess.typical / seconds, seconds / guess.typical) for guess, seconds in guessed]
    # Times are sums of floats, and the scheduler's run times differ from a job's by their rounding.
    outran = fmean(seconds > guess.longest + 1 for guess, seconds in guessed)
    yield (
        f"Run-time guesses: {len(guessed):,} of {counted(len(ran), 'job')} had earlier runs to go by. "
        f"The median error is a factor of {median(errors):,.1f}; {fmean(e <= 2 for e in errors):.0%} "
        f"were within a factor of 2, and {outran:.0%} outran the longest guess."
    )


def _estimates(runs: Sequence[Run]) -> Iterator[str]:
    errors: dict[bool, list[float]] = {True: [], False: []}
    for run in runs:
        if run.estimate and run.start is not None:
            began = min([run.start, *(loss.start for loss in run.lost)])
            waits = [max(_SHORTEST_WAIT, time - run.job.submit) for time in (run.estimate.time, began)]
            errors[run.estimate.rough].append(max(waits) / min(waits))
    if every := errors[True] + errors[False]:
        rough = (
            f" For the {len(errors[True]):,} rough ones it is {median(errors[True]):,.1f}."
            if errors[True]
            else ""
        )
        yield (
            f"Starts told on arrival: {len(every):,} checked, of which {fmean(e <= 2 for e in every):.0%} "
            f"were within a factor of 2 of the wait. "
            f"The median error is a factor of {median(every):,.1f}.{rough}"
        )


def _others(runs: Sequence[Run]) -> Iterator[str]:
    if runs[_MOST_NAMED:]:
        yield f"The --csv file has the other {counted(len(runs) - _MOST_NAMED, 'job')}."
