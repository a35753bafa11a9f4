"""`dibs simulate` on many queues with user limits, and on a real trace."""

import time
from dataclasses import replace
from pathlib import Path
from random import Random

from dibs.simulate.figures import Figures
from dibs.simulate.replay import Replay
from dibs.simulate.runs import Fate
from dibs.simulate.swf import read_swf
from dibs.simulate.workload import Job, TraceError, Workload
from dibs_core.config import Acl, Config, Limit, PlacementRule, QueueConfig
from dibs_core.records import NodeSpec, User
from dibs_core.resources import CPU
from perf import Invalid, Sample, require, scaled
from perf.driver import size

_QUEUES, _USERS = 30, 60


def many_queues(scale: float, jobs_in_all: int = 3000) -> Sample:
    """Gangs of up to 32 pods offer a tenth more than the nodes can do, so every queue has a head."""
    random, nodes, count = Random(1), scaled(300, scale, least=32), scaled(jobs_in_all, scale)
    works = [
        (2 ** random.randint(0, 5), random.choice([2, 4, 8]), random.uniform(300, 7200)) for _ in range(count)
    ]
    span = sum(pods * cpus * seconds for pods, cpus, seconds in works) / (1.1 * 8 * nodes)
    jobs = []
    for at, (pods, cpus, seconds) in enumerate(works):
        user = random.randrange(_USERS)
        job = Job(f"job{at}", span * at / count, seconds, pods, size(1000 * cpus, 1024), 2 * seconds)
        jobs.append(replace(job, user=User(f"user{user}"), queue=f"root.q{user % _QUEUES}"))
    leaves = tuple(QueueConfig(f"q{at}") for at in range(_QUEUES))
    limits = (Limit(users=("*",), max={CPU: 256_000}),)
    root = QueueConfig("root", True, leaves, submit_acl=Acl(everyone=True), limits=limits)
    workload = Workload([NodeSpec("", size(8000, 32_768, pods=110))] * nodes, jobs)
    began = time.process_time()
    runs = Replay(workload, Config(root, (PlacementRule("provided"),))).play()
    seconds = time.process_time() - began
    require(all(run.fate is Fate.FINISHED and not run.broken for run in runs), "a job or a promise failed")
    return {"seconds": seconds}


def trace(path: Path, scale: float) -> Sample:
    """From the file to the figures. A smaller scale replays only the first jobs."""
    began = time.process_time()
    try:
        workload = read_swf(path)
        workload = replace(workload, jobs=workload.jobs[: scaled(len(workload.jobs), scale)])
        replay = Replay(workload)
        figures = Figures(workload, replay.play(), replay.scheduler.views.capacity())
    except TraceError as error:
        raise Invalid(str(error)) from None
    seconds = time.process_time() - began
    require(all(run.end is not None and not run.broken for run in figures.runs), "a job or a promise failed")
    return {"seconds": seconds}
