"""What the API server asks of a webhook, and what it is told."""

import json
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec import field

from dibs_shim.objects.models.base import Model

Object = dict[str, Any]


class Sender(Model):
    username: str = ""
    groups: tuple[str, ...] | None = None


class Request(Model):
    uid: str
    user_info: Sender = field(default_factory=Sender)
    object: Object | None = None
    old_object: Object | None = None


class Review(Model):
    request: Request


@dataclass(frozen=True, slots=True)
class Answer:
    refusal: str | None = None
    patch: Sequence[Object] = ()
    warnings: Sequence[str] = ()

    def to(self, request: Request) -> Object:
        response: Object = {"uid": request.uid, "allowed": self.refusal is None}
        if self.refusal is not None:
            response["status"] = {"code": 403, "reason": "Forbidden", "message": self.refusal}
        if self.patch:
            response |= {
                "patchType": "JSONPatch",
                "patch": b64encode(json.dumps(self.patch).encode()).decode(),
            }
        if self.warnings:
            response["warnings"] = self.warnings
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def dig(value: Any, *keys: str) -> Any:
    """None where there is no such field. Admission comes before validation, so any shape may arrive."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
