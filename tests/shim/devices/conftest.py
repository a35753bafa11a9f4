import pytest

from tests.shim.devices.rig import Rig


@pytest.fixture
def rig():
    yield (rig := Rig())
    rig.close()
