"""Which load a probe gets, and what its pod's state proves."""

import re
import sys

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Gap
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.probes import load_container, probe_pods

from tests.support.evidence import evidence

GPU, SLICE = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
NAMED = {"probe": "mine/dcgm:4", "load": "mine/python:3"}
NO_AGENT = Gap("skipped", "there is no agent")


def mixed():
    given = evidence(sliced=True)
    given.node["status"]["allocatable"][SLICE] = "2"
    return given


def container(given, resource=GPU, **images):
    return probe_pods.pod_for(given, description.parse({"images": images}), resource, 0)["containers"][0]


@pytest.mark.parametrize(
    ("given", "resource", "image"),
    [
        pytest.param(evidence(), GPU, "probe", id="a whole GPU"),
        pytest.param(evidence(), f"{GPU}.shared", "probe", id="a replica"),
        pytest.param(evidence(sliced=True), GPU, "load", id="slices under the single strategy"),
        pytest.param(mixed(), SLICE, "load", id="a slice under the mixed strategy"),
        pytest.param(mixed(), GPU, "probe", id="a whole GPU beside slices"),
        pytest.param(evidence(gpu={"name": "NVIDIA A10-24Q"}), GPU, "load", id="Azure's vGPU"),
        pytest.param(evidence(gpu={"name": "GRID A100D-4C"}), GPU, "load", id="a vGPU for compute"),
        pytest.param(evidence(gpu={"name": "NVIDIA RTX PRO 6000 Blackwell Max-Q"}), GPU, "probe", id="no vGPU"),
        pytest.param(evidence(host=NO_AGENT), GPU, "probe", id="a whole GPU, by the exporter"),
        pytest.param(evidence(host=NO_AGENT, sliced=True), GPU, "load", id="slices, by the exporter"),
        pytest.param(
            evidence(host=NO_AGENT, values={"DCGM_FI_DEV_GPU_TEMP": None}), GPU, "load", id="a vGPU, by the exporter"
        ),
        pytest.param(evidence(host=NO_AGENT, scrape=Gap("fail", "it is down")), GPU, "load", id="nothing is known"),
    ],
)
def test_a_named_probe_image_is_kept_where_dcgmproftester_can_work(given, resource, image):
    assert container(given, resource, **NAMED)["image"] == NAMED[image]


def test_a_mirror_alone_gets_the_python_image():
    assert container(evidence(), registry="mirror.example")["image"].startswith("mirror.example/library/python:3.")


def test_the_pods_commands_run_the_load_and_are_ready_only_after_a_result(gpus):
    gpus.fit("t4")
    load, report = container(evidence()), gpus.folder / "termination-log"
    report.touch()

    def run(command):
        as_the_kubelet = [re.sub(r"\$\$", "$", word).replace(load_container.REPORT, str(report)) for word in command]
        return gpus.run(sys.executable, *as_the_kubelet[1:]).returncode

    is_ready = load["startupProbe"]["exec"]["command"]
    assert [run(is_ready), run(load["command"]), run(is_ready)] == [1, 0, 0]
    ended = {"status": {"containerStatuses": [{"state": {"terminated": {"message": report.read_text()}}}]}}
    assert load_container.has_checked_a_result(ended)


def test_the_pod_asks_for_what_a_stock_image_does_not():
    environment = {entry["name"]: entry["value"] for entry in container(evidence())["env"]}
    assert environment == {
        "NVIDIA_DRIVER_CAPABILITIES": "compute,utility",
        "LD_LIBRARY_PATH": "/usr/local/nvidia/lib64",
    }
