"""Devices with gangs, quotas, earmarks, preemption and restarts."""

import pytest
import yaml

from dibs.sandbox.gpus import A100, DRIVER, H100, gpu_slice
from dibs.web.views.absent import Absent
from dibs_core.decisions import Unprepare
from dibs_core.records import PLAIN, GroupSpec, Shape
from dibs_core.resources import NOTHING
from dibs_shim.devices.rules import STEPS_PER_TURN
from dibs_shim.rules.device_requests import DeviceUse
from dibs_shim.rules.traits import traits_of
from tests.integration.devices import (
    AMPERE,
    ATTRIBUTES,
    FINALIZER,
    GPUS,
    HOPPER,
    claim_template,
    claiming,
    device_claim,
    device_class,
    device_slice,
    first_available,
    option,
    request,
)
from tests.integration.manifests import gang, group, job, pod, queue, queue_file

ONE = {"resourceClaims": claiming(template="one")}
NIC = "nic.example.com"


def using(template, **fields):
    return {"resourceClaims": claiming(template=template), **fields}


def until(seconds):
    return {"activeDeadlineSeconds": seconds, "terminationGracePeriodSeconds": 0}


def allocate(rig, name, device, consumer, finalizers=(FINALIZER,)):
    """As another scheduler would."""
    node, _, device = device.partition("/")
    result = {"request": "gpu", "driver": DRIVER, "pool": node, "device": device}
    status = {"allocation": {"devices": {"results": [result]}}, "reservedFor": consumer and [consumer]}
    rig.server.patch("ResourceClaim", name, {"metadata": {"finalizers": list(finalizers)}, "status": status})


def test_a_gang_gets_all_its_devices_or_none(rig):
    rig.add_nodes([H100] * 2, [H100] * 2)
    rig.create(*gang("first", 3, **ONE))
    rig.create(*gang("second", 3, **ONE))
    assert set(rig.held) == set(rig.placed) == {"first-0", "first-1", "first-2"}
    assert f"short by {GPUS} 2" in rig.why("second-0").message
    assert [name for name, _ in rig.why("second-0").holders] == ["ml/first"]

    rig.finish("first-0", "first-1", "first-2")
    assert set(rig.held) == set(rig.placed) == {"second-0", "second-1", "second-2"}


def test_members_get_the_only_devices_that_suit_them_all(rig):
    rig.add_nodes([H100, A100])
    groups = [group("any", 1), group("choosy", 1)]
    rig.create(claim_template("hopper", request(selector=HOPPER)))
    rig.create(
        pod("any", app="g", group="any", groups=groups, **ONE),
        pod("choosy", app="g", group="choosy", groups=groups, **using("hopper")),
    )
    assert rig.held == {"any": ["a/gpu-1"], "choosy": ["a/gpu-0"]}


@pytest.mark.parametrize("restart", [False, True])
def test_a_missing_members_devices_are_held_in_the_books(rig, restart):
    rig.add_nodes([H100] * 3)
    rig.create(pod("m-0", app="m", min_member=3, **ONE))
    rig.wait(2)
    assert (set(rig.placed), len(rig.pods(placeholders=True)), rig.used()) == ({"m-0"}, 2, 3)
    rig.create(pod("thief", **ONE))
    if restart:
        rig.restart()
    rig.wait(2)
    assert set(rig.held) == {"m-0"}

    rig.create(*(pod(f"m-{n}", app="m", min_member=3, **ONE) for n in (1, 2)))
    assert set(rig.held) == set(rig.placed) == {"m-0", "m-1", "m-2"}


def test_task_groups_can_declare_the_devices_of_members_that_come_later(rig):
    rig.add_nodes([H100] * 2)
    groups = [group("driver", 1), group("workers", 2, resources={GPUS: 1})]
    rig.create(pod("driver", app="etl", group="driver", groups=groups))
    rig.wait(2)
    rig.create(pod("thief", **ONE))
    rig.create(*(pod(f"worker-{n}", app="etl", group="workers", **ONE) for n in range(2)))
    assert set(rig.placed) == {"driver", "worker-0", "worker-1"}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("thief", ["shared", "other-class", "alternative"])
