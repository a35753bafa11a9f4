"""GPUs that pods share by their capacity, or that are cut into partitions."""

from collections import Counter
from fractions import Fraction
from random import Random

import pytest

from dibs.sandbox.gpus import (
    A100,
    DRIVER,
    H100,
    gpu,
    gpu_class,
    mig_class,
    mig_slices,
    shared_slice,
)
from dibs_core.history.usage import book, new_use
from tests.integration.devices import (
    GPU,
    GPUS,
    MIGS,
    PCIE_ROOT,
    claim_template,
    claiming,
    device_claim,
    device_slice,
    partition,
    request,
    share,
    taint_rule,
)
from tests.integration.manifests import gang, group, node, pod, queue, queue_file
from tests.shim.devices.rig import Rig

TEMPLATES = {
    "quarter": share("20Gi"),
    "half": share("40Gi"),
    "most": share("60Gi"),
    "small": partition("1g.10gb"),
    "large": partition("3g.40gb"),
}


def using(template):
    return {"resourceClaims": claiming(template=template)}


def pods(template, count, **fields):
    return [pod(f"{template}-{n}", **using(template), **fields) for n in range(count)]


def set_up(rig):
    rig.server.patch("DeviceClass", DRIVER, gpu_class(extended=True))
    rig.create(mig_class(), *(claim_template(name, asked) for name, asked in TEMPLATES.items()))
    return rig


@pytest.fixture
def rig(rig):
    return set_up(rig)


def add_shared(rig, name, *models, **fields):
    rig.create(node(name, cpu=64, **fields), shared_slice(name, *models))


def add_mig(rig, name, count, apart=True):
    rig.create(node(name, cpu=64), *mig_slices(name, count, apart))


def sharers(rig):
    return sorted(Counter(device for devices in rig.held.values() for device in devices).values())


def result_of(rig, claim):
    return rig.server.objects["ResourceClaim"][claim]["status"]["allocation"]["devices"]["results"][0]


def test_shares_fill_one_device_before_they_open_another_on_any_node(rig):
    for name in "abc":
        add_shared(rig, name, H100, H100)
    rig.create(*pods("quarter", 9))
    assert sharers(rig) == [1, 4, 4]
    assert rig.used() == rig.used(resource=GPU) == Fraction(9, 4)
    assert result_of(rig, "quarter-0-own")["consumedCapacity"] == {"memory": "20Gi"}


def test_a_share_waits_for_room_on_one_device_and_is_told_who_has_it(rig):
    add_shared(rig, "a", H100, H100)
    rig.create(*pods("most", 2))
    rig.create(*pods("half", 1))
    wait = rig.why("half-0")
    assert wait.reason == "Unschedulable"
    assert f"too few free devices of class {DRIVER} with memory 40Gi" in wait.message
    assert "pod ml/most-0" in wait.message
    rig.finish("most-1")
    assert sorted(rig.placed) == ["half-0", "most-0"]


@pytest.mark.parametrize(
    ("policy", "asked", "given"),
    [
        ({"default": "8Gi", "validRange": {"min": "8Gi", "step": "4Gi"}}, "1Gi", "8Gi"),
        ({"default": "8Gi", "validRange": {"min": "8Gi", "step": "4Gi"}}, "13Gi", "16Gi"),
        ({"default": "8Gi", "validRange": {"min": "8Gi", "max": "12Gi"}}, "13Gi", None),
        ({"default": "1", "validRange": {"min": "100m", "step": "100m"}}, "250m", "300m"),
        ({"default": "8Gi", "validValues": ["8Gi", "32Gi"]}, "9Gi", "32Gi"),
        ({"default": "8Gi", "validValues": ["8Gi", "32Gi"]}, "33Gi", None),
        ({"default": "8Gi"}, None, "8Gi"),
        (None, None, "80Gi"),
        (None, "81Gi", None),
    ],
)
def test_a_request_is_rounded_by_the_devices_policy(rig, policy, asked, given):
    piece = shared_slice("a", H100)
    piece["spec"]["devices"][0]["capacity"]["memory"]["requestPolicy"] = policy
    claim = device_claim("c", share(asked) if asked else request())
    rig.create(node("a"), piece, claim, pod("p", resourceClaims=claiming("c")))
    if given:
        assert result_of(rig, "c")["consumedCapacity"] == {"memory": given}
    else:
        assert "has no devices" in rig.why("p").message


def test_shares_that_are_large_in_different_capacities_fit_together_and_each_pays_its_largest(rig):
    piece = shared_slice("a", H100)
    piece["spec"]["devices"][0]["capacity"]["cores"] = {"value": "100"}
    rig.create(node("a"), piece)
    for name, memory, cores in (("p", "60Gi", "25"), ("q", "20Gi", "75")):
        asked = request(capacity={"requests": {"memory": memory, "cores": cores}})
        rig.create(device_claim(name, asked), pod(name, resourceClaims=claiming(name)))
    assert (len(rig.placed), rig.used(resource=GPU)) == (2, Fraction(3, 2))


