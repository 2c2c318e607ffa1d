import json
import re
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import config
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.tenancy.placement import rules
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import pools
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import owners
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.metrics import scrape
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.node.gpus import add_remedies
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import pool_owners
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify import saved
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Case, Stored
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.read import amd_devices
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import amd

from tests.support.amd_smi import answers, install
from tests.support.evidence import evidence, findings_of, judged, node, pod, scrape_of

AMD = "amd.com/gpu"
MI300X = {"vm_size": "Standard_ND96isr_MI300X_v5"}


def pool(**more):
    return pools.parse(
        {"name": "mi", "vendor": "amd", **({} if "aks" in more else {"selector": {"gpu": "mi"}}), **more}, "pool"
    )


def test_the_defaults():
    assert pool().taints == [{"key": AMD, "value": "present", "effect": "NoSchedule"}]
    on_aks = pool(aks=MI300X)
    assert (on_aks.aks["fields"]["gpuProfile.driver"], on_aks.expected_gpus, on_aks.expected_model) == (
        "None",
        8,
        "MI300X",
    )


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"mig": {"layout": {"1g.10gb": 7}}}, "MIG is NVIDIA's"),
        ({"time_slicing": {"replicas": 2}}, "cannot share"),
        ({"driver": {"version": "6.12.12", "modules": "open"}}, "installs no driver"),
        ({"owners": {"driver": "gpufleet"}}, "installs no driver"),
        ({"expect": {"cuda": 12}}, "no CUDA"),
        ({"aks": {"vm_size": "Standard_NC24ads_A100_v4"}}, "Set vendor: nvidia"),
        ({"aks": MI300X, "vendor": "nvidia"}, "Set vendor: amd"),
    ],
)
def test_what_cannot_work_is_refused(more, words):
    with pytest.raises(FleetError, match=words):
        pool(**more)


