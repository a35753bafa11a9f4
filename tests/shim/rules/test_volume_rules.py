"""The volume rules. Node names are letters, and a set of nodes is written as a word."""

import pytest

from dibs.sandbox.nodes import CSI_DRIVER, csi_node
from dibs_core.facts import RulesChanged
from tests.integration.manifests import claim, local_volume, mounting, pod, storage_class
from tests.shim.world import ZONE, StandIn, World, api_object, owned

SELECTED = "volume.kubernetes.io/selected-node"


@pytest.fixture
def world():
    world = World()
    world.add_node("a", {ZONE: "east"})
    world.add_node("b", {ZONE: "west"})
    world.add_node("c")
    world.put(storage_class("ebs"), storage_class("local", provisioner="kubernetes.io/no-provisioner"))
    return world


def free(name, node, size="1Gi", **spec):
    return local_volume(name, node, size, **spec) | {"status": {"phase": "Available"}}


def with_metadata(manifest, **fields):
    return manifest | {"metadata": manifest["metadata"] | fields}


def bound(name, labels=None, modes=("ReadWriteOnce",), **spec):
    spec = {
        "csi": {"driver": CSI_DRIVER, "volumeHandle": name},
        "claimRef": {"namespace": "ml", "name": name},
    } | spec
    done = {"pv.kubernetes.io/bind-completed": "yes"}
    return (
        with_metadata(claim(name, "ebs", volumeName=name, accessModes=modes), annotations=done),
        api_object("PersistentVolume", name, {"labels": labels or {}}, spec=spec),
    )


def user(world, *claims):
    return world.pod(volumes=mounting(*claims))


def assumed(world, record, node):
    return [step.volume and step.volume.name for step in world.rules.volumes.steps(record.traits, node)]


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([], "Claim c does not exist."),
        ([claim("c", "ebs") | {"status": {"phase": "Lost"}}], "has lost its volume"),
        ([with_metadata(claim("c", "ebs"), deletionTimestamp="2030-01-01T00:00:00Z")], "is being deleted"),
        ([claim("c", "gold")], "storage class gold does not exist"),
        ([claim("c", "eager"), storage_class("eager", "Immediate")], "is not bound yet"),
        ([claim("c", "ebs", volumeName="v")], "is not yet bound to its volume v"),
        (bound("c")[:1], "Volume c of claim c does not exist"),
    ],
)
def test_claims_that_no_node_can_help(world, objects, words):
    world.put(*objects)
    record = user(world, "c")
    assert words in world.rules.obstacle(record.traits)
    assert world.suits(record) == ""


def test_an_ephemeral_claim_must_be_the_pods_own(world):
    record = world.pod("p", volumes=[{"name": "tmp", "ephemeral": {}}])
    world.put(claim("p-tmp", "ebs"))
    assert "is not the pod's" in world.rules.obstacle(record.traits)
    world.put(owned(claim("p-tmp", "ebs"), "Pod", "p", record.uid))
    assert world.suits(record) == "abc"


@pytest.mark.parametrize(
    ("objects", "nodes"),
    [
        (bound("c"), "abc"),
        (bound("c", nodeAffinity=local_volume("v", "b")["spec"]["nodeAffinity"]), "b"),
        (bound("c", {ZONE: "east"}), "ac"),
        (bound("c", {"failure-domain.beta.kubernetes.io/zone": "north__west"}), "bc"),
        ([claim("c", "ebs")], "abc"),
        ([with_metadata(claim("c", "ebs"), annotations={SELECTED: "b"})], "b"),
        (
            [
                claim("c", "ebs"),
                storage_class(
                    "ebs", allowedTopologies=[{"matchLabelExpressions": [{"key": ZONE, "values": ["west"]}]}]
                ),
            ],
            "b",
        ),
        ([claim("c", "local", "2Gi"), free("small", "a"), free("big", "b", "2Gi")], "b"),
        ([claim("c", "local"), free("v", "a", volumeMode="Block"), local_volume("pending", "b")], ""),
        ([claim("c", "local", accessModes=["ReadWriteMany"]), free("v", "a")], ""),
        ([claim("c", "local", selector={"matchLabels": {"ssd": "yes"}}), free("v", "a")], ""),
        (
            [
                claim("c", "local"),
                free("v", "a"),
                free("mine", "b", claimRef={"namespace": "ml", "name": "c"}),
            ],
            "b",
        ),
        (
            [claim("c", "local"), free("v", "a", claimRef={"namespace": "ml", "name": "c", "uid": "older"})],
            "",
        ),
    ],
)
def test_where_a_claim_can_have_its_volume(world, objects, nodes):
    world.put(*objects)
    assert world.suits(user(world, "c")) == nodes


