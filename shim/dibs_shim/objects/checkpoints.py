"""A checkpoint as a condition in a pod's status, where the pod's owner cannot write."""

import json
from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Literal, cast

from pydantic import AfterValidator, Field, FiniteFloat, ValidationError

from dibs_core.records import NO_CHECKPOINT, Checkpoint, Leeway
from dibs_shim.objects import names
from dibs_shim.objects.models.checked import Checked
from dibs_shim.objects.models.pods import Condition
from dibs_shim.objects.quantity import LARGEST, LONGEST_SECONDS, of_devices

_Count = Annotated[int, Field(ge=0, le=LARGEST)]
_Counts = dict[str, _Count]
_Part = Annotated[str, AfterValidator(lambda text: of_devices("", text))]


class _Leeway(Checked):
    since: float = Field(ge=0, le=LONGEST_SECONDS)
    seconds: float = Field(ge=1, le=LONGEST_SECONDS)


class _Message(Checked):
    version: Literal[1]
    queue: str = ""
    max: dict[str, _Count | _Part] = Field({})
    turn_at: FiniteFloat | None = None
    dissolved: bool = False
    given_up: _Counts = Field({})
    incomplete: tuple[str, ...] = ()
    admitted: _Counts = Field({})
    application: str = ""
    oversized: bool = False
    moved_at: FiniteFloat | None = None
    reclaimed: bool = False
    leeway: _Leeway | None = None


def read_checkpoint(conditions: Iterable[Condition]) -> Checkpoint:
    """What cannot be read, such as a later version, counts as none."""
    for condition in conditions:
        if condition.type == names.CHECKPOINT:
            return _parse(condition.message)
    return NO_CHECKPOINT


def checkpoint_patch(checkpoint: Checkpoint) -> dict[str, str]:
    """The entry of `conditions` in a strategic merge patch."""
    if checkpoint == NO_CHECKPOINT:
        return {"type": names.CHECKPOINT, "$patch": "delete"}
    fields = {
        "version": 1,
        "queue": checkpoint.queue,
        "max": {name: int(n) if n == int(n) else str(n) for name, n in checkpoint.max},
        "turnAt": checkpoint.turn_at,
        "dissolved": checkpoint.dissolved,
        "givenUp": dict(checkpoint.given_up),
        "incomplete": checkpoint.incomplete,
        "admitted": dict(checkpoint.admitted),
        "application": checkpoint.application,
        "oversized": checkpoint.oversized,
        "reclaimed": checkpoint.reclaimed,
    }
    if checkpoint.moved_at is not None:
        fields["movedAt"] = checkpoint.moved_at
    if leeway := checkpoint.leeway:
        fields["leeway"] = {"since": leeway.since, "seconds": leeway.until - leeway.since}
    return {"type": names.CHECKPOINT, "status": "True", "message": json.dumps(fields, separators=(",", ":"))}


@lru_cache(maxsize=512)
def _parse(text: str) -> Checkpoint:
    try:
        read = _Message.model_validate_json(text, strict=True)
    except ValidationError:
        return NO_CHECKPOINT
    return Checkpoint(
        queue=read.queue,
        max=tuple(cast("dict[str, int]", read.max).items()),
        turn_at=read.turn_at,
        dissolved=read.dissolved,
        given_up=tuple(read.given_up.items()),
        incomplete=read.incomplete,
        admitted=tuple(read.admitted.items()),
        application=read.application,
        oversized=read.oversized,
        moved_at=read.moved_at,
        reclaimed=read.reclaimed,
        leeway=Leeway(read.leeway.since, read.leeway.since + read.leeway.seconds) if read.leeway else None,
    )
