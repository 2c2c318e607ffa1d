"""A bare API server with GPU nodes that only exist as objects, and the admission rules of real platforms."""

import contextlib
import json

from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import ApiError

from lab.host import api_server
from lab.host.system import wait_until
from tests.support import admission, lab

POLICIES = "admissionregistration.k8s.io/v1"
ROLES_WITH_PODS = ("node_agent", "device_plugin", "exporter", "prometheus", "grafana")
PRIVILEGED = "object.spec.containers.exists(c, c.?securityContext.?privileged.orValue(false))"
# What GKE's API servers are started with.
CRITICAL_PODS_NEED_A_QUOTA = {
    "apiVersion": "apiserver.config.k8s.io/v1",
    "kind": "ResourceQuotaConfiguration",
    "limitedResources": [
        {
            "resource": "pods",
            "matchScopes": [
                {
                    "scopeName": "PriorityClass",
                    "operator": "In",
                    "values": ["system-node-critical", "system-cluster-critical"],
                }
            ],
        }
    ],
}


def node(name, **labels):
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}}


def namespace(name):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


class Platform(admission.Cluster):
    def __init__(self, kubeconfig, folder):
        super().__init__(kubeconfig, "1.34", False)
        self.folder = folder

    def serve(self, group, kind, plural):
        version = {
            "name": "v1",
            "served": True,
            "storage": True,
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
        }
        spec = {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": [version]}
        self.create(
            {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{plural}.{group}"},
                "spec": spec,
            }
        )
        wait_until(lambda: self.client.resource(f"{group}/v1", kind), kind)

    def forbid(self, resource, allowed, message, probe, **scope):
        """A policy, which is in force once it refuses `probe`."""
        rule = {
            "apiGroups": ["", "apps"],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"],
            "resources": [resource],
        }
        spec = {
            "matchConstraints": {"resourceRules": [rule], **scope},
            "validations": [{"expression": allowed, "message": message}],
        }
        named = {"apiVersion": POLICIES, "metadata": {"name": f"guard-{resource}"}}
        self.create({**named, "kind": "ValidatingAdmissionPolicy", "spec": spec})
        self.create(
            {
                **named,
                "kind": "ValidatingAdmissionPolicyBinding",
                "spec": {"policyName": f"guard-{resource}", "validationActions": ["Deny"]},
            }
        )
        wait_until(lambda: message in self.refusal(probe), "the policy")

    def refusal(self, item):
        try:
            self.client.request("POST", self.client.path_of(item).rpartition("/")[0], item, dryRun="All", tries=1)
        except ApiError as error:
            return str(error)
        return ""

    def state(self):
        kinds = ("Namespace", "Node", "ResourceQuota")
        return {
            (kind, item["metadata"]["name"]): item["metadata"]["resourceVersion"]
            for kind in kinds
            for item in self.client.all_of("v1", kind)
        }

    def play(self, *arguments, ok=True, **settings):
        """The start of `site`. The later roles are skipped: they wait for pods, which nothing runs here."""
        described = {
            "name": "prod",
            "pools": [{"name": "training", "selector": {"rack": "a"}}],
            "kubeconfig": self.access["kubeconfig"],
            **settings,
        }
        variables = {f"gpufleet_{name}": value for name, value in described.items()}
        later = [{"role": f"gpufleet.cluster.{role}", "when": "false", "tags": [role]} for role in ROLES_WITH_PODS]
        roles = [{"role": "gpufleet.cluster.node_pools", "tags": ["node_pools"]}, *later]
        play = {"hosts": "localhost", "gather_facts": False, "vars": variables, "roles": roles}
        (self.folder / "play.yml").write_text(json.dumps([play]))
        return lab.run("ansible-playbook", "-i", "localhost,", self.folder / "play.yml", *arguments, ok=ok).text


@contextlib.contextmanager
def running(folder):
    lab.require_lab()
    plugins = [{"name": "ResourceQuota", "configuration": CRITICAL_PODS_NEED_A_QUOTA}]
    config = folder / "admission.json"
    config.write_text(
        json.dumps({"apiVersion": "apiserver.config.k8s.io/v1", "kind": "AdmissionConfiguration", "plugins": plugins})
    )
    with api_server.running(folder, flags=[f"--admission-control-config-file={config}"]) as server:
        yield Platform(server.kubeconfig, folder)
