"""The keys of a queue file. The descriptions go into the JSON Schema."""

from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, FailFast, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from dibs_shim.queuefile.source import Spot, quoted, suggestion

Text = Annotated[str, BeforeValidator(lambda value: "" if value is None else value)]
Names = Annotated[list[Text], FailFast()]
Count = Annotated[int, Field(ge=0, lt=2**64)]
Weight = Annotated[float, Field(ge=0, le=1e12, allow_inf_nan=False)]
Hours = Annotated[float, Field(ge=0, le=1e15, allow_inf_nan=False)]


def _about(description: str, default_factory: Any) -> Any:
    return Field(default_factory=default_factory, description=description)


class _Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _empty_is_absent(cls, data: Any) -> Any:
        if isinstance(data, dict) and None in data.values():
            known = cls.model_fields
            return {key: value for key, value in data.items() if value is not None or key not in known}
        return data


class Resources(_Model):
    guaranteed: dict[str, Text] = _about("The share that preemption gives back to the queue.", dict)
    max: dict[str, Text] = _about("The most that the queue may use. Zero forbids a resource.", dict)


class Template(_Model):
    maxapplications: Count = _about("The most running applications of each dynamic leaf.", int)
    properties: dict[str, Text] = _about("The properties of each dynamic leaf.", dict)
    resources: Resources = _about("The guarantee and maximum of each dynamic leaf.", Resources)


class Limit(_Model):
    limit: str = _about("A description.", str)
    users: Names = _about("Each is limited alone. '*' stands for every other user.", list)
    groups: Names = _about("The members of each share the limit. '*' is one pool for the rest.", list)
    maxresources: dict[str, Text] = _about("The most that they may use in this queue and below.", dict)
    maxapplications: Count = _about("The most applications that they may run here and below.", int)


class Budget(_Model):
    period: str = Field(description="week, month or quarter, by the UTC calendar.")
    hours: dict[str, Hours] = Field(description="Core-hours, GiB-hours, or hours of one device.")
    exhausted: str = _about("When it is spent: borrow (the default), or wait.", str)


class Queue(_Model):
    name: str = Field(description="Up to 64 letters, digits and _ : # / @ -. Case is ignored.")
    parent: bool = _about("Makes a queue without children a parent, for dynamic queues.", bool)
    queues: Annotated[list["Queue"], FailFast()] = _about("The children.", list)
    resources: Resources = _about("The guarantee and the maximum.", Resources)
    maxapplications: Count = _about("The most applications running here and below; 0 is no limit.", int)
    properties: dict[str, Text] = _about("Order, priority, preemption and gang settings.", dict)
    submitacl: str = _about("Who may submit here and below: 'user,user group,group' or '*'.", str)
    adminacl: str = _about("Grants the same as submitacl.", str)
    childtemplate: Template = _about("The settings of dynamic leaves below this queue.", Template)
    limits: Annotated[list[Limit], FailFast()] = _about("Limits on users and groups.", list)
    budget: Budget | None = Field(None, description="What it and the queues below it may use in a period.")


class Filter(_Model):
    type: str = _about("allow (the default) or deny.", str)
    users: Names = _about("Names, or one regular expression.", list)
    groups: Names = _about("Names, or one regular expression.", list)


class Rule(_Model):
    name: str = Field(description="provided, user, fixed or tag.")
    create: bool = _about("Whether a missing queue is created.", bool)
    value: str = _about("For fixed, a queue. For tag, namespace or namespace.parentqueue.", str)
    parent: "Rule | None" = Field(None, description="The rule that gives the parent queue.")
    filter: Filter = _about("The users that the rule is for.", Filter)


class NodeSort(_Model):
    type: str = _about("fair (the default) spreads pods; binpacking fills nodes.", str)
    resourceweights: dict[str, Weight] = _about("How much each resource counts in a node's use.", dict)


