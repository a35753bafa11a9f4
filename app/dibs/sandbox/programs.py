"""The Kubernetes programs, installed once per user: from conda-forge, or built where it lacks them."""

import asyncio
import fcntl
import os
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rich.console import Console

from dibs.sandbox import SandboxError
from dibs.sandbox.build import build

_LAST_PACKAGED = 34
_ETCD = "etcd=3.4.16"
_TOOLS = {"kubectl": "kubernetes-client=1.34.3", "helm": "kubernetes-helm=4.2.0"}

_console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def kubernetes_version() -> str:
    version = os.environ.get("DIBS_SANDBOX_KUBERNETES") or "1.34.3"
    if not re.fullmatch(r"1\.\d+\.\d+", version):
        raise SandboxError(f"DIBS_SANDBOX_KUBERNETES must be a version such as 1.37.2, not {version!r}.")
    return version


def kubernetes_minor() -> int:
    return int(kubernetes_version().split(".")[1])


def program(name: str) -> Path:
    """The path of a program, which is downloaded or built first if this user does not have it yet."""
    folder, install = _source(name)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "dibs"
    prefix = cache / folder
    complete = prefix / ".complete"
    if not complete.exists():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            with (cache / f"{folder}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not complete.exists():
                    shutil.rmtree(prefix, ignore_errors=True)
                    install(prefix)
                    complete.touch()
        except OSError as error:
            raise SandboxError(
                f"Cannot install {name} in {cache}: {error.strerror}. Set XDG_CACHE_HOME to go elsewhere."
            ) from error
    return prefix / "bin" / name


def _source(name: str) -> tuple[str, Callable[[Path], None]]:
    """The program's folder in the cache, and what fills it."""
    if name in _TOOLS:
        return _packaged(_TOOLS[name])
    version = kubernetes_version()
    if kubernetes_minor() <= _LAST_PACKAGED and name != "kubemark":
        return _packaged(_ETCD, f"kubernetes-server={version}")
    if name == "etcd":
        return _packaged(_ETCD)
    return f"{name}-{version}", partial(_build, name, version)


def _packaged(*packages: str) -> tuple[str, Callable[[Path], None]]:
    return "_".join(packages).replace("=", "-"), partial(_download, packages)


def _build(name: str, version: str, prefix: Path) -> None:
    _console.print(f"Building {name} {version} with Go (only once; a version's first program takes minutes)")
    build(name, version, prefix)


def _download(packages: tuple[str, ...], prefix: Path) -> None:
    try:
        from dibs.sandbox.download import download
    except ModuleNotFoundError as error:
        raise SandboxError(
            "The sandbox needs the 'sandbox' extra: pip install 'dibs-scheduler[sandbox]'"
        ) from error

    _console.print(f"Downloading {', '.join(packages)} from conda-forge (only once)")
    downloads = prefix.with_name(f"{prefix.name}.downloads")
    shutil.rmtree(downloads, ignore_errors=True)
    try:
        asyncio.run(download(packages, prefix, downloads, _console))
    finally:
        shutil.rmtree(downloads, ignore_errors=True)
