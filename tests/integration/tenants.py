"""People who use a cluster under a role of their own, and what they send."""

import json

import urllib3

from dibs.sandbox.api import MERGE, ApiError
from tests.integration.manifests import pod, template
from tests.integration.webhook import STAMP

RBAC = "rbac.authorization.k8s.io"


class Person:
    """A member of the group ml, which `move_in` gives its role."""

    def __init__(self, cluster, name):
        self._cluster = cluster
        self._pool = urllib3.PoolManager(ca_certs=str(cluster.control_plane.certificate))
        token = json.loads(cluster.control_plane.kubeconfig.read_text())["users"][0]["user"]["token"]
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Impersonate-User": name.encode().decode("latin-1"),
            "Impersonate-Group": "ml",
        }

    def call(self, method, path, body, content_type="application/json"):
        url, headers = self._cluster.api.server + path, self._headers | {"Content-Type": content_type}
        reply = self._pool.request(method, url, body=json.dumps(body), headers=headers)
        if reply.status >= 300:
            raise ApiError(reply.status, reply.json()["message"])
        return reply.json()

    def _path(self, item, name=""):
        version, namespace = item["apiVersion"], item["metadata"].get("namespace", self._cluster.namespace)
        root = f"/apis/{version}" if "/" in version else "/api/v1"
        return f"{root}/namespaces/{namespace}/{item['kind'].lower()}s/{name}".removesuffix("/")

    def create(self, item):
        return self.call("POST", self._path(item), item)

    def tries(self, item):
        return self.call("POST", self._path(item) + "?dryRun=All", item)

    def patch(self, item, patch):
        return self.call("PATCH", self._path(item, item["metadata"]["name"]), patch, MERGE)

    def replace(self, item):
        return self.call("PUT", self._path(item, item["metadata"]["name"]), item)


def move_in(cluster, role="edit", managed=True):
    """Gives the group ml a role in the test's namespace and in `plain`, and returns its member sue."""
    if managed:
        cluster.patch("Namespace", cluster.namespace, {"metadata": {"labels": {"dibs/managed": "true"}}})
    cluster.add_namespace("plain")
    # The sandbox runs no controller that would gather the role from its parts.
    parts = ["system:aggregate-to-view", "system:aggregate-to-edit"] if role == "edit" else [role]
    for namespace in ("plain", cluster.namespace):
        for part in parts:
            binding = {
                "apiVersion": f"{RBAC}/v1",
                "kind": "RoleBinding",
                "metadata": {"name": f"ml-{part}", "namespace": namespace},
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": part},
                "subjects": [{"kind": "Group", "name": "ml"}],
            }
            cluster.create(binding)
    sue, probe = Person(cluster, "sue"), pod("probe")
    cluster.wait_for(lambda: not refusal(sue.tries, probe) and (not managed or user_of(sue.tries(probe))))
    return sue


def refusal(call, *arguments):
    try:
        call(*arguments)
    except ApiError as error:
        return str(error)
    return ""


def user_of(item):
    """Of a pod, or of the template of an owner."""
    text = item["spec"].get("template", item).get("metadata", {}).get("annotations", {}).get(STAMP)
    return text and json.loads(text)["user"]


def owned(item, kind, version="apps/v1"):
    owner = {"apiVersion": version, "kind": kind, "name": "owner", "uid": "1", "controller": True}
    return item | {"metadata": item["metadata"] | {"ownerReferences": [owner]}}


def service(**fields):
    return template(schedulerName=None, restartPolicy="Always", labels={"app": "web"}, **fields)


def deployment(replicas=0, **fields):
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": service(**fields)}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}


def with_image(image):
    return {"spec": {"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}}
