"""The API server as others than the product use it: people, kubelets and controllers. And its wiping between tests."""

import contextlib
import functools

from ansible_collections.gpufleet.cluster.plugins.module_utils._kube.client import METADATA, ApiError, Client

from lab.host import api_server
from lab.host.system import wait_until

MERGE = "application/merge-patch+json"
NAMESPACES = "/api/v1/namespaces"
FLAGS = (
    # No node controller would lift the taint that a new node gets.
    "--disable-admission-plugins=TaintNodesByCondition",
    "--enable-priority-and-fairness=false",
    "--watch-cache=false",
)
# The API server keeps these itself, or they are another view of a kind.
NOT_WIPED = ("namespaces", "ipaddresses", "servicecidrs", "apiservices", "flowschemas", "prioritylevelconfigurations")


class Api(Client):
    """Its requests are not the product's, so they are neither logged nor cut off."""

    def __init__(self, kubeconfig):
        super().__init__({"kubeconfig": str(kubeconfig)})
        self.kubeconfig = kubeconfig

    def items(self, path, **query):
        """With their managedFields."""
        return self.request("GET", path, **query).get("items") or []

    def create(self, item, manager="kubectl-create"):
        return self.request("POST", self.path_of(item).rpartition("/")[0], item, fieldManager=manager)

    def patch(self, path, patch, manager="kubectl-patch"):
        return self.request("PATCH", path, patch, kind=MERGE, fieldManager=manager)

    def remove(self, path):
        """At once, whatever its grace period and its finalizers."""
        with contextlib.suppress(ApiError):
            left = self.request("DELETE", path, {"gracePeriodSeconds": 0, "propagationPolicy": "Background"})
            if left["metadata"].get("finalizers") and left["kind"] != "CustomResourceDefinition":
                self.patch(path, {"metadata": {"finalizers": None}})

    def kinds(self):
        """Each served kind that can be deleted, as its group's path and its plural."""
        groups = ["/api/v1", *(f"/apis/{group['preferredVersion']['groupVersion']}" for group in self.request("GET", "/apis")["groups"])]
        served = [(group, entry) for group in groups for entry in (self.get(group) or {}).get("resources", [])]
        return [(group, entry["name"]) for group, entry in served if {"list", "delete"} <= set(entry["verbs"]) and entry["name"] not in NOT_WIPED]

    def paths(self, kinds, namespace=None):
        """Of every object of these kinds."""
        for group, plural in kinds:
            for item in self.items(f"{group}/{plural}", accept=METADATA):
                home = item["metadata"].get("namespace")
                if namespace in (None, home):
                    yield "/".join([group, *(["namespaces", home] if home else []), plural, item["metadata"]["name"]])

    def finish_namespace(self, name):
        """As the namespace controller does, once it is empty."""
        self.request("PUT", f"{NAMESPACES}/{name}/finalize", {"metadata": {"name": name}, "spec": {"finalizers": []}})


class Server:
    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig
        self.api = Api(kubeconfig)
        self.kinds = self.api.kinds()
        self._own = set(self.api.paths(self.kinds))

    def _is_its_own(self, path):
        return path in self._own or "/namespaces/kube-system/leases/apiserver-" in path

    def wipe(self, kinds=None):
        """Removes all that tests have made, or all of these kinds, and every namespace."""
        # Definitions take their objects with them.
        made = [path for path in self.api.paths(self.kinds if kinds is None else kinds) if not self._is_its_own(path)]
        for path in sorted(made, key=lambda path: "/admissionregistration.k8s.io/" not in path):
            self.api.remove(path)
        for path in (path for path in made if "/customresourcedefinitions/" in path):
            wait_until(functools.partial(self._is_gone, path), f"the end of {path}", 30, 0.02)
        for namespace in self.api.items(NAMESPACES):
            name = namespace["metadata"]["name"]
            if name != "default" and not name.startswith("kube-"):
                self.api.remove(f"{NAMESPACES}/{name}")
                self.api.finish_namespace(name)
        self.api = Api(self.kubeconfig)

    def _is_gone(self, path):
        return not self.api.get(path)


@contextlib.contextmanager
def running(folder):
    with api_server.running(folder, flags=FLAGS) as started:
        yield Server(started.kubeconfig)
