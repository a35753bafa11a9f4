"""What the demo claims, checked against every state that the cluster went through."""

from collections.abc import Sequence

from dibs.demo.scene import JOBS, MEMBERS, NODES, Scene


def check(scenes: Sequence[Scene], refusals: int) -> dict[str, bool]:
    first, second = JOBS
    last = scenes[-1]
    turn = next((i for i, scene in enumerate(scenes) if scene.held(second)), len(scenes) - 1)
    return {
        f"{first} had room for all its pods before {second} had any": any(
            scene.held(first) == MEMBERS for scene in scenes[:turn]
        ),
        f"{second} held nothing until all its pods could fit": scenes[turn].held(first) <= NODES - MEMBERS,
        "both jobs ran to completion": all(last.count(job, "Succeeded") == MEMBERS for job in JOBS),
        "no node was overcommitted": refusals == 0,
        "no placeholder is left": not any(pod.placeholder for pod in last.pods),
    }
