"""One sandbox with the operators' CRDs, the chart's webhook and one dibs. A test starts its operator."""

import shutil
from contextlib import closing
from itertools import count

import pytest

from dibs.sandbox.cluster import open_sandbox
from dibs.sandbox.programs import program
from tests.integration import webhook
from tests.integration.workloads.cluster import WorkloadCluster
from tests.operators.modules import JOBSET, KUBERAY, LWS
from tests.operators.running import Operators

_numbers = count(1)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    """Downloads and builds before the first test, where no test's time limit runs."""
    if session.config.option.collectonly:
        return
    if not shutil.which("go"):
        pytest.exit("The operators are built from source: put Go 1.24 or later on the PATH", returncode=1)
    for name in ("kube-apiserver", "kubectl", "helm"):
        program(name)
    for module in (JOBSET, LWS, KUBERAY):
        module.program()


@pytest.fixture(scope="session")
def sandbox():
    with open_sandbox() as sandbox, webhook.enabled(sandbox):
        yield sandbox


@pytest.fixture(scope="session")
def operators(sandbox):
    return Operators(sandbox)


@pytest.fixture(scope="session")
def spare():
    return []


@pytest.fixture
def cluster(sandbox, operators, spare):
    with closing(WorkloadCluster(sandbox, f"operators-{next(_numbers)}", spare)) as cluster:
        yield cluster
        # pytest shows this only for a test that failed.
        print(operators.logs())
