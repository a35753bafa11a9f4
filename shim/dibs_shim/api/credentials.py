"""Where the API server is, and who dibs is to it."""

import importlib
import importlib.util
import logging
import os
import ssl
import sys
import time
import urllib.request
from functools import cache
from pathlib import Path
from typing import Any

import structlog
from yarl import URL

log = structlog.get_logger()

_LIBRARY = "kubernetes_asyncio"
_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_REFRESH_SECONDS = 60


class KubeconfigError(Exception):
    """The credentials cannot be used. The message is one line for people."""


@cache
def _library() -> tuple[Any, Any]:
    """kubernetes-asyncio's `config` package and `Configuration` class.

    A plain import also loads every generated model, which dibs never uses, at 40 MiB and most of a second.
    So the two packages that do that are stood in for by empty ones while the loaders are imported.
    """
    hollow = _LIBRARY not in sys.modules
    if hollow:
        for name in (_LIBRARY, f"{_LIBRARY}.client"):
            spec = importlib.util.find_spec(name)
            assert spec
            sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        configuration = importlib.import_module(f"{_LIBRARY}.client.configuration").Configuration
        if hollow:
            vars(sys.modules[f"{_LIBRARY}.client"]).update(Configuration=configuration, ApiClient=None)
        # It logs what it also raises.
        logging.getLogger(_LIBRARY).setLevel(logging.CRITICAL)
        return importlib.import_module(f"{_LIBRARY}.config"), configuration
    finally:
        if hollow:
            for name in [name for name in sys.modules if name.partition(".")[0] == _LIBRARY]:
                del sys.modules[name]


class Credentials:
    """In-cluster credentials, else the usual kubeconfig, unless a file is named. Make one with `load`."""

    def __init__(self, kubeconfig: str | None) -> None:
        self._kubeconfig = kubeconfig
        self._loader: Any = None
        self._refreshed = time.monotonic()
        self.source = "the service account" if kubeconfig is None else f"kubeconfig {kubeconfig}"
        self.in_cluster = kubeconfig is None
        self.server = ""
        self.server_name: str | None = None
        self.proxy: str | None = None
        self.authorization: str | None = None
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
            credentials._connect(await credentials._read())
        except Exception as error:
            # The loaders let through whatever a malformed file makes them raise.
            shapeless = isinstance(error, TypeError | KeyError | AttributeError | AssertionError)
            cause = "it is not a kubeconfig" if shapeless else " ".join(str(error).split())
            raise KubeconfigError(f"cannot use {credentials.source}: {cause}") from error
        return credentials

    async def refresh(self, *, refused: bool = False) -> None:
        """Takes up a rotated token: once a minute, or sooner after the server has refused the present one."""
        if time.monotonic() - self._refreshed < (2 if refused else _REFRESH_SECONDS):
            return
        self._refreshed = time.monotonic()
        try:
            await self._read(reuse=not refused)
        except Exception as error:
            log.warning("cannot refresh the credentials", error=str(error))

    async def _read(self, *, reuse: bool = False) -> Any:
        config, configuration = _library()
        settings = configuration()
        if self._kubeconfig is None:
            files = {"token_filename": str(_ACCOUNT / "token"), "cert_filename": str(_ACCOUNT / "ca.crt")}
            config.load_incluster_config(settings, try_refresh_token=False, **files)
            self.namespace = (_ACCOUNT / "namespace").read_text().strip()
        elif reuse and hasattr(self._loader, "exec_plugin_expiry"):
            # This loader knows when the plugin's token ends, and runs the plugin only then.
            await self._loader.load_and_set(settings)
        else:
            if not any(Path(path).expanduser().exists() for path in self._kubeconfig.split(os.pathsep)):
                raise FileNotFoundError("no such file")
            self._loader = await config.load_kube_config(
                self._kubeconfig, client_configuration=settings, persist_config=False
            )
            self.namespace = self._loader.current_context["context"].get("namespace") or "default"
            if not hasattr(self._loader, "host"):
                raise ValueError("its cluster has no server")
        self.authorization = settings.api_key.get("BearerToken", "").strip() or None
        return settings

    def _connect(self, settings: Any) -> None:
        server = URL(settings.host)
        if server.scheme not in ("http", "https") or not server.host:
            raise ValueError(f"server {settings.host!r} is not an http or https URL")
        self.server = str(server).rstrip("/")
        self.server_name = settings.tls_server_name
        # Looked up once here: left to aiohttp, it costs a trip to a thread on every call.
        direct = server.host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(server.host)
        self.proxy = settings.proxy or (None if direct else urllib.request.getproxies().get(server.scheme))
        self.tls = ssl.create_default_context(cafile=settings.ssl_ca_cert)
        # Python 3.13 turns this on, and it refuses the authorities of many older clusters.
        self.tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if settings.cert_file:
            self.tls.load_cert_chain(settings.cert_file, settings.key_file)
        if not settings.verify_ssl:
            self.tls.check_hostname = False
            self.tls.verify_mode = ssl.CERT_NONE
