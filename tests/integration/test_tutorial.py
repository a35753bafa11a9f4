"""The tutorial's commands, taken from its page, print what the page shows."""

import os
import re
import subprocess
import sys
import time
from itertools import dropwhile, takewhile, zip_longest
from pathlib import Path

from tests.manual.pages import DOCS, blocks

PATIENCE = 60
QUESTIONS = ("dibs apps", "dibs why")
"""These change nothing, so they are asked again until dibs has caught up."""


def steady(text):
    """Without times, ages and the widths of columns, which differ from run to run."""
    text = re.sub(r"(\d{4}-\d\d-\d\d )?\d\d:\d\d UTC", "TIME", text)
    text = re.sub(r"[\d.]+ (s|min)\b", "AGE", text)
    return re.sub(" +", " ", text)


def shows(shown, printed):
    """A line of three dots stands for any lines."""
    pattern = ".*".join(map(re.escape, steady(shown).split("...\n")))
    return re.fullmatch(pattern, steady(printed), re.DOTALL)


def test_the_tutorial_works_as_written(tmp_path, tmp_path_factory):
    page = blocks(DOCS / "start" / "first-gang.md")
    # What comes before installs dibs, which these tests have already.
    start, *steps = dropwhile(lambda block: block.text != "dibs sandbox\n", page)
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "TMPDIR": str(tmp_path_factory.mktemp("scratch")),
    }

    with subprocess.Popen(start.text.split(), env=env, stdout=subprocess.PIPE, text=True) as sandbox:
        try:
            said = "".join(takewhile(lambda line: "Ctrl-C" not in line, sandbox.stdout))
            exports = re.findall("export .*", said)
            assert len(exports) == 3, said

            def run(step):
                script = "\n".join([*exports, step.text])
                shell = ["bash", "-e", "-o", "pipefail", "-c", script]
                return subprocess.check_output(shell, cwd=tmp_path, env=env, text=True)

            for step, following in zip_longest(steps, steps[1:]):
                if step.language == "text":
                    continue
                printed, deadline = run(step), time.monotonic() + PATIENCE
                while following and following.language == "text" and not shows(following.text, printed):
                    may_change = step.text.startswith(QUESTIONS) and time.monotonic() < deadline
                    assert may_change, f"{step.where} prints:\n{printed}"
                    printed = run(step)
        finally:
            sandbox.terminate()
    assert sandbox.returncode == 0
