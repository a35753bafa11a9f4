from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from dibs.cli import app


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Writes each keyword as NAME.yaml, from text or from objects, and returns the status and the lines.

    The notes on what each workload will be are kept apart, in `check.notes`.
    """
    monkeypatch.chdir(tmp_path)

    def run(*paths, stdin=None, **files):
        for name, content in files.items():
            text = content if isinstance(content, str) else yaml.safe_dump_all(content)
            Path(f"{name}.yaml").write_bytes(text.encode())
        arguments = [*map(str, paths), *(f"{name}.yaml" for name in files)]
        result = CliRunner().invoke(app, ["check", *arguments], input=stdin, catch_exceptions=False)
        lines = result.output.splitlines()
        run.notes = [line.partition(": note: ")[2] for line in lines if ": note: " in line]
        return result.exit_code, [line for line in lines if ": note: " not in line]

    return run
