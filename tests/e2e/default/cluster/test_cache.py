import pytest

from lab.host.system import wait_until
from tests.support import lab

PATH = "/mnt/gpu-cache"
SPARE = "/dev/disk/by-id/nvme-spare"
CACHE = {"path": PATH, "devices": [SPARE], "namespaces": ["vision", "jobs"]}
QUICK = {"only_nodes": "h100-1", "verify_probe": "none"}


def site(ansible, *arguments, ok=True, **changes):
    return ansible.play(
        "site", "--tags=nvme_cache", *arguments, ok=ok, pools=lab.pools(training={"cache": {**CACHE, **changes}})
    )


def on(node, command, ok=True):
    return lab.ctl("shell", node, "sh", "-c", command, ok=ok).strip()


def start_pod(name, command, namespace="jobs", user=1000, node="h100-1"):
    """As the restricted Pod Security level wants it."""
    security = {
        "runAsNonRoot": True,
        "runAsUser": user,
        "runAsGroup": user,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {
        "name": "job",
        "image": "lab.invalid/busybox:1",
        "command": ["sh", "-c", command],
        "volumeMounts": [{"name": "cache", "mountPath": "/cache"}],
    }
    spec = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "nodeSelector": {"kubernetes.io/hostname": node},
        "tolerations": [{"key": "nvidia.com/gpu", "operator": "Exists"}],
        "containers": [
            {
                **container,
                "securityContext": {**security, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            }
        ],
        "volumes": [{"name": "cache", "persistentVolumeClaim": {"claimName": "gpu-cache-training"}}],
    }
    lab.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec})


def output_of(name, namespace="jobs"):
    lab.kubectl(
        "wait", f"--namespace={namespace}", "--for=jsonpath={.status.phase}=Succeeded", f"pod/{name}", "--timeout=150s"
    )
    output = lab.kubectl("logs", f"--namespace={namespace}", name).strip()
    lab.kubectl("delete", f"--namespace={namespace}", f"pod/{name}")
    return output


def in_pod(command, namespace="jobs", **options):
    start_pod("once", command, namespace, **options)
    return output_of("once", namespace)


def findings(ansible, ok, **variables):
    ansible.play("verify", ok=ok, **QUICK, **variables)
    return {check["id"]: check["message"] for check in ansible.findings()}


@pytest.fixture(autouse=True)
def claim_for_jobs(ansible):
    site(ansible)
    yield
    lab.ctl("heal", "h100-1")
    lab.kubectl("delete", "--namespace=jobs", "pods,persistentvolumeclaims", "--all")
    lab.kubectl("delete", "--ignore-not-found", "persistentvolume/gpufleet-cache.training.jobs")
    ansible.play("site", "--tags=nvme_cache")


@pytest.mark.slow
def test_pods_share_a_folder_over_a_reboot_and_wait_while_the_cache_is_missing(ansible):
    lab.kubectl("label", "--overwrite", "namespace", "vision", "pod-security.kubernetes.io/enforce=restricted")
    in_pod("mkdir /cache/model && echo weights > /cache/model/file", "vision")
    assert in_pod("ls /cache") == ""

    lab.ctl("fault", "h100-1", "disk-lost")
    start_pod("reader", "echo more >> /cache/model/file && cat /cache/model/file", "vision", user=2000)
    wait_until(
        lambda: "hostPath type check failed" in lab.kubectl("get", "events", "--namespace=vision"), "the pod to wait"
    )
    assert "Operation not permitted" in on("h100-1", f"mkdir -p {PATH}/namespaces/vision", ok=False)
    lab.await_allocatable("h100-1", 8)
    assert findings(ansible, ok=False) == {
        "cache.mounted": f"no cache is mounted at {PATH}: {SPARE} is not a disk of this node"
    }
    assert (lab.get("pod", "reader", "--namespace=vision")["status"]["phase"], on("h100-1", f"ls -A {PATH}")) == (
        "Pending",
        "",
    )

    lab.ctl("heal", "h100-1")
    assert output_of("reader", "vision").split() == ["weights", "more"]
    lab.await_allocatable("h100-1", 8)


@pytest.mark.slow
def test_verify_finds_a_full_a_read_only_and_a_foreign_cache_and_measures_a_sound_one(ansible):
    assert findings(ansible, ok=True, verify_throughput=True) == {}
    assert "MB/s" in next(check["message"] for check in ansible.report()["checks"] if check["id"] == "cache.throughput")
    on("h100-1", f"fallocate --length $(($(df --output=avail {PATH} | tail -1) - 1024))K {PATH}/big")
    assert list(findings(ansible, ok=False)) == ["cache.space"]
    on("h100-1", f"rm {PATH}/big; mount -o remount,ro,bind {PATH}")
    assert list(findings(ansible, ok=False)) == ["cache.writable"]
    on("h100-1", f"umount {PATH}; mount -t tmpfs other {PATH}")
    assert list(findings(ansible, ok=False)) == ["cache.disks"]
    on("h100-1", f"umount {PATH}")


@pytest.mark.slow
def test_the_agent_rebuilds_a_blank_disk_and_serves_a_new_node(ansible):
    in_pod("touch /cache/old")
    on("h100-1", "rm /var/lib/gpufleet/cache.json")
    lab.ctl("fault", "h100-1", "disk-blank")
    assert in_pod("touch /cache/new; ls /cache") == "new"
    lab.await_allocatable("h100-1", 8)


@pytest.mark.slow
def test_absent_and_a_new_path_wait_for_the_pods_and_a_foreign_disk_needs_its_serial(ansible):
    start_pod("holder", "echo kept > /cache/file; sleep 600")
    lab.kubectl("wait", "--namespace=jobs", "--for=condition=Ready", "pod/holder")
    for change in ({"state": "absent"}, {"path": "/mnt/other"}):
        assert "jobs/holder uses it" in site(ansible, ok=False, **change).text
    assert "uses the cache" in ansible.module("nvme_cache", {**CACHE, "state": "absent"}, hosts="h100-1")["msg"]
    lab.kubectl("delete", "--namespace=jobs", "pod/holder")
    site(ansible, path="/mnt/other")
    assert (in_pod("cat /cache/file"), on("h100-1", "ls /mnt")) == ("kept", "other")

    site(ansible, path="/mnt/other", state="absent")
    assert (lab.get("persistentvolumes")["items"], on("h100-1", f"ls /mnt; wipefs {SPARE}")) == ([], "")
    assert "changed=0" in site(ansible, path="/mnt/other", state="absent").text
    for node in ("h100-1", "h100-2"):
        on(node, f"mkfs.xfs -q -L results {SPARE}")
    assert "is refused: it has a signature of xfs 'results'" in site(ansible, ok=False).text
    serials = [str(lab.layout.find_node(node).folder / "spare-disk") for node in ("h100-1", "h100-2")]
    assert f"h100-1: erase {serials[0]}; format {serials[0]}" in site(ansible, "--check", erase=serials).text
    assert "results" in on("h100-1", f"wipefs {SPARE}")
    site(ansible, erase=serials)
    assert "changed=0" in site(ansible, erase=serials).text


@pytest.mark.slow
def test_a_claim_that_was_deleted_is_made_again(ansible):
    lab.kubectl("delete", "--namespace=jobs", "persistentvolumeclaim/gpu-cache-training")
    lab.kubectl("wait", "--for=jsonpath={.status.phase}=Released", "persistentvolume/gpufleet-cache.training.jobs")
    site(ansible)
    assert in_pod("echo bound", node="h100-2") == "bound"
