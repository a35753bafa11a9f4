"""Names of work in sentences. Viewers read them all, and a tenant those of its own namespace or queue.

A sentence is written once, with each name marked by `mention`, as `str` does for an application or a task.
It leaves the core through `in_full` or `as_seen_from`. Users' text is never searched for names, or a tenant
could test a guess by writing it into a pod.
"""

import re
from collections import Counter
from functools import partial

# Unicode sets these aside for a program's own use.
_OPEN, _GAP, _CLOSE = _MARKS = "\ufdd0\ufdd1\ufdd2"
_MARK = re.compile(f"[{_MARKS}]")
_MENTION = re.compile(_OPEN + _GAP.join([f"([^{_MARKS}]*)"] * 4) + _CLOSE)
_LIST = re.compile(f"{_MENTION.pattern}(?:(?:, | and ){_MENTION.pattern})*")


def mention(name: str, noun: str, namespace: str, queue: str = "") -> str:
    """To strangers it reads as "an application in root.ml", or as "a pod in another namespace"."""
    name = _MARK.sub("\ufffd", in_full(name))
    return _OPEN + _GAP.join((name, noun, namespace, queue)) + _CLOSE


def in_full(text: str) -> str:
    return _MENTION.sub(r"\1", text) if _OPEN in text else text


def as_seen_from(namespace: str, queue: str, text: str) -> str:
    """`queue` is empty for a pod that is in none."""
    return _LIST.sub(partial(_list_seen_from, namespace, queue), text) if _OPEN in text else text


def _list_seen_from(own_namespace: str, own_queue: str, found: re.Match[str]) -> str:
    """Strangers of one kind and queue are counted, since they would all read the same."""
    names: list[str] = []
    strangers: Counter[tuple[str, str]] = Counter()
    for name, noun, namespace, queue in _MENTION.findall(found[0]):
        if namespace == own_namespace or (queue and queue == own_queue):
            names.append(name)
        else:
            strangers[noun, queue] += 1
    *firsts, last = names + [_stranger(*kind, count) for kind, count in strangers.items()]
    ends_the_list = f"{_CLOSE} and {_OPEN}" in found[0]
    text = ", ".join(firsts) + (" and " if ends_the_list else ", ") + last if firsts else last
    opens_a_sentence = found.start() == 0 or found.string.endswith(". ", 0, found.start())
    return text[0].upper() + text[1:] if opens_a_sentence and not names else text


def _stranger(noun: str, queue: str, count: int) -> str:
    if count > 1:
        return f"{count} {noun}s in {queue or 'other namespaces'}"
    return f"{'an' if noun[0] in 'aeio' else 'a'} {noun} in {queue or 'another namespace'}"
