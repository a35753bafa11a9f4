from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from dibs.cli import app


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--scheduler-name=Dibs", "'Dibs'"),
        ("--scheduler-name=", "''"),
        ("--placeholder-image=", "is not an image"),
    ],
)
def test_a_value_that_no_pod_could_have_is_refused(tmp_path, option, cause):
    result = CliRunner().invoke(app, ["run", f"--kubeconfig={tmp_path}/none", option])
    assert result.exit_code == 2
    assert cause in result.output


def test_version_is_the_distributions():
    assert CliRunner().invoke(app, ["--version"]).output == f"dibs {version('dibs-scheduler')}\n"
