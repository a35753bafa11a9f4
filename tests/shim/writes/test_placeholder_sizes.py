"""Sizing against made-up admission. tests/integration/test_admission_plugins.py has the real one."""

import asyncio

import pytest

from dibs_core.records import Pod, Shape
from dibs_core.resources import Resources
from dibs_shim.writes.sizing import fit

MI = 2**20


def total(shares):
    return sum(map(Resources, shares), Resources({"pods": 1}))


def sidecar(**size):
    return lambda shares: total(shares) + Resources(size)


def at_most(name, text, most):
    refusal = f"maximum {name} usage per Container is {text}, but limit is more"
    return lambda shares: refusal if any(share[name] > most for share in shares) else total(shares)


def quota(shares):
    stored = sidecar(cpu=100)(shares)
    return "exceeded quota: tight" if stored["cpu"] > 1100 else stored


def minimum(shares):
    return "minimum cpu usage per Container is 1" if shares[0]["cpu"] < 1000 else sidecar(cpu=100)(shares)


def rounding(shares):
    return Resources({"cpu": -(-shares[0]["cpu"] // 250) * 250, "pods": 1})


CASES = {
    "nothing is added": ({"cpu": 1000}, total, [{"cpu": 1000}], 1),
    "nothing is asked": ({}, total, [{}], 1),
    "a sidecar": ({"cpu": 1100}, sidecar(cpu=100), [{"cpu": 1000}], 2),
    "a sidecar larger than the member": ({"cpu": 50}, sidecar(cpu=100), [{"cpu": 0}], 2),
    "a resource that the size omits": ({"cpu": 1000}, sidecar(memory=MI), [{"cpu": 1000}], 1),
    "a quota that only the right size passes": ({"cpu": 1100}, quota, [{"cpu": 1000}], 3),
    "a minimum that forbids asking for less": ({"cpu": 1000}, minimum, [{"cpu": 1000}], 2),
    "asking for less would hold too little": ({"cpu": 1100}, rounding, [{"cpu": 1100}], 2),
    "any other refusal": ({"cpu": 1000}, lambda _: "denied", [{"cpu": 1000}], 1),
    "a remainder": (
        {"cpu": 4001, "a/gpu": 1},
        at_most("cpu", "2", 2000),
        [{"cpu": 1334, "a/gpu": 1}, {"cpu": 1334, "a/gpu": 0}, {"cpu": 1333, "a/gpu": 0}],
        2,
    ),
    "huge pages": (
        {"memory": 2 * MI, "hugepages-2Mi": 6 * MI},
        at_most("memory", "1Mi", MI),
        [{"memory": MI, "hugepages-2Mi": 4 * MI}, {"memory": MI, "hugepages-2Mi": 2 * MI}],
        2,
    ),
    "too many containers": ({"cpu": 64000}, at_most("cpu", "1m", 1), [{"cpu": 64000}], 1),
    "a maximum of zero": ({"a/gpu": 1}, at_most("a/gpu", "0", 0), [{"a/gpu": 1}], 1),
}


@pytest.mark.parametrize(("size", "admit", "expected", "dry_runs"), CASES.values(), ids=CASES)
def test_what_a_placeholder_asks_for(size, admit, expected, dry_runs):
    asked = []

    async def dry_run(shares):
        asked.append(shares)
        answer = admit(shares)
        return answer if isinstance(answer, str) else Pod("uid", "ml", "p", Shape.of(answer))

    shares, _ = asyncio.run(fit(Resources({**size, "pods": 1}), dry_run))

    assert (shares, len(asked)) == (expected, dry_runs)
