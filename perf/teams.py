"""`python -m perf.teams [SEED...]`: what preemption costs ten teams that share 60 nodes of 8 GPUs.

With `--write FOLDER`, it writes the first seed's scenario and the queue file for `dibs simulate` instead.
"""

import argparse
from math import exp, log
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import yaml

from dibs.simulate.replay import Replay
from dibs.simulate.runs import Run
from dibs.simulate.scenario import read_scenario
from dibs_shim import queuefile

GPU = "nvidia.com/gpu"
_MINUTE, _HOUR, _DAY = 60, 3600, 86_400
_NODES = 60
_GUARANTEES = (96, 64, 64, 48, 48, 40, 32, 32, 32, 24)
"""GPUs. They add up to the cluster."""
_LOAD = 0.8
"""The share of its guarantee that a team asks for, over the whole time."""


class _Kind(NamedTuple):
    name: str
    pods: tuple[int, ...]
    gpus: tuple[int, ...]
    shortest: float
    longest: float
    keys: dict[str, Any]


_KINDS = (
    _Kind("sweep", (8, 16, 32, 64), (1, 1, 2), 5 * _MINUTE, 8 * _HOUR, {"gang": False}),
    _Kind("gang", (1, 2, 2, 4, 8), (4, 8, 8), 20 * _MINUTE, 2 * _DAY, {}),
    _Kind("driver", (4, 8, 16), (1,), 10 * _MINUTE, _DAY, {"gang": False, "workersAfter": 30}),
)


class Result(NamedTuple):
    jobs: int
    useful_hours: float
    lost_hours: float
    guaranteed_waits: list[float]
    """Sorted."""
    waits: list[float]


def queues() -> dict[str, Any]:
    teams = [
        {"name": f"team{at}", "resources": {"guaranteed": {GPU: gpus}}} for at, gpus in enumerate(_GUARANTEES)
    ]
    packing = {"type": "binpacking", "resourceweights": {GPU: 1}}
    root = {"name": "root", "submitacl": "*", "queues": teams}
    settings = {"placementrules": [{"name": "provided"}], "nodesortpolicy": packing}
    return {"partitions": [{"name": "default", **settings, "queues": [root]}]}


def scenario(seed: int, days: float) -> dict[str, Any]:
    """Each team submits in bursts of a few jobs, so it is now far above its guarantee and now idle."""
    random, jobs = Random(seed), list[dict[str, Any]]()
    for team, guarantee in enumerate(_GUARANTEES):
        work = _LOAD * guarantee * days * _DAY
        while work > 0:
            burst = random.uniform(0, days * _DAY)
            for _ in range(random.randint(1, 5)):
                kind = random.choice(_KINDS)
                pods, gpus = random.choice(kind.pods), random.choice(kind.gpus)
                duration = round(exp(random.uniform(log(kind.shortest), log(kind.longest))))
                job = {"name": f"{kind.name}-{len(jobs)}", "queue": f"root.team{team}", "pods": pods}
                job |= {"submit": round(burst + random.uniform(0, _HOUR)), "duration": duration}
                jobs.append(job | {"resources": {GPU: gpus}} | kind.keys)
                work -= pods * gpus * duration
                if work <= 0:
                    break
    return {"nodes": [{"count": _NODES, "resources": {GPU: 8}}], "jobs": jobs}


def write(folder: Path, seed: int, days: float) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in ("scenario", scenario(seed, days)), ("queues", queues()):
        (folder / f"{name}.yaml").write_text(
            yaml.safe_dump(content, default_flow_style=None, sort_keys=False)
        )


def play(seed: int, days: float) -> Result:
    with TemporaryDirectory() as name:
        write(folder := Path(name), seed, days)
        workload, loaded = read_scenario(folder / "scenario.yaml"), queuefile.load(folder / "queues.yaml")
    runs = Replay(workload, loaded.config).play()
    return Result(
        len(runs),
        sum(run.held(GPU) * run.run_time for run in runs) / _HOUR,
        sum(run.lost_work(GPU) for run in runs) / _HOUR,
        sorted(_first_start(run) - run.job.submit for run in _guaranteed(runs)),
        sorted(_first_start(run) - run.job.submit for run in runs),
    )


def _first_start(run: Run) -> float:
    assert run.start is not None, f"{run.job.name} did not run"
    return min([run.start, *(loss.start for loss in run.lost)])


def _guaranteed(runs: list[Run]) -> list[Run]:
    """The jobs that fit their team's guarantee beside all its earlier jobs that had not ended."""
    found = []
    for team, guarantee in enumerate(_GUARANTEES):
        own = [run for run in runs if run.queue == f"root.team{team}"]
        for at, run in enumerate(own):
            present = (other for other in own[: at + 1] if (other.end or 0) > run.job.submit)
            if sum(other.job.pods * other.job.size[GPU] for other in present) <= guarantee:
                found.append(run)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m perf.teams", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, default=[1, 2, 3, 4, 5])
    parser.add_argument("--days", type=float, default=4)
    parser.add_argument("--write", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    if options.write:
        write(options.write, options.seeds[0], options.days)
        return
    for seed in options.seeds:
        jobs, useful, lost, guaranteed, waits = play(seed, options.days)
        print(
            f"seed {seed}: {jobs} jobs did {useful:,.0f} GPU-hours and lost {lost:,.0f}. "
            f"The {len(guaranteed)} within a guarantee waited {fmean(guaranteed):.0f} s on average and "
            f"{guaranteed[-1]:.0f} s at most; all jobs {fmean(waits):.0f} s on average.",
            flush=True,
        )


if __name__ == "__main__":
    main()
