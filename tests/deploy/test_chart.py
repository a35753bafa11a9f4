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


@pytest.mark.parametrize(
    ("values", "login"), [("replicas=2", True), ("http=null", True), ("http.auth=none", False)]
)
def test_dibs_has_a_login_and_the_right_to_its_secret_unless_that_is_turned_off(tmp_path, values, login):
    rendered = helm(tmp_path, "template", "dibs", CHART, "--set", values).stdout
    items = {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(rendered)}
    arguments = items["Deployment", "dibs"]["spec"]["template"]["spec"]["containers"][0]["args"]

    assert "--listen=:9080" in arguments
    assert ("--auth=none" not in arguments) == login
    assert any("secrets" in rule["resources"] for rule in items["Role", "dibs"]["rules"]) == login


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


@pytest.mark.parametrize("typed", ["20261226", "20261226083000", "0", "true", "v1.10"])
def test_a_value_that_must_be_text_arrives_as_it_was_typed(render, tmp_path, typed):
    (tmp_path / "values.yaml").write_text(
        """
        image: {tag: TYPED}
        nodeSelector: {a: TYPED}
        podAnnotations: {a: TYPED}
        tolerations: [{key: a, value: TYPED}, {operator: Exists}]
        monitoring: {enabled: true, labels: {a: TYPED}}
        """.replace("TYPED", typed)
    )

    rendered = render(f"--values={tmp_path}/values.yaml")

    pod = rendered["Deployment"]["spec"]["template"]
    assert pod["spec"]["containers"][0]["image"] == f"dibs:{typed}"
    assert pod["spec"]["nodeSelector"] == pod["metadata"]["annotations"] == {"a": typed}
    assert pod["spec"]["tolerations"] == [{"key": "a", "value": typed}, {"operator": "Exists"}]
    assert {rendered[kind]["metadata"]["labels"]["a"] for kind in ("PodMonitor", "PrometheusRule")} == {typed}


@pytest.mark.parametrize(
    ("key", "value"),
    [("image", "{tag: 1.10}"), ("image", "{tag: 1234e56}"), ("nodeSelector", "{cuda: 12.10}")],
)
def test_a_number_that_has_lost_digits_is_refused(tmp_path, key, value):
    (tmp_path / "values.yaml").write_text(f"{key}: {value}")
    done = helm(tmp_path, "template", "dibs", CHART, f"--values={tmp_path}/values.yaml")
    assert done.returncode != 0
    assert f"/{key}/" in done.stderr


def test_large_numbers_stay_integers(render, tmp_path):
    (tmp_path / "values.yaml").write_text("{replicas: 1000000, podSecurityContext: {runAsUser: 1000680000}}")
    spec = render(f"--values={tmp_path}/values.yaml")["Deployment"]["spec"]
    assert (
        repr((spec["replicas"], spec["template"]["spec"]["securityContext"]["runAsUser"]))
        == "(1000000, 1000680000)"
    )


def test_a_namespace_can_look_like_a_number(tmp_path):
    rendered = helm(tmp_path, "template", "dibs", CHART, "--namespace=2026").stdout
    mentions = [token for token in yaml.scan(rendered) if getattr(token, "value", None) == "2026"]
    assert {token.plain for token in mentions} == {False}


@pytest.mark.parametrize(("value", "there"), [("null", True), ("false", False)])
def test_flow_schemas_are_left_out_only_on_request(render, value, there):
    assert ("FlowSchema" in render(f"--set=flowSchemas={value}")) == there


@pytest.mark.parametrize(
    ("value", "may"),
    [("replicas=2", False), ("setDeadlines=true", True), ("queues=dibs.runtime.max: 1h", True)],
)
def test_dibs_may_patch_pods_only_to_set_deadlines(render, value, may):
    rules = render(f"--set={value}")["ClusterRole"]["rules"]
    assert any("pods" in rule["resources"] and "patch" in rule["verbs"] for rule in rules) == may


def test_the_last_releases_values_need_no_webhook_key(render):
    assert render("--set=webhook=null") == render()
    assert "MutatingWebhookConfiguration" not in render()


def test_cert_manager_issues_what_the_webhook_mounts_and_the_api_server_trusts(tmp_path):
    values = "--set=webhook.enabled=true,webhook.certManager=true,webhook.replicas=null,schedulerNames={a,b}"
    rendered = yaml.safe_load_all(helm(tmp_path, "template", "dibs", CHART, values).stdout)
    items = {(item["kind"], item["metadata"]["name"]): item for item in rendered}

    certificate, deployment = (items[kind, "dibs-webhook"]["spec"] for kind in ("Certificate", "Deployment"))
    pod = deployment["template"]["spec"]
    assert (deployment["replicas"], pod["containers"][0]["args"][-1]) == (2, "--scheduler-name=a")
    assert pod["volumes"][0]["secret"]["secretName"] == certificate["secretName"]
    assert certificate["dnsNames"] == ["dibs-webhook.dibs.svc"]
    authority = items["Issuer", certificate["issuerRef"]["name"]]["spec"]["ca"]["secretName"]
    assert items["Certificate", "dibs-webhook-ca"]["spec"]["secretName"] == authority
    assert "Secret" not in {kind for kind, _ in items}
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        marks, (hook,) = items[kind, "dibs"]["metadata"]["annotations"], items[kind, "dibs"]["webhooks"]
        assert marks == {"cert-manager.io/inject-ca-from": "dibs/dibs-webhook"}
        assert "caBundle" not in hook["clientConfig"]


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