def test_declared_devices_are_kept_from_claims_that_no_size_shows(rig, thief, restart):
    rig.add_nodes([H100] * 2)
    rig.create(device_class("h100", HOPPER), device_claim("shared"))
    rig.create(claim_template("other-class", request(device_class="h100")))
    rig.create(claim_template("alternative", first_available(a=option(device_class="h100"), b=option())))
    groups = [group("driver", 1), group("workers", 2, resources={GPUS: 1})]
    rig.create(pod("driver", app="etl", group="driver", groups=groups))
    rig.wait(2)
    if restart:
        rig.restart()
    claims = claiming(thief) if thief == "shared" else claiming(template=thief)
    rig.create(*(pod(f"thief-{n}", resourceClaims=claims) for n in range(2)))
    assert (set(rig.placed), rig.used()) == ({"driver"}, 2)
    rig.create(*(pod(f"worker-{n}", app="etl", group="workers", **ONE) for n in range(2)))
    assert (set(rig.placed), rig.used()) == ({"driver", "worker-0", "worker-1"}, 2)


def job_with_one_of_three(rig, **fields):
    owner = rig.server.create(job("train", 3, min_member="all", **fields))
    member = pod("train-0", min_member="all", **fields)
    reference = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "controller": True}
    member["metadata"]["ownerReferences"] = [reference | {"uid": owner["metadata"]["uid"]}]
    rig.create(member)


def test_an_owners_missing_members_share_the_claim_that_its_template_names(rig):
    rig.add_nodes([H100])
    rig.create(device_claim("ours"))
    job_with_one_of_three(rig, resourceClaims=claiming("ours"))
    rig.wait(2)
    assert (set(rig.placed), rig.used()) == ({"train-0"}, 1)


@pytest.fixture(params=[{"min_member": 3}, {"group": "w", "groups": [group("w", 3)]}])
def naming(request):
    return lambda claim, n: pod(f"m-{n}", app="m", resourceClaims=claiming(claim), **request.param)


@pytest.mark.parametrize("restart", [False, True])
def test_members_that_each_name_a_claim_start_only_with_devices_for_all(rig, naming, restart):
    rig.add_nodes([H100], [H100])
    rig.create(*(device_claim(f"c{n}") for n in range(3)))
    for n in range(2):
        rig.create(naming(f"c{n}", n))
        rig.wait(2)
        assert rig.placed == {}
    rig.add_nodes([H100])
    rig.wait(2)
    if restart:
        rig.restart()
    rig.create(pod("thief", **ONE))
    rig.wait(2)
    assert (set(rig.placed), rig.used()) == ({"m-0", "m-1"}, 3)
    rig.create(naming("c2", 2))
    assert (set(rig.placed), rig.used()) == ({"m-0", "m-1", "m-2"}, 3)


@pytest.mark.parametrize("devices", [1, 3])
def test_a_second_member_that_names_the_same_claim_shows_that_it_is_shared(rig, naming, devices):
    rig.add_nodes([H100] * devices)
    rig.create(device_claim("ours"), naming("ours", 0))
    rig.wait(2)
    assert bool(rig.placed) == (devices == 3)
    rig.create(naming("ours", 1))
    rig.wait(2)
    assert set(rig.placed) == {"m-0", "m-1"}
    rig.create(naming("ours", 2))
    assert (rig.held, rig.used()) == ({"m-0 m-1 m-2": ["a/gpu-0"]}, 1)


def test_an_owners_members_are_sized_by_their_template_once_it_exists(rig):
    rig.add_nodes([H100] * 4)
    job_with_one_of_three(rig, **using("two"))
    assert "ResourceClaimTemplate two does not exist" in rig.why("train-0").message

    rig.create(claim_template("two", request(2)))
    assert "2 fit now" in rig.why("train-0").message
    rig.add_nodes([H100] * 2)
    rig.wait(2)
    assert (set(rig.placed), rig.used()) == ({"train-0"}, 6)