def test_storage_capacity_counts_only_for_drivers_that_publish_it(world):
    for zone, sizes in (
        ("east", {"capacity": "5Gi"}),
        ("west", {"capacity": "5Gi", "maximumVolumeSize": "1Gi"}),
    ):
        topology = {"matchLabels": {ZONE: zone}}
        world.put(
            api_object("CSIStorageCapacity", zone, storageClassName="ebs", nodeTopology=topology, **sizes)
        )
    world.put(claim("c", "ebs", "2Gi"))
    assert world.suits(user(world, "c")) == "abc"
    world.put(api_object("CSIDriver", CSI_DRIVER, spec={"storageCapacity": True}))
    assert world.suits(user(world, "c")) == "a"


def test_each_claim_gets_the_smallest_volume_that_is_left(world):
    world.put(free("v1", "a", "5Gi"), free("v2", "a", "2Gi"), free("v3", "a", "3Gi"))
    world.put(
        claim("big", "local", "2Gi"), claim("small", "local"), claim("last", "local"), claim("late", "local")
    )
    assert assumed(world, world.place("a", user(world, "big", "small")), "a") == ["v3", "v2"]
    last = world.place("a", user(world, "last"))
    assert world.suits(user(world, "late")) == ""
    world.rules.remove(last.traits, "a")
    assert world.suits(user(world, "late")) == "a"


def test_a_pod_that_is_taken_off_and_put_back_keeps_its_volume(world):
    world.put(free("v1", "a"), free("v2", "a"), claim("first", "local"), claim("second", "local"))
    first, second = world.place("a", user(world, "first")), world.place("a", user(world, "second"))
    world.rules.remove(first.traits, "a")
    world.rules.remove(second.traits, "a")
    assert assumed(world, world.place("a", second), "a") == ["v2"]

    with world.rules.volumes.watching(second.traits, lambda: None):
        world.rules.remove(second.traits, "a")
        assert world.suits(second) == "a"
        assert assumed(world, world.place("a", second), "a") == ["v2"]


def test_a_trial_that_was_rolled_back_does_not_steer_the_next(world):
    world.put(free("v1", "a"), free("v2", "a", "9Gi"), claim("first", "local"), claim("second", "local"))
    first, second = world.place("a", user(world, "first")), world.place("a", user(world, "second"))
    world.rules.remove(second.traits, "a")
    world.rules.remove(first.traits, "a")
    assert world.suits(second) == "a"
    assert assumed(world, world.place("a", second), "a") == ["v1"]


@pytest.mark.parametrize(
    ("mode", "nodes"), [("ReadWriteOnce", "b"), ("ReadWriteMany", "abc"), ("ReadWriteOncePod", "")]
)
def test_pods_that_share_a_new_claim_see_each_other(world, mode, nodes):
    world.put(claim("c", "ebs", accessModes=[mode]))
    first = world.place("b", user(world, "c"))
    assert world.suits(user(world, "c")) == nodes
    world.rules.remove(first.traits, "b")
    assert world.suits(user(world, "c")) == "abc"


def test_attach_limits_count_each_volume_once_from_when_its_pod_has_room(world):
    world.put(csi_node("a", 2), *bound("old"), claim("new", "ebs"), claim("next", "ebs"))
    world.place("a", user(world, "old"))
    world.place("a", user(world, "old", "new"))
    assert (
        world.verdicts(user(world, "next"))["a"]
        == f"would exceed their attach limit of 2 volumes ({CSI_DRIVER})"
    )
    assert world.suits(user(world, "old")) == "abc"

    world.put(*bound("new"))
    assert world.suits(user(world, "next")) == "bc"
    world.put(csi_node("a", 3))
    assert world.suits(user(world, "next")) == "abc"


def test_a_volume_counts_until_it_is_detached(world):
    spec = {"attacher": CSI_DRIVER, "nodeName": "a", "source": {"persistentVolumeName": "old"}}
    attachment = api_object("VolumeAttachment", "va", spec=spec)
    world.put(csi_node("a", 1), attachment, claim("next", "ebs"))
    assert world.suits(user(world, "next")) == "abc"
    world.put(*bound("old"))
    assert world.suits(user(world, "next")) == "bc"
    world.remove(attachment)
    assert world.suits(user(world, "next")) == "abc"


