"""The API server takes JSON that is nested 10,000 deep, and Python's parsers give up long before."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

_DEEPEST = 200
_TEXT_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[\[\]{}]')
_STEPS = {b"[": 1, b"{": 1, b"]": -1, b"}": -1}


def load(text: bytes) -> Any:
    """Where the whole is too deep to parse, its deepest parts are null. Raises ValueError."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    # This one is slower, and takes what msgspec refuses: half a surrogate pair, or a number such as 1e999.
    try:
        return json.loads(text)
    except RecursionError:
        return json.loads(_pruned(text))


def _pruned(text: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _TEXT_OR_BRACKET.finditer(text):
        before, depth = depth, depth + _STEPS.get(token[0], 0)
        if before == _DEEPEST < depth:
            kept += [text[start : token.start()], b"null"]
            start = len(text)
        elif depth == _DEEPEST < before:
            start = token.end()
    return b"".join([*kept, text[start:]])
