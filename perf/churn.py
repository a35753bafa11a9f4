"""How long 8-GPU jobs wait in a month of smaller ones that come and go."""

from collections.abc import Iterator
from dataclasses import replace
from math import log
from random import Random
from statistics import fmean

from dibs.simulate.replay import ONE_QUEUE, Replay
from dibs.simulate.workload import Job, Workload
from dibs_core.records import NodeSpec
from dibs_core.resources import Resources
from perf import Sample, require, scaled

_GPU = "nvidia.com/gpu"
_HOUR, _MONTH = 3600, 30 * 86_400
_NODES, _LARGE, _LOAD = 32, 8, 0.85
_SIZES = (1, 1, 1, 1, 1, 2, 2, 4, 4, 8)
_MEAN_RUN = 12 * _HOUR


def waits(scale: float, consolidate: bool, seed: int = 0) -> Sample:
    """Each job is one pod without a deadline. One that is moved starts from the beginning."""
    node = NodeSpec("", _size(_LARGE) + Resources({"pods": 109}))
    nodes = scaled(_NODES, scale, least=4)
    workload = Workload([node] * nodes, list(_jobs(nodes * _LARGE, Random(seed))))
    properties = {"dibs.consolidate": "enabled"} if consolidate else {}
    runs = Replay(workload, replace(ONE_QUEUE, root=replace(ONE_QUEUE.root, properties=properties))).play()
    require(all(run.end is not None for run in runs), "not every job ran")
    work = sum(run.job.duration * run.job.size[_GPU] for run in runs)
    return {
        "large": fmean(run.wait or 0 for run in runs if run.job.size[_GPU] == _LARGE) / 60,
        "all": fmean(run.wait or 0 for run in runs) / 60,
        "moves": sum(len(run.lost) for run in runs),
        "lost": 100 * sum(run.lost_work(_GPU) for run in runs) / work,
    }


def _jobs(gpus: int, random: Random) -> Iterator[Job]:
    """Poisson arrivals, and log-normal run times."""
    rate, now, number = _LOAD * gpus / (fmean(_SIZES) * _MEAN_RUN), 0.0, 0
    while (now := now + random.expovariate(rate)) < _MONTH:
        number += 1
        duration = random.lognormvariate(log(_MEAN_RUN) - 0.5, 1)
        yield Job(f"job-{number}", now, duration, 1, _size(random.choice(_SIZES)), gang=False)


def _size(gpus: int) -> Resources:
    return Resources({_GPU: gpus, "cpu": 8000 * gpus, "memory": gpus << 36, "pods": 1})
