"""Seeded churn of claims of every kind, with watches that lag, calls that are refused, and kills.

The server raises if a device is ever in two claims, or a pod is bound without its devices.
"""

import os
from itertools import count
from random import Random

import pytest

from dibs.sandbox.gpus import A100, H100
from dibs_shim.devices.allocations import Allocations
from tests.integration.devices import (
    AMPERE,
    GPUS,
    HOPPER,
    PCIE_ROOT,
    claim_template,
    claiming,
    device_claim,
    device_class,
    device_slice,
    first_available,
    option,
    request,
)
from tests.integration.manifests import pod, queue, queue_file
from tests.shim.devices.rig import Rig

FIRST, _, LAST = os.environ.get("SEEDS", "0-11").partition("-")
LIMIT = 6
TEMPLATES = [
    claim_template("pair", request(2), constraints=[{"matchAttribute": PCIE_ROOT}]),
    claim_template("hopper", request(selector=HOPPER)),
    claim_template("either", first_available(new=option(2, HOPPER), old=option(1, AMPERE))),
    claim_template("ampere", request("All", AMPERE)),
    claim_template("admin", request(adminAccess=True)),
    claim_template("nic", request(name="nic", device_class="nic"), request()),
]


class Churn:
    def __init__(self, seed):
        self.random = Random(seed)
        self.rig = rig = Rig(self.random)
        self.gangs = {}
        self._numbers = count()
        rig.restart(queue_file(queue("default", max={GPUS: LIMIT}), queue("owner", guaranteed={GPUS: 4})))
        rig.add_nodes([H100] * 4, [H100, H100, A100, A100], [A100] * 2, cpu=4)
        rig.create(
            device_class("nic", "device.driver == 'nic.io'"),
            device_slice("net", "nic.io", "xyz", allNodes=True),
        )
        rig.create(*TEMPLATES, device_claim("red"), device_claim("blue", request(2)))

    def submit(self):
        random, app = self.random, f"app{next(self._numbers)}"
        template = random.choice(["one", "one", None, *(each["metadata"]["name"] for each in TEMPLATES)])
        named = [random.choice(["red", "blue"])] if template is None or random.random() < 0.1 else []
        size = 1 if named and template else random.choice([1, 1, 2, 3] if template != "ampere" else [1, 2])
        fields = {"cpu": 1, "queue": random.choice(["root.default", "root.owner"]), "app": app}
        fields |= {
            "resourceClaims": claiming(*named, template=template),
            "min_member": size if size > 1 else None,
        }
        self.gangs[app] = [f"{app}-{n}" for n in range(size)]
        for name in self.gangs[app]:
            self.rig.server.create(pod(name, **fields))
            self.proceed(3)

    def end(self, app=None):
        """As an owner would: all its pods go."""
        app = app or self.random.choice([None, *self.gangs])
        for name in self.gangs.pop(app, ()):
            if name in self.rig.placed and name not in self.rig.leaving and self.random.random() < 0.5:
                self.rig.server.patch("Pod", name, {"status": {"phase": "Succeeded"}})
            else:
                self.rig.server.delete("Pod", name)

    def lag(self):
        self.rig.paused ^= {self.random.choice(["controller", "calls", "Pod", "ResourceClaim"])}

    def refuse(self):
        part = self.random.choice(["/binding", "/status", "-1", "nothing", "nothing"])
        self.rig.refused = lambda path: part in path

    def tick(self):
        self.rig.tick(self.random.choice([0.3, 3, 20]))

    def proceed(self, most):
        for _ in range(self.random.randint(0, most)):
            self.rig.step()

    def calm_down(self):
        self.rig.paused.clear()
        self.rig.refused = lambda path: False
        self.rig.wait(12)

    def run(self):
        rig = self.rig
        moves = (
            [self.submit] * 4 + [self.end] * 3 + [self.lag, self.refuse, self.tick, self.tick, rig.restart]
        )
        for number in range(60):
            self.random.choice(moves)()
            self.proceed(40)
            if number % 20 == 19:
                self.calm_down()
                self.check_at_rest()
        patience = 100
        while self.gangs:
            ripe = [
                app
                for app, names in self.gangs.items()
                if set(names) <= set(rig.placed) or set(names) & set(rig.leaving)
            ]
            for app in ripe:
                self.end(app)
            rig.wait(2)
            patience = 100 if ripe else patience - 1
            assert patience, {name: rig.why(name) for name in rig.pods() if name not in rig.placed}
        rig.wait(2)
        self.check_empty()

    def check_at_rest(self):
        rig = self.rig
        assert {name for names in rig.held for name in names.split()} == set(rig.placed)
        assert rig.used() <= LIMIT
        for name in set(rig.pods()) - set(rig.placed):
            assert rig.why(name), name

    def check_empty(self):
        rig, devices = self.rig, self.rig.translator.rules.devices_by_claim
        assert (rig.held, rig.used("root")) == ({}, 0)
        reservations, holds = devices.reservations, devices.holds
        books = [reservations.users, reservations.wanted, reservations.released, reservations.plans]
        assert not any([*books, reservations.listing, holds.fixed, holds.taken, holds.lent, holds.users])


def churn(seed):
    played = Churn(seed)
    try:
        played.run()
    finally:
        played.rig.close()


@pytest.mark.parametrize("seed", range(int(FIRST), int(LAST or FIRST) + 1))
def test_no_device_is_given_twice_or_leaked_and_all_work_runs(seed):
    churn(seed)


@pytest.mark.parametrize(
    ("method", "broken", "complaint"),
    [("_rival", lambda *_: None, "in two claims"), ("release", lambda *_: None, "")],
)
def test_the_checks_fail_on_a_writer_that_is_broken_on_purpose(monkeypatch, method, broken, complaint):
    monkeypatch.setattr(Allocations, method, broken)
    with pytest.raises(AssertionError, match=complaint or None):
        list(map(churn, range(12)))
