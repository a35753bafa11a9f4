"""Gives pods to dibs, and stamps pods and pod templates with their submitter.

The chart's admission policy has the last word on every stamp, so that it holds while the webhook is down.
"""

import json
from collections.abc import Iterator
from typing import Any

from dibs.webhook.review import Answer, Object, Request, Sender, dig
from dibs_shim.objects.annotations import annotated_user
from dibs_shim.objects.names import USER_INFO

_DEFAULT_SCHEDULER = (None, "", "default-scheduler")
_MIRROR = "kubernetes.io/config.mirror"
_BY_HAND = "cronjob.kubernetes.io/instantiate"
_DEEPEST_TEMPLATE = 12


def mutate(request: Request, scheduler_name: str) -> Answer:
    item, old, sender = request.object or {}, request.old_object, request.user_info
    patch: list[Object] = []
    if item.get("kind") == "Pod":
        if old or _annotation(item, _MIRROR) is not None:
            return Answer()
        named = dig(item, "spec", "schedulerName")
        if isinstance(item.get("spec"), dict) and named in _DEFAULT_SCHEDULER and not _is_daemon(item):
            patch.append({"op": "add", "path": "/spec/schedulerName", "value": scheduler_name})
    # `kubectl create job --from` copies the CronJob's template, and with it its author's stamp.
    by_hand = not old and _annotation(item, _BY_HAND) == "manual"
    # A controller hands down its owner's stamp. A Deployment would replace a ReplicaSet that differed.
    if not sender.username or (_owners(item) and not by_hand):
        return Answer(patch=patch)

    own = _stamp_of(sender)
    before = dict(_templates(old))
    stamps_before: dict[str, str | None] = {_program(was): _annotation(was) for was in before.values()}
    for path, template in _templates(item):
        given, program = _annotation(template), _program(template)
        # Scaling or restarting makes no one the submitter, but choosing what runs does.
        if path in before and _program(before[path]) == program:
            due = _annotation(before[path])
        else:
            due = stamps_before.get(program, own)
        is_claim = given not in (None, due) and not by_hand and not (old and program not in stamps_before)
        if is_claim:
            user = annotated_user(str(given))
            if user and user.name == sender.username:
                due = own
            elif sender.username.startswith("system:"):
                # Only the policy knows which programs are delegates.
                continue
            else:
                return Answer(
                    f"the annotation {USER_INFO} must name the sender, {sender.username}; "
                    "remove it, and dibs fills it in"
                )
        if due is not None and due != given:
            patch.append(_stamping(path, template, due))
    return Answer(patch=patch)


def _stamp_of(sender: Sender) -> str:
    """Letter for letter what the policy expects, since CEL cannot read JSON."""
    info = {"user": sender.username, "groups": sender.groups or ()}
    return json.dumps(info, ensure_ascii=False, separators=(",", ":"))


def _templates(value: Any, path: str = "", depth: int = _DEEPEST_TEMPLATE) -> Iterator[tuple[str, Object]]:
    """Each with its JSON pointer. They go by shape, so a pod is its own template."""
    if isinstance(dig(value, "spec", "containers"), list):
        yield path, value
    elif depth and isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            if path or step == "spec":
                yield from _templates(inner, f"{path}/{_escaped(str(step))}", depth - 1)


def _program(template: Object) -> str:
    spec = template["spec"]
    return json.dumps([spec["containers"], spec.get("initContainers") or []], sort_keys=True)


def _stamping(path: str, template: Object, stamp: str) -> Object:
    if not isinstance(template.get("metadata"), dict):
        return {"op": "add", "path": f"{path}/metadata", "value": {"annotations": {USER_INFO: stamp}}}
    if not isinstance(template["metadata"].get("annotations"), dict):
        return {"op": "add", "path": f"{path}/metadata/annotations", "value": {USER_INFO: stamp}}
    return {"op": "add", "path": f"{path}/metadata/annotations/{_escaped(USER_INFO)}", "value": stamp}


def _escaped(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")


def _annotation(item: Object, key: str = USER_INFO) -> Any:
    return dig(item, "metadata", "annotations", key)


def _owners(item: Object) -> list[Any]:
    owners = dig(item, "metadata", "ownerReferences")
    return owners if isinstance(owners, list) else []


def _is_daemon(pod: Object) -> bool:
    return any(dig(owner, "kind") == "DaemonSet" and dig(owner, "controller") for owner in _owners(pod))