@pytest.mark.parametrize(
    ("image", "external"),
    [
        ("docker.io/rocm/k8s-device-plugin:latest", {"plugin"}),
        ("docker.io/rocm/device-metrics-exporter:v1.5.1", {"exporter"}),
        ("nvcr.io/nvidia/k8s-device-plugin:v0.20.0", set()),
        ("amd64/node-exporter", set()),
    ],
)
def test_anothers_part_is_not_doubled(image, external):
    theirs = pod(
        "theirs",
        containers=[{"name": "main", "image": image}],
        nodeName="n1",
        volumes=[{"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}],
    )
    owned = pool_owners.resolve(pool(), [node(gpus=0)], list(filter(None, [owners.runner_of(theirs)])), {})
    assert {part for part in ("plugin", "exporter") if owned[part] == "external"} == external


def test_an_operator_that_is_still_to_be_installed_owns_both():
    assert set(pool_owners.resolve(pool(), [], [], {}, awaited="AMD's GPU Operator").values()) == {"external"}


def test_placement_follows_the_pools_own_taint():
    found = rules.Rules([rules.target_of(pool(taints=["team=ml:NoSchedule"]), set())])
    for key, count in (("team", 0), (AMD, 1)):
        assert (
            len(
                list(
                    rules.faults(
                        found, {"kind": "Pod", **pod("a", AMD, tolerations=[{"key": key, "operator": "Exists"}])}
                    )
                )
            )
            == count
        )


def test_a_tenant_cannot_forge_the_names():
    names = ("gpu_used_vram", "amd_gpu_gfx_activity", "gpu_health", "gpu_cache_usage")
    assert [name for name in names if not re.fullmatch(config.RESERVED_METRICS, name)] == ["gpu_cache_usage"]


@pytest.fixture
def on_amd(tmp_path, monkeypatch):
    """The kubelet gave GPU 1 to ml/a. Each other link says on which GPU it has that pod."""

    def make(runs=1, exported=1, stored=1, health=1, smi=True, loaded=True):
        install(tmp_path, monkeypatch, answers(running={runs: 1}) if smi else None, loaded=loaded)
        monkeypatch.setattr(amd.processes, "describe", lambda pid: {"pid": pid, "name": "python", "pod_uid": "uid-a"})

        def labels(held):
            return [
                {"gpu_id": str(index), "serial_number": f"6922{index}", "namespace": "ml", "pod": "a" * (index == held)}
                for index in range(2)
            ]

        values = {
            "amd_gpu_used_vram": 1024,
            "amd_gpu_gfx_activity": 90,
            "amd_gpu_junction_temperature": 70,
            "amd_gpu_health": health,
        }
        texts = [",".join(f'{key}="{value}"' for key, value in row.items()) for row in labels(exported)]
        page = scrape_of("".join(f"{name}{{{text}}} {value}\n" for name, value in values.items() for text in texts))
        given = evidence(pool=replace(pool(), taints=[]), node=node(resource=AMD), pods=[pod("a", AMD)])
        given.host.update(nvml={**amd.read(20), "vendor": "amd"}, driver=amd.driver())
        add_remedies(given.host["nvml"])
        given.host["kubelet"]["allocations"] = [{"pod_uid": "uid-a", "ids": ["0000:01:00.0"]}]
        series = scrape.by_device({**row, "job": "gpu", "instance": "10.0.0.1:5000"} for row in labels(stored))
        return replace(
            given,
            scrape=replace(page, devices=amd_devices.aligned(given, page.devices)),
            stored=Stored(amd_devices.aligned(given, series)),
        )

    return make


@pytest.mark.parametrize(
    ("fault", "found", "attributions"),
    [
        ({}, set(), ["idle", "exact"]),
        ({"runs": 0}, {"attribution.kubelet fail"}, ["wrong", "exact"]),
        ({"exported": None}, {"attribution.exporter fail"}, ["idle", "missing"]),
        ({"stored": 0}, {"attribution.prometheus fail"}, ["wrong", "missing"]),
        ({"health": 0}, {"gpu.health fail"}, ["idle", "exact"]),
        # The exporter shows both GPUs as loaded.
        ({"smi": False}, {"driver.amdgpu warn"}, ["unknown", "consistent"]),
        ({"smi": False, "loaded": False, "exported": None}, {"driver.amdgpu fail"}, ["unknown", "wrong"]),
    ],
)
def test_each_link_is_followed(on_amd, fault, found, attributions):
    findings = findings_of(on_amd(**fault))
    assert {
        f"{check.id} {check.status}"
        for check in findings.checks
        if check.status not in ("pass", "skipped") and not check.behind
    } == found
    assert [row.attribution for row in findings.devices] == attributions


@pytest.mark.parametrize("smi", [True, False])
def test_an_unhealthy_gpu_has_its_pods_and_the_command(on_amd, smi):
    found = [check for check in judged(on_amd(health=0, smi=smi))["checks"] if check["id"] == "gpu.health"]
    assert sorted(check["pods"] for check in found) == [[], ["ml/a"]]
    assert all(check["remedy"].endswith("gpufleet.cluster.repair -e gpufleet_only_nodes=n1") for check in found)


def test_evidence_from_before_amd_still_loads(tmp_path):
    document = json.loads(saved.dump(Case("prod", [evidence()], [])))
    (entry,) = document["nodes"]
    del entry["pool"]["vendor"]
    for device in (*entry["exporter"]["devices"], *entry["prometheus"]["devices"]):
        del device["amd_card"]
    (tmp_path / "evidence.json").write_text(json.dumps(document))
    assert findings_of(saved.load(str(tmp_path / "evidence.json")).nodes[0]) == findings_of(evidence())


def test_a_partition_has_its_own_load_and_the_power_of_partition_0():
    def line(name, partition, value, more=""):
        return (
            f'{name}{{gpu_id="{partition}",gpu_partition_id="{partition}",gpu_compute_partition_type="DPX",serial_number="69220"{more}}}'
            f" {value}\n"
        )

    values = {"gpu_used_vram": (10, 20), "gpu_package_power": (500, 0), "gpu_gfx_activity": (30, 0)}
    page = "".join(line(name, partition, pair[partition]) for name, pair in values.items() for partition in (0, 1))
    page += line("gpu_gfx_busy_instantaneous", 1, 40, ',xcc_index="0"') + line(
        "gpu_gfx_busy_instantaneous", 1, 60, ',xcc_index="1"'
    )
    assert {key: series.readings for key, series in scrape_of(page).devices.items()} == {
        ("69220", 0): {"memory_used_mib": 10, "power_w": 500},
        ("69220", 1): {"memory_used_mib": 20, "power_w": 500, "utilisation": 0.5},
    }
