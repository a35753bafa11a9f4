"""The annotations that declare a gang. All its pods carry the same text, which is parsed once."""

import re
from collections import Counter
from functools import lru_cache

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import from_json

from dibs_core.decisions import MARKERS
from dibs_core.records import GangSpec, GroupSpec, Problem, Reason, Shape, Source, Style
from dibs_core.resources import CPU, PODS, Resources, Tally
from dibs_shim.objects import names
from dibs_shim.objects.constraints import Constraints, read_neighbours
from dibs_shim.objects.devices import read_uses
from dibs_shim.objects.features import with_features
from dibs_shim.objects.models import constraints as spelled
from dibs_shim.objects.models.checked import CheckedQuantities
from dibs_shim.objects.models.pods import PodSpec
from dibs_shim.objects.quantity import LARGEST, LONGEST_SECONDS, amount
from dibs_shim.objects.request import effective_request
from dibs_shim.objects.topology import InvalidAnnotation, Topology, asks_topology, read_topology
from dibs_shim.objects.traits import read_constraints
from dibs_shim.rules.labels import Labels
from dibs_shim.rules.templates import GroupTemplate
from dibs_shim.rules.traits import Neighbours, PodTraits

MOST_GROUPS = 100
MOST_MEMBERS = 50_000
SHORTHAND_GROUP = "members"

_DEFAULT_TIMEOUT = 900
_LONGEST_MESSAGE = 600
_CONSTRAINT_FIELDS = set(spelled.Constraints.model_fields)

_FOR_TOPOLOGY = {None: Source.TOPOLOGY, Source.INFERRED: Source.ALL}
"""Only a gang has a topology, so a pod that asks for one has a gang whatever its queue infers."""

_Policy = tuple[str, Topology]
"""The text of the scheduling parameters, and the topology."""


class _TaskGroup(spelled.Constraints):
    name: str = Field(min_length=1)
    min_member: int = Field(ge=0)
    min_resource: CheckedQuantities
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)


_TASK_GROUPS = TypeAdapter(list[_TaskGroup], config={"defer_build": True})


def declares_gang(annotations: Labels) -> bool:
    members = annotations.get(names.MIN_MEMBER, "").strip().lstrip("0")
    return bool(members or annotations.get(names.TASK_GROUPS, "").strip())


def read_gang(
    annotations: Labels,
    implied: Source | None,
    operators: Topology,
    namespace: str,
    shape: Shape,
    constraints: Constraints,
    neighbours: Neighbours,
) -> tuple[GangSpec | Problem | None, str | None]:
    """The gang that a pod declares or else implies, and its group. Only task groups are not in its image."""
    group = annotations.get(names.TASK_GROUP_NAME, "").strip() or None
    task_groups = annotations.get(names.TASK_GROUPS, "").strip()
    members = annotations.get(names.MIN_MEMBER, "").strip()
    if not (task_groups or members or group) and asks_topology(annotations):
        implied = _FOR_TOPOLOGY.get(implied, implied)
    if not (task_groups or members or implied):
        return None, group
    if task_groups and members:
        return _problem(names.MIN_MEMBER, f"the pod has {names.TASK_GROUPS} too; keep one of the two"), group
    try:
        policy = annotations.get(names.SCHEDULING_PARAMETERS, ""), read_topology(annotations, operators)
    except InvalidAnnotation as error:
        return _problem(*error.args), group
    if task_groups:
        return _declared(task_groups, policy, namespace), group
    if members.lower() == "all":
        source, members = Source.ALL, "0"
    elif implied and not members:
        source, members = implied, "1" if implied is Source.TOPOLOGY else "0"
    else:
        source, group = Source.MIN_MEMBER, SHORTHAND_GROUP
    return _shorthand(members, source, policy, namespace, shape, constraints, neighbours), group


def role_template(spec: PodSpec, namespace: str, labels: Labels) -> GroupSpec | None:
    """A missing member, from its owner's template. None if that cannot be read: its pods will say why."""
    try:
        size, constraints = effective_request(spec), read_constraints(spec, ours=True)
    except ValueError:
        return None
    neighbours = read_neighbours(constraints.model, namespace, labels, labels)
    devices = read_uses(namespace, spec.resource_claims, ()) if spec.resource_claims else ()
    traits = PodTraits.of(namespace, {names.PLACEHOLDER: "true"}, neighbours, devices=devices)
    shape = Shape.of(size, with_features(constraints.selector, spec))
    return GroupSpec(SHORTHAND_GROUP, 0, shape, traits, _plain_template(constraints))


@lru_cache(maxsize=2048)
def _plain_template(constraints: Constraints) -> GroupTemplate:
    return _template({}, {}, constraints.model)


@lru_cache(maxsize=512)
def _declared(text: str, policy: _Policy, namespace: str) -> GangSpec | Problem | None:
    try:
        groups = tuple(_group(model, namespace) for model in _parse(text))
        _check_totals(groups)
    except ValueError as error:
        return _problem(names.TASK_GROUPS, str(error))
    return _gang(groups, policy, Source.TASK_GROUPS) if groups else None


