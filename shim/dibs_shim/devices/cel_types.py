"""Kubernetes' additions to CEL: quantities, semantic versions and sets.

The library takes no type of ours, so a quantity or a version travels as bytes: a letter, then a text that
is the same for equal values.
"""

import re
import time
from collections.abc import Callable
from fractions import Fraction
from math import inf
from typing import Any

from cel_expr_python import cel

from dibs_shim.objects import quantity
from dibs_shim.rules.device_records import Value

_NUMBER = r"(0|[1-9]\d*)"
_WORDS = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?", re.ASCII)
_LOOSE_VERSION = re.compile(r"v?(\d+)(?:\.(\d+)(?:\.(\d+)([-+].*)?)?)?", re.ASCII)


# `matches` compiles its pattern at every call, which can take half a second. So `cel_text` has it timed.
_MATCH = cel.NewEnv(variables=dict.fromkeys(("text", "pattern"), cel.Type.STRING)).compile(
    "text.matches(pattern)"
)


class Deadline:
    """The library cannot be interrupted, but the functions here can refuse to work."""

    at = inf
    """In the thread's CPU time."""


def as_cel(value: Value) -> object:
    encode = {"version": _semver, "quantity": _quantity}.get(value.type)
    try:
        return encode(str(value.value)) if encode else value.value
    except ValueError:
        # Only the selectors that look at it will fail.
        return None


def _quantity(text: str) -> bytes:
    return _of_amount(quantity.parse(text))


def _of_amount(amount: Fraction) -> bytes:
    return f"q{amount}".encode()


def _amount(value: bytes | int) -> Fraction:
    if isinstance(value, int):
        return Fraction(value)
    if value[:1] != b"q":
        raise ValueError("a quantity was expected")
    return Fraction(value[1:].decode())


def _is_integer(value: bytes) -> bool:
    return _amount(value).denominator == 1 and abs(_amount(value)) <= quantity.LARGEST


def _as_integer(value: bytes) -> int:
    if not _is_integer(value):
        raise ValueError("the quantity is not an integer")
    return int(_amount(value))


def _semver(text: str, normalize: bool = False) -> bytes:
    if normalize and (loose := _LOOSE_VERSION.fullmatch(text)):
        text = ".".join(str(int(number or 0)) for number in loose.groups()[:3]) + (loose[4] or "")
    if not _VERSION.fullmatch(text):
        raise ValueError(f"{text!r} is not a semantic version, such as 1.2.0")
    return f"v{text.partition('+')[0]}".encode()


def _precedence(value: bytes) -> tuple[Any, ...]:
    """The three numbers, then what puts pre-releases in order, and before their release."""
    if value[:1] != b"v" or not (found := _VERSION.fullmatch(value[1:].decode())):
        raise ValueError("a version was expected")
    words = [(0, int(w), "") if w.isdecimal() else (1, 0, w) for w in (found[4] or "").split(".")]
    return int(found[1]), int(found[2]), int(found[3]), not found[4], words


def _compare(one: bytes, other: bytes) -> int:
    key: Callable[[bytes], Any] = _amount if one[:1] == b"q" else _precedence
    return int(key(one) > key(other)) - int(key(one) < key(other))


def parses(parse: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test


def _contains(these: list[object], those: list[object]) -> bool:
    return all(item in these for item in those)


def _matches(text: str, pattern: str) -> bool:
    result = _MATCH.eval(data={"text": text, "pattern": pattern})
    if result.type() != cel.Type.BOOL:
        raise ValueError(f"{pattern!r} is not a regular expression, or is too large")
    return bool(result.value())


def declare(name: str, signatures: str, run: Callable[..., object], member: bool = True) -> cel.FunctionDecl:
    """A signature is the parameters' types, then the result's."""

    def in_time(*arguments: object) -> object:
        if time.thread_time() > Deadline.at:
            raise TimeoutError
        return run(*arguments)

    overloads = []
    for signature in signatures.split(", "):
        *parameters, result = (getattr(cel.Type, word.upper()) for word in signature.split())
        overloads.append(cel.Overload(f"{name} {signature}", result, parameters, member, in_time))
    return cel.FunctionDecl(name, overloads)


FUNCTIONS = [
    declare("timedMatches", "string string bool", _matches),
    declare("timedMatchesOf", "string string bool", _matches, member=False),
    declare("quantity", "string bytes", _quantity, member=False),
    declare("isQuantity", "string bool", parses(_quantity), member=False),
    declare("sign", "bytes int", lambda q: _compare(q, b"q0"), member=False),
    declare("add", "bytes bytes bytes, bytes int bytes", lambda a, b: _of_amount(_amount(a) + _amount(b))),
    declare("sub", "bytes bytes bytes, bytes int bytes", lambda a, b: _of_amount(_amount(a) - _amount(b))),
    declare("isInteger", "bytes bool", _is_integer),
    declare("asInteger", "bytes int", _as_integer),
    declare("asApproximateFloat", "bytes double", lambda q: float(_amount(q))),
    declare("semver", "string bytes, string bool bytes", _semver, member=False),
    declare("isSemver", "string bool, string bool bool", parses(_semver), member=False),
    declare("major", "bytes int", lambda version: _precedence(version)[0]),
    declare("minor", "bytes int", lambda version: _precedence(version)[1]),
    declare("patch", "bytes int", lambda version: _precedence(version)[2]),
    declare("compareTo", "bytes bytes int", _compare),
    declare("isGreaterThan", "bytes bytes bool", lambda a, b: _compare(a, b) > 0),
    declare("isLessThan", "bytes bytes bool", lambda a, b: _compare(a, b) < 0),
    declare("sets.contains", "list list bool", _contains, member=False),
    declare(
        "sets.equivalent", "list list bool", lambda a, b: _contains(a, b) & _contains(b, a), member=False
    ),
    declare("sets.intersects", "list list bool", lambda a, b: any(item in a for item in b), member=False),
]
