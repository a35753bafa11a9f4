"""What a queue file means, and which ones are refused."""

import pytest

from dibs_core.config import Acl, Config, Filter, Limit, PlacementRule, Template
from dibs_core.queues.policy import PROPERTIES, Policy
from dibs_core.queues.routing import route
from dibs_core.records import NamespaceSpec, User
from dibs_shim.queuefile import load
from tests.queuefile.files import REPO, read, refusal, tree

GI = 1024**3
ROBOT = "system:serviceaccount:ml:trainer.v2"


def queue(settings):
    return read(tree(f"name: a, {settings}")).config.root.children[0]


def rules(text, *queues):
    return tree(*queues, partition=f"placementrules: [{text}]")


def limits(own, above="", settings="parent: false"):
    return tree(f"name: a, {settings}, limits: [{own}]", root=f"limits: [{above}]")


@pytest.mark.parametrize(
    ("text", "amounts"),
    [
        ("vcore: 2, memory: 1G", {"cpu": 2000, "memory": 10**9}),
        ("cpu: 0.5, memory: 1.5Gi", {"cpu": 500, "memory": 3 * GI // 2}),
        ("cpu: 250m, memory: 1e9, pods: 1k", {"cpu": 250, "memory": 10**9, "pods": 1000}),
        ("nvidia.com/gpu: 0", {"nvidia.com/gpu": 0}),
        ("vcore: 1, cpu: 2", {"cpu": 1000}),
    ],
)
def test_a_max_takes_any_kubernetes_quantity(text, amounts):
    assert queue(f"resources: {{max: {{{text}}}}}").max == amounts


def test_a_guarantee_of_all_zeros_is_none():
    assert queue("resources: {guaranteed: {cpu: 0}}").guaranteed == {}


@pytest.mark.parametrize(
    ("text", "users", "groups"),
    [
        ("a,b c,d", "a b", "c d"),
        (" c", "", "c"),
        ("a ", "a", ""),
        ("a  c", "a", "c"),
        (" ", "", ""),
        (f"{ROBOT} system:serviceaccounts:ml", ROBOT, "system:serviceaccounts:ml"),
    ],
)
def test_an_acl_lists_users_then_groups(text, users, groups):
    assert queue(f"adminacl: '{text}'").admin_acl == Acl(
        False, frozenset(users.split()), frozenset(groups.split())
    )


@pytest.mark.parametrize("text", ["*", " * ", "a *", "* g"])
def test_a_star_admits_everyone(text):
    assert queue(f"submitacl: '{text}'").submit_acl == Acl(everyone=True)


def test_a_partition_with_everything():
    config = read(f"""
partitions:
  - {{name: other, queues: [{{name: x}}]}}
  - name: Default
    preemption: {{enabled: false}}
    nodesortpolicy: {{type: binpacking, resourceweights: {{vcore: 2, nvidia.com/gpu: 0.5}}}}
    limits: [{{limit: robot, users: ['{ROBOT}'], maxapplications: 3, maxresources: {{nvidia.com/gpu: 0}}}}]
    placementrules:
      - name: User
        create: true
        parent: {{name: fixed, value: Teams}}
        filter: {{type: Deny, groups: [x+]}}
    queues:
      - name: Teams
        childtemplate:
          {{maxapplications: 2, resources: {{max: {{cpu: 1}}}}, properties: {{dibs.order: skip}}}}
        queues: [{{name: ml}}]
""").config
    assert (config.preemption, config.binpacking) == (False, True)
    assert config.weights == {"cpu": 2, "nvidia.com/gpu": 0.5}
    assert config.rules == (
        PlacementRule("user", "", True, PlacementRule("fixed", "teams"), Filter(True, (), ("x+",))),
    )
    assert config.root.limits == (Limit((ROBOT,), (), {"nvidia.com/gpu": 0}, 3, "robot"),)
    (teams,) = config.root.children
    assert (config.root.name, teams.name, teams.parent) == ("root", "teams", True)
    assert teams.template == Template({}, {"cpu": 1000}, 2, {"dibs.order": "skip"})


def two_levels(parent, *children):
    return tree(
        f"name: a, {parent}, queues: ["
        + ", ".join(f"\n{{name: c{n}, {c}}}" for n, c in enumerate(children))
        + "]"
    )


def cpu(**bounds):
    return "resources: {" + ", ".join(f"{key}: {{cpu: {value}}}" for key, value in bounds.items()) + "}"


SUE = "users: [sue], maxapplications: 1"
REFUSED = [
    ("partitions: []", 1, "no partition is named 'default'"),
    ("partitions: [{name: gpu, queues: []}]", 1, "no partition is named 'default'"),
    ("partitions:\n- queues: []\n- {name: DEFAULT, queues: []}", 3, "two partitions are named 'default'"),
    ("partitions:\n- name: default", 2, "a partition needs 'queues'"),
    (tree(root=cpu(guaranteed=1)), 3, "root cannot have max or guaranteed"),
    (tree("name: a.b"), 4, "nest queues instead"),
    (tree("name: ''"), 4, "must be made of letters"),
    (tree(f"name: {'a' * 65}"), 4, "the limit is 64"),
    (tree("parent: true"), 4, "a queue needs 'name'"),
    (tree("name: a", "name: A"), 5, "root has two queues named 'a'"),
    (tree("name: a, submitacl: 'a, b, c'"), 4, "more than two fields"),
    (tree("name: a, submitacl: ' a b'"), 4, "more than two fields"),
    (tree("name: a, maxapplications: -1"), 4, "must not be negative"),
    (tree(f"name: a, {cpu(max=-1)}"), 4, "cpu: '-1' is negative"),
    (tree(f"name: a, {cpu(max='9E')}"), 4, "overflows"),
    (tree(f"name: a, {cpu(max='~')}"), 4, "cpu: '' is not a quantity"),
    (tree("name: a, resources: {max: {memory: 4GB}}"), 4, "unknown unit 'GB'"),
    (tree(f"name: a, childtemplate: {{{cpu(max='x')}}}"), 4, "'x' is not a quantity"),
    (tree(f"name: a, {cpu(max=1, guaranteed=1.5)}"), 4, "above its max: cpu 1500m > 1"),
    (two_levels(cpu(max=1), f"queues: [{{name: x, {cpu(max=2)}}}]"), 5, "the max of root.a.c0.x is above"),
    (two_levels(cpu(guaranteed=3), cpu(guaranteed=2), cpu(guaranteed=2)), 4, "its guarantee: cpu 4 > 3"),
    (two_levels(cpu(guaranteed=1), f"queues: [{{name: x, {cpu(guaranteed=2)}}}]"), 4, "its guarantee: cpu 2"),
    (two_levels(cpu(max=3), cpu(guaranteed=2), cpu(guaranteed=2)), 4, "its max: cpu 4 > 3"),
    (two_levels("maxapplications: 2", "parent: true"), 5, "root.a.c0 needs maxapplications of at most 2"),
    (two_levels("maxapplications: 2", "maxapplications: 3"), 5, "at most 2"),
    (tree("name: a, properties: {dibs.order: fifo}"), 4, "dibs.order must be one of backfill, strict, skip"),
    (tree("name: a, childtemplate: {properties: {dibs.gang.repair.timeout: 60}}"), 4, "positive duration"),
    (tree(partition="nodesortpolicy: {type: pack}"), 2, "must be fair or binpacking"),
    (tree(partition="nodesortpolicy: {resourceweights: {vcore: -1}}"), 2, "must not be negative"),
    (tree(partition="nodesortpolicy: {resourceweights: {vcore: nan}}"), 2, "must be a number"),
    (rules("{name: provide}"), 2, "did you mean 'provided'?"),
    (rules("{name: tag}"), 2, "a tag rule needs a value"),
    (rules("{name: fixed, value: a..b, create: true}"), 2, "must be made of"),
    (rules("{name: user, filter: {type: block}}"), 2, "must be allow or deny"),
    (rules("{name: user, filter: {users: ['*']}}"), 2, "neither a name nor a regular expression"),
    (rules("{name: user, filter: {users: ['[[:alpha:]]+']}}"), 2, "write a range"),
    (rules("{name: user, filter: {groups: [a b]}}"), 2, "group name 'a b'"),
    (rules("{name: fixed, value: a}"), 2, "root.a does not exist"),
    (rules("{name: fixed, value: a}", "name: a, parent: true"), 2, "must end at a leaf"),
    (rules("{name: fixed, value: a.b, create: true}", "name: a"), 2, "below the leaf root.a"),
    (rules("{name: user, parent: {name: fixed, value: a}}", "name: a"), 2, "must give a parent"),
    (rules("{name: fixed, value: root.a, parent: {name: fixed, value: a}}", "name: a"), 2, "is a full path"),
    (rules(f"{{name: fixed, value: root{'.a' * 32}, create: true}}"), 2, "limit of 32 levels"),
    (limits("{maxapplications: 1}"), 4, "needs users or groups"),
    (limits("{users: [sue]}"), 4, "needs maxresources or maxapplications"),
    (limits("{users: [sue], maxapplications: 2}", settings="maxapplications: 1"), 4, "2 > 1"),
    (limits("{users: [sue], maxresources: {vcore: 2}}", settings=cpu(max=1)), 4, "cpu 2 > 1"),
    (limits("{users: [1x], maxapplications: 1}"), 4, "user name '1x'"),
    (limits(f"{{{SUE}}}, {{{SUE}}}"), 4, "limited twice"),
    (limits("{users: ['*', sue], maxapplications: 1}"), 4, "comes after '*'"),
    (limits("{groups: ['*'], maxapplications: 1}"), 4, "needs a named group"),
    (limits("{users: [sue], maxapplications: 2}", f"{{{SUE}}}"), 4, "at most 1"),
    (limits("{users: [sue], maxresources: {cpu: 1}}", f"{{{SUE}}}"), 4, "needs maxapplications"),
    (
        limits("{groups: [g], maxresources: {cpu: 2}}", "{groups: [h, '*'], maxresources: {cpu: 1}}"),
        4,
        "2 > 1",
    ),
    (tree(root=f"limits: [{{{SUE}}}]", partition="limits: [{users: [x], maxapplications: 1}]"), 2, "differ"),
]


@pytest.mark.parametrize(("text", "line", "cause"), REFUSED, ids=[cause for _, _, cause in REFUSED])
def test_an_invalid_file_is_refused_with_line_and_cause(text, line, cause):
    message = refusal(text)
    assert message.startswith(f"q.yaml:{line}: ")
    assert cause in message


@pytest.mark.parametrize(
    "text",
    [
        two_levels(cpu(max=3), cpu(max=3), cpu(max=3)),
        two_levels(cpu(max=3, guaranteed=2), cpu(guaranteed=1), cpu(guaranteed=1)),
        two_levels(cpu(max=1, guaranteed=1), "resources: {guaranteed: {memory: 1Ti}}"),
        limits(
            "{users: [sue], maxapplications: 5}",
            "{users: [sue], maxapplications: 5}, {users: ['*'], maxapplications: 1}",
        ),
        limits("{groups: [sue], maxapplications: 5}", f"{{{SUE}}}"),
        rules("{name: user, parent: {name: fixed, value: a}}", "name: a, queues: [{name: b}]"),
        rules("{name: fixed, value: b, parent: {name: user}}", "name: a"),
    ],
    ids=range(7),
)
def test_a_file_just_inside_the_rules_loads_in_silence(text):
    assert read(text).warnings == ()


WARNED = [
    (tree("name: a") + "- {name: gpu, queues: [{name: root}]}", 6, "does not act on partition 'gpu'"),
    (tree("name: a", partition="usergroupresolver: {type: ldap}"), 2, "does not act on usergroupresolver"),
    (tree("name: a", partition="preemption: {quotapreemptionenabled: true}"), 2, "evicts nothing"),
    (tree("name: a", partition="nodesortpolicy: {resourceweights: {cpu: 0}}"), 2, "default weights"),
    (tree("name: a, properties: {quota.preemption.delay: 1s}"), 4, "does not act on the property"),
    (tree("name: a, properties: {dibs.ordr: skip}"), 4, "did you mean 'dibs.order'?"),
    (tree("name: a, properties: {preemption.delay: 30}"), 4, "not '30'; it is ignored"),
    (tree("name: a, resources: {max: {memroy: 1Gi}}"), 4, "did you mean 'memory'?"),
    (tree("name: a, resources: {max: {gpu: 1}}"), 4, "did you mean 'nvidia.com/gpu'?"),
    (tree("name: a, resources: {max: {memory: 500m}}"), 4, "add a unit"),
    (tree("name: a, resources: {max: {pods: 0.5}}"), 4, "counts as 1"),
    (tree("name: a, resources: {max: {vcore: 0, memory: 0}}"), 4, "zero forbids"),
    (tree("name: a, childtemplate: {maxapplications: 1}"), 4, "childtemplate is unused"),
    (tree("name: a, submitacl: 'sue, bob'"), 4, "'bob' follows a blank, so it names groups"),
    (tree("name: a, submitacl: 'sue,*'"), 4, "must stand alone"),
    (rules("{name: tag, value: app}", "name: a"), 2, "never matches"),
    (rules("{name: user, filter: {users: [a.*, b]}}", "name: a"), 2, "read as a name"),
    (rules("{name: user, create: true, parent: {name: fixed, value: x}}"), 2, "root.x is not in the file"),
    ("partitions:\n- queues: [{name: a}]", 2, "admits nobody: no queue has a submitacl"),
    (tree("name: a, parent: true"), 3, "admits nobody: it has no leaf"),
    (
        "kind: ConfigMap\ndata:\n  log.level: DEBUG\n  queues.yaml: |\n    "
        + tree("name: a").replace("\n", "\n    "),
        3,
        "'log.level'",
    ),
]


@pytest.mark.parametrize(("text", "line", "cause"), WARNED, ids=[cause for _, _, cause in WARNED])
def test_a_setting_without_the_expected_effect_loads_with_a_warning(text, line, cause):
    (warning,) = read(text).warnings
    assert warning.line == line
    assert cause in warning.text


@pytest.mark.parametrize("key", [key for key in PROPERTIES if not key.startswith("dibs.")])
def test_a_bad_value_of_a_yunikorn_property_never_reaches_the_scheduler(key):
    assert Policy().child(queue(f"properties: {{{key}: nonsense}}").properties) == Policy()


@pytest.mark.parametrize(
    ("settings", "warned"),
    [
        ("submitacl: 'sue admins'", True),
        ("submitacl: 'sue system:serviceaccounts:ml'", False),
        (f"limits: [{{{SUE}}}]", True),
        ("limits: [{users: ['*'], maxapplications: 1}]", False),
    ],
)
def test_names_that_no_service_account_has_are_pointed_out(settings, warned):
    assert bool(read(tree(f"name: a, {settings}")).people_warnings) == warned


@pytest.mark.parametrize("namespace", ["default", "root", "team-a", "spark-and-ray", "n" * 63])
@pytest.mark.parametrize("requested", ["", "root.unknown"])
def test_the_shipped_file_accepts_every_namespace(namespace, requested):
    loaded = load(REPO / "queues.yaml")
    assert loaded.warnings == loaded.people_warnings == ()
    assert loaded.config != Config()
    path = route(loaded.config, requested=requested, user=User(ROBOT), namespace=NamespaceSpec(namespace))
    assert path == f"root.{namespace}"
