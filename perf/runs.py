"""Every run that a row can name."""

from collections.abc import Callable, Coroutine
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from dibs.collector import tune_collector
from perf import Sample, churn, core, memory, packing, pauses, pinned, plan, replay, viewers
from perf.cluster import OnCluster
from perf.turns import play
from perf.turns.parts import PARTS

_WITH_A_TENTH = ("", 1), (" at a tenth", 10)


def all_runs(cluster: OnCluster, scale: float, trace: Path, swf: Path) -> dict[str, Callable[[], Sample]]:
    on_cluster: dict[str, Callable[[], Coroutine[None, None, Sample]]] = {
        "backlog dibs": partial(cluster.backlog, "plain", "dibs"),
        "backlog peer": partial(cluster.backlog, "plain", "peer"),
        "backlog limit": partial(cluster.backlog, "plain", "limit"),
        "gangs dibs": partial(cluster.backlog, "gangs", "dibs"),
        "pod groups dibs": partial(cluster.backlog, "grouped", "dibs"),
        "pod groups peer": partial(cluster.backlog, "grouped", "peer"),
        "constraints dibs": partial(cluster.backlog, "constrained", "dibs"),
        "constraints peer": partial(cluster.backlog, "constrained", "peer"),
        "devices dibs": partial(cluster.backlog, "devices", "dibs"),
        "devices peer": partial(cluster.backlog, "devices", "peer"),
        "shares dibs": partial(cluster.backlog, "shares", "dibs"),
        "shares peer": partial(cluster.backlog, "shares", "peer"),
        "swaps dibs": partial(cluster.swaps, "dibs"),
        "swaps limit": partial(cluster.swaps, "limit"),
        "latency dibs": partial(cluster.latency, "dibs"),
        "latency peer": partial(cluster.latency, "peer"),
    }
    on_trace = {
        f"{pods} {kind}": partial(packing.gpus_in_use, trace, pods, kind == "shares", scale)
        for pods in packing.LISTS
        for kind in ("whole", "shares")
    }
    on_trace["kth"] = partial(replay.trace, swf, scale)
    on_replica = {"failover": pauses.failover, "pauses": pauses.jobs}
    return {
        **{
            name: partial(_in_own_process, partial(pauses.as_dibs_run, run, scale))
            for name, run in on_replica.items()
        },
        **{name: partial(cluster.measure, run) for name, run in on_cluster.items()},
        **{name: partial(_in_own_process, run) for name, run in (core_runs(scale) | on_trace).items()},
    }


def core_runs(scale: float) -> dict[str, Callable[[], Sample]]:
    return {
        "placements": partial(core.placements, scale),
        "a tenth of the pods": partial(core.placements, scale, pods=5000),
        "a tenth of the nodes": partial(core.placements, scale, nodes=500),
        "ten pools": partial(core.placements, scale, pools=10),
        "gpu placements": partial(packing.placements, scale),
        "a tenth of the gpu nodes": partial(packing.placements, scale, nodes=500),
        "the same without gpus": partial(packing.placements, scale, gpus=False),
        "churn": partial(churn.waits, scale, consolidate=False),
        "churn with moves": partial(churn.waits, scale, consolidate=True),
        "full cluster": partial(core.one_pod_ends, scale),
        "gang fits": partial(core.large_gang, scale, fits=True),
        "gang waits": partial(core.large_gang, scale, fits=False),
        "memory": partial(memory.large_cluster, scale),
        "plan": partial(plan.large_plan, scale),
        "viewers": partial(viewers.large_cluster, scale),
        "replay": partial(replay.many_queues, scale),
        **{
            f"{case}{tenth}": partial(pinned.run, case, scale / divisor)
            for case in pinned.CASES
            for tenth, divisor in _WITH_A_TENTH
        },
        **{
            f"{name}{tenth}": partial(play.run, names, scale / divisor)
            for name, names in (*((name, [name]) for name in PARTS), ("all together", list(PARTS)))
            for tenth, divisor in _WITH_A_TENTH
        },
    }


def _in_own_process(run: Callable[[], Sample]) -> Sample:
    """No run inherits another's heap or caches."""
    with ProcessPoolExecutor(1, get_context("spawn"), tune_collector) as pool:
        return pool.submit(run).result()
