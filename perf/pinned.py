"""The core with the real node rules, on 5,000 nodes and a pod that is pinned to each."""

from collections.abc import Callable
from functools import partial

from perf import Sample
from perf.turns import pinned
from perf.turns.pinned import PINNINGS
from perf.turns.play import Play
from perf.turns.scene import Scene

_PODS = 5000
_ALL_WAYS = list(PINNINGS.values())

AT_ONCE: dict[str, Callable[[Scene], None]] = {
    f"pinned by {name}": partial(pinned.pinned_to_free_nodes, number=_PODS, ways=[way])
    for name, way in PINNINGS.items()
}
ONE_BY_ONE: dict[str, Callable[[Scene], None]] = {
    "pinned to full nodes": partial(pinned.pinned_to_full_nodes, number=_PODS, ways=_ALL_WAYS),
    "pinned to absent nodes": partial(pinned.pinned_to_absent_nodes, number=_PODS, ways=_ALL_WAYS),
}
CASES = AT_ONCE | ONE_BY_ONE


def scene_of(case: str, scale: float) -> Scene:
    scene = Scene(scale, "pinned")
    CASES[case](scene)
    return scene


def run(case: str, scale: float) -> Sample:
    return Play(scene_of(case, scale), seconds=0, completions=1).play()
