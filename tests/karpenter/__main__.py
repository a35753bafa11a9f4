"""Fetches and builds what the tests need, then runs them where there is no network but loopback."""

import os
import shutil
import sys

from dibs.sandbox.programs import program
from tests.karpenter.running import KARPENTER

for tool in ("go", "unshare", "ip"):
    if not shutil.which(tool):
        sys.exit(f"These tests need Linux, Go 1.26 or later, unshare and ip, but {tool} is not on the PATH")
for name in ("kube-apiserver", "kubectl", "helm"):
    program(name)
KARPENTER.documents("kwok/charts/crds/*.yaml")
KARPENTER.program()

isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
os.execvp(isolated[0], [*isolated, sys.executable, "-m", "pytest", "tests/karpenter", *sys.argv[1:]])
