"""kubemark listens on every address, so its tests get a network of their own."""

from dibs.sandbox.programs import program
from tests.isolation import prepare, run_isolated

prepare()
program("kubemark")
run_isolated("tests/kubelet")