def test_a_member_whose_claim_is_late_does_not_make_its_gang_give_up(rig):
    rig.add_nodes([H100] * 2)
    rig.create(pod("m-0", app="m", min_member=2, **ONE))
    rig.paused.add("controller")
    rig.create(pod("m-1", app="m", min_member=2, **ONE))
    assert "has not been made from template one" in rig.why("m-1").message
    rig.paused.clear()
    rig.settle()
    assert set(rig.placed) == {"m-0", "m-1"}
    assert not any(isinstance(decision, Unprepare) for decision in rig.decided)


def test_a_gang_that_gives_up_undoes_its_allocations(rig):
    rig.add_nodes([H100] * 2)
    rig.refused = lambda path: "pair-1" in path
    rig.create(*gang("pair", 2, **ONE))
    assert (rig.held, rig.placed, rig.used()) == ({}, {}, 0)
    assert "refused to allocate claim pair-1-own" in rig.why("pair-0").message
    rig.refused = lambda path: False
    rig.wait(2)
    assert set(rig.placed) == {"pair-0", "pair-1"}


def test_a_device_that_cannot_be_given_back_is_not_given_again(rig):
    rig.add_nodes([H100])
    rig.refused = lambda path: "stuck" in path and ("binding" in path or bool(rig.held))
    rig.create(pod("stuck", **ONE))
    rig.create(pod("next", **ONE))
    rig.wait(3)
    assert (rig.held, rig.placed) == ({"stuck": ["a/gpu-0"]}, {})
    rig.delete("Pod", "stuck")
    rig.wait(5)
    assert rig.held == {"next": ["a/gpu-0"]}


def test_the_next_pod_is_not_kept_waiting_by_an_absent_claim_controller(rig):
    rig.add_nodes([H100])
    rig.create(pod("first", **ONE))
    rig.create(pod("second", **ONE))
    rig.paused.add("controller")
    rig.finish("first")
    assert rig.placed == {}
    rig.wait(3)
    assert rig.held == {"second": ["a/gpu-0"]}


@pytest.mark.parametrize(
    ("consumer", "finalizers"),
    [({"resource": "pods", "name": "theirs", "uid": "other"}, [FINALIZER]), (None, [FINALIZER]), (None, [])],
)
def test_a_device_that_any_claim_lists_is_taken(rig, consumer, finalizers):
    rig.add_nodes([H100])
    rig.paused.add("controller")
    rig.create(device_claim("theirs"), device_claim("ours"))
    allocate(rig, "theirs", "a/gpu-0", consumer, finalizers)
    rig.create(pod("p", resourceClaims=claiming("ours")))
    assert f"has too few free devices of class {DRIVER}. In use by claim ml/theirs." in rig.why("p").message
    rig.delete("ResourceClaim", "theirs")
    assert rig.placed == {"p": "a"}


def test_a_wait_names_the_selector_that_is_short_and_who_holds_its_devices(rig):
    rig.add_nodes([H100, A100])
    rig.create(claim_template("hopper", request(selector=HOPPER)), pod("first", **using("hopper")))
    rig.create(pod("second", **using("hopper")))
    message = rig.why("second").message
    assert f"too few free devices of class {DRIVER} matching `{HOPPER}`. In use by pod ml/first." in message
    rig.finish("first")
    assert rig.held == {"second": ["a/gpu-0"]}


@pytest.mark.parametrize("restart", [False, True])
def test_a_device_that_is_withdrawn_while_in_use_keeps_no_other_idle(rig, restart):
    def publish(first):
        spec = gpu_slice("a", H100, H100)["spec"]
        rig.server.patch(
            "ResourceSlice", f"a-{DRIVER}", {"spec": spec | {"devices": spec["devices"][first:]}}
        )
        rig.settle()

    rig.add_nodes([H100] * 2)
    rig.create(pod("p", **ONE))
    publish(1)
    if restart:
        rig.restart()
    rig.create(pod("q", **ONE), pod("r", **ONE))
    assert (rig.held, rig.used()) == ({"p": ["a/gpu-0"], "q": ["a/gpu-1"]}, 2)
    publish(0)
    assert (set(rig.placed), rig.core.views.free("a")[GPUS]) == ({"p", "q"}, 0)
    rig.finish("p")
    assert rig.held == {"q": ["a/gpu-1"], "r": ["a/gpu-0"]}