def test_a_device_that_cannot_be_shared_goes_whole_and_costs_a_whole(rig):
    rig.add_nodes([H100, A100])
    rig.create(*pods("most", 2))
    assert (rig.held, rig.used(resource=GPU)) == ({"most-0": ["a/gpu-0"]}, 1)


@pytest.mark.parametrize("name", [GPU, GPUS])
def test_a_quota_counts_shares_through_a_restart_and_so_does_the_bill(rig, name):
    rig.restart(queue_file(queue("default", max={name: "0.75"})))
    add_shared(rig, "a", H100, H100)
    rig.create(*pods("quarter", 4))
    rig.restart()
    rig.settle()
    rig.wait(100)
    assert len(rig.placed) == 3
    assert rig.why("quarter-3").reason == "QuotaExceeded"
    assert f"{name} 0.25" in rig.why("quarter-3").message

    use = new_use()
    for entry in rig.core.history.usage.entries(rig.now):
        book(use, entry.size, entry.part, entry.seconds)
    assert use.total[GPU] == 75
    rig.finish(*rig.pods())
    assert rig.used(resource=name) == 0


def test_a_share_needs_quota_for_the_smallest_device_that_its_pod_may_get(rig):
    rig.restart(queue_file(queue("default", max={GPU: "0.25"})))
    add_shared(rig, "a", A100)
    add_shared(rig, "b", H100, labels={"model": "h100"})
    rig.create(
        pod("anywhere", **using("quarter")), pod("p", nodeSelector={"model": "h100"}, **using("quarter"))
    )
    assert rig.placed == {"p": "b"}


def test_a_withdrawn_device_still_costs_only_the_share(rig):
    add_shared(rig, "a", H100)
    rig.create(*pods("quarter", 1))
    rig.delete("ResourceSlice", f"a-{DRIVER}")
    assert rig.used(resource=GPU) == Fraction(1, 4)


def test_like_pods_that_no_device_has_room_for_are_tried_as_one(rig):
    add_shared(rig, "a", *[H100] * 8)
    rig.create(*pods("most", 8))
    rig.create(*pods("half", 30))
    rules, asked = rig.translator.rules, set()
    judge = rules.filter
    rules.filter = lambda shape, traits: asked.add(traits) or judge(shape, traits)
    rig.finish("most-0")
    assert len(rig.placed) == 9
    assert len(asked) < 10


def test_a_gang_gets_all_its_shares_or_none(rig):
    add_shared(rig, "a", H100, H100)
    rig.create(*pods("most", 2))
    rig.create(*gang("g", 3, **using("quarter")))
    assert len(rig.held) == 2
    rig.finish("most-0")
    assert sorted(rig.held) == ["g-0", "g-1", "g-2", "most-1"]


def test_the_shares_of_missing_members_are_kept(rig):
    add_shared(rig, "a", H100, H100)
    member = {"app": "g", "group": "w", "groups": [group("w", 3)], **using("half")}
    rig.create(pod("w-0", **member))
    rig.wait(5)
    rig.create(*pods("quarter", 3))
    assert sorted(rig.placed) == ["quarter-0", "quarter-1", "w-0"]
    rig.create(*(pod(f"w-{n}", **member) for n in (1, 2)))
    assert sharers(rig) == [2, 3]


def test_a_head_keeps_the_device_that_shares_are_leaving(rig):
    add_shared(rig, "a", H100)
    rig.create(*pods("quarter", 4, activeDeadlineSeconds=100))
    rig.create(pod("whole", **using("one")))
    rig.tick(1)
    rig.create(pod("later", **using("quarter")))
    rig.finish("quarter-0", "quarter-1")
    assert rig.why("later").reason == "WaitingInQueue"
    rig.finish("quarter-2", "quarter-3")
    assert list(rig.placed) == ["whole"]


@pytest.mark.parametrize(
    ("add", "victim", "count", "evicted"), [("shared", "quarter", 4, 2), ("mig", "small", 7, 3)]
)
def test_a_guarantee_takes_back_no_more_than_it_needs(rig, add, victim, count, evicted):
    rig.restart(queue_file(queue("default"), queue("owner", guaranteed={GPU: "0.5"})))
    add_shared(rig, "a", H100) if add == "shared" else add_mig(rig, "a", 1)
    rig.create(*pods(victim, count))
    rig.create(pod("owner", queue="owner", **using("half" if add == "shared" else "large")))
    rig.wait(35)
    assert len(rig.leaving) == evicted
    rig.create(pod("newcomer", **using(victim)))
    rig.delete("Pod", *rig.leaving)
    assert "owner" in rig.placed
    assert "newcomer" not in rig.placed


@pytest.mark.parametrize("apart", [True, False])
def test_partitions_fill_one_gpu_and_leave_the_other_whole(rig, apart):
    add_mig(rig, "a", 2, apart)
    rig.create(*pods("large", 1), *pods("small", 3))
    rig.create(*pods("one", 2))
    assert rig.held["one-0"] == ["a/gpu-1"]
    assert "pod ml/large-0" in rig.why("one-1").message
    assert rig.used(resource=MIGS) == Fraction(1, 2) + Fraction(3, 7)
    assert rig.used(resource=GPU) == 1 + rig.used(resource=MIGS)

    rig.finish("large-0", "small-0", "small-1", "small-2")
    assert rig.held["one-1"] == ["a/gpu-0"]


