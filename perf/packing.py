"""How many GPUs get work, when pods that ask for all of them arrive one by one."""

import csv
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import mean
from typing import TypeVar

from dibs.simulate.shares import SharingRules, shared_resources, traits_for
from dibs_core.config import Config
from dibs_core.equivalents import GPU
from dibs_core.records import Pod, Shape
from dibs_core.resources import Resources, part
from dibs_core.rules import Rules
from dibs_core.scheduler import Scheduler
from perf import Invalid, Sample, require, scaled
from perf.driver import START, Driver, queue_path, size

LISTS = ("default", "multigpu50")
SEEDS = 10
_LARGE = 8
_Row = TypeVar("_Row")


def gpus_in_use(folder: Path, pods: str, shares: bool, scale: float, seeds: int = SEEDS) -> Sample:
    """`folder` has Alibaba's trace `openb`. Without `shares`, each is rounded up to a whole GPU."""
    nodes = _read(folder / "openb_node_list_gpu_node.csv", _node)
    sizes = _read(folder / f"openb_pod_list_{pods}.csv", lambda row: _pod_size(row, shares))
    require(any(GPU in each for each in sizes), f"no pod of the list {pods} asks for a GPU")
    chosen = sorted(Random(0).sample(range(len(nodes)), min(len(nodes), scaled(len(nodes), scale))))
    runs = [_fill([nodes[at] for at in chosen], sizes, Random(seed)) for seed in range(seeds)]
    used, large, placed = zip(*runs, strict=True)
    return {
        "in use": 100 * mean(used),
        "large pods": 100 * sum(placed) / sum(large) if any(large) else 100,
    }


def _fill(nodes: list[Resources], sizes: list[Resources], random: Random) -> tuple[float, int, int]:
    """The part of the GPUs that is in use, and how many large pods came and were placed."""
    shared, capacity = shared_resources(sizes), sum(node.get(GPU, 0) for node in nodes)
    require(capacity, "the nodes have no GPUs")
    sharing = SharingRules(Rules(), shared)
    config = Config()
    config = replace(config, root=replace(config.root, properties={"dibs.order": "skip"}))
    driver = Driver(Scheduler(config, sharing if shared else Rules()))
    driver.add_nodes(nodes)
    drawn = list(_drawn(sizes, capacity, random))
    for number, each in enumerate(drawn):
        name = f"pod-{number}"
        traits = traits_for(name, each, shared)
        driver.tell([Pod(name, "perf", name, Shape.of(each), traits, START, application=name)])
        driver.decide()
        sharing.settle()
    placed = [bind.pod.shape.size.get(GPU, 0) for bind in driver.binds]
    driver.confirm()
    driver.check()
    overdrawn = [node for node, left in sharing.left.items() if min(left.get(GPU) or [0]) < 0]
    require(not overdrawn, f"a GPU is overcommitted on {overdrawn[:3]}")
    return float(sum(placed) / capacity), sum(each.get(GPU) == _LARGE for each in drawn), placed.count(_LARGE)


def _drawn(sizes: list[Resources], gpus: int, random: Random) -> Iterator[Resources]:
    while gpus > 0:
        each = random.choice(sizes)
        gpus -= each.get(GPU, 0)
        yield each


def _read(path: Path, parse: Callable[[dict[str, str]], _Row]) -> list[_Row]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return [parse(row) for row in csv.DictReader(file, restval="")]
    except OSError as error:
        raise Invalid(f"{path} cannot be read: {error.strerror}") from None
    except KeyError as error:
        raise Invalid(f"{path} has no column {error}") from None
    except ValueError as error:
        raise Invalid(f"{path} is not a list of the trace: {error}") from None


def _node(row: dict[str, str]) -> Resources:
    return size(int(row["cpu_milli"]), int(row["memory_mib"]), pods=110) + Resources({GPU: int(row["gpu"])})


def _pod_size(row: dict[str, str], shares: bool) -> Resources:
    gpus = int(row["num_gpu"])
    if shares and gpus == 1:
        gpus = part(int(row["gpu_milli"]), 1000)
    return size(int(row["cpu_milli"]), int(row["memory_mib"])) + Resources({GPU: gpus})


def placements(scale: float, nodes: int = 5000, gpus: bool = True) -> Sample:
    """Pods of 1 to 8 GPUs, for which a tenth of the nodes have room. Or the same, without their GPUs."""
    node = size(96_000, 786_432, pods=110) + Resources({GPU: 8 * gpus})
    queues, random = scaled(100, scale), Random(0)
    driver = Driver.with_nodes(scaled(nodes, scale, least=4), node, queues)
    sizes = [
        size(cpu * count, 32_768 * count) + Resources({GPU: count * gpus})
        for count in (1, 1, 1, 1, 1, 1, 2, 4, 8)
        for cpu in (4000, 8000, 12_000, 16_000)
        if cpu * count <= 96_000
    ]
    backlog = []
    for number in range(scaled(1500, scale)):
        name, shape = f"pod-{number}", Shape.of(random.choice(sizes))
        backlog.append(Pod(name, "perf", name, shape, application=name, queue=queue_path(number % queues)))
    seconds = driver.timed(backlog)
    require(driver.confirm() == len(backlog), "not every pod was placed")
    driver.check()
    return {"seconds": seconds}
