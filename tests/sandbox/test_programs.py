"""Installing the Kubernetes programs. The download itself is what every integration test starts with."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import rattler

from dibs.sandbox import SandboxError, download
from dibs.sandbox.processes import free_port
from dibs.sandbox.programs import program


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_an_interrupted_install_is_done_again_from_nothing(monkeypatch):
    async def interrupted(packages, prefix, cache, console):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/kubectl").write_text("half")
        raise KeyboardInterrupt

    async def whole(packages, prefix, cache, console):
        (prefix / "bin").mkdir(parents=True)
        (prefix / "bin/kubectl").write_text("whole")

    monkeypatch.setattr(download, "download", interrupted)
    with pytest.raises(KeyboardInterrupt):
        program("kubectl")
    monkeypatch.setattr(download, "download", whole)
    assert program("kubectl").read_text() == "whole"


def test_installs_at_the_same_time_download_once(monkeypatch):
    downloads, together = [], threading.Barrier(4)

    async def counted(packages, prefix, cache, console):
        downloads.append(packages)
        prefix.mkdir()

    def install(_):
        together.wait()
        return program("helm")

    monkeypatch.setattr(download, "download", counted)
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(install, range(4)))) == 1
    assert len(downloads) == 1


def test_one_programs_install_does_not_hold_up_or_disturb_anothers(monkeypatch):
    together = threading.Barrier(2, timeout=30)

    async def meeting(packages, prefix, cache, console):
        cache.mkdir()
        together.wait()
        (prefix / "bin").mkdir(parents=True)

    monkeypatch.setattr(download, "download", meeting)
    with ThreadPoolExecutor(2) as pool:
        assert all(path.parent.is_dir() for path in pool.map(program, ["helm", "kubectl"]))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "dibs.sandbox.download")
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(SandboxError, match=r"pip install 'dibs-scheduler\[sandbox\]'"):
        program("etcd")


def test_a_missing_network_is_named(monkeypatch):
    def solve_at(channel, channels, *args, solve=rattler.solve, **options):
        return solve([channel], *args, **options)

    monkeypatch.setattr(rattler, "solve", partial(solve_at, f"http://127.0.0.1:{free_port()}/conda-forge"))
    with pytest.raises(SandboxError, match="Check the network"):
        program("etcd")


def test_an_unusable_cache_is_named(tmp_path):
    (tmp_path / "dibs").write_text("a file")
    with pytest.raises(SandboxError, match="XDG_CACHE_HOME"):
        program("etcd")


def test_a_version_that_must_be_built_names_go_where_that_is_missing(monkeypatch, tmp_path):
    monkeypatch.setenv("DIBS_SANDBOX_KUBERNETES", "1.37.2")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxError, match=r"kube-apiserver 1\.37\.2 is built from source, which needs Go"):
        program("kube-apiserver")


@pytest.mark.parametrize("version", ["1.37", "v1.37.2", "latest"])
def test_a_malformed_version_is_named(monkeypatch, version):
    monkeypatch.setenv("DIBS_SANDBOX_KUBERNETES", version)
    with pytest.raises(SandboxError, match=f"such as 1.37.2, not '{version}'"):
        program("kube-apiserver")
