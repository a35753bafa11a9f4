"""One control plane for the session, and a clean cluster on it for each test: see cluster.py."""

from itertools import count

import pytest

from dibs.sandbox.cluster import open_sandbox
from dibs.sandbox.programs import program
from tests.integration.cluster import Cluster

_numbers = count(1)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    """Downloads before the first test, where the progress bar shows and no test's time limit runs."""
    wanted = any("sandbox" in item.fixturenames for item in session.items)
    if wanted and not session.config.option.collectonly:
        program("kube-apiserver")
        program("kubectl")
        program("helm")


@pytest.fixture(scope="session")
def sandbox():
    with open_sandbox() as sandbox:
        yield sandbox


@pytest.fixture
def cluster(sandbox):
    cluster = Cluster(sandbox, f"test-{next(_numbers)}")
    yield cluster
    cluster.close()
