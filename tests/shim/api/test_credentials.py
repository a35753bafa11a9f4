import asyncio
import base64
import json
import os
import ssl
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from structlog.testing import capture_logs

from dibs_shim.api import credentials, login
from dibs_shim.api.client import Client
from dibs_shim.api.credentials import Credentials, KubeconfigError

VERSION = "client.authentication.k8s.io/v1"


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


def answer(**status):
    return json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})


def plugin(script, **fields):
    return {"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script], **fields}}


def encoded(data):
    return base64.b64encode(data).decode()


ID_TOKEN = f"e30.{encoded(b'{ }')}.signature"


@pytest.mark.parametrize(
    ("user", "authorization"),
    [
        (plugin(f"echo '{answer(token='fresh')}'"), "Bearer fresh"),
        (plugin('echo "$SAY"', env=[{"name": "SAY", "value": answer(token="told")}]), "Bearer told"),
        (plugin(f"head -c 1000000 /dev/zero >&2; echo '{answer(token='loud')}'"), "Bearer loud"),
        ({"tokenFile": "beside"}, "Bearer filed"),
        ({"username": "a", "password": "b"}, "Basic YTpi"),
        ({"auth-provider": {"name": "oidc", "config": {"id-token": ID_TOKEN}}}, f"Bearer {ID_TOKEN}"),
        ({"auth-provider": {"name": "gcp", "config": {"access-token": "cached"}}}, "Bearer cached"),
    ],
)
def test_each_kind_of_user_logs_in(load, tmp_path, user, authorization):
    (tmp_path / "beside").write_text("filed\n")
    assert load(kubeconfig(user=user)).authorization == authorization


def test_the_first_of_several_files_wins_and_a_plugins_path_starts_at_its_own_file(tmp_path):
    (tmp_path / "second" / "bin").mkdir(parents=True)
    (tmp_path / "second/bin/login").write_text(f"#!/bin/sh\necho '{answer(token='near')}'")
    (tmp_path / "second/bin/login").chmod(0o700)
    first = json.loads(kubeconfig({"server": "https://127.0.0.1:1"})) | {"users": None}
    second = json.loads(kubeconfig(user={"exec": {"apiVersion": VERSION, "command": "./bin/login"}}))
    (tmp_path / "config").write_text(json.dumps(first))
    (tmp_path / "second/config").write_text(json.dumps(second | {"current-context": "other"}))

    found = asyncio.run(Credentials.load(f"{tmp_path}/missing:{tmp_path}/config:{tmp_path}/second/config"))

    assert (found.server, found.authorization) == ("https://127.0.0.1:1", "Bearer near")


@pytest.mark.parametrize("asked", [True, False])
def test_a_plugin_is_told_about_the_cluster_if_it_asks(load, tmp_path, certificates, asked):
    shared = {"server": "https://127.0.0.1:6443", "tls-server-name": "api"}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "batch"}}]
    cluster = shared | {"certificate-authority": str(certificates / "root.crt"), "extensions": extensions}
    script = f"printenv KUBERNETES_EXEC_INFO > {tmp_path}/info; echo '{answer(token='t')}'"

    load(kubeconfig(cluster, plugin(script, provideClusterInfo=asked, interactiveMode="Never")))

    authority = encoded((certificates / "root.crt").read_bytes())
    told = shared | {"certificate-authority-data": authority, "config": {"audience": "batch"}}
    spec = {"interactive": False} | ({"cluster": told} if asked else {})
    assert json.loads((tmp_path / "info").read_text()) == {
        "apiVersion": VERSION,
        "kind": "ExecCredential",
        "spec": spec,
    }


def test_a_plugin_that_hangs_is_ended(load, tmp_path, monkeypatch):
    monkeypatch.setattr(login, "PLUGIN_SECONDS", 1)
    with pytest.raises(KubeconfigError, match="its plugin sh gave no answer in 1 s"):
        load(kubeconfig(user=plugin(f"echo $$ > {tmp_path}/pid; exec sleep 600", interactiveMode="Never")))
    assert not os.path.exists(f"/proc/{(tmp_path / 'pid').read_text().strip()}")


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(credentials, "_REFRESH_SECONDS", 0)
    monkeypatch.setattr(credentials, "_REFUSED_SECONDS", 0)


