import asyncio
import json
import subprocess
import sys

import pytest

from dibs_shim.api.credentials import Credentials, KubeconfigError


def kubeconfig(cluster=None, user=None, context=None):
    return json.dumps(
        {
            "current-context": "here",
            "contexts": [{"name": "here", "context": {"cluster": "c", "user": "u", **(context or {})}}],
            "clusters": [{"name": "c", "cluster": cluster or {"server": "https://127.0.0.1:6443/"}}],
            "users": [{"name": "u", "user": user or {"token": "secret"}}],
        },
        indent=1,
    )


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "config").write_bytes(text.encode())
        return asyncio.run(Credentials.load(tmp_path / "config"))

    return load


@pytest.mark.parametrize("save", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_kubeconfig_gives_server_token_and_namespace(load, save):
    found = load(save(kubeconfig(context={"namespace": "batch"})))
    assert (found.server, found.authorization, found.namespace) == (
        "https://127.0.0.1:6443",
        "Bearer secret",
        "batch",
    )


def test_a_plugin_gives_the_token(load):
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "fresh"}})
    plugin = {"apiVersion": version, "command": "echo", "args": [answer]}
    assert load(kubeconfig(user={"exec": plugin})).authorization == "Bearer fresh"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is not a kubeconfig"),
        ("- a list", "it is not a kubeconfig"),
        ("a: [", "line 1"),
        ("kind: Config", "current-context"),
        (kubeconfig(cluster={"insecure-skip-tls-verify": True}), "its cluster has no server"),
        (kubeconfig(cluster={"server": "127.0.0.1"}), "not an http or https URL"),
        (
            kubeconfig(cluster={"server": "https://127.0.0.1", "certificate-authority": "lost.crt"}),
            "lost.crt",
        ),
        (kubeconfig(user={"exec": {"apiVersion": "v1", "command": "no-such-plugin"}}), "no-such-plugin"),
    ],
)
def test_an_unusable_kubeconfig_is_one_line_with_the_cause(load, text, cause):
    with pytest.raises(KubeconfigError, match=rf"^cannot use kubeconfig \S+/config: .*{cause}.*\Z"):
        load(text)


def test_the_generated_models_are_not_loaded_and_the_library_still_imports(tmp_path):
    (tmp_path / "config").write_text(kubeconfig())
    code = """
import asyncio, gc, sys
from dibs_shim.api.credentials import Credentials
asyncio.run(Credentials.load(sys.argv[1]))
print(any(isinstance(found, type) and found.__name__ == "V1Pod" for found in gc.get_objects()))
from kubernetes_asyncio.client import V1Pod
"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "config"], text=True) == "False\n"
