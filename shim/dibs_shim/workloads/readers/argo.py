"""One step of an Argo Workflow, with all the items of its loop and all their retries."""

import re

from dibs_shim.objects.annotations import generated_id
from dibs_shim.objects.models.base import Metadata, Owner
from dibs_shim.workloads.readers.interface import Member

_NODE_NAME = "workflows.argoproj.io/node-name"
# A node is named as in `flow[1].train(0:resnet)(2)`. Argo takes the parentheses out of an item's text.
_ITEM = re.compile(r"\((\d++)[^()]*+\)")


def member(meta: Metadata, controller: Owner | None) -> Member | None:
    if not (controller and controller.kind == "Workflow" and (node := meta.annotations.get(_NODE_NAME))):
        return None
    # The items of an outer loop each go through their own steps in their own time.
    outer, dot, step = _ITEM.sub(r"(\1)", node).rpartition(".")
    return Member(generated_id(outer + dot + step.partition("(")[0], controller.uid))
