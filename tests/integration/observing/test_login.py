"""The login, with the chart's own RBAC and through the real API server's proxy."""

import json
import re
import subprocess
import sys
from base64 import b64decode
from contextlib import closing
from http.client import HTTPConnection
from itertools import count

import pytest
import urllib3
from playwright.sync_api import expect

from dibs.sandbox.processes import Processes
from dibs.sandbox.programs import program
from tests.integration.chart import CHART, NAMESPACE, Release, helm
from tests.integration.cluster import Dibs
from tests.integration.manifests import pod
from tests.integration.observing.command import error, run
from tests.integration.observing.tunnel import TunnelledControlPlane

QUEUES = """\
partitions:
  - name: default
    placementrules: [{name: user, create: true, parent: {name: fixed, value: people}}]
    queues: [{name: root, submitacl: '*', queues: [{name: people, parent: true, adminacl: boss}]}]
"""
SECRETS = "merger|banker|boss"
"""A workload, its user, and a user whom only the queue file names."""


class Site:
    """The chart, with replicas behind its Service, a viewer, and a pod that waits."""

    def __init__(self, processes):
        self.processes = processes
        self.control_plane = TunnelledControlPlane(processes)
        self.control_plane.start(controllers=False)
        self.api = self.control_plane.api
        self.release = Release(self)
        self.replicas, self._numbers = [], count(1)
        self.tokens = {name: self._account(name) for name in ("viewer", "operator", "tenant")}
        self._bind("dibs-viewer", {"kind": "User", "name": "carol"}, self._subject("viewer"))
        self._bind("dibs-operator", self._subject("operator"))
        self.viewer = self.kubeconfig({"token": self.tokens["viewer"]})
        self.api.create(pod("merger", serviceAccountName="banker"))

    def _account(self, name):
        self.api.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}})
        return self.control_plane.service_account_token("default", name)

    def _subject(self, name):
        return {"kind": "ServiceAccount", "name": name, "namespace": "default"}

    def _bind(self, role, *subjects):
        group = "rbac.authorization.k8s.io"
        binding = {"apiVersion": f"{group}/v1", "kind": "RoleBinding", "metadata": {"name": f"{role}s"}}
        reference = {"apiGroup": group, "kind": "Role", "name": role}
        self.api.create(binding | {"roleRef": reference, "subjects": subjects}, NAMESPACE)

    def kubeconfig(self, user):
        path = self.control_plane.write_kubeconfig(f"kubeconfig-{next(self._numbers)}", "")
        config = json.loads(path.read_text())
        config["users"][0]["user"] = user
        path.write_text(json.dumps(config))
        return path

    def start(self):
        # The chart's arguments ask for the login by listening on every address, which no test does.
        dibs = Dibs(self.processes, self.release.kubeconfig, QUEUES, [*self.release.arguments, "--auth=key"])
        dibs.wait_until_ready()
        self.replicas.append(dibs)
        return dibs

    def serve(self, dibs):
        """Makes it the one endpoint of the Service."""
        number = next(self._numbers)
        name, address = f"dibs-{number}", f"198.51.100.{number}"
        self.control_plane.tunnel.ports[address] = urllib3.util.parse_url(dibs.url).port
        self.api.create(pod(name, schedulerName="default-scheduler"), NAMESPACE)
        status = {"status": {"podIP": address, "podIPs": [{"ip": address}]}}
        path = self.api.path("Pod", f"{name}/status", NAMESPACE)
        self.api.call("PATCH", path, status, "application/merge-patch+json")
        target = {"ip": address, "targetRef": {"kind": "Pod", "namespace": NAMESPACE, "name": name}}
        subsets = [{"addresses": [target], "ports": [{"name": "http", "port": 9080}]}]
        endpoints = {
            "apiVersion": "v1",
            "kind": "Endpoints",
            "metadata": {"name": "dibs"},
            "subsets": subsets,
        }
        self.api.call("PUT", self.api.path("Endpoints", "dibs", NAMESPACE), endpoints)
        # Newer API servers go by the slices instead.
        endpoint_slice = {
            "apiVersion": "discovery.k8s.io/v1",
            "kind": "EndpointSlice",
            "metadata": {"name": "dibs", "labels": {"kubernetes.io/service-name": "dibs"}},
            "addressType": "IPv4",
            "ports": subsets[0]["ports"],
            "endpoints": [{"addresses": [address], "targetRef": target["targetRef"]}],
        }
        self.api.delete("EndpointSlice", "dibs", NAMESPACE)
        self.api.create(endpoint_slice, NAMESPACE)

    def shows_work(self, kubeconfig=None):
        return "merger" in run("apps", kubeconfig=kubeconfig or self.viewer).stdout

    def wait_until(self, condition):
        self.control_plane.children["kube-apiserver"].wait_until(condition)

    def key(self):
        return b64decode(self.api.get("Secret", "dibs-login", NAMESPACE)["data"]["key"]).decode()

    def helm(self, *arguments):
        done = helm(self.processes.directory, *arguments, kubeconfig=self.control_plane.kubeconfig)
        assert done.returncode == 0, done.stderr
        return done.stdout


