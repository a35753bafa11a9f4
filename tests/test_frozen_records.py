"""conftest.py freezes the records, so that any test fails whose code changes one."""

from dataclasses import FrozenInstanceError, fields, replace

import pytest

from dibs_core.decisions import Notice
from dibs_core.facts import PodChanged
from dibs_core.records import Pod, Shape
from dibs_core.resources import NOTHING

POD = Pod("uid", "team", "a", Shape.of(NOTHING))


@pytest.mark.parametrize("record", [POD, PodChanged(POD), Notice(POD, "Reason", "Message.")])
def test_a_record_can_be_copied_but_not_changed(record):
    assert replace(record) == record
    for field in fields(record):
        with pytest.raises(FrozenInstanceError):
            setattr(record, field.name, None)
        with pytest.raises(FrozenInstanceError):
            delattr(record, field.name)