def test_a_static_volume_counts_under_its_own_driver(world):
    world.put(
        csi_node("a", 0), claim("c", "local"), free("v", "a", csi={"driver": CSI_DRIVER, "volumeHandle": "v"})
    )
    assert "attach limit" in world.verdicts(user(world, "c"))["a"]


@pytest.mark.parametrize(
    ("kind", "source", "read_only", "nodes"),
    [
        ("awsElasticBlockStore", {"volumeID": "v"}, True, "bc"),
        ("gcePersistentDisk", {"pdName": "v"}, True, "abc"),
        ("gcePersistentDisk", {"pdName": "v"}, False, "bc"),
        ("iscsi", {"iqn": "v"}, False, "bc"),
        ("rbd", {"monitors": ["m"], "image": "v"}, False, "bc"),
    ],
)
def test_inline_disks(world, kind, source, read_only, nodes):
    world.place("a", volumes=[{kind: source | {"readOnly": True}}])
    assert world.suits(volumes=[{kind: source | {"readOnly": read_only}}]) == nodes


def missing_members_that_fit(world, volume):
    """Places the first pod of a StatefulSet on node a, then stand-ins for as long as they fit."""
    member = world.read(owned(pod("db-0", min_member=30, volumes=[volume]), "StatefulSet", "db"))
    world.place("a", member)
    stand_in = StandIn(member.shape, world.rules.member_template(member.gang.groups[0], member, None)[1])
    count = 0
    while count < 29 and "a" in world.suits(stand_in):
        world.place("a", stand_in)
        count += 1
    for _ in range(count):
        world.rules.remove(stand_in.traits, "a")
    world.rules.remove(member.traits, "a")
    return count


DATA = {"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}


@pytest.mark.parametrize(
    ("objects", "volume", "count"),
    [
        ([claim("data-db-0", "ebs")], DATA, 22),
        (bound("data-db-0"), DATA, 22),
        ([claim("db-0-tmp", "ebs")], {"name": "tmp", "ephemeral": {}}, 22),
        ([claim("shared", "ebs")], mounting("shared")[0], 29),
        ([claim("data-db-0", "local"), free("v1", "a"), free("v2", "a"), free("v3", "b")], DATA, 1),
        (
            [
                claim("data-db-0", "local"),
                free("v1", "a"),
                free("v2", "a", claimRef={"namespace": "ml", "name": "data-db-1"}),
            ],
            DATA,
            1,
        ),
    ],
)
def test_each_missing_member_needs_volumes_of_its_own(world, objects, volume, count):
    world.put(csi_node("a", 23), *objects)
    assert [missing_members_that_fit(world, volume) for _ in range(2)] == [count, count]


def test_only_unbound_claims_and_rehearsed_gangs_need_preparing(world):
    world.put(*bound("old"), claim("new", "ebs"))
    old, new = user(world, "old").traits, user(world, "new").traits
    assert [world.rules.needs_preparing(traits, True) for traits in (old, new)] == [False, True]
    world.rules.rehearse_binds = True
    assert [world.rules.needs_preparing(old, in_gang) for in_gang in (False, True)] == [False, True]


@pytest.mark.parametrize("objects", [bound("c"), [claim("c", "ebs")]], ids=["bound", "unbound"])
def test_a_driver_can_keep_its_volumes_off_nodes_that_lack_it(world, objects):
    def installed(node, driver):
        return api_object("CSINode", node, spec={"drivers": [{"name": driver}]})

    world.put(*objects, installed("a", CSI_DRIVER), installed("b", "other"))
    driver = api_object("CSIDriver", CSI_DRIVER, spec={})
    world.put(driver)
    record = user(world, "c")
    assert world.suits(record) == "abc"

    assert world.put(driver | {"spec": {"preventPodSchedulingIfMissing": True}}) == [RulesChanged()]
    lacking = f"lack the CSI driver {CSI_DRIVER}"
    assert world.verdicts(record) == {"a": None, "b": lacking, "c": lacking}
    assert world.suits() == "abc"

    assert world.put(installed("c", CSI_DRIVER)) == [RulesChanged()]
    assert world.suits(record) == "ac"
    world.remove(driver)
    assert world.suits(record) == "abc"