@pytest.fixture(scope="module")
def site():
    with closing(Processes()) as processes:
        site = Site(processes)
        site.start()
        site.serve(site.start())
        site.wait_until(site.shows_work)
        yield site
        site.control_plane.tunnel.shutdown()
        assert not [dibs.log for dibs in site.replicas if "Traceback" in dibs.log]


@pytest.fixture(scope="module")
def dashboard(site):
    command = [sys.executable, "-m", "dibs", "dashboard", "--listen=127.0.0.1:0"]
    child = site.processes.start("dashboard", command, {"KUBECONFIG": str(site.viewer)})
    child.wait_until(lambda: "Ctrl-C" in child.log)
    yield re.search(r"http://[\d.:]+", child.log)[0]
    assert "Traceback" not in child.log


def get(url, **headers):
    return urllib3.request("GET", url, headers=headers, retries=False, timeout=60)


def test_without_a_login_only_the_probes_and_metrics_answer_and_they_name_no_one(site):
    leader = site.replicas[0]
    leader.write_queues(QUEUES.replace("adminacl: boss", "maxapplications: boss"))
    site.wait_until(lambda: "boss" in run("queues", kubeconfig=site.viewer).stderr)

    for dibs in site.replicas:
        for path in ("/", "/static/icon.svg", "/ws/v1/config", "/ws/v1/metrics", "/ws/v1/dibs/apps", "/none"):
            for headers in ({}, {"Dibs-Key": "0" * 64}, {"Dibs-Key": "é"}, {"Dibs-Forwarded": "1"}):
                answer = get(dibs.url + path, **headers)
                assert answer.status in (403, 503)
                assert not re.search(SECRETS, answer.data.decode())
        for path in ("/healthz", "/readyz", "/metrics"):
            answer = dibs.get(path)
            assert answer.status == 200
            assert not re.search(SECRETS, answer.data.decode())

    assert "dibs dashboard" in leader.get("/").data.decode()
    assert "queue file: failing" in leader.get("/healthz").data.decode()
    assert leader.metric("dibs_queue_pending", queue="root.people", resource="pods") == 1
    assert "banker" in get(leader.url + "/ws/v1/metrics", **{"Dibs-Key": site.key()}).data.decode()
    leader.write_queues(QUEUES)


def test_every_kind_of_login_works_through_a_standby_and_dibs_gets_no_credentials(site):
    directory, token = site.processes.directory, site.tokens["viewer"]
    version = "client.authentication.k8s.io/v1"
    printed = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}})
    plugin = {"apiVersion": version, "command": "echo", "args": [printed], "interactiveMode": "Never"}
    certificate = {"client-certificate": f"{directory}/carol.crt", "client-key": f"{directory}/carol.key"}

    for user in ({"token": token}, certificate, {"exec": plugin}):
        assert site.shows_work(site.kubeconfig(user))

    delivered = site.control_plane.tunnel.delivered.decode()
    assert site.replicas[1].metric("dibs_leader") == 0
    assert "Dibs-Key: " in delivered
    assert token not in delivered
    assert "authorization" not in delivered.lower()


def test_at_the_service_itself_a_viewer_logs_in_and_a_tenant_is_told_what_to_ask_for(site):
    url, tenant = site.replicas[1].url, site.kubeconfig({"token": site.tokens["tenant"]})

    assert "merger" in run("apps", server=url, kubeconfig=site.viewer).stdout
    assert error(run("apps", server=url, kubeconfig=tenant)).endswith("ask for the Role dibs-viewer")
    assert error(run("apps", server=url)).endswith("takes a kubeconfig for its cluster")
    assert error(run("dashboard", "--listen=127.0.0.1:0", kubeconfig=tenant)).endswith("Role dibs-viewer")