async def refreshed():
    await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(("minutes", "refused", "runs"), [(60, False, 1), (60, True, 2), (1, False, 2)])
def test_a_plugin_runs_again_only_near_the_end_of_its_token_or_after_a_refusal(
    load, tmp_path, minutes, refused, runs
):
    expires = f"{datetime.now(UTC) + timedelta(minutes=minutes):%FT%TZ}"
    script = f"echo >> {tmp_path}/runs; echo '{answer(token='t', expirationTimestamp=expires)}'"
    found = load(kubeconfig(user=plugin(script)))

    async def refresh_twice_at_once():
        found.refresh(refused=refused)
        found.refresh(refused=refused)
        await refreshed()

    asyncio.run(refresh_twice_at_once())
    assert (tmp_path / "runs").read_text().count("\n") == runs


@pytest.mark.usefixtures("eager")
def test_calls_go_on_with_the_present_token_while_a_plugin_is_slow(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")

    async def echo(request):
        return web.Response(text=request.headers["Authorization"])

    async def steps():
        async with RawTestServer(echo) as server:
            cluster = {"server": str(server.make_url(""))}
            (tmp_path / "config").write_text(kubeconfig(cluster, {"token": "old"}))
            async with Client(await Credentials.load(tmp_path / "config")) as api:
                (tmp_path / "config").write_text(kubeconfig(cluster, plugin(f"cat {pipe}")))
                assert (await api.send("GET", "/")).body == b"Bearer old"
                await asyncio.to_thread(pipe.write_text, answer(token="new"))
                while api.credentials.authorization != "Bearer new":
                    await asyncio.sleep(0.01)

    asyncio.run(steps())


@pytest.mark.usefixtures("eager")
def test_a_switch_of_context_sends_no_other_servers_token(load, tmp_path):
    found = load(kubeconfig())
    (tmp_path / "config").write_text(kubeconfig({"server": "https://127.0.0.1:1"}, {"token": "foreign"}))

    async def refresh():
        found.refresh()
        await refreshed()

    with capture_logs() as logs:
        asyncio.run(refresh())
    assert found.authorization == "Bearer secret"
    assert "another server" in logs[0]["error"]


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """`root` signs `middle`, which signs `server` and `client`. `stranger` is another root."""
    directory = tmp_path_factory.mktemp("certificates")
    signers = {"root": None, "stranger": None, "middle": "root", "server": "middle", "client": "middle"}
    for name, signer in signers.items():
        command = (
            f"openssl req -x509 -nodes -newkey ed25519 -subj /CN={name} -keyout {name}.key -out {name}.crt"
        )
        command += " -addext subjectAltName=IP:127.0.0.1"
        command += f" -CA {signer}.crt -CAkey {signer}.key" if signer else ""
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory


@pytest.fixture
def greet(certificates, tmp_path):
    """What a server that is signed by `middle` answers: the name in the client's certificate, if any."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates / "middle.crt")
    tls.verify_mode, tls.verify_flags = ssl.CERT_OPTIONAL, ssl.VERIFY_X509_PARTIAL_CHAIN
    tls.load_cert_chain(certificates / "server.crt", certificates / "server.key")

    async def name(request):
        shown = request.get_extra_info("peercert")
        return web.Response(text=shown["subject"][0][0][1] if shown else "no one")

    async def greet(cluster, user, meanwhile):
        server = RawTestServer(name)
        await server.start_server(ssl=tls)
        async with server:
            (tmp_path / "config").write_text(
                kubeconfig({"server": str(server.make_url("")), **cluster}, user)
            )
            async with Client(await Credentials.load(tmp_path / "config")) as api:
                if meanwhile:
                    await meanwhile(api)
                return (await api.send("GET", "/")).message

    return lambda cluster, user=None, meanwhile=None: asyncio.run(greet(cluster, user, meanwhile))


def test_the_authority_can_be_an_intermediate_and_no_other_is_trusted(greet, certificates):
    middle = "# Zürich\n".encode() + (certificates / "middle.crt").read_bytes()
    assert greet({"certificate-authority-data": encoded(middle)}) == "no one"
    assert "verify failed" in greet({"certificate-authority": str(certificates / "stranger.crt")})
    assert "verify failed" in greet({})
    assert "mismatch" in greet({"certificate-authority-data": encoded(middle), "tls-server-name": "other"})
    assert greet({"insecure-skip-tls-verify": True}) == "no one"


@pytest.mark.usefixtures("eager")
@pytest.mark.parametrize(
    ("key", "shown"), [("server", "server"), ("client", "client")], ids=["whole", "half"]
)
def test_a_rotated_certificate_is_taken_up_once_its_key_is_there(greet, certificates, tmp_path, key, shown):
    def issue(certificate, key):
        (tmp_path / "crt").write_bytes((certificates / f"{certificate}.crt").read_bytes())
        (tmp_path / "key").write_bytes((certificates / f"{key}.key").read_bytes())

    async def rotate(api):
        assert (await api.send("GET", "/")).message == "client"
        issue("server", key)
        api.credentials.refresh()
        await api.credentials._refreshing

    issue("client", "client")
    cluster = {"certificate-authority": str(certificates / "middle.crt")}
    assert greet(cluster, {"client-certificate": "crt", "client-key": "key"}, rotate) == shown


def test_a_client_certificate_comes_from_files_from_data_or_from_a_plugin(greet, certificates, tmp_path):
    certificate, key = certificates / "client.crt", certificates / "client.key"
    printed = answer(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    (tmp_path / "printed").write_text(printed)
    for user in (
        {"client-certificate": str(certificate), "client-key": str(key)},
        {
            "client-certificate-data": encoded(certificate.read_bytes()),
            "client-key-data": encoded(key.read_bytes()),
        },
        plugin(f"cat {tmp_path}/printed"),
    ):
        assert greet({"certificate-authority": str(certificates / "middle.crt")}, user) == "client"


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("192.0.2.1", "198.51.100.0/24, 192.0.2.0/24", True),
        ("192.0.2.1", "192.0.2.77/24", True),
        ("192.0.2.1", "192.0.2.128/25,2001:db8::/32,192.0.2.10,192.0.2.1:80,,", False),
        ("192.0.2.1", "192.0.2.1:443", True),
        ("192.0.2.1", "example.com,*", True),
        ("[2001:db8::1]", "2001:db8::/32", True),
        ("[2001:db8::1]", "2001:DB8:0::1", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("api.example.com", "Example.com", True),
        ("api.example.com", ".example.com", True),
        ("api.example.com:6443", "*.example.com:6443", True),
        ("api.example.com", "ample.com,example.com:6443,192.0.2.0/24", False),
        ("127.0.0.2", "", True),
    ],
)
def test_no_proxy_takes_names_addresses_ports_and_networks(load, monkeypatch, server, no_proxy, direct):
    monkeypatch.setattr(os, "environ", {"HTTPS_PROXY": "127.0.0.1:3128", "NO_PROXY": no_proxy})
    found = load(kubeconfig({"server": f"https://{server}"}))
    assert found.proxy == (None if direct else "http://127.0.0.1:3128")


def test_in_a_pod_the_server_can_have_an_ipv6_address(tmp_path, certificates, monkeypatch):
    for name, text in {
        "token": "t",
        "namespace": "n",
        "ca.crt": (certificates / "root.crt").read_text(),
    }.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(credentials, "_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "6443")
    assert asyncio.run(Credentials.load()).server == "https://[::1]:6443"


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
        (kubeconfig(user=plugin("", command="./lost", installHint="Get it\nhere.")), "Get it here"),
        (kubeconfig(user=plugin("echo expired >&2; exit 3", interactiveMode="Never")), "status 3. expired"),
        (kubeconfig(user=plugin("echo hello")), "printed no token"),
        (kubeconfig(user=plugin(f"echo '{answer()}'")), "printed no token"),
        (kubeconfig(context={"cluster": "lost"}), "no cluster named 'lost'"),
    ],
)
def test_an_unusable_kubeconfig_is_one_line_with_the_cause(load, text, cause):
    with pytest.raises(KubeconfigError, match=rf"^cannot use kubeconfig \S+/config: .*{cause}.*\Z"):
        load(text)


def test_the_generated_models_are_not_loaded(tmp_path):
    (tmp_path / "config").write_text(kubeconfig(user=plugin(f"echo '{answer(token='t')}'")))
    code = """
import asyncio, sys
import dibs.daemon
asyncio.run(dibs.daemon.Credentials.load(sys.argv[1]))
print("kubernetes_asyncio" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "config"], text=True) == "False\n"
