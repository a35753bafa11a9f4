"""The geometry of the page's charts. The template draws it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from math import floor, inf, log10

from dibs.simulate.figures import NEVER, Figures
from dibs.simulate.runs import Run
from dibs_core.durations import SHOWN_UNITS, span

WIDTH, HEIGHT = 860, 200
OTHERS = "other queues"

_COLOURS = 8
_STEPS = 215
_MOST_RESOURCES, _MOST_POOLED = 4, 10
_MOST_BARS = 100
_BAR = 16
_WAITS = (
    (1, "none"),
    (60, "< 1 min"),
    (600, "< 10 min"),
    (3600, "< 1 h"),
    (21600, "< 6 h"),
    (86400, "< 1 d"),
)

Tick = tuple[float, str]
Stretch = tuple[float, float, float]
"""From, to, and how much."""


@dataclass(frozen=True, slots=True)
class Mark:
    style: str
    path: str
    label: str


@dataclass(frozen=True, slots=True)
class Chart:
    """One picture for each replay, all to the same scale."""

    title: str
    pictures: Mapping[Figures, Sequence[Mark]]
    across: Sequence[Tick]
    up: Sequence[Tick]
    height: float = HEIGHT
    ruled: bool = True


class Charts:
    def __init__(self, replays: Sequence[Figures]) -> None:
        self._replays = replays
        self._begin = replays[0].begin
        self._seconds = max(max(figures.end for figures in replays) - self._begin, 1)
        shares: defaultdict[str, float] = defaultdict(float)
        for row in (row for figures in replays for row in figures.queues):
            shares[row.queue] += sum(row.utilisation.values())
        queues = sorted(shares, key=lambda queue: -shares[queue])
        self.series = queues if len(queues) <= _COLOURS else [*queues[: _COLOURS - 1], OTHERS]
        self._colours = {queue: min(rank, _COLOURS - 1) for rank, queue in enumerate(queues)}

    def all(self) -> list[Chart]:
        first = self._replays[0]
        charts = [self._use(name) for name in first.resources[:_MOST_RESOURCES]]
        pooled = dict.fromkeys(name for figures in self._replays for name in figures.pooled)
        charts += [self._use(name) for name in list(pooled)[:_MOST_POOLED]]
        charts += [self._waiting(), self._waits()]
        return [*charts, self._jobs()] if len(first.runs) <= _MOST_BARS else charts

    def colour(self, queue: str) -> str:
        """The queue's style, the same in every picture. Empty for what is no queue."""
        return f"q{self._colours[queue]}" if queue in self._colours else ""

    def _by_colour(self, figures: Figures) -> list[list[Run]]:
        layers: list[list[Run]] = [[] for _ in self.series]
        for queue, runs in figures.by_queue.items():
            layers[self._colours[queue]] += runs
        return layers

    def _use(self, resource: str) -> Chart:
        pictures = {}
        for figures in (figures for figures in self._replays if resource in figures.capacity):
            whole = figures.capacity[resource] / 100
            layers = [
                self._means(
                    (start, end, run.held(resource, loss) / whole)
                    for run in runs
                    for (start, end), loss in zip_longest(_running(run), run.lost)
                )
                for runs in self._by_colour(figures)
            ]
            pictures[figures] = self._stack(layers, 100)
        up = [(HEIGHT * (1 - percent / 100), f"{percent}%") for percent in range(0, 101, 25)]
        return Chart(f"Use of {resource}", pictures, self._times(), up)

    def _waiting(self) -> Chart:
        def layer(figures: Figures, runs: list[Run]) -> list[float]:
            return self._means((start, end, 1) for run in runs for start, end in _waited(figures, run))

        return self._counts("Jobs waiting", layer, self._times())

    def _waits(self) -> Chart:
        bounds: list[float] = [bound for bound, _ in _WAITS]
        labels = [*(label for _, label in _WAITS), "longer"]
        if any(figures.total.unserved for figures in self._replays):
            bounds, labels = [*bounds, inf], [*labels, NEVER]

        def layer(_: Figures, runs: list[Run]) -> list[float]:
            classes = [bisect_right(bounds, run.wait_for_service) for run in runs]
            return [float(classes.count(index)) for index in range(len(labels))]

        across = [(WIDTH * (index + 0.5) / len(labels), label) for index, label in enumerate(labels)]
        return self._counts("Jobs by their wait", layer, across, gap=14)

    def _counts(
        self,
        title: str,
        layer: Callable[[Figures, list[Run]], list[float]],
        across: list[Tick],
        gap: float = 0,
    ) -> Chart:
        layers = {each: [layer(each, runs) for runs in self._by_colour(each)] for each in self._replays}
        top, up = _scale(max(sum(step) for stack in layers.values() for step in zip(*stack, strict=True)))
        return Chart(title, {each: self._stack(layers[each], top, gap) for each in layers}, across, up)

    def _jobs(self) -> Chart:
        names = (run.job.name for run in self._replays[0].runs)
        up = [
            ((index + 0.5) * _BAR, name if len(name) <= 16 else f"{name[:15]}…")
            for index, name in enumerate(names)
        ]
        title = (
            "Each job: a line while it waits (red if it never ran), and a pale bar for a run that was lost"
        )
        pictures = {figures: list(self._bars(figures)) for figures in self._replays}
        return Chart(title, pictures, self._times(), up, len(up) * _BAR, ruled=False)

    def _bars(self, figures: Figures) -> Iterator[Mark]:
        for index, run in enumerate(figures.runs):
            name, top, colour = run.job.name, index * _BAR, self.colour(run.queue)
            line, verb = (
                ("waited unrun", f"{run.fate}; it waited") if run.end is None else ("waited", "waited")
            )
            for start, end in _waited(figures, run):
                yield self._bar(line, start, end, top + 6, 4, f"{name} {verb} {span(end - start)}")
            for loss in run.lost:
                label = f"{name} lost {span(loss.end - loss.start)}. {loss.message}"
                yield self._bar(f"{colour} lost", loss.start, loss.end, top + 2, 12, label)
            if run.start is not None and run.end is not None:
                style, ending = (f"{colour} lost", " and was killed") if run.killed_time else (colour, "")
                label = f"{name} ran {span(run.end - run.start)}{ending}"
                yield self._bar(style, run.start, run.end, top + 2, 12, label)

    def _bar(self, style: str, start: float, end: float, top: float, height: float, label: str) -> Mark:
        left, width = (start - self._begin) / self._seconds * WIDTH, (end - start) / self._seconds * WIDTH
        return Mark(style, _box(left, top, max(width, 1), height), label)

    def _means(self, stretches: Iterable[Stretch]) -> list[float]:
        """The mean of each step, so that a chart's size does not grow with the trace."""
        changes = [0.0] * (_STEPS + 2)
        for start, end, amount in stretches:
            for time, change in ((start, amount), (end, -amount)):
                step, part = divmod(min(1, (time - self._begin) / self._seconds) * _STEPS, 1)
                changes[int(step)] += change * (1 - part)
                changes[int(step) + 1] += change * part
        return list(accumulate(changes[:_STEPS]))

    def _stack(self, layers: list[list[float]], top: float, gap: float = 0) -> list[Mark]:
        width = WIDTH / len(layers[0])
        below, marks = [0.0] * len(layers[0]), []
        for index, (queue, layer) in enumerate(zip(self.series, layers, strict=True)):
            boxes = []
            for step, amount in enumerate(layer):
                height = amount / top * HEIGHT
                below[step] += height
                if height > 0.05:
                    boxes.append(_box(step * width + gap, HEIGHT - below[step], width - 2 * gap, height))
            marks.append(Mark(f"q{index}", "".join(boxes), queue))
        return marks

    def _times(self) -> list[Tick]:
        """Counted from the first submission."""
        name, unit = next((u for u in SHOWN_UNITS if self._seconds >= 3 * u[1]), SHOWN_UNITS[-1])
        length = self._seconds / unit
        step = _round_step(length / 10)
        return [(WIDTH * time / length, f"{time:,} {name}") for time in range(0, floor(length) + 1, step)]


def _running(run: Run) -> list[tuple[float, float]]:
    lost = [(loss.start, loss.end) for loss in run.lost]
    return lost if run.start is None or run.end is None else [*lost, (run.start, run.end)]


def _waited(figures: Figures, run: Run) -> list[tuple[float, float]]:
    times = [run.job.submit, *(time for stretch in _running(run) for time in stretch)]
    if run.end is None:
        times.append(figures.end if run.given_up is None else run.given_up)
    waits = zip(times[::2], times[1::2], strict=False)
    return [(start, end) for start, end in waits if end > start or run.end is None]


def _box(left: float, top: float, width: float, height: float) -> str:
    return f"M{left:.1f} {top:.1f}h{width:.1f}v{height:.1f}h-{width:.1f}z"


def _round_step(least: float) -> int:
    """The first of 1, 2, 5, 10, 20... that is as large."""
    power: int = 10 ** floor(log10(max(least, 1)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)


def _scale(most: float) -> tuple[int, list[Tick]]:
    most = round(most, 6)
    step = _round_step(most / 5)
    top = max(step, int(-(-most // step)) * step)
    return top, [(HEIGHT * (1 - value / top), f"{value:,}") for value in range(0, top + 1, step)]
