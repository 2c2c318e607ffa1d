"""The lab as an AKS cluster."""

import json

import yaml

from . import lab

INVENTORY = lab.CHECKOUT / "inventories/lab-aks"
OLD, NEW = "580.105.08", "580.178.04"
IMAGE = "kubernetes.azure.com/node-image-version"


class Fleet(lab.Ansible):
    def start(self, playbook, *arguments, **variables):
        return super().start(playbook, *arguments, inventory=INVENTORY, **variables)

    def check(self, check_id):
        return [check for check in self.report()["checks"] if check["id"] == check_id]


def inference(aks=None, **changes):
    """The lab's pool, with some keys replaced."""
    pool = yaml.safe_load((INVENTORY / "group_vars/all.yml").read_text())["gpufleet_pools"][0]
    return {**pool, **changes, "aks": {**pool["aks"], **(aks or {})}}


def nodes(pool=None):
    found = lab.get("nodes", f"--selector=kubernetes.azure.com/agentpool{f'={pool}' if pool else '!=system'}")["items"]
    return {node["metadata"]["name"]: node for node in found}


def images(pool):
    return {node["metadata"]["labels"][IMAGE] for node in nodes(pool).values()}


def rebooted_at(node):
    """When the kubelet reported the boot that the node is in now. It fails where that is the node's first."""
    boot = lab.get("node", node)["status"]["nodeInfo"]["bootID"]
    events = lab.get("events", "--namespace=default", "--field-selector=reason=Rebooted")["items"]
    (event,) = (event for event in events if boot in event["message"])
    return event["firstTimestamp"]


def writes():
    """What has been asked of Azure so far, as METHOD and the path below the cluster."""
    requests = map(json.loads, lab.run(lab.CHECKOUT / "lab/ctl", "azure", "requests", quiet=True).raw.splitlines())
    changes = (request for request in requests if request["method"] != "GET" and "Credential" not in request["path"])
    return [f"{request['method']} {request['path'].partition('managedClusters/lab')[2]}" for request in changes]


def job_spec(node):
    return {key: value for key, value in lab.job_spec(node).items() if key != "runtimeClassName"}


def start_job(name, spec):
    lab.apply(
        {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "vision", "labels": {"app": name}},
            "spec": spec,
        }
    )
    lab.kubectl("wait", "--namespace=vision", "--for=condition=Ready", f"pod/{name}", "--timeout=240s")
