"""`python -m tests.core.machines SECONDS [FIRST_SEED]` runs all machines for long. Failures name seeds."""

import sys
import time
import traceback
from collections import Counter
from itertools import count

from tests.core import quiet
from tests.core.machines import turns
from tests.core.machines.base import Machine
from tests.core.machines.contention import Contention
from tests.core.machines.controls import ControlsMachine
from tests.core.machines.crowd import crowd
from tests.core.machines.lifetimes import LifetimeMachine
from tests.core.machines.moving import Moving
from tests.core.machines.owners import OwnersMachine
from tests.core.machines.pools import PoolsMachine
from tests.core.machines.reclaiming import Crowd, against_the_best
from tests.core.machines.rollouts import RolloutsMachine
from tests.core.machines.sharing import Hungry, Sharing
from tests.core.machines.slices import SlicesMachine
from tests.core.machines.tenants import TenantsMachine

KINDS = (
    Machine,
    OwnersMachine,
    PoolsMachine,
    ControlsMachine,
    LifetimeMachine,
    RolloutsMachine,
    TenantsMachine,
    SlicesMachine,
    Contention,
    Sharing,
    Hungry,
    Crowd,
)
PLAYS = {kind.__name__: lambda seed, kind=kind: kind(seed).run() for kind in KINDS} | {
    "Moving": lambda seed: Moving(seed).play(),
    "Lone": lambda seed: against_the_best([seed]),
    "turns": turns.run,
    "crowd": lambda seed: crowd(seed, check=quiet.Watch()),
}


def main(seconds, first_seed=1):
    """Each machine gets the same time, so that the slow ones do not keep the others to a few seeds."""
    runs, failed = Counter(), []
    for name, play in PLAYS.items():
        end = time.monotonic() + seconds / len(PLAYS)
        for seed in count(first_seed):
            try:
                play(seed)
            except Exception:
                failed.append(f"seed {seed} of {name}")
                print(f"{failed[-1]}: {traceback.format_exc()}", flush=True)
            runs[name] += 1
            if time.monotonic() > end:
                break
    print(f"{runs.total()} runs:", ", ".join(f"{name} {times}" for name, times in runs.items()))
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")
    print("Every promise was kept.")


main(*map(int, sys.argv[1:]))