def test_new_devices_end_a_wait(rig):
    rig.add_nodes([A100])
    rig.create(claim_template("hopper", request(selector=HOPPER)), pod("p", **using("hopper")))
    assert rig.placed == {}
    rig.server.patch("ResourceSlice", f"a-{DRIVER}", {"spec": gpu_slice("a", H100)["spec"]})
    rig.settle()
    assert rig.placed == {"p": "a"}


def test_a_shared_claim_keeps_its_pods_together_and_is_charged_once(rig):
    rig.restart(queue_file(queue("default", max={GPUS: 1})))
    rig.add_nodes([H100] * 2, [H100] * 2, cpu=3)
    rig.create(
        device_claim("ours"), *(pod(f"p{n}", cpu=1, resourceClaims=claiming("ours")) for n in range(4))
    )
    assert (list(rig.placed.values()), rig.used()) == (["a"] * 3, 1)
    assert "1 cannot reach the devices of claim ours" in rig.why("p3").message
    rig.create(pod("own", **ONE))
    assert rig.why("own").reason == "QuotaExceeded"

    rig.restart()
    rig.finish("p0", "p1")
    assert (rig.held, rig.used()) == ({"p2 p3": ["a/gpu-0"]}, 1)
    rig.finish("p2", "p3")
    assert (set(rig.held), rig.used()) == ({"own"}, 1)


@pytest.mark.parametrize(
    ("asked", "needed", "charged"),
    [
        (request("All"), 2, 2),
        (first_available(new=option(3, HOPPER), old=option(1, AMPERE)), 1, 1),
        (request(2, adminAccess=True), 0, 0),
    ],
)
def test_a_quota_must_cover_what_a_claim_may_get_and_is_charged_what_it_got(rig, asked, needed, charged):
    rig.restart(queue_file(queue("default", max={GPUS: max(0, needed - 1)})))
    rig.add_nodes([A100] * 2)
    rig.add_nodes([H100] * 4, unschedulable=True)
    rig.create(claim_template("t", asked), pod("p", **using("t")))
    assert bool(rig.placed) == (needed == 0)
    rig.restart(queue_file(queue("default", max={GPUS: needed})))
    rig.settle()
    assert (rig.placed, rig.used()) == ({"p": "a"}, charged)


@pytest.mark.parametrize("members", [1, 2])
def test_all_is_sized_by_the_nodes_that_the_pod_may_use(rig, members):
    rig.restart(queue_file(queue("default", max={GPUS: 4 * members})))
    rig.add_nodes([H100] * 8)
    rig.add_nodes([A100] * 4, [A100] * 4, labels={"age": "old"})
    rig.create(claim_template("all", request("All")))
    rig.create(pod("p", app="p", min_member=members, **using("all", nodeSelector={"age": "old"})))
    rig.wait(2)
    assert (set(rig.placed), rig.used()) == ({"p"}, 4 * members)


def test_all_is_sized_anew_when_the_pod_may_use_other_nodes(rig):
    rig.restart(queue_file(queue("default", max={GPUS: 4})))
    rig.add_nodes([A100] * 4, [H100] * 8, labels={"use": "no"})
    rig.create(claim_template("all", request("All")), pod("p", **using("all", nodeSelector={"use": "yes"})))
    rig.server.patch("Node", "b", {"metadata": {"labels": {"use": "yes"}}})
    rig.settle()
    assert rig.why("p").reason == "QuotaExceeded"
    rig.server.patch("Node", "b", {"metadata": {"labels": {"use": "no"}}})
    rig.server.patch("Node", "a", {"metadata": {"labels": {"use": "yes"}}})
    rig.settle()
    assert (rig.placed, rig.used()) == ({"p": "a"}, 4)


def with_pools(*queues):
    file = yaml.safe_load(queue_file(*queues))
    file["partitions"][0]["pools"] = [
        {"name": name, "nodeselector": {"age": name}} for name in ("new", "old")
    ]
    return yaml.safe_dump(file)