@lru_cache(maxsize=2048)
def _shorthand(
    text: str,
    source: Source,
    policy: _Policy,
    namespace: str,
    shape: Shape,
    constraints: Constraints,
    neighbours: Neighbours,
) -> GangSpec | Problem:
    if not re.fullmatch(r"\d{1,30}", text, re.ASCII):
        return _problem(names.MIN_MEMBER, f"{text[:40]!r} is not a number of pods, nor all")
    traits = PodTraits.of(namespace, {names.PLACEHOLDER: "true"}, neighbours)
    groups = (GroupSpec(SHORTHAND_GROUP, int(text), shape, traits, _plain_template(constraints)),)
    try:
        _check_totals(groups)
    except ValueError as error:
        return _problem(names.MIN_MEMBER, str(error))
    return _gang(groups, policy, source)


def _parse(text: str) -> list[_TaskGroup]:
    try:
        data = from_json(text)
    except ValueError as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if not isinstance(data, list) or not all(isinstance(group, dict) for group in data):
        raise ValueError('it must be a list of groups: [{"name": ..., "minMember": ..., "minResource": ...}]')
    if len(data) > MOST_GROUPS:
        raise ValueError(f"it has {len(data):,} groups, and the limit is {MOST_GROUPS}")
    try:
        return _TASK_GROUPS.validate_python(data, context=spelled.TYPED)
    except ValidationError as errors:
        first = errors.errors()[0]
        index, *path = first["loc"]
        cause = first["msg"].removeprefix("Value error, ")
        if first["type"] == "model_type":
            cause = "Input should be an object"
        where = f"group {int(index) + 1}, {'.'.join(map(str, path))}"
        raise ValueError(f"{where}: {cause[0].lower()}{cause[1:]}") from None


def _group(model: _TaskGroup, namespace: str) -> GroupSpec:
    if model.name.strip() == MARKERS:
        raise ValueError(f"the group name {MARKERS} is kept for dibs' own pods")
    try:
        size = _size(model.min_resource)
    except ValueError as error:
        raise ValueError(f"minResource of group {model.name}: {error}") from None
    labels = {**model.labels, names.PLACEHOLDER: "true"}
    return GroupSpec(
        model.name.strip(),
        model.min_member,
        Shape.of(size, Constraints(model).selector),
        PodTraits.of(namespace, labels, read_neighbours(model, namespace, labels, labels)),
        _template(model.labels, model.annotations, model),
    )


def _size(min_resource: CheckedQuantities) -> Resources:
    if PODS in min_resource:
        raise ValueError("it is the size of one member, so it cannot name pods")
    if CPU in min_resource and "vcore" in min_resource:
        raise ValueError("cpu and vcore are the same resource; keep one of the two")
    amounts = {PODS: 1}
    for spelling, text in min_resource.items():
        name = CPU if spelling == "vcore" else spelling
        try:
            amounts[name] = amount(name, text)
        except ValueError as error:
            raise ValueError(f"{spelling} {error}") from None
    return Resources(amounts)


def _template(labels: Labels, annotations: Labels, model: spelled.Constraints) -> GroupTemplate:
    return GroupTemplate(
        labels,
        annotations,
        model.model_dump(by_alias=True, exclude_unset=True, exclude_none=True, include=_CONSTRAINT_FIELDS),
    )


def _check_totals(groups: tuple[GroupSpec, ...]) -> None:
    for name, count in Counter(group.name for group in groups).items():
        if count > 1:
            raise ValueError(f"{count} groups are named {name}")
    total = Tally()
    for group in groups:
        total.add(group.shape.size * group.count)
    if total.get(PODS, 0) > MOST_MEMBERS:
        raise ValueError(f"the gang has {total[PODS]:,} members, and the limit is {MOST_MEMBERS:,}")
    for name, figure in total.items():
        if figure > LARGEST:
            raise ValueError(f"the gang's total of {name} is too large: it overflows 64 bits")


def _gang(groups: tuple[GroupSpec, ...], policy: _Policy, source: Source) -> GangSpec:
    parameters, topology = policy
    settings = dict(item.split("=") for item in parameters.split() if item.count("=") == 1)
    seconds = settings.get("placeholderTimeoutInSeconds", "")
    timeout = min(int(seconds), LONGEST_SECONDS) if re.fullmatch(r"\+?\d{1,18}", seconds, re.ASCII) else 0
    style = None
    if timeout or "gangSchedulingStyle" in settings:
        style = Style.HARD if settings.get("gangSchedulingStyle") == "Hard" else Style.SOFT
    required, preferred, slicing = topology
    return GangSpec(groups, timeout or _DEFAULT_TIMEOUT, style, required, preferred, source, slicing=slicing)


def _problem(annotation: str, cause: str) -> Problem:
    return Problem(
        Reason.INVALID_TASK_GROUPS, f"Annotation {annotation} is invalid: {cause[:_LONGEST_MESSAGE]}."
    )
