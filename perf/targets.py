"""Each benchmark's rows: what is shown, beside what, and the target that it must meet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median

from perf import Sample, pinned
from perf.pauses import JOBS
from perf.turns.parts import PARTS
from perf.viewers import QUESTIONS

Samples = Mapping[str, Sequence[Sample]]
"""By run."""


@dataclass(frozen=True)
class Row:
    title: str
    figure: str
    """`run: name`."""
    baseline: str | None = None
    """Another such figure. With one, the target is on the ratio of the medians."""
    least: float | None = None
    most: float | None = None

    @property
    def runs(self) -> list[str]:
        return [figure.partition(": ")[0] for figure in (self.figure, self.baseline) if figure]

    def outcome(self, samples: Samples) -> float:
        value = median(values(samples, self.figure))
        return value / median(values(samples, self.baseline)) if self.baseline else value

    def met(self, samples: Samples) -> bool | None:
        if self.least is not None:
            return self.outcome(samples) >= self.least
        return None if self.most is None else self.outcome(samples) <= self.most


def values(samples: Samples, figure: str) -> list[float]:
    run, _, name = figure.partition(": ")
    return [sample[name] for sample in samples[run]]


def _turns(name: str) -> list[Row]:
    return [
        Row(f"{name}: longest turn, ms", f"{name}: turn", most=250),
        Row(f"{name}: an ordinary pod's longest wait, ms", f"{name}: probe", most=1000),
        Row(f"{name}: a completion, ms", f"{name}: completion", most=25),
        Row(f"{name}: CPU, s", f"{name}: seconds", f"{name} at a tenth: seconds", most=15),
    ]


LEAST_MINOR = {"pod-groups": 37, "shares": 36}
"""The benchmarks that need a later Kubernetes than the sandbox's usual one."""


def _packing(pods: str, with_shares: float) -> list[Row]:
    return [
        Row(f"List {pods}, whole GPUs: in use, %", f"{pods} whole: in use", least=99),
        Row(f"List {pods}, whole GPUs: 8-GPU pods placed, %", f"{pods} whole: large pods", least=90),
        Row(f"List {pods}, with shares: GPUs in use, %", f"{pods} shares: in use", least=with_shares),
    ]


