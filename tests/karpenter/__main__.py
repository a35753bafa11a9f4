"""Karpenter serves its metrics and probes on every address, so its tests get a network of their own."""

from tests.isolation import prepare, run_isolated
from tests.karpenter.running import KARPENTER

prepare()
KARPENTER.documents("kwok/charts/crds/*.yaml")
KARPENTER.program()
run_isolated("tests/karpenter")
