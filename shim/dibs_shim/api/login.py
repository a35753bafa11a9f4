"""What a kubeconfig's user shows to the server: a token or a certificate, written there or from a plugin."""

import asyncio
import base64
import json
import os
import subprocess
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from urllib.parse import quote

from dibs_shim.api.kubeconfig import Context, Entry

PLUGIN_SECONDS = 30

_SHARED_WITH_PLUGINS = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")


@dataclass(frozen=True)
class Login:
    authorization: str | None
    certificate: bytes | None
    key: bytes | None
    expires: float = 0
    """0 if no one has said."""
    impersonation: tuple[tuple[str, str], ...] = ()
    """Headers."""


async def log_in(context: Context) -> Login:
    user, fields = context.user, context.user.fields
    status = await asyncio.to_thread(_run_plugin, context) if fields.get("exec") else {}
    expires = status.get("expirationTimestamp")
    return Login(
        f"Bearer {status['token']}" if status.get("token") else await _authorization(user),
        (status.get("clientCertificateData") or "").encode() or user.pem("client-certificate"),
        (status.get("clientKeyData") or "").encode() or user.pem("client-key"),
        datetime.fromisoformat(expires).timestamp() if expires else 0,
        _impersonation(fields),
    )


def _impersonation(fields: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    headers = [("User", fields.get("as")), ("Uid", fields.get("as-uid"))]
    headers += (("Group", group) for group in fields.get("as-groups") or ())
    for key, values in (fields.get("as-user-extra") or {}).items():
        headers += ((f"Extra-{quote(key, safe='')}", value) for value in values)
    return tuple((f"Impersonate-{name}", str(value)) for name, value in headers if value not in (None, ""))


async def _authorization(user: Entry) -> str | None:
    fields = user.fields
    if (fields.get("auth-provider") or {}).get("name") in ("oidc", "gcp"):
        return await _from_provider(fields["auth-provider"])
    if fields.get("token"):
        return f"Bearer {fields['token']}".strip()
    if fields.get("tokenFile"):
        return f"Bearer {(user.directory / fields['tokenFile']).read_text().strip()}"
    if "username" in fields and "password" in fields:
        return "Basic " + base64.b64encode(f"{fields['username']}:{fields['password']}".encode()).decode()
    return None


async def _from_provider(provider: dict[str, Any]) -> str:
    """The forerunner of plugins, and the only login that pays for importing the library."""
    from kubernetes_asyncio.client import Configuration
    from kubernetes_asyncio.config import load_kube_config_from_dict

    document = {
        "contexts": [{"name": "only", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": {"server": ""}}],
        "users": [{"name": "only", "user": {"auth-provider": provider}}],
    }
    async with asyncio.timeout(PLUGIN_SECONDS):
        return (await load_kube_config_from_dict(document, "only", Configuration())).token


def _run_plugin(context: Context) -> dict[str, Any]:
    """The `status` of the ExecCredential that it prints."""
    plugin = context.user.fields["exec"]
    name, version = plugin["command"], plugin["apiVersion"]
    interactive = os.isatty(0) and plugin.get("interactiveMode") != "Never"
    spec: dict[str, Any] = {"interactive": interactive}
    if plugin.get("provideClusterInfo"):
        spec["cluster"] = _cluster_info(context.cluster)
    env = os.environ | {variable["name"]: variable["value"] for variable in plugin.get("env") or ()}
    env["KUBERNETES_EXEC_INFO"] = json.dumps({"apiVersion": version, "kind": "ExecCredential", "spec": spec})
    # A person may have to sign in first.
    seconds = PLUGIN_SECONDS * (10 if interactive else 1)
    try:
        done = subprocess.run(
            [context.user.directory / name if os.sep in name else name, *(plugin.get("args") or ())],
            env=env,
            stdin=None if interactive else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=None if interactive else subprocess.PIPE,
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        raise ValueError(f"its plugin {name} gave no answer in {seconds:g} s") from None
    except OSError as error:
        hint = plugin.get("installHint") or ""
        raise ValueError(f"its plugin {name} cannot be run: {error.strerror}. {hint}") from None
    if done.returncode:
        raise ValueError(f"its plugin {name} exited with status {done.returncode}. {done.stderr or ''}")
    try:
        answer = json.loads(done.stdout)
        status: dict[str, Any] = answer["status"]
        if answer["apiVersion"] == version and (status.get("token") or status["clientCertificateData"]):
            return status
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise ValueError(f"its plugin {name} printed no token or certificate in an ExecCredential of {version}")


def _cluster_info(cluster: Entry) -> dict[str, Any]:
    info = {key: cluster.fields[key] for key in _SHARED_WITH_PLUGINS if key in cluster.fields}
    if authority := cluster.pem("certificate-authority"):
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.fields.get("extensions") or ():
        if extension["name"] == "client.authentication.k8s.io/exec":
            info["config"] = extension["extension"]
    return info
