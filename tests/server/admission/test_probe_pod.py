"""The probe's pod on a real API server. The tests play the kubelet's part."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.tenancy.placement import samples
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import ApiError
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance import cuda_probe
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance.inconclusive import Inconclusive
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.probes.probe_pods import ProbePods, pod_for

from lab.host.system import wait_until
from tests.support.evidence import evidence, node

GPU = "nvidia.com/gpu"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
PROBES = "/api/v1/namespaces/gpufleet-system/pods"
NO_PYTHON = 'failed to create containerd task: exec: "python3": executable file not found in $PATH: unknown'


def probe(driver=None, **images):
    tainted = node(taints=[{"key": GPU, "value": "present", "effect": "NoSchedule"}])
    return pod_for(evidence(node=tainted, driver=driver or {}), description.parse({"images": images}), GPU, 60)


def started(cluster, spec, **metadata):
    """The pod as a new namespace has admitted it."""
    name = f"probe-{secrets.token_hex(3)}"
    cluster.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, **metadata}})
    with ProbePods(cluster.client, name, 60) as pods:
        return pods.get(pods.start(spec))


def test_the_restricted_level_admits_our_load_and_not_dcgmproftester(cluster):
    assert started(cluster, probe(), labels=RESTRICTED)["spec"]["securityContext"]["runAsUser"] == 65534
    with pytest.raises(ApiError, match='violates PodSecurity "restricted'):
        started(cluster, probe(probe="mine/dcgm:4"), labels=RESTRICTED)


def test_the_load_joins_the_group_for_which_a_node_keeps_its_gpus(cluster):
    spec = probe(driver={"device_group": 486})
    assert started(cluster, spec, labels=RESTRICTED)["spec"]["securityContext"]["supplementalGroups"] == [486]
    assert "supplementalGroups" not in probe()["securityContext"]


@pytest.mark.parametrize("spec", [probe(), samples.spec("busybox")], ids=["load", "network"])
def test_a_probe_takes_its_user_from_openshifts_range(cluster, spec):
    pod = started(cluster, spec, labels=RESTRICTED, annotations={"openshift.io/sa.scc.uid-range": "1000680000/10000"})
    assert pod["spec"]["securityContext"]["runAsUser"] == 1000680000


def maintenance_says(cluster, exit_code, message, gpu=None, **images):
    """What maintenance makes of a probe that ends so."""

    def probes():
        return list(cluster.client.each(PROBES, "app.kubernetes.io/name=probe"))

    fleet = description.parse({"images": images, "verify_probe_timeout": 60})
    with ThreadPoolExecutor() as pool:
        outcome = pool.submit(cuda_probe.run, cluster.client, fleet, evidence(gpu=gpu))
        wait_until(probes, "the probe's pod", 30)
        (pod,) = probes()
        ended = {"name": "load", "image": "load", "state": {"terminated": {"exitCode": exit_code, "message": message}}}
        pod["status"] = {"phase": "Failed" if exit_code else "Succeeded", "containerStatuses": [ended]}
        cluster.client.request("PUT", f"{PROBES}/{pod['metadata']['name']}/status", pod)
        return outcome.result()


def test_only_a_checked_result_shows_that_cuda_runs(cluster):
    assert maintenance_says(cluster, 0, json.dumps({"steady": {"results_checked": 256}})) == "runs CUDA"
    assert maintenance_says(cluster, 0, "", probe="mine/dcgm:4") == "runs dcgmproftester, which checks no result"
    with pytest.raises(Inconclusive, match="without a checked result"):
        maintenance_says(cluster, 0, "All Tests Passed.", gpu={"name": "NVIDIA A10-24Q"}, probe="mine/dcgm:4")


def test_a_wrong_result_counts_against_the_node_and_a_wrong_image_does_not(cluster):
    with pytest.raises(FleetError, match=r"CUDA does not run on n1: .* results wrongly") as wrong:
        maintenance_says(cluster, 1, "the GPU computed 1 of 256 results wrongly")
    assert not isinstance(wrong.value, Inconclusive)
    with pytest.raises(Inconclusive, match=r"Check gpufleet_images\.load"):
        maintenance_says(cluster, 128, NO_PYTHON)
