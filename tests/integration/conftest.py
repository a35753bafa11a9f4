"""One control plane for the session, and a clean cluster on it for each test: see cluster.py."""

from itertools import count

import pytest

from dibs.sandbox.cluster import open_sandbox
from dibs.sandbox.control_plane import DEFAULT_FEATURES, POD_GROUPS, PROGRAMS, Features
from dibs.sandbox.programs import kubernetes_minor, program
from tests.integration.cluster import Cluster
from tests.integration.webhook import enabled

_numbers = count(1)
_DEVICES = (
    "ExtendedResource",
    "PartitionableDevices",
    "ConsumableCapacity",
    "DeviceTaints",
    "DeviceBindingConditions",
)
_DEVICE_GATES = Features(tuple(f"DRA{name}=true" for name in _DEVICES))
_FEATURES = {34: _DEVICE_GATES, 35: _DEVICE_GATES, 37: POD_GROUPS}
"""What the tests switch on, by minor version."""


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    """Installs before the first test, where the progress bar shows and no test's time limit runs."""
    wanted = any("sandbox" in item.fixturenames for item in session.items)
    if wanted and not session.config.option.collectonly:
        for name in (*PROGRAMS, "kubectl", "helm"):
            program(name)


@pytest.fixture(scope="session")
def sandbox():
    with open_sandbox(features=_FEATURES.get(kubernetes_minor(), DEFAULT_FEATURES)) as sandbox:
        yield sandbox


@pytest.fixture
def cluster(sandbox):
    cluster = Cluster(sandbox, f"test-{next(_numbers)}")
    yield cluster
    cluster.close()


@pytest.fixture(scope="module")
def webhook(sandbox):
    with enabled(sandbox) as webhook:
        yield webhook


@pytest.fixture
def down(webhook):
    """Call it to stop the webhook for the rest of the test."""

    def stop():
        webhook.child.process.terminate()
        assert webhook.child.process.wait(30) == 0

    yield stop
    assert "Traceback" not in webhook.child.log
    if webhook.child.process.poll() is not None:
        webhook.start(webhook.arguments)
