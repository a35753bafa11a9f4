"""Which devices a claim gets, and what it is told when there are none."""

from itertools import chain, combinations, product
from random import Random

import pytest

from dibs.sandbox.gpus import A100, DRIVER, H100, gpu, gpu_slice
from dibs_shim.devices.gauge import Gauge
from dibs_shim.devices.inventory import Inventory
from dibs_shim.devices.search import Miss, Search, Want
from dibs_shim.objects import kinds
from dibs_shim.rules.device_records import Device, Field, Value
from dibs_shim.rules.device_requests import ClaimSpec, Constraint, Option
from tests.integration.devices import (
    AMPERE,
    ATTRIBUTES,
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
from tests.integration.manifests import node, pod

SAME_ROOT = [{"matchAttribute": PCIE_ROOT}]


def ask(rig, *requests, name="p", spec=None, **fields):
    """The numbers of the GPUs that a new pod gets, or why it waits."""
    rig.create(
        device_claim(name, *requests, **fields), pod(name, resourceClaims=claiming(name), **(spec or {}))
    )
    if name in rig.placed:
        return [int(device.rpartition("-")[2]) for device in rig.held.get(name, ())]
    return f"{rig.why(name).reason}: {rig.why(name).message}"


def test_an_earlier_request_leaves_the_device_that_a_later_one_needs(rig):
    rig.add_nodes([H100, A100])
    assert ask(rig, request(name="any"), request(name="new", selector=HOPPER)) == [1, 0]


def test_the_first_alternative_that_lets_the_whole_claim_fit_wins(rig):
    rig.add_nodes([A100, H100, H100, A100])
    choice = first_available(new=option(2, HOPPER), old=option(1, AMPERE))
    assert ask(rig, choice, request(name="more", selector=HOPPER)) == [0, 1]
    rig.finish("p")
    assert ask(rig, choice, name="q") == [1, 2]


def test_match_attribute_covers_only_the_requests_that_it_names(rig):
    rig.add_nodes([H100] * 6)
    assert ask(rig, name="first") == [0]
    assert ask(rig, request(2), constraints=SAME_ROOT, name="pair") == [2, 3]
    assert f"with one {PCIE_ROOT}" in ask(rig, request(3), constraints=SAME_ROOT, name="three")
    named = [SAME_ROOT[0] | {"requests": ["b", "c"]}]
    assert ask(rig, *(request(name=name) for name in "abc"), constraints=named) in ([1, 4, 5], [1, 5, 4])


def test_all_needs_every_device_that_matches_and_admin_access_takes_none(rig):
    rig.add_nodes([H100, H100, A100, A100])
    assert ask(rig, request("All", adminAccess=True), name="monitor") == [0, 1, 2, 3]
    assert ask(rig, request("All", HOPPER), name="new") == [0, 1]
    assert ask(rig, request(4, adminAccess=True), name="debugger") == [0, 1, 2, 3]
    assert ask(rig, name="one") == [2]
    assert "Unschedulable" in ask(rig, request("All", AMPERE))


def test_only_the_newest_generation_of_a_valid_pool_counts(rig):
    def piece(name, index, **pool):
        return device_slice(name, DRIVER, [gpu("a", index)], "a", nodeName="a", **pool)

    rig.create(node("a"), piece("old", 0), piece("new", 1, generation=2, slices=2))
    assert "cannot give all their devices" in ask(rig, request("All"), name="all")
    rig.delete("Pod", "all")
    assert "in a complete, valid pool" in ask(rig)
    rig.create(piece("twin", 1, generation=2, slices=2))
    assert "has no devices" in rig.why("p").message
    rig.delete("ResourceSlice", "twin")
    rig.create(piece("rest", 2, generation=2, slices=2))
    assert rig.held == {"p": ["a/gpu-1"]}


def test_the_allocation_says_which_nodes_reach_its_devices(rig):
    rack = {"key": "rack", "operator": "In", "values": ["2"]}
    rig.create(node("a"), node("b", labels={"rack": "2"}))
    reach = {"nodeSelectorTerms": [{"matchExpressions": [rack]}]}
    rig.create(device_slice("racked", DRIVER, [gpu("", 0)], nodeSelector=reach))
    assert (ask(rig), rig.placed) == ([0], {"p": "b"})
    rig.create(device_slice("anywhere", DRIVER, [gpu("", 1)], allNodes=True))
    assert ask(rig, name="q") == [1]
    racked, anywhere = (rig.server.objects["ResourceClaim"][name]["status"]["allocation"] for name in "pq")
    assert racked["nodeSelector"]["nodeSelectorTerms"][0]["matchExpressions"] == [rack]
    assert "nodeSelector" not in anywhere


def test_a_selector_that_errs_holds_its_pod_only_if_the_pod_may_use_that_node(rig):
    rig.add_nodes([H100] * 2)
    mig = gpu_slice("b", A100)
    mig["spec"]["devices"][0]["attributes"]["profile"] = {"string": "1g.5gb"}
    rig.create(node("b", labels={"mig": "yes"}), mig)
    asked = request(selector=f"{ATTRIBUTES}.profile == '1g.5gb'")
    assert ask(rig, asked, name="anywhere") == (
        f"WaitingForDevices: Request gpu of claim anywhere (class {DRIVER}): on device {DRIVER}/a/gpu-0, "
        f"selector `{ATTRIBUTES}.profile == '1g.5gb'` fails: Key not found in map : \"profile\"."
    )
    assert ask(rig, asked, spec={"nodeSelector": {"mig": "yes"}}) == [0]
    assert ask(rig, name="other") == [0]


@pytest.mark.parametrize(
    ("asked", "fields", "words"),
    [
        (request(), {"constraints": [{"laterAttribute": PCIE_ROOT}]}, "a kind of constraint"),
        (request(allocationMode="Some"), {}, "allocationMode Some"),
        (request(10**9), {}, "more than the 32 devices"),
    ],
)
def test_a_claim_that_needs_more_than_dibs_has_names_it(rig, asked, fields, words):
    rig.add_nodes([H100])
    answer = ask(rig, asked, **fields)
    assert answer.startswith("Unsupported") and words in answer


def test_a_cluster_that_lacks_the_api_says_so(rig):
    rig.create(node("a"), pod("p", resourceClaims=claiming("gpu")))
    rig.translator.answered(kinds.DEVICE_CLAIMS, kinds.Presence.ABSENT)
    rig.create(pod("plain"))
    assert rig.placed == {"plain": "a"}
    assert rig.why("p").reason == "Unsupported" and "Kubernetes 1.34" in rig.why("p").message


def test_a_costly_selector_is_run_over_many_turns_while_other_pods_start(rig):
    rig.add_nodes(*[[H100] * 128] * 20)
    uuid = gpu("t", 127)["attributes"]["uuid"]["string"]
    rig.create(claim_template("that", request(selector=f"{ATTRIBUTES}.uuid == '{uuid}'")))
    inventory = rig.translator.rules.devices_by_claim.inventory
    rig.create(pod("first", resourceClaims=claiming(template="one")))
    rig.server.create(pod("choosy", resourceClaims=claiming(template="that")))
    turns, before = [], inventory.steps
    while rig.step():
        turns.append(inventory.steps - before)
        before = inventory.steps
    assert sum(turns) > 100_000 and max(turns) < 30_000
    assert rig.held["choosy"] == ["t/gpu-127"]


def test_a_search_that_would_explode_gives_up_and_says_so(rig):
    """Each request has eight ways to a pair of its own, and there is one pair too few."""
    rig.create(node("a"), device_class("any"), gpu_slice("a", *[H100] * 22))
    requests = [request(2, name=f"r{n}") for n in range(12)]
    constraints = [SAME_ROOT[0] | {"requests": [f"r{n}"]} for n in range(12)]
    rig.create(device_slice("odd", "other.io", ["x", "y"], nodeName="a"))
    for each in requests:
        each["exactly"]["deviceClassName"] = "any"
    assert "would take too long to search" in ask(rig, *requests, constraints=constraints)
    assert ask(rig, name="next") == [0]


def _problem(random):
    side = Field("attributes", "d", "side")
    devices = [
        Device(("d", "p", str(n)), {side: Value("int", n % 3)} if n % 5 else {}, "", None)
        for n in range(random.randint(2, 7))
    ]
    offers, specs = {}, []
    for _ in range(random.randint(1, 2)):
        requests = tuple(
            tuple(
                Option(f"r{r}/o{o}", "", (), random.randint(1, 2), False) for o in range(random.randint(1, 2))
            )
            for r in range(random.randint(1, 2))
        )
        constraints = [
            Constraint("d/side", tuple(random.sample(["r0", "r1", "r1/o0"], random.randint(0, 2))))
        ]
        specs.append(spec := ClaimSpec(requests, tuple(constraints[: random.randint(0, 1)]), ""))
        offers |= {each: random.sample(devices, random.randint(1, len(devices))) for each in spec.options}
    return specs, offers


def _is_valid(specs, picks):
    ids = [device.id for claim in picks for _, device in claim]
    for spec, claim in zip(specs, picks, strict=True):
        for constraint in spec.constraints:
            values = {tuple(d.values.values()) for each, d in claim if each.is_among(constraint.requests)}
            if len(values) > 1 or () in values:
                return False
    return len(set(ids)) == len(ids)


def test_the_search_finds_devices_exactly_when_trying_every_choice_does():
    random, found = Random(0), 0
    for _ in range(400):
        specs, offers = _problem(random)

        def ways(request, offers=offers):
            return [[(o, d) for d in chosen] for o in request for chosen in combinations(offers[o], o.count)]

        claims = [[list(chain(*parts)) for parts in product(*map(ways, spec.requests))] for spec in specs]
        possible = any(_is_valid(specs, picks) for picks in product(*claims))
        picks = Search([Want(spec, offers.get) for spec in specs], Gauge(Inventory(), lambda _: ())).run(
            10_000
        )
        assert isinstance(picks, Miss) != possible
        if possible:
            found += 1
            assert _is_valid(specs, picks)
            for claim, every in zip(picks, claims, strict=True):
                assert any(set(claim) == set(way) for way in every)
    assert 100 < found < 300


def test_a_claim_that_is_being_deleted_or_is_another_pods_is_not_used(rig):
    rig.create(device_claim("old"), device_claim("theirs"))
    rig.server.patch("ResourceClaim", "old", {"metadata": {"deletionTimestamp": "2030-01-01T00:00:00Z"}})
    rig.add_nodes([H100] * 2)
    status = {"resourceClaimStatuses": [{"name": "own", "resourceClaimName": "theirs"}]}
    rig.create(pod("p", resourceClaims=claiming("old")))
    rig.create(pod("q", resourceClaims=claiming(template="one")) | {"status": status})
    rig.create(
        pod("r", resourceClaims=claiming(template="one"))
        | {"status": {"resourceClaimStatuses": [{"name": "own"}]}}
    )
    assert rig.why("p").message == "ResourceClaim old is being deleted."
    assert rig.why("q").message == "ResourceClaim theirs was made for another pod."
    assert (rig.placed, rig.held) == ({"r": "a"}, {})