def test_a_quota_of_a_class_that_does_not_exist_is_a_warning_once_classes_are_watched(rig):
    def warnings():
        views = rig.core.views
        return Absent(views.tree.config).warnings(views.capacity(), rig.translator.devices.device_classes)

    typo = GPUS.replace(".com.", ".con.")
    rig.restart(with_pools(queue("default", max={typo: 0, f"{typo}@new": 0, f"{GPUS}@old": 1})))
    rig.add_nodes([H100], labels={"age": "new"})
    rig.add_nodes([], labels={"age": "old"})
    assert warnings() == []
    rig.create(pod("p", **ONE))
    assert warnings() == [
        f"there is no DeviceClass 'gpu.nvidia.con', which is in the quota of root.default; "
        f"the cluster has {DRIVER}"
    ]
    rig.create(device_class("gpu.nvidia.con", "false"))
    assert warnings() == []


def test_a_quota_on_a_pools_devices_sends_work_to_another_pool(rig):
    rig.restart(with_pools(queue("default", max={f"{GPUS}@new": 2})))
    rig.add_nodes([H100] * 4, labels={"age": "new"})
    rig.add_nodes([A100] * 4, labels={"age": "old"})
    rig.create(*gang("three", 3, **ONE))
    rig.create(device_claim("ours"), *gang("mps", 3, resourceClaims=claiming("ours")))
    rig.create(pod("fits", **ONE))
    rig.create(pod("spills", **ONE))
    assert "".join(rig.placed.values()) == "bbbaaaab"
    assert (rig.used(resource=f"{GPUS}@new"), rig.used(resource=f"{GPUS}@old")) == (2, 4)


@pytest.mark.parametrize("head", ["two", "two-of-a-model", "two-of-another-class", "named"])
def test_only_work_that_ends_in_time_takes_the_devices_of_an_earmark(rig, head):
    rig.add_nodes([H100, H100, A100] if "-of-" in head else [H100, H100])
    rig.create(claim_template("two", request(2)), claim_template("two-of-a-model", request(2, HOPPER)))
    rig.create(device_claim("named", request(2)), claim_template("hopper", request(selector=HOPPER)))
    if head == "two-of-another-class":
        rig.create(device_class("h100", HOPPER), claim_template(head, request(2, device_class="h100")))
    rig.create(pod("running", **using("hopper"), **until(600)))
    rig.create(
        *gang("head", 1, resourceClaims=claiming(head) if head == "named" else claiming(template=head))
    )
    rig.create(pod("long", **using("hopper"), **until(900)))
    rig.create(pod("short", **using("hopper"), **until(60)))
    assert set(rig.placed) == {"running", "short"}
    rig.finish("short")
    assert "would delay ml/head" in rig.why("long").message
    rig.finish("running")
    assert set(rig.placed) == {"head-0"}


def test_an_earmark_keeps_devices_that_are_no_nodes_own(rig):
    rig.add_nodes([], [], [])
    rig.create(
        device_class("nic", f"device.driver == '{NIC}'"), device_slice("fabric", NIC, "xy", allNodes=True)
    )
    rig.create(*(claim_template(f"nic-{n}", request(n, device_class="nic")) for n in (1, 2)))
    rig.create(pod("running", **using("nic-1"), **until(600)))
    rig.create(pod("head", **using("nic-2")))
    rig.create(pod("long", **using("nic-1"), **until(900)))
    rig.create(pod("short", **using("nic-1"), **until(60)))
    assert set(rig.placed) == {"running", "short"}
    rig.finish("short")
    rig.finish("running")
    assert sorted(rig.held["head"]) == ["fabric/x", "fabric/y"]
    assert rig.used(resource=GPUS.replace(DRIVER, "nic")) == 2


