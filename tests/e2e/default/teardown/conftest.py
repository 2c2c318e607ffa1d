"""One lab with others' things in it, on which every capability is used.

Each test starts from what the one before left.
"""

import re

import pytest
import yaml

from tests.e2e.default.teardown import snapshot
from tests.support import drivers, lab

DRIVER = {"version": drivers.OLD, "repository": drivers.MIRROR}
DESCRIPTION = {
    "pools": [
        {
            "name": "training",
            "selector": {"kubernetes.io/hostname": "h100-1"},
            "labels": {"team": "research"},
            "taints": ["nvidia.com/gpu=present:NoSchedule", "tier=gold:PreferNoSchedule"],
            "take_over": True,
            "driver": {**DRIVER, "harden": True},
            "cache": {"path": "/mnt/gpu-cache", "devices": ["/dev/disk/by-id/nvme-spare"]},
        },
        {
            "name": "notebooks",
            "selector": {"kubernetes.io/hostname": "h100-2"},
            "driver": {**DRIVER, "version": drivers.NEW, "default_runtime": True},
            "time_slicing": {"replicas": 2},
        },
        {"name": "inference", "selector": {"accelerator": "a100"}, "mig": {"layout": {"1g.10gb": 7}}},
    ],
    "monitoring": {"interval": 2, "scrape_namespaces": "jobs"},
    "admission": {"mode": "deny"},
    "tenants": [
        {"name": "vision", "workload": "training", "quota": {"nvidia.com/gpu": 4}},
        {"name": "speech", "workload": "inference", "pools": ["inference"], "quota": {"nvidia.com/gpu": 4}},
    ],
}


class Fleet(lab.Ansible):
    def start(self, playbook, *arguments, **variables):
        return super().start(playbook, *arguments, **{**DESCRIPTION, **variables})

    def tear_down(self, *arguments, **variables):
        """The lists that the playbook prints, whether it reports a change, and its whole text."""
        run = self.play("teardown", *arguments, **variables)
        printed = yaml.safe_load(re.search(r"^ +msg:\n(?: +.*\n)+", run.raw, re.M)[0])["msg"]
        return {**printed, "changed": "changed=1" in run.text, "text": run.text}


def item(version, kind, name, namespace=None, **content):
    return {
        "apiVersion": version,
        "kind": kind,
        "metadata": {"name": name, **({"namespace": namespace} if namespace else {})},
        **content,
    }


def definition(kind, version):
    plural, schema = f"{kind.lower()}s", {"openAPIV3Schema": {"type": "object"}}
    versions = [{"name": version, "served": True, "storage": True, "schema": schema}]
    spec = {
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": versions,
    }
    return item("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{plural}.example.com", spec=spec)


def add_others_things():
    lab.ctl("shell", "system-1", "install", "-d", "-m", "777", "/srv/prometheus")
    volume = {
        "storageClassName": "local",
        "capacity": {"storage": "50Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": "/srv/prometheus"},
    }
    lab.apply(
        *(item("v1", "Namespace", name) for name in ("jobs", "vision", "gpufleet-system")),
        item("storage.k8s.io/v1", "StorageClass", "local", provisioner="none"),
        item("v1", "PersistentVolume", "local", spec=volume),
        item("v1", "ResourceQuota", "theirs", "vision", spec={"hard": {"pods": "50"}}),
        item("networking.k8s.io/v1", "NetworkPolicy", "theirs", "vision", spec={"podSelector": {}}),
        item("v1", "ConfigMap", "theirs", "gpufleet-system"),
        item("rbac.authorization.k8s.io/v1", "ClusterRole", "gpufleet-lookalike"),
        # The group's preferred version is v1, which has no Note.
        definition("Book", "v1"),
        definition("Note", "v1alpha1"),
    )
    lab.kubectl("label", "namespace", "gpufleet-system", "pod-security.kubernetes.io/enforce=baseline")
    lab.kubectl("annotate", "storageclass/local", "storageclass.kubernetes.io/is-default-class=true")
    lab.kubectl("label", "node", "h100-1", "team=physics", "rack=r12")
    lab.kubectl("annotate", "node", "h100-1", "example.com/owner=physics")
    lab.kubectl("taint", "node", "h100-1", "tier=silver:PreferNoSchedule", "theirs=yes:PreferNoSchedule")
    # The same taint as ours.
    lab.kubectl("taint", "node", "a100-1", "nvidia.com/gpu=present:NoSchedule")
    drivers.on("h100-1", "apt-mark", "hold", "runc", min(drivers.packages("h100-1")))
    for name in ("jobs", "vision", "gpufleet-system"):
        lab.kubectl(
            "wait", f"--namespace={name}", "--for=create", "serviceaccount/default", "configmap/kube-root-ca.crt"
        )


@pytest.fixture(scope="session")
def untouched():
    with lab.running("default"):
        add_others_things()
        yield snapshot.take()


@pytest.fixture(scope="session")
def fleet(untouched, tmp_path_factory):
    fleet = Fleet(tmp_path_factory.mktemp("fleet"))
    fleet.play("site", drivers.NO_VERDICT)
    fleet.play(
        "maintain",
        drivers.NO_VERDICT,
        only_nodes="a100-1",
        maintenance_tasks=str(fleet.file("tasks.yml", [{"ansible.builtin.ping": {}}])),
    )
    # It ends with a verification, whose probe runs.
    fleet.play("upgrade")
    drivers.on("h100-1", "sh", "-c", "echo weights > /mnt/gpu-cache/namespaces/vision/model")
    for name, node in (("notebook", "h100-2"), ("server", "a100-1")):
        lab.apply(item("v1", "Pod", name, "vision", spec=lab.job_spec(node)))
    lab.kubectl("wait", "--namespace=vision", "--for=condition=Ready", "pods", "--all", "--timeout=120s")
    return fleet
