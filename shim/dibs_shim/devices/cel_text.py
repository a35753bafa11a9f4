"""Rewrites a selector into what the CEL library can run with the meaning that Kubernetes gives it."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_QUOTES = ("'" * 3, '"' * 3, "'", '"')
_RAW = "|".join(rf"{quote}[\s\S]*?{quote}" for quote in _QUOTES)
_TEXT = "|".join(rf"{quote}(?:\\.|[^\\])*?{quote}" for quote in _QUOTES)
_NUMBER = r"\d*\.?\d+(?:[eE][+-]?\d+)?\w*"
_TOKEN = re.compile(rf"//.*|([bB]?[rR](?:{_RAW})|[bB]?(?:{_TEXT})|{_NUMBER}|\w+|&&|\|\||[=!<>]=|\S)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_DEEPEST = 100

_UNWRAP = ".filter(dibs_o, dibs_o.hasValue()).map(dibs_o, dibs_o.value())"
_METHODS = {
    "matches": ".timedMatches({})",
    "indexOf": ".placesOf([{}])[0]",
    "lastIndexOf": ".placesOf([{}])[1]",
    "includes": ".includesAny([{}])",
    "ip": ".address({})",
    "named": ".named({})[?0]",
    "validate": ".problems({})[?0]",
    "unwrapOpt": _UNWRAP,
}
"""Those of one argument or none. Ours can take no `dyn` and give no optional, so lists stand in."""
_FUNCTIONS = {"matches": "timedMatchesOf({})", "string": "string(spelled([{}])[0])"}
_LOOPS = {
    "all": ("all", "{}", ""),
    "exists": ("exists", "{}", ""),
    "existsOne": ("exists_one", "{}", ""),
    "exists_one": ("exists_one", "{}", ""),
    "transformList": ("map", "{}", ""),
    "transformMap": ("map", "{{dibs_p[0]: {}}}", ".merged()"),
    "transformMapEntry": ("map", "{}", ".merged()"),
}
"""For each with two variables: its like with one, what its last part becomes, and what follows."""
_WITH_VARIABLE = ("all", "exists", "exists_one", "map", "filter", "sortBy", "optMap", "optFlatMap")

_DEVICE, _DOMAINS = "device", "domains"
_Scope = Mapping[str, str | None]
"""Which variables stand for the device, and which for its attributes or capacities by domain."""


class _Group(NamedTuple):
    opener: str
    parts: list[list["_Item"]]
    """Between its commas."""


_Item = str | _Group


def rewritten(text: str) -> str:
    """Raises ValueError if brackets are nested too deeply."""
    tokens = iter(filter(None, _TOKEN.findall(text)))
    return _spell(_group("(", tokens, 0), {"device": _DEVICE})


def _group(opener: str, tokens: Iterator[str], depth: int) -> _Group:
    if depth > _DEEPEST:
        raise ValueError(f"it has more than {_DEEPEST} brackets within each other")
    parts: list[list[_Item]] = [[]]
    for token in tokens:
        if token == _CLOSERS[opener]:
            break
        if token == ",":
            parts.append([])
        else:
            parts[-1].append(_group(token, tokens, depth + 1) if token in _CLOSERS else token)
    return _Group(opener, parts)


def _spell(group: _Group, scope: _Scope) -> str:
    return ", ".join(_chain(part, scope)[0] for part in group.parts)


def _chain(items: list[_Item], scope: _Scope) -> tuple[str, str | None]:
    """The text, and what its last value stands for."""
    out: list[str] = []
    kind: str | None = None
    rest = items[::-1]
    while rest:
        item, before, kind = rest.pop(), kind, None
        if isinstance(item, _Group):
            text, kind = _bracketed(item, scope, before)
        elif item == "." and rest and isinstance(rest[-1], str) and rest[-1] != "?":
            name = str(rest.pop())
            call = _call(rest)
            text, kind = _method(out, name, call, scope) if call else _field(name, before)
        elif item in _FUNCTIONS and (call := _call(rest)):
            text = _FUNCTIONS[item].format(_spell(call, scope))
        elif item == "has" and (call := _call(rest)):
            *owner, field = call.parts[0] or [""]
            text = f"has({_chain(owner[:-1], scope)[0]}.{field})"
        else:
            text, kind = item, scope.get(item)
        out.append(text)
    return " ".join(out), kind


def _call(rest: list[_Item]) -> _Group | None:
    """Takes the arguments that come next, if any do."""
    arguments = rest[-1] if rest else None
    if not (isinstance(arguments, _Group) and arguments.opener == "("):
        return None
    rest.pop()
    return arguments


def _field(name: str, of: str | None) -> tuple[str, str | None]:
    """An unknown domain is an empty map, though `in` says that it is absent."""
    if of == _DOMAINS:
        return f".?{name}.orValue({{}})", None
    return f".{name}", _DOMAINS if of == _DEVICE and name in ("attributes", "capacity") else None


def _bracketed(group: _Group, scope: _Scope, before: str | None) -> tuple[str, str | None]:
    if group.opener == "(" and len(group.parts) == 1:
        inner, kind = _chain(group.parts[0], scope)
        return f"({inner})", kind
    inner = _spell(group, scope)
    if not (group.opener == "[" and before == _DOMAINS):
        return group.opener + inner + _CLOSERS[group.opener], None
    return f"[{inner}].or(optional.of({{}}))" if inner.startswith("?") else f"[?{inner}].orValue({{}})", None


def _method(out: list[str], name: str, call: _Group, scope: _Scope) -> tuple[str, str | None]:
    """`out` is what comes before it."""
    parts = call.parts
    if name == "bind" and len(parts) == 3 and out[-1:] == ["cel"]:
        variable, (value, kind) = _chain(parts[0], scope)[0], _chain(parts[1], scope)
        body, kind = _chain(parts[2], {**scope, variable: kind})
        return f".bind({variable}, {value}, {body})", kind
    if name == "unwrap" and out[-1:] == ["optional"]:
        out.pop()
        return f"({_spell(call, scope)}){_UNWRAP}", None
    if name in _LOOPS and len(parts) > 2:
        return _loop(name, parts, scope), None
    if name in _METHODS and len(parts) == 1:
        return _METHODS[name].format(_spell(call, scope)), None
    inner = {**scope, str(parts[0][0]): None} if name in _WITH_VARIABLE and parts[0] else scope
    return f".{name}({_spell(call, inner)})", None


def _loop(name: str, parts: list[list[_Item]], scope: _Scope) -> str:
    key, value = (_chain(part, scope)[0] for part in parts[:2])
    loop, last, suffix = _LOOPS[name]
    bodies = [_chain(part, {**scope, key: None, value: None})[0] for part in parts[2:]]
    bound = [f"cel.bind({key}, dibs_p[0], cel.bind({value}, dibs_p[1], {body}))" for body in bodies]
    return f".pairs().{loop}(dibs_p, {', '.join([*bound[:-1], last.format(bound[-1])])}){suffix}"
