"""The ConfigMap's format. Each target has a key of its own, so writes for two targets cannot collide."""

from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from dibs_core.controls import Action, Control
from dibs_core.words import listing
from dibs_shim.api.client import Client

NAME, FORMAT = "dibs-controls", "1"
LONGEST_REASON = 300


class Trouble(Exception):
    """The message is one line for people."""


class Stored(NamedTuple):
    controls: dict[str, Control]
    """By their keys in the ConfigMap."""
    problem: str | None = None


class _Entry(BaseModel, extra="forbid", defer_build=True):
    action: Action
    namespace: str = ""
    name: str = Field(min_length=1)
    since: AwareDatetime = Field(gt=datetime(1970, 1, 1, tzinfo=UTC), lt=datetime(9999, 1, 1, tzinfo=UTC))
    reason: str = Field("", max_length=LONGEST_REASON)
    uids: list[str] = []


def collection(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/configmaps"


def key_of(control: Control) -> str:
    """An id can be any text, and a key cannot."""
    digest = sha256("/".join(control.key).encode()).hexdigest()[:16]
    return f"{'app' if control.namespace else 'queue'}-{digest}"


def text_of(control: Control) -> str:
    entry = _Entry(
        action=control.action,
        namespace=control.namespace,
        name=control.name,
        since=datetime.fromtimestamp(int(control.since), UTC),
        reason=control.reason,
        uids=sorted(control.uids),
    )
    return entry.model_dump_json(exclude_defaults=True)


def parse(data: Mapping[str, str], last_good: Mapping[str, Control]) -> Stored:
    """A damaged entry stays as it was last seen. Raises `Trouble` if the format is not this one."""
    entries = dict(data)
    if (version := entries.pop("format", "").strip()) != FORMAT:
        raise Trouble(
            f"ConfigMap {NAME} has the format {version[:20]!r}, and this dibs knows only {FORMAT!r}"
        )
    controls, damaged = {}, []
    for key, text in entries.items():
        try:
            controls[key] = _control(text)
        except ValueError as error:
            damaged.append(f"{key} ({error})")
            if key in last_good:
                controls[key] = last_good[key]
    return Stored(controls, f"ConfigMap {NAME} is damaged at {listing(damaged, 3)}" if damaged else None)


async def read(api: Client, namespace: str) -> Stored | None:
    """None if there is no such ConfigMap. Raises `Trouble` if it cannot be read."""
    reply = await api.send("GET", f"{collection(namespace)}/{NAME}")
    if reply.status == 404:
        return None
    if not reply.ok:
        hint = "; ask for the Role dibs-operator" * (reply.status == 403)
        raise Trouble(f"ConfigMap {NAME} cannot be read: {reply.message}{hint}")
    return parse(reply.json().get("data") or {}, {})


def _control(text: str) -> Control:
    try:
        entry = _Entry.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(": ".join([*(repr(part)[:40] for part in first["loc"]), first["msg"]])) from None
    if entry.namespace and not entry.uids:
        raise ValueError("an application needs uids")
    if not entry.namespace and entry.action is Action.BOOST:
        raise ValueError("a queue cannot be boosted")
    since, reason = entry.since.timestamp(), " ".join(entry.reason.split())
    return Control(entry.action, entry.namespace, entry.name, since, reason, frozenset(entry.uids))
