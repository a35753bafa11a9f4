import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from dibs_shim import queuefile
from tests.integration.chart import CHART, helm, needs_promtool

ROOT = CHART.parents[1]


@pytest.fixture
def render(tmp_path):
    def render(*options):
        done = helm(tmp_path, "template", "dibs", CHART, *options)
        assert done.returncode == 0, done.stderr
        return {item["kind"]: item for item in yaml.safe_load_all(done.stdout)}

    return render


def test_the_plain_manifest_is_the_charts(tmp_path):
    rendered = helm(tmp_path, "template", "dibs", CHART).stdout
    assert (ROOT / "deploy" / "dibs.yaml").read_text() == rendered, "run `make manifest`"


def test_the_chart_has_the_packages_version_and_default_queues(render):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version
    assert render()["ConfigMap"]["data"]["queues.yaml"] == queuefile.DEFAULT.text


@pytest.mark.parametrize(
    "save",
    [str, str.rstrip, lambda text: text.replace("\n", "\r\n"), lambda text: "\ufeff" + text],
    ids=["clean", "no last newline", "CRLF", "BOM"],
)
def test_a_queue_file_arrives_as_it_was_meant(render, tmp_path, save):
    text = (ROOT / "queues.yaml").read_text() + "# {{ not a template }}, größer \n"
    (tmp_path / "queues.yaml").write_bytes(save(text).encode())

    mounted = render(f"--set-file=queues={tmp_path}/queues.yaml")["ConfigMap"]["data"]["queues.yaml"]

    assert mounted.endswith("\n")
    assert mounted.removeprefix("\ufeff").rstrip() == text.rstrip()


def test_values_become_options_and_pod_fields(render):
    values = "schedulerNames={dibs,yunikorn},trustUserAnnotation=true,placeholderImage=m/pause:1"
    rendered = render("--set", f"{values},image.repository=r/dibs,image.tag=7,nodeSelector.pool=system")
    spec = rendered["Deployment"]["spec"]["template"]["spec"]

    assert (spec["containers"][0]["image"], spec["nodeSelector"]) == ("r/dibs:7", {"pool": "system"})
    assert spec["containers"][0]["args"][-4:] == [
        "--scheduler-name=dibs",
        "--scheduler-name=yunikorn",
        "--placeholder-image=m/pause:1",
        "--trust-user-annotation",
    ]


def test_a_misspelt_value_is_refused_by_name(tmp_path):
    done = helm(tmp_path, "template", "dibs", CHART, "--set=replicaCount=3")
    assert done.returncode != 0
    assert "replicaCount" in done.stderr


def test_monitoring_carries_the_alert_rules(render):
    rendered = render("--set=monitoring.enabled=true,monitoring.labels.release=prometheus")

    assert rendered["PrometheusRule"]["spec"] == yaml.safe_load((CHART / "alerts.yaml").read_text())
    assert rendered["PodMonitor"]["metadata"]["labels"]["release"] == "prometheus"


@needs_promtool
@pytest.mark.parametrize(
    "command",
    [
        ("check", "rules", CHART / "alerts.yaml"),
        ("test", "rules", Path(__file__).with_name("alerts_test.yaml")),
    ],
    ids=["valid", "fire when they should"],
)
def test_alert_rules(command):
    done = subprocess.run(["promtool", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_image_copies_what_the_wheel_is_built_from():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {
        path.partition("/")[0] for path in build["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    }
    needed |= {
        "pyproject.toml",
        "constraints.txt",
        build["project"]["readme"],
        *build["project"]["license-files"],
    }

    copies = re.findall(r"^COPY ([^-].*) \S+$", (ROOT / "deploy" / "Dockerfile").read_text(), re.MULTILINE)
    let_in = re.findall(r"^!(.*)", (ROOT / "deploy" / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    assert set(" ".join(copies).split()) == set(let_in) == needed
