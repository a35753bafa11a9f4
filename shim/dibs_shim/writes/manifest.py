"""A placeholder as it is sent to the API server."""

import re
from typing import Any

from dibs_core.decisions import MARKERS, CreateMarker, CreatePlaceholder
from dibs_core.records import GroupSpec, Shape
from dibs_core.resources import CPU, MEMORY, NOTHING, quantity
from dibs_shim.objects import names
from dibs_shim.rules.selectors import selector_of
from dibs_shim.rules.templates import GroupTemplate, group_template, pod_template
from dibs_shim.writes.constraints import PlaceholderConstraints, digest
from dibs_shim.writes.sizing import Shares


def name_of(hold: CreatePlaceholder, suffix: str | None = None) -> str:
    """The same for the same slot, so that a repeated create cannot double a placeholder."""
    application, group = hold.owner.application or "", hold.group.name
    readable = re.sub("[^a-z0-9]+", "-", f"dibs-{application[:24]}-{group[:14]}".lower()).strip("-")
    return f"{readable[:45].rstrip('-')}-{digest(application, group)}-{suffix or hold.slot}"


NO_SHARE = {CPU: 0, MEMORY: 0}
"""Written out, since a ResourceQuota may insist on figures, and a LimitRange would fill in its own."""


def as_placeholder(marker: CreateMarker) -> CreatePlaceholder:
    sets = (each for selector in marker.selectors for each in selector_of(selector).tolerations)
    tolerations = {toleration for each in sets for toleration in each}
    constraints = {"tolerations": [each._asdict() for each in sorted(tolerations)]}
    group = GroupSpec(MARKERS, 1, Shape.of(NOTHING), template=GroupTemplate({}, {}, constraints))
    return CreatePlaceholder(marker.owner, group, marker.slot, NOTHING)


def manifest(
    hold: CreatePlaceholder, image: str, constraints: PlaceholderConstraints, shares: Shares
) -> dict[str, Any]:
    owner, group = pod_template(hold.owner), group_template(hold.group)
    containers = [_container(index, image, share) for index, share in enumerate(shares)]
    containers[0]["ports"] = constraints.ports
    return {
        "metadata": {
            "name": name_of(hold),
            "labels": {
                **group.labels,
                **constraints.labels,
                names.PLACEHOLDER: "true",
                "sidecar.istio.io/inject": "false",
            },
            "annotations": {
                # Its node looks idle, but is about to be used.
                **names.PROTECTIONS,
                # With a person's name on it, it would be taken for a pod that poses as a placeholder.
                **{key: text for key, text in group.annotations.items() if key != names.USER_INFO},
                "linkerd.io/inject": "disabled",
                names.APP_ID: hold.owner.application,
                names.TASK_GROUP_NAME: hold.group.name,
                names.SLOT: str(hold.slot),
            },
            "ownerReferences": [
                {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "name": hold.owner.name,
                    "uid": hold.owner.uid,
                    "controller": True,
                }
            ],
        },
        "spec": {
            **constraints.spec_fields,
            "schedulerName": owner.scheduler_name,
            "priorityClassName": owner.priority_class_name,
            "imagePullSecrets": [{"name": secret} for secret in owner.image_pull_secrets],
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": containers,
        },
    }


def _container(index: int, image: str, share: dict[str, int]) -> dict[str, Any]:
    amounts = {name: quantity(name, amount) for name, amount in share.items()}
    return {
        "name": f"pause-{index}" if index else "pause",
        "image": image,
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
