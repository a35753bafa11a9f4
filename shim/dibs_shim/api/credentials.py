"""Where the API server is, and who dibs is to it."""

import asyncio
import os
import ssl
import tempfile
import time
from pathlib import Path

import structlog
from yarl import URL

from dibs_shim.api.kubeconfig import Context, Entry, current_context
from dibs_shim.api.login import Login, log_in
from dibs_shim.api.proxy import proxy_for

log = structlog.get_logger()

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REFRESH_SECONDS, _REFUSED_SECONDS = 60, 2
_EXPIRY_MARGIN = 300


class KubeconfigError(Exception):
    """The credentials cannot be used. The message is one line for people."""


class Credentials:
    """In-cluster credentials, else the usual kubeconfig, unless a file is named. Make one with `load`."""

    def __init__(self, kubeconfig: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._login = Login(None, None, None)
        self._refreshed = time.monotonic()
        self._refreshing: asyncio.Task[None] | None = None
        self.source = "the service account" if kubeconfig is None else f"kubeconfig {kubeconfig}"
        self.in_cluster = kubeconfig is None
        self.server = ""
        self.server_name: str | None = None
        self.proxy: str | None = None
        self.namespace = "default"
        self.tls: ssl.SSLContext

    @classmethod
    async def load(cls, kubeconfig: Path | str | None = None) -> "Credentials":
        if kubeconfig is None and not (
            "KUBERNETES_SERVICE_HOST" in os.environ and (_ACCOUNT / "token").exists()
        ):
            kubeconfig = os.environ.get("KUBECONFIG") or "~/.kube/config"
        credentials = cls(None if kubeconfig is None else str(kubeconfig))
        try:
            context = credentials._context()
            credentials._login = await log_in(context)
            credentials._connect(context)
        except Exception as error:
            # A file of the wrong shape fails wherever it is first looked into.
            shapeless = isinstance(error, TypeError | KeyError | AttributeError)
            cause = "it is not a kubeconfig" if shapeless else " ".join(str(error).split())
            raise KubeconfigError(f"cannot use {credentials.source}: {cause}") from error
        return credentials

    @property
    def authorization(self) -> str | None:
        return self._login.authorization

    @property
    def impersonation(self) -> tuple[tuple[str, str], ...]:
        return self._login.impersonation

    def refresh(self, *, refused: bool = False) -> None:
        """Takes up a rotated login: once a minute, or sooner after the server has refused the present one.

        No call waits for it, or a slow plugin would cost the lease while the present token is still good.
        """
        rested = time.monotonic() - self._refreshed >= (_REFUSED_SECONDS if refused else _REFRESH_SECONDS)
        if (
            rested
            and not self._refreshing
            and (refused or time.time() > self._login.expires - _EXPIRY_MARGIN)
        ):
            self._refreshing = asyncio.create_task(self._log_in_again())

    async def _log_in_again(self) -> None:
        try:
            context = self._context()
            if str(URL(context.cluster.fields["server"])).rstrip("/") != self.server:
                raise ValueError(
                    "the current context is now another server's, whose token is not for this one"
                )
            login = await log_in(context)
            if login.certificate != self._login.certificate:
                # Calls with a new context get new connections, and the old ones show the old certificate.
                self.tls = _tls(context.cluster, login)
            self._login = login
        except Exception as error:
            log.warning("cannot refresh the credentials", error=str(error))
        finally:
            self._refreshed, self._refreshing = time.monotonic(), None

    def _context(self) -> Context:
        if self._kubeconfig is not None:
            return current_context(self._kubeconfig)
        host, port = os.environ["KUBERNETES_SERVICE_HOST"], os.environ.get("KUBERNETES_SERVICE_PORT") or 443
        server = URL.build(scheme="https", host=host, port=int(port))
        return Context(
            Entry({"server": str(server), "certificate-authority": "ca.crt"}, _ACCOUNT),
            Entry({"tokenFile": "token"}, _ACCOUNT),
            (_ACCOUNT / "namespace").read_text().strip(),
        )

    def _connect(self, context: Context) -> None:
        cluster = context.cluster.fields
        server = URL(cluster["server"])
        if server.scheme not in ("http", "https") or not server.host:
            raise ValueError(f"server {cluster['server']!r} is not an http or https URL")
        self.server = str(server).rstrip("/")
        self.server_name = cluster.get("tls-server-name") or None
        self.namespace = context.namespace
        # Looked up once here: left to aiohttp, it costs a trip to a thread on every call.
        self.proxy = cluster.get("proxy-url") or proxy_for(server)
        self.tls = _tls(context.cluster, self._login)


def _tls(cluster: Entry, login: Login) -> ssl.SSLContext:
    authority = (
        cluster.pem("certificate-authority") if URL(cluster.fields["server"]).scheme == "https" else None
    )
    tls = ssl.create_default_context(cadata=authority.decode("ascii", "ignore") if authority else None)
    # As for Kubernetes' own clients, the authority need not be a root.
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    # Python 3.13 turns this on, and it refuses the authorities of many older clusters.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if login.certificate:
        # The ssl module takes a key only from a file.
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(login.certificate + b"\n" + (login.key or b""))
            tls.load_cert_chain(file.name)
    if cluster.fields.get("insecure-skip-tls-verify"):
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    return tls