def test_an_operator_is_told_of_a_queue_that_does_not_exist(site):
    operator = site.kubeconfig({"token": site.tokens["operator"]})

    assert "did you mean queue/root.people" in error(run("hold", "queue/peple", kubeconfig=operator))


def test_the_dashboard_serves_every_page_and_the_rest_api(dashboard, page):
    failed = []
    page.on("response", lambda response: response.ok or failed.append(response.url))
    page.goto(dashboard)

    for name in ("Queues", "Nodes", "Usage", "Applications"):
        page.get_by_role("navigation").get_by_role("link", name=name).click()
        expect(page.locator("[aria-current=page]")).to_have_text(name)
    page.get_by_role("link", name="merger").click()

    expect(page.locator("main")).to_contain_text("The cluster has no nodes")
    assert not failed
    assert "default-src 'none'" in get(dashboard).headers["Content-Security-Policy"]
    assert get(f"{dashboard}/ws/v1/partitions").json()[0]["name"] == "default"
    assert get(f"{dashboard}/ws/v1/config", Accept="application/json").json()
    assert get(f"{dashboard}/ws/v1/partition/default/application/a%20b%3F%25").json()["status_code"] == 404


def test_the_dashboard_is_closed_to_other_origins_and_leads_nowhere_but_to_dibs(site, dashboard, page):
    port = int(dashboard.rpartition(":")[2])
    # Any other server's page will do as another origin.
    page.goto(f"{site.replicas[0].url}/readyz")

    for mode in ("cors", "no-cors"):
        fetched = "([url, mode]) => fetch(url, {mode}).then((it) => it.text(), () => '')"
        assert page.evaluate(fetched, [f"{dashboard}/ws/v1/dibs/apps", mode]) == ""
    assert get(dashboard, **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "iframe"}).status == 403
    assert get(dashboard, Host=f"rebound.example:{port}").status == 403
    assert get(dashboard, Host=f"localhost:{port}").status == 200
    assert urllib3.request("POST", dashboard).status == 405
    for up in ("/..", "/%2e%2E", "%2F.."):
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", f"/static{up * 4}/secrets/dibs-login")
            assert connection.getresponse().status == 404
    page.evaluate("(url) => { location = url }", dashboard)
    expect(page.locator("#updated")).to_be_visible()
    assert "others would get your login" in error(run("dashboard", "--listen=:0"))


def test_an_open_page_goes_on_over_an_upgrade_and_a_failover(site, dashboard, page):
    page.goto(f"{dashboard}/?view=apps")
    old_key = site.key()

    site.helm("upgrade", "dibs", CHART, "--reuse-values", "--set=placeholderImage=pause:1")
    assert site.shows_work()
    assert site.replicas[0].stop() == 0
    site.api.create(pod("afterwards"))

    expect(page.locator("#apps")).to_contain_text("afterwards")
    expect(page.locator("#offline")).to_be_hidden()
    assert site.shows_work()
    assert get(site.replicas[1].url, **{"Dibs-Key": old_key}).status == 403


def test_a_rendered_chart_works_and_without_its_right_dibs_stays_closed_and_says_why(site):
    for dibs in site.replicas:
        dibs.stop()
    site.helm("uninstall", "dibs")
    site.api.delete("Secret", "dibs-login", NAMESPACE)

    def apply(*values):
        rendered = site.helm("template", "dibs", CHART, *values)
        command = [program("kubectl"), f"--kubeconfig={site.control_plane.kubeconfig}", "apply", "-f-"]
        home = {"HOME": str(site.processes.directory)}
        subprocess.run([*command, "--validate=false"], input=rendered, text=True, check=True, env=home)

    apply("--set=http.auth=none")
    site.release.token = site.control_plane.service_account_token(NAMESPACE, "dibs")
    site.release.write_kubeconfig()
    site.serve(site.start())
    site.wait_until(lambda: "dibs-login cannot be written" in run("apps", kubeconfig=site.viewer).stderr)

    apply()
    site.wait_until(site.shows_work)
