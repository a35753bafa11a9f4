"""`python -m tests.soak SECONDS SEED`: see docs/develop/testing.md."""

import argparse

from dibs.sandbox.cluster import open_sandbox
from tests.integration.cluster import Cluster
from tests.integration.faults.proxy import Proxy
from tests.soak.run import Soak


def listed(counts):
    return ", ".join(f"{name} {times}" for name, times in counts.most_common())


parser = argparse.ArgumentParser(prog="python -m tests.soak")
parser.add_argument("seconds", type=float)
parser.add_argument("seed", type=int)
options = parser.parse_args()

with open_sandbox() as sandbox, Proxy(sandbox.control_plane) as first, Proxy(sandbox.control_plane) as second:
    cluster = Cluster(sandbox, "soak")
    # A fork shares pages with its parent, which would blur its memory.
    cluster.forks = False
    try:
        soak = Soak(cluster, (first, second), options.seed)
        soak.run(options.seconds)
    except Exception as error:
        error.add_note(f"{cluster.describe()}\nThe soak failed with seed {options.seed}")
        raise
    binds, placeholders = len(cluster.history.binds()), len(cluster.history.placeholders())
    print(f"{len(soak.churn.submitted)} applications: {listed(soak.churn.outcomes)}")
    print(f"{binds} pods bound, {placeholders} placeholders")
    print(f"{soak.survived.total()} faults survived: {listed(soak.survived)}")
    soak.memory.check(len(soak.churn.submitted) // 2)
    cluster.close()
print(f"Every promise kept, with seed {options.seed}")
