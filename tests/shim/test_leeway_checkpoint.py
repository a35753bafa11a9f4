import pytest

from dibs_core.records import NO_CHECKPOINT, Checkpoint, Leeway
from dibs_shim.objects.checkpoints import checkpoint_patch, read_checkpoint
from dibs_shim.objects.models.pods import Condition


@pytest.mark.parametrize(("until", "readable"), [(1_800_007_200.5, True), (1_800_000_000.5, False)])
def test_leeway_is_read_as_it_was_written_unless_it_has_no_length(until, readable):
    saved = Checkpoint(leeway=Leeway(1_800_000_000.5, until))
    read = read_checkpoint([Condition(**checkpoint_patch(saved))])
    assert read == (saved if readable else NO_CHECKPOINT)
