"""Builds Kubernetes' programs from its Go module, for the versions that conda-forge lacks."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from dibs.sandbox import SandboxError

_MODULE = "k8s.io/kubernetes"


def build(name: str, version: str, prefix: Path) -> None:
    """Leaves the program in `prefix/bin`."""
    if not shutil.which("go"):
        raise SandboxError(
            f"{name} {version} is built from source, which needs Go 1.26 or later on the PATH."
        )
    prefix.mkdir()
    major, minor, _ = version.split(".")
    download = json.loads(_go(prefix, "mod", "download", "-json", f"{_MODULE}@v{version}"))
    (prefix / "go.mod").write_text(_go_mod(Path(download["GoMod"]).read_text(), version))
    stamps = {"gitVersion": f"v{version}", "gitMajor": major, "gitMinor": minor}
    stamping = " ".join(f"-X k8s.io/component-base/version.{key}={value}" for key, value in stamps.items())
    options = "-mod=mod", "-gcflags=all=-dwarf=false", f"-ldflags=-s -w {stamping}"
    _go(prefix, "build", *options, f"-o=bin/{name}", f"{_MODULE}/cmd/{name}")


def _go_mod(theirs: str, version: str) -> str:
    """Kubernetes requires its own libraries at v0.0.0, which only its repository can resolve."""
    language = re.findall(r"^go .*$", theirs, re.MULTILINE)
    libraries = re.findall(r"(k8s\.io/\S+) v0\.0\.0$", theirs, re.MULTILINE)
    published = "v0" + version.removeprefix("1")
    replacements = [f"replace {library} => {library} {published}" for library in libraries]
    return "\n".join(["module programs", *language, f"require {_MODULE} v{version}", *replacements, ""])


def _go(folder: Path, *arguments: str) -> str:
    env = os.environ | {"CGO_ENABLED": "0", "GOWORK": "off"}
    done = subprocess.run(["go", *arguments], cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        tail = "\n".join((done.stdout + done.stderr).splitlines()[-15:])
        raise SandboxError(f"Cannot build {_MODULE}: go {arguments[0]} failed.\n{tail}")
    return done.stdout
