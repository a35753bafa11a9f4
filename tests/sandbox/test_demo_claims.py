"""The demo's checks fail on the runs that they are there to catch."""

import pytest

from dibs.demo.claims import check
from dibs.demo.scene import Pod, Scene

PHASES = {"w": "Pending", "r": "Running", "p": "Running", "s": "Succeeded"}


def scene(text):
    """`rrp w`: the first job has two running pods and a placeholder; the second has one pod that waits."""
    return Scene(
        Pod(f"{job}-{i}", job, letter == "p", None if letter == "w" else "node", PHASES[letter])
        for job, letters in zip(("first", "second"), text.split(), strict=True)
        for i, letter in enumerate(letters)
    )


@pytest.mark.parametrize(
    ("story", "refusals", "broken"),
    [
        (["rpp w", "rrr www", "ssr rrr", "sss sss"], 0, []),
        (["rrw rrw", "sss sss"], 0, ["first had room", "second held nothing"]),
        (["rrr www", "rrr rww", "sss sss"], 0, ["second held nothing"]),
        (["www rrr", "rrr sss", "sss sss"], 0, ["first had room"]),
        (["rrr www", "sss www"], 0, ["both jobs"]),
        (["rrr www", "sss rrr", "sss sss"], 1, ["no node"]),
        (["rrr www", "sss rrr", "sss sssp"], 0, ["no placeholder"]),
    ],
)
def test_claims(story, refusals, broken):
    failed = [claim for claim, holds in check([scene(text) for text in story], refusals).items() if not holds]
    assert len(failed) == len(broken)
    assert all(map(str.startswith, failed, broken))
