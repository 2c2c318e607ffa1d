"""The API server as others than the product use it: people, kubelets and controllers. And its wiping between tests."""

import contextlib
import os
from unittest import mock

from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import METADATA, ApiError, Client

from lab.host import api_server
from lab.host.layout import GO_SETTINGS
from tests.support.simulation.store import Store

MERGE = "application/merge-patch+json"
NAMESPACES = "/api/v1/namespaces"
FLAGS = (
    # No node controller would lift the taint that a new node gets.
    "--disable-admission-plugins=TaintNodesByCondition",
    "--enable-priority-and-fairness=false",
    "--watch-cache=false",
)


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
            if left["metadata"].get("finalizers"):
                self.patch(path, {"metadata": {"finalizers": None}})

    def kinds(self):
        """Each kind that a namespace can hold, as its group's path and its plural."""
        groups = [
            "/api/v1",
            *(f"/apis/{group['preferredVersion']['groupVersion']}" for group in self.request("GET", "/apis")["groups"]),
        ]
        served = [(group, entry) for group in groups for entry in (self.get(group) or {}).get("resources", [])]
        return [
            (group, entry["name"])
            for group, entry in served
            if {"list", "delete"} <= set(entry["verbs"]) and entry["namespaced"]
        ]

    def paths(self, kinds, namespace):
        """Of every object of these kinds."""
        for group, plural in kinds:
            folder = f"{group}/namespaces/{namespace}/{plural}"
            yield from (f"{folder}/{item['metadata']['name']}" for item in self.items(folder, accept=METADATA))

    def finish_namespace(self, name):
        """As the namespace controller does, once it is empty."""
        self.request("PUT", f"{NAMESPACES}/{name}/finalize", {"metadata": {"name": name}, "spec": {"finalizers": []}})


class Server:
    def __init__(self, kubeconfig):
        self.kubeconfig = kubeconfig
        self.api = Api(kubeconfig)
        self.kinds = self.api.kinds()
        self.store = Store(kubeconfig.parent / api_server.ETCD.removeprefix("unix://"))
        self.empty = self.store.snapshot()
        # The states that provisioning has led to, by what was asked.
        self.provisioned = {}

    def wipe(self):
        self.store.restore(self.empty)
        self.api = Api(self.kubeconfig)


@contextlib.contextmanager
def running(folder):
    with contextlib.ExitStack() as stack:
        with mock.patch.dict(os.environ, GO_SETTINGS):
            started = stack.enter_context(api_server.running(folder, flags=FLAGS))
        yield Server(started.kubeconfig)
