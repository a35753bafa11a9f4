"""`python -m perf.turns.search SECONDS [SEED]` looks for long turns in mixes of rules, quotas and sizes."""

import sys
import time
from itertools import count
from random import Random
from typing import Any

from dibs.collector import tune_collector
from dibs_core.config import Limit, QueueConfig
from dibs_core.records import User
from dibs_core.resources import CPU
from perf import Invalid
from perf.turns.play import Play
from perf.turns.scene import HOST, PREFERRED, REQUIRED, ZONE, Scene


def _rules(scene: Scene, random: Random) -> tuple[str, dict[str, Any]]:
    own = {"labelSelector": {"matchLabels": scene.this_job()}}
    spread = {**own, "maxSkew": 1, "topologyKey": random.choice([ZONE, HOST])}
    near = {**own, "topologyKey": ZONE}
    choices: dict[str, dict[str, Any]] = {
        "no rule": {},
        "apart by host": {"affinity": scene.apart()},
        "apart by zone": {"affinity": scene.apart(ZONE)},
        "near": {"affinity": {"podAffinity": {REQUIRED: [near]}}},
        "rather near": {"affinity": {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": near}]}}},
        "spread": {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "DoNotSchedule"}]},
        "rather spread": {"topologySpreadConstraints": [spread | {"whenUnsatisfiable": "ScheduleAnyway"}]},
        "one zone": {"annotations": {"dibs/topology": ZONE}},
        "one host": {"annotations": {"dibs/topology": HOST}},
        "few hosts": {"annotations": {"dibs/preferred-topology": f"{HOST},{ZONE}"}},
        "slices": {"annotations": {"dibs/slice-topology": HOST, "dibs/slice-size": "2"}},
    }
    return random.choice(list(choices.items()))


def mix(seed: int, scale: float = 1) -> tuple[Scene, str]:
    random, scene = Random(seed), Scene(scale, "mix")
    nodes = scene.add_nodes(scene.sized(random.choice([200, 1000, 3000])))
    share = 16_000 * len(nodes) // (leaves := random.choice([1, 8, 60]))
    queues = scene.add_queues(
        [
            QueueConfig(
                f"q{at}",
                guaranteed=random.choice([{}, {CPU: share}]),
                max=random.choice([{}, {}, {CPU: 2 * share}]),
                properties={
                    "dibs.order": random.choice(["backfill", "backfill", "strict", "skip"]),
                    "dibs.preemption.priority": random.choice(["disabled", "queue", "cluster"]),
                },
            )
            for at in range(leaves)
        ],
        limits=random.choice([(), (Limit(users=("*",), max={CPU: 4000 * len(nodes)}),)]),
    )
    per_node, fullness = random.choice([1, 4, 16]), random.choice([0.5, 0.95, 1])
    template = scene.template(f"{16_000 // per_node}m", queues[0])
    for at in range(len(nodes) * per_node):
        if random.random() < fullness:
            queue, user = random.choice(queues[: leaves // 2 + 1]), User(f"user{at % 5}")
            scene.run(scene.single(template, queue=queue, user=user), nodes[at // per_node])
    kinds = []
    for _ in range(random.choice([2, 6])):
        members, cpu, copies = (
            scene.sized(random.choice([4, 60, 1000]), 2),
            random.choice("148"),
            random.choice([1, 8]),
        )
        state, present = random.getstate(), random.choice([1, members])
        for _ in range(copies):
            random.setstate(state)
            name, rules = _rules(scene, random)
            pods = scene.arrive(
                scene.gang(
                    members,
                    cpu,
                    queues[-1 - len(scene.questions) % leaves],
                    present,
                    priority=members % 8,
                    **rules,
                )
            )
            scene.questions.append(pods[0])
        kinds.append(f"{copies} x {members} of cpu {cpu}, {name}")
    return scene, f"{len(nodes)} nodes, {len(scene.running)} pods, {leaves} queues; {'; '.join(kinds)}"


def main(seconds: float, first: int = 0) -> None:
    tune_collector()
    end, turns = time.monotonic() + seconds, []
    for seed in count(first):
        scene, text = mix(seed)
        try:
            sample = Play(scene, seconds=35, completions=3).play()
        except Invalid as error:
            raise SystemExit(f"seed {seed}: {error}") from None
        turns.append((sample["turn"], seed))
        print(
            f"seed {seed}: turn {sample['turn']:.0f} ms, probe {sample['probe']:.0f} ms. {text}", flush=True
        )
        if time.monotonic() > end:
            break
    print("The longest turn took {:.0f} ms, with seed {}.".format(*max(turns)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
