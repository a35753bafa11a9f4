"""A small blocking client for any kind of API object, as plain dictionaries."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import urllib3

from dibs.sandbox import SandboxError

Object = dict[str, Any]

STRATEGIC_MERGE = "application/strategic-merge-patch+json"
MERGE = "application/merge-patch+json"


class ApiError(SandboxError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or 0 if there was no answer."""


@dataclass(frozen=True)
class _Resource:
    root: str
    plural: str
    namespaced: bool


class Api:
    def __init__(self, server: str, token: str, certificate: Path) -> None:
        self.server = server
        self._headers = {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.PoolManager(ca_certs=str(certificate), maxsize=16, retries=False)

    def open(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> urllib3.BaseHTTPResponse:
        """The response to a call that succeeded, with its body still unread."""
        try:
            response = self._pool.request(
                method,
                self.server + path,
                body=None if body is None else json.dumps(body),
                headers=self._headers | {"Content-Type": content_type},
                timeout=120,
                preload_content=False,
            )
            if response.status < 300:
                return response
            raise ApiError(response.status, f"{method} {path}: {response.data.decode(errors='replace')}")
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{method} {path}: {error}") from error

    def call(
        self, method: str, path: str, body: object = None, content_type: str = "application/json"
    ) -> Object:
        try:
            answer: Object = self.open(method, path, body, content_type).json()
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"{method} {path}: {error}") from error
        return answer

    def path(self, kind: str, name: str = "", namespace: str | None = None) -> str:
        """`name` may end in a subresource, as in `web-0/status`. Kinds with no namespace ignore it."""
        resource = self._resources[kind]
        scope = f"/namespaces/{namespace}" if namespace and resource.namespaced else ""
        return f"{resource.root}{scope}/{resource.plural}/{name}".removesuffix("/")

    def serves(self, version: str) -> bool:
        """`version` is a group's, such as `resource.k8s.io/v1`."""
        return any(resource.root == f"/apis/{version}" for resource in self._resources.values())

    def create(self, manifest: Object, namespace: str = "default") -> Object:
        namespace = manifest["metadata"].get("namespace", namespace)
        return self.call("POST", self.path(manifest["kind"], "", namespace), manifest)

    def get(self, kind: str, name: str, namespace: str = "default") -> Object | None:
        try:
            return self.call("GET", self.path(kind, name, namespace))
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    def items(self, kind: str, namespace: str | None = None, **query: str) -> list[Object]:
        return self.call("GET", f"{self.path(kind, '', namespace)}?{urlencode(query)}").get("items") or []

    def patch(self, kind: str, name: str, patch: Object, namespace: str = "default") -> Object:
        return self.call("PATCH", self.path(kind, name, namespace), patch, STRATEGIC_MERGE)

    def delete(self, kind: str, name: str, namespace: str = "default", **options: object) -> None:
        """Deletes as kubectl does, with what the object owns. One that is already gone is no error."""
        try:
            self.call(
                "DELETE", self.path(kind, name, namespace), {"propagationPolicy": "Background"} | options
            )
        except ApiError as error:
            if error.status != 404:
                raise

    @cached_property
    def _resources(self) -> dict[str, _Resource]:
        groups = self.call("GET", "/apis")["groups"]
        # The core group comes last, so that `Event` means its events.
        roots = [f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups] + ["/api/v1"]
        return {
            resource["kind"]: _Resource(root, resource["name"], resource["namespaced"])
            for root in roots
            for resource in self.call("GET", root)["resources"]
            if "/" not in resource["name"]
        }
