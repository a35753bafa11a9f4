"""The operators' Go modules, and their programs, which are built once per user."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import yaml

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "dibs" / "operators"


@dataclass(frozen=True)
class Module:
    name: str
    path: str
    version: str
    main: str = "."

    @cached_property
    def folder(self):
        command = ["go", "mod", "download", "-json", f"{self.path}@{self.version}"]
        answer = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
        assert "Error" not in answer, answer["Error"]
        return Path(answer["Dir"])

    def documents(self, pattern):
        """The YAML documents of the files that match."""
        files = sorted(self.folder.glob(pattern))
        assert files, f"{self.folder} has no {pattern}"
        return [item for file in files for item in yaml.load_all(file.read_text(), yaml.CSafeLoader) if item]

    def program(self):
        program = _CACHE / f"{self.name}-{self.version}"
        if not program.exists():
            print(f"Building {self.path} {self.version} (only once)", file=sys.stderr)
            draft = _CACHE / f"{program.name}.draft"
            # Optimising would take longer than all that the program does here.
            options = ["-p=2", "-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w", f"-o={draft}"]
            env = os.environ | {"CGO_ENABLED": "0"}
            subprocess.run(["go", "build", *options, self.main], cwd=self.folder, env=env, check=True)
            draft.replace(program)
        return program


JOBSET = Module("jobset", "sigs.k8s.io/jobset", "v0.10.1")
LWS = Module("lws", "sigs.k8s.io/lws", "v0.7.0", "./cmd")
KUBERAY = Module("kuberay", "github.com/ray-project/kuberay/ray-operator", "v1.5.1")
SCHEDULER_PLUGINS = Module("scheduler-plugins", "sigs.k8s.io/scheduler-plugins", "v0.31.8")