@pytest.mark.parametrize("shared", [False, True])
def test_preemption_takes_the_devices_that_suit_and_keeps_them_for_the_preemptor(rig, shared):
    rig.restart(queue_file(queue("owner", guaranteed={GPUS: 2}), queue("default")))
    rig.add_nodes([H100, H100, A100, A100])
    rig.create(claim_template("two", request(2, HOPPER)), device_claim("ours", request(2, HOPPER)))
    for n in range(4):
        rig.create(pod(f"borrower-{n}", **ONE))
        rig.wait(1)
    claims = claiming("ours") if shared else claiming(template="two")
    rig.create(*gang("owner", 1 + shared, queue="root.owner", resourceClaims=claims))
    rig.wait(40)
    assert rig.leaving == ["borrower-0", "borrower-1"]

    rig.paused.add("ResourceClaim")
    rig.delete("Pod", "borrower-0")
    rig.paused.clear()
    rig.create(pod("replacement", **ONE))
    rig.paused.add("ResourceClaim")
    rig.delete("Pod", "borrower-1")
    rig.wait(1)
    rig.paused.clear()
    rig.settle()
    assert rig.held["owner-0 owner-1" if shared else "owner-0"] == ["a/gpu-0", "a/gpu-1"]
    assert rig.leaving == []


def test_the_sharers_of_a_claim_are_preempted_together(rig):
    rig.restart(queue_file(queue("owner", guaranteed={GPUS: 1}), queue("default")))
    rig.add_nodes([H100])
    rig.create(device_claim("ours"), *(pod(f"p{n}", resourceClaims=claiming("ours")) for n in range(2)))
    rig.create(pod("bystander"), pod("owner", queue="root.owner", **ONE))
    rig.wait(40)
    assert rig.leaving == ["p0", "p1"]
    rig.delete("Pod", "p0", "p1")
    assert rig.held == {"owner": ["a/gpu-0"]}


def test_missing_members_that_a_resource_quota_would_refuse_keep_the_gang_from_starting(rig):
    rig.add_nodes([H100] * 4)
    status = {"hard": {GPUS: "2"}, "used": {GPUS: "1"}}
    rig.create({"kind": "ResourceQuota", "metadata": {"name": "q"}, "spec": {}, "status": status})
    rig.create(pod("m-0", app="m", min_member=3, **ONE))
    rig.wait(2)
    assert (rig.placed, rig.held) == ({}, {})
    assert f"would exceed ResourceQuota q: {GPUS}" in rig.why("m-0").message


def test_a_shared_claims_devices_show_in_a_gangs_wait_and_on_their_node(rig):
    rig.add_nodes([H100] * 4)
    rig.create(*(device_claim(name, request(3)) for name in ("first", "second")))
    for name in ("first", "second"):
        rig.create(*gang(name, 2, cpu=1, resourceClaims=claiming(name)))
    assert f"needs 2 x (cpu 1), with claims for {GPUS} 3" in rig.why("second-0").message
    views = rig.core.views
    assert (views.free("a")[GPUS], views.allocated()[GPUS]) == (1, 3)
    assert [row.shape.size.get(GPUS, 0) for row in views.allocations_on("a")] == [3, 0]


def test_several_protected_applications_take_a_plural_verb(rig):
    protected = queue("default", properties={"preemption.policy": "disabled"})
    rig.restart(queue_file(queue("owner", guaranteed={GPUS: 2}), protected))
    rig.add_nodes([H100] * 2)
    rig.create(pod("b0", **ONE), pod("b1", **ONE))
    rig.create(*gang("owner", 2, queue="root.owner", **ONE))
    rig.wait(40)
    assert " are protected by preemption.policy" in rig.why("owner-0").message


def test_a_missing_members_selectors_are_run_a_turn_at_a_time(rig):
    rig.add_nodes(*[[H100] * 8] * 20)
    asked = [request("All" if n % 2 else 1, f"{ATTRIBUTES}.uuid != '{n}'", name=f"r{n}") for n in range(32)]
    rig.create(claim_template("slow", *asked))
    rules, inventory = rig.translator.rules, rig.translator.rules.devices_by_claim.inventory
    traits = traits_of(PLAIN).with_devices((DeviceUse("", "ml/slow"),), (), picky=False)
    workers, turns = GroupSpec("workers", 2, Shape.of(NOTHING, None), traits), []
    while not turns or turns[-1] > STEPS_PER_TURN:
        began = inventory.steps
        selector, _ = rules.member_template(workers, None, None)
        for node in rig.core.views.nodes():
            rules.static_filter(selector, node)
        turns.append(inventory.steps - began)
        assert rig.translator.behind
    assert len(turns) > 2
    assert max(turns) < 1.5 * STEPS_PER_TURN
    assert selector.devices