class Pool(_Model):
    name: str = Field(description="What follows the @ in RESOURCE@POOL. Case is ignored.")
    nodeselector: dict[str, Text] = _about("The labels of its nodes. With none, it takes all the rest.", dict)
    nodesortpolicy: NodeSort = _about("Which of its nodes a pod goes to.", NodeSort)


class Preemption(_Model):
    enabled: bool = Field(True, description="Whether any work is evicted to make room.")
    quotapreemptionenabled: bool = _about("Not acted on.", bool)


class Resolver(_Model):
    type: str = _about("Not acted on.", str)


class Partition(_Model):
    name: str = _about("dibs uses the partition named default, or with no name.", str)
    queues: Annotated[list[Queue], FailFast()] = Field(description="The queue root, or its children.")
    pools: Annotated[list[Pool], FailFast()] = _about("A node is in the first that matches it.", list)
    placementrules: Annotated[list[Rule], FailFast()] = _about("Tried in order for each application.", list)
    limits: Annotated[list[Limit], FailFast()] = _about("The limits of root.", list)
    nodesortpolicy: NodeSort = _about("Which node a pod goes to.", NodeSort)
    equivalents: dict[str, dict[str, Text]] = _about("What one unit of a resource also counts as.", dict)
    usagelabels: Names = _about("Up to three labels of pods by which usage is also kept.", list)
    preemption: Preemption = _about("Preemption in the whole cluster.", Preemption)
    usergroupresolver: Resolver = _about("Not acted on.", Resolver)


class QueueFile(_Model):
    partitions: Annotated[list[Partition], FailFast()] = Field(description="One, named default.")
    checksum: str = _about("Ignored.", str)


_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string": "a single value",
    "list": "a list, with a - before each item",
    "dict": "a mapping of keys to values",
    "model": "a mapping of keys to values",
}


def validate(document: Spot) -> QueueFile:
    try:
        return QueueFile.model_validate(document.value)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    # A misspelt key also leaves a required one missing, and is the more useful of the two.
    error = min(errors, key=lambda error: (error["type"] == "missing", document.at(*error["loc"]).line))
    raise document.at(*error["loc"]).error(_cause(error))


def _cause(error: ErrorDetails) -> str:
    path = error["loc"]
    if error["type"] == "extra_forbidden":
        return _unknown_key(str(path[-1]), _model_at(path[:-1]))
    if error["type"] == "missing":
        return f"{_noun(_model_at(path[:-1]))} needs {path[-1]!r}"
    subject = (
        "the file"
        if not path
        else f"an item of {path[-2]}"
        if isinstance(path[-1], int)
        else quoted(path[-1])
    )
    found = f", not {quoted(error['input'])}" if isinstance(error["input"], str) else ""
    if error["type"] == "greater_than_equal":
        return f"{subject} must not be negative"
    expected = _EXPECTED.get(error["type"].partition("_")[0])
    return f"{subject} must be {expected}{found}" if expected else f"{subject}: {error['msg'].lower()}"


def _unknown_key(key: str, model: type[BaseModel]) -> str:
    start = f"unknown key {quoted(key)} in {_noun(model)}"
    for name, field in model.model_fields.items():
        inner = field.annotation
        if name == "resources" and inner and key in inner.model_fields:
            return f"{start}; it belongs under 'resources'"
    return start + (suggestion(key, model.model_fields) or f"; the keys are {', '.join(model.model_fields)}")


def _model_at(path: tuple[str | int, ...]) -> type[BaseModel]:
    model: Any = QueueFile
    for step in path:
        if isinstance(step, str):
            annotation = model.model_fields[step].annotation
            model = (*get_args(annotation), annotation)[0]
    return model  # type: ignore[no-any-return]


def _noun(model: type[BaseModel]) -> str:
    special: dict[type, str] = {
        QueueFile: "a queue file",
        Resources: "resources",
        NodeSort: "nodesortpolicy",
        Preemption: "preemption",
    }
    return special.get(model, f"a {model.__name__.lower()}")
