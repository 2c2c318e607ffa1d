"""A fleet that the released commit has provisioned, with jobs on it. Each test starts from what the one before left."""

import time
from dataclasses import dataclass

import pytest

from tests.e2e.takeover import stored
from tests.support import drivers, lab, release

DESCRIPTION = {
    "pools": [
        {
            "name": "training",
            "selector": {"accelerator": "h100"},
            "labels": {"team": "research"},
            "take_over": True,
            "driver": {"version": drivers.OLD, "repository": drivers.MIRROR, "harden": True},
            "cache": {"path": "/mnt/gpu-cache", "devices": ["/dev/disk/by-id/nvme-spare"]},
        },
        {"name": "inference", "selector": {"accelerator": "a100"}, "mig": {"layout": {"1g.10gb": 7}}},
        {"name": "notebooks", "selector": {"accelerator": "t4"}, "time_slicing": {"replicas": 2}},
    ],
    "monitoring": {"interval": 2},
    "admission": {"mode": "deny"},
    "tenants": [{"name": "vision", "workload": "training", "quota": {"nvidia.com/gpu": 4}}],
    "verify_probe": "none",
}


class Fleet(lab.Ansible):
    """Both releases get the same description, and the released commit's inventory."""

    def __init__(self, folder, inventory, collections=None):
        super().__init__(folder)
        self.inventory = inventory
        self.environment = {"ANSIBLE_COLLECTIONS_PATH": str(collections)} if collections else {}

    def start(self, playbook, *arguments, **variables):
        return super().start(
            playbook, *arguments, inventory=self.inventory, env=self.environment, **{**DESCRIPTION, **variables}
        )

    def maintain_notebooks(self, task, **options):
        tasks = str(self.file("tasks.yml", [task]))
        return self.play(
            "maintain", only_pools="notebooks", maintenance_reason="firmware", maintenance_tasks=tasks, **options
        )


@dataclass
class Released:
    fleet: Fleet
    time: float
    jobs: dict
    stored: dict


def jobs():
    """What changes when a job is restarted, replaced or told to leave."""
    pods = [
        (pod["metadata"], pod["status"]["containerStatuses"][0])
        for pod in lab.get("pods", "--namespace=vision")["items"]
    ]
    return {metadata["uid"]: (metadata.get("deletionTimestamp"), container["state"]) for metadata, container in pods}


def prepare_cluster():
    lab.ctl("shell", "system-1", "install", "-d", "-m", "777", "/srv/prometheus")
    default = {"name": "local", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    volume = {
        "storageClassName": "local",
        "capacity": {"storage": "50Gi"},
        "accessModes": ["ReadWriteOnce"],
        "hostPath": {"path": "/srv/prometheus"},
    }
    lab.apply(
        {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": default, "provisioner": "none"},
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "local"}, "spec": volume},
    )
    lab.kubectl("create", "namespace", "gpufleet-system")
    lab.kubectl("label", "namespace", "gpufleet-system", "pod-security.kubernetes.io/enforce=baseline")
    lab.kubectl("label", "node", "h100-1", "team=physics")


def start_jobs():
    trainer = lab.job_spec(
        "h100-1", volumes=[{"name": "cache", "persistentVolumeClaim": {"claimName": "gpu-cache-training"}}]
    )
    trainer["containers"][0]["volumeMounts"] = [{"name": "cache", "mountPath": "/cache"}]
    for name, spec in (("trainer", trainer), ("server", lab.job_spec("a100-1"))):
        lab.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "vision"}, "spec": spec})
    lab.kubectl("wait", "--namespace=vision", "--for=condition=Ready", "pods", "--all", "--timeout=120s")
    drivers.on("h100-1", "sh", "-c", "echo weights > /mnt/gpu-cache/namespaces/vision/model")


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    collections = tmp_path_factory.mktemp("collections")
    fleet = Fleet(tmp_path_factory.mktemp("released"), release.install(collections) / "inventories/lab", collections)
    with pytest.MonkeyPatch.context() as patch:
        # The release's exporter cannot watch MIG under the lab's default toolkit.
        patch.setenv("GPUFLEET_LAB_TOOLKIT", "1.20.1")
        with lab.running("takeover"):
            prepare_cluster()
            fleet.play("site", drivers.NO_VERDICT)
            start_jobs()
            fleet.play("verify", verify_save_evidence=True)
            fleet.maintain_notebooks({"ansible.builtin.fail": {"msg": "the flash failed"}}, ok=False)
            fleet.play("usage", usage_window="10m")
            yield Released(fleet, time.time(), jobs(), stored.collect(fleet.folder))


@pytest.fixture
def today(released, tmp_path):
    return Fleet(tmp_path, released.fleet.inventory)
