"""Gives pods to dibs, and stamps pods and pod templates with their submitter.

The chart's admission policy has the last word on every stamp, so that it holds while the webhook is down.
"""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from dibs.webhook.jobs import ignoring_disruptions
from dibs.webhook.programs import program
from dibs.webhook.review import Answer, Object, Request, Sender, dig
from dibs_shim.objects.annotations import annotated_user
from dibs_shim.objects.names import USER_INFO

_DEFAULT_SCHEDULER = (None, "", "default-scheduler")
_NODE, _ACCOUNT = "system:node:", "system:serviceaccount:"
_DELEGATING = ", or add the sender to webhook.delegates in the chart of dibs"
_KEPT = "dibs leaves the submitter as it is, since the containers do not change"
_BY_HAND = "cronjob.kubernetes.io/instantiate"
_DEEPEST_TEMPLATE = 12


def mutate(request: Request, scheduler_name: str, delegates: Collection[str] = ()) -> Answer:
    item = request.object or {}
    if (item.get("apiVersion"), item.get("kind")) == ("batch/v1", "Job") and not request.old_object:
        answer = _stamp(request, delegates)
        ours = dig(item, "spec", "template", "spec", "schedulerName") in (*_DEFAULT_SCHEDULER, scheduler_name)
        if ours and answer.refusal is None:
            return replace(answer, patch=[*answer.patch, *ignoring_disruptions(item)])
        return answer
    if item.get("kind") != "Pod":
        return _stamp(request, delegates)
    if request.old_object or request.user_info.username.startswith(_NODE):
        return Answer()
    answer = _stamp(request, delegates)
    if isinstance(item.get("spec"), dict) and dig(item, "spec", "schedulerName") in _DEFAULT_SCHEDULER:
        handover = {"op": "add", "path": "/spec/schedulerName", "value": scheduler_name}
        return replace(answer, patch=[handover, *answer.patch])
    return answer


def _stamp(request: Request, delegates: Collection[str]) -> Answer:
    item, old, sender = request.object or {}, request.old_object, request.user_info
    # `kubectl create job --from` copies the CronJob's template, and with it its author's stamp.
    by_hand = not old and _annotation(item, _BY_HAND) == "manual"
    # A controller hands down its owner's stamp. A Deployment would replace a ReplicaSet that differed.
    if not sender.username or (_owners(item) and _may_be_a_controller(sender) and not by_hand):
        return Answer()

    own, patch, warnings = _stamp_of(sender), list[Object](), list[str]()
    before = {path: (program(was), _annotation(was)) for path, was in _templates(old)}
    stamps_before = dict(before.values())
    for path, template in _templates(item):
        given, runs = _annotation(template), program(template)
        ran, had = before.get(path, (None, None))
        # Scaling or restarting makes no one the submitter, but choosing what runs does.
        due = had if ran == runs else stamps_before.get(runs, own)
        is_claim = given not in (None, due) and not by_hand and not (old and runs not in stamps_before)
        if is_claim:
            user = annotated_user(str(given))
            if user and user.name == sender.username:
                due = own
            elif sender.username in delegates:
                continue
            elif old and user and given == _stamp_of(Sender(username=user.name, groups=user.groups)):
                # `kubectl rollout undo` brings back the stamp of an earlier revision, and cannot omit it.
                warnings = [_KEPT]
            else:
                return Answer(
                    f"the annotation {USER_INFO} must name the sender, {sender.username}; "
                    f"remove it, and dibs fills it in{_DELEGATING * sender.username.startswith(_ACCOUNT)}"
                )
        if due != given:
            patch.append(_stamping(path, template, due))
    return Answer(patch=patch, warnings=warnings)


def _may_be_a_controller(sender: Sender) -> bool:
    """Anyone can write an owner reference. A person who does is still the submitter."""
    return sender.username.startswith("system:") or "system:masters" in (sender.groups or ())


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


def _stamping(path: str, template: Object, stamp: str | None) -> Object:
    if stamp is None:
        return {"op": "remove", "path": f"{path}/metadata/annotations/{_escaped(USER_INFO)}"}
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