def test_a_gangs_partitions_are_arranged_so_that_all_fit(rig):
    add_mig(rig, "a", 1)
    small = [pod(f"s-{n}", app="g", min_member=5, **using("small")) for n in range(4)]
    rig.create(*small, pod("l", app="g", min_member=5, **using("large")))
    assert rig.held["l"] == ["a/gpu-0-mig-3g40gb-4"]


def test_partitions_leave_the_only_gpu_that_a_later_request_can_take(rig):
    add_mig(rig, "a", 2)
    requests = partition("1g.10gb", 4, name="parts"), request(1, name="whole")
    rig.create(taint_rule("broken", driver=DRIVER, device="gpu-1"), device_claim("both", *requests))
    rig.create(pod("p", resourceClaims=claiming("both")))
    assert [name[:7] for name in sorted(rig.held["p"])] == ["a/gpu-0", *["a/gpu-1"] * 4]


def test_a_pool_gives_nothing_until_it_has_all_its_slices(rig):
    devices, counters = mig_slices("a", 1)
    rig.create(node("a"), devices, *pods("small", 1))
    assert not rig.placed
    rig.create(counters)
    assert rig.placed


@pytest.mark.parametrize("template", ["small", "made", "quarter", "one"])
def test_a_queue_without_gpus_gets_none_by_any_claim(rig, template):
    rig.restart(queue_file(queue("default", max={GPU: 0})))
    add_mig(rig, "a", 1)
    add_shared(rig, "b", H100)
    made = gpu("c", 0)
    made["attributes"] |= {"type": {"string": "mig"}, "profile": {"string": "2g.20gb"}}
    rig.create(
        node("c"),
        device_slice("c", DRIVER, [made], nodeName="c"),
        claim_template("made", partition("2g.20gb")),
    )
    rig.create(pod("p", **using(template)))
    assert rig.why("p").reason == "QuotaExceeded"
    assert template != "made" or f"{GPU} 0.286" in rig.why("p").message


def test_the_queue_file_overrides_what_a_class_counts_as(rig):
    rig.restart(queue_file(queue("default"), equivalents={GPUS: {GPU: "0.5"}}))
    rig.add_nodes([H100])
    rig.create(*pods("one", 1))
    assert rig.used(resource=GPU) == Fraction(1, 2)


@pytest.mark.parametrize(("count", "devices"), [(2, ["a/gpu-0", "a/gpu-2"]), (3, None)])
def test_devices_that_must_differ(rig, count, devices):
    rig.add_nodes([H100] * 4)
    claim = device_claim("c", request(count), constraints=[{"distinctAttribute": PCIE_ROOT}])
    rig.create(claim, pod("p", resourceClaims=claiming("c")))
    assert rig.held.get("p") == devices
    assert devices or f"that differ in {PCIE_ROOT}" in rig.why("p").message


@pytest.mark.parametrize(
    ("constraints", "devices"), [([], 1), ([{"distinctAttribute": f"{DRIVER}/uuid"}], 2)]
)
def test_two_requests_share_a_device_unless_they_must_differ(rig, constraints, devices):
    add_shared(rig, "a", H100, H100)
    claim = device_claim("c", share("1Gi", name="x"), share("1Gi", name="y"), constraints=constraints)
    rig.create(claim, pod("p", resourceClaims=claiming("c")))
    assert len(set(rig.held["p"])) == devices


@pytest.mark.parametrize("seed", range(6))
def test_under_churn_nothing_is_overdrawn_and_all_work_ends(seed):
    random = Random(seed)
    rig = set_up(Rig(random))
    rig.restart(queue_file(queue("default", max={GPU: "3.5"})))
    add_shared(rig, "a", H100, H100)
    add_mig(rig, "b", 2)
    rig.create(node("c", cpu=64, resources={GPU: 1}))
    for number in range(14):
        template = random.choice([*TEMPLATES, "one", None])
        asked = using(template) if template else {"resources": {GPU: 1}}
        for item in gang(f"g{number}", 2, **asked) if random.random() < 0.3 else [pod(f"p{number}", **asked)]:
            rig.server.create(item)
        for _ in range(random.randrange(25)):
            rig.step()
            assert rig.used(resource=GPU) <= 3.5
        if random.random() < 0.2:
            rig.restart()
        if rig.placed and random.random() < 0.4:
            rig.server.patch("Pod", random.choice(sorted(rig.placed)), {"status": {"phase": "Succeeded"}})
    for _ in range(20):
        rig.wait(3)
        rig.finish(*rig.placed)
    holds = rig.translator.rules.devices_by_claim.holds
    assert (rig.pods(), rig.used(resource=GPU), holds.shares, holds.lent, holds.taken) == ({}, 0, {}, {}, {})
    rig.close()
