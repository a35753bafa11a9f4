"""`python -m tests.core.machines SECONDS` runs the state machines for long. A failure names its seed."""

import sys
import time
from collections import Counter
from itertools import count

from tests.core.machines.base import Machine, run
from tests.core.machines.controls import ControlsMachine
from tests.core.machines.lifetimes import LifetimeMachine
from tests.core.machines.owners import OwnersMachine
from tests.core.machines.pools import PoolsMachine
from tests.core.machines.rollouts import RolloutsMachine
from tests.core.machines.tenants import TenantsMachine

KINDS = (
    Machine,
    OwnersMachine,
    PoolsMachine,
    ControlsMachine,
    LifetimeMachine,
    RolloutsMachine,
    TenantsMachine,
)

end, done = time.monotonic() + float(sys.argv[1]), Counter()
for seed in count(1):
    for kind in KINDS:
        done += run(seed, kind).done
    if time.monotonic() > end:
        break
print(f"{len(KINDS) * seed} runs, {done.total()} steps, every promise kept")
print(", ".join(f"{name} {times}" for name, times in done.most_common()))