BENCHMARKS = {
    "backlog": [
        Row("Backlog, pods/s", "backlog dibs: rate", "backlog peer: rate", least=3),
        Row("Backlog, pods/s", "backlog dibs: rate", "backlog limit: rate", least=0.5),
        Row("Backlog from process start, pods/s", "backlog dibs: from start", "backlog peer: from start"),
        Row("Process start to first bind, s", "backlog dibs: first bind", "backlog peer: first bind", most=3),
        Row("Backlog, scheduler's CPU, s", "backlog dibs: cpu", "backlog peer: cpu", most=0.26),
        Row("Backlog, peak RSS, MiB", "backlog dibs: peak", "backlog peer: peak", most=1),
    ],
    "gangs": [
        Row("Gangs of 50, pods/s", "gangs dibs: rate", "backlog dibs: rate", least=0.9),
        Row("Gangs from process start, pods/s", "gangs dibs: from start", "backlog dibs: from start"),
    ],
    "pod-groups": [
        Row("PodGroups of 50, pods/s", "pod groups dibs: rate", "pod groups peer: rate", least=2),
        Row(
            "PodGroups from process start, pods/s",
            "pod groups dibs: from start",
            "pod groups peer: from start",
        ),
        Row("PodGroups, scheduler's CPU, s", "pod groups dibs: cpu", "pod groups peer: cpu"),
    ],
    "constraints": [
        Row("Anti-affinity and spread, pods/s", "constraints dibs: rate", "constraints peer: rate", least=1),
        Row(
            "Anti-affinity and spread from process start, pods/s",
            "constraints dibs: from start",
            "constraints peer: from start",
        ),
    ],
    "devices": [
        Row("One claimed device each, pods/s", "devices dibs: rate", "devices peer: rate", least=1),
        Row("Devices from process start, pods/s", "devices dibs: from start", "devices peer: from start"),
        Row("Devices, scheduler's CPU, s", "devices dibs: cpu", "devices peer: cpu"),
        Row("Devices, peak RSS, MiB", "devices dibs: peak", "devices peer: peak"),
    ],
    "shares": [
        Row("A quarter of a GPU each, pods/s", "shares dibs: rate", "shares peer: rate", least=2),
        Row("Shares from process start, pods/s", "shares dibs: from start", "shares peer: from start"),
        Row("Shares, scheduler's CPU, s", "shares dibs: cpu", "shares peer: cpu"),
    ],
    "swaps": [Row("Late workers, swaps/s", "swaps dibs: rate", "swaps limit: rate", least=0.5)],
    "latency": [
        Row("One pod, creation to bind, ms", "latency dibs: median", "latency peer: median", most=1.5)
    ],
    "placements": [
        Row("Core: placements/s", "placements: rate", least=10_000),
        Row("Core: longest round of those, ms", "placements: longest round"),
        Row("Core: ten times the pods, s", "placements: seconds", "a tenth of the pods: seconds", most=12),
        Row("Core: ten times the nodes, s", "placements: seconds", "a tenth of the nodes: seconds", most=12),
        Row("Core: with ten pools, s", "ten pools: seconds", "placements: seconds", most=1.5),
    ],
    "gpu-placements": [
        Row("Core: on GPU nodes, s", "gpu placements: seconds", "the same without gpus: seconds", most=1.3),
        Row(
            "Core: ten times the GPU nodes, s",
            "gpu placements: seconds",
            "a tenth of the gpu nodes: seconds",
            most=2,
        ),
    ],
    "packing": [*_packing("default", 95.3), *_packing("multigpu50", 97.2)],
    "churn": [
        Row("A month of churn: 8-GPU jobs' mean wait, min", "churn: large"),
        Row("The same with consolidation, min", "churn with moves: large", "churn: large", most=1),
        Row("All jobs' mean wait with consolidation, min", "churn with moves: all", "churn: all"),
        Row("GPU time lost to moves, %", "churn with moves: lost"),
    ],
    "full-cluster": [
        Row("Core: one pod ends, median, ms", "full cluster: median", most=10),
        Row("Core: one pod ends, worst, ms", "full cluster: worst"),
        Row("Core: idle, % of a CPU", "full cluster: idle", most=1),
    ],
    "large-gang": [
        Row("Core: large gang that fits, s", "gang fits: seconds", most=0.5),
        Row("Core: large gang that does not fit, s", "gang waits: seconds", most=0.5),
    ],
    "failover": [
        Row("A standby, from the lease to its first bind, s", "failover: first bind", most=2),
        Row("Its CPU in that time, s", "failover: cpu"),
    ],
    "pauses": [
        Row("A cold start, CPU, s", "pauses: start", most=20),
        *(Row(f"{job}: longest turn, ms", f"pauses: {job} turn", most=250) for job in JOBS),
        *(Row(f"{job}: CPU, s", f"pauses: {job}") for job in JOBS),
    ],
    "memory": [Row("Large cluster, peak RSS, MiB", "memory: peak", most=1024)],
    "plan": [
        Row("A plan for 50,000 pods, s", "plan: seconds", most=12),
        Row("Waits that it explains, %", "plan: explained"),
    ],
    "viewers": [
        *(Row(f"{each}, s", f"viewers: {each}", most=most) for each, most in QUESTIONS.items()),
        Row("The longest stall for any of these, ms", "viewers: stall", most=250),
        Row("Waits for which dibs apps gives a reason, %", "viewers: reasons", least=100),
    ],
    "replay": [Row("Simulating 3,000 jobs in 30 queues, s", "replay: seconds", most=20)],
    "kth": [Row("Simulating KTH-SP2, s", "kth: seconds", most=30)],
    "pinned": [
        *(Row(f"Core: 5,000 pods {case}, s", f"{case}: seconds", most=2) for case in pinned.AT_ONCE),
        *(
            Row(
                f"Core: {case}, against a tenth, s",
                f"{case}: seconds",
                f"{case} at a tenth: seconds",
                most=15,
            )
            for case in pinned.CASES
        ),
    ],
    "turns": [
        *(row for name in (*PARTS, "all together") for row in _turns(name)),
        Row("huge-declarations: peak RSS, MiB", "huge-declarations: peak", most=200),
        Row("many-placeholders: placeholders", "many-placeholders: placeholders", most=5000),
    ],
}
