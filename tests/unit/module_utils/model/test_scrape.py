import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.metrics import names, scrape
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.model import Gap

from tests.support.evidence import evidence, findings_of, node, page, pod, scrape_of

# Synthetic: no real page of 4.9 or of the 1.x names is at hand.
GENERATIONS = {
    "4.8": {
        "DCGM_FI_DEV_GPU_TEMP": 40,
        "DCGM_FI_DEV_GPU_UTIL": 50,
        "DCGM_FI_DEV_FB_USED": 2048,
        "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": 7000,
    },
    "4.8 with the new spelling": {
        "DCGM_FI_DEV_GPU_TEMP_CELSIUS": 40,
        "DCGM_FI_DEV_GPU_UTIL_RATIO": 50,
        "DCGM_FI_DEV_FB_USED": 2048,
        "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION": 7000,
    },
    "4.9": {
        "DCGM_FI_DEV_GPU_TEMP_CELSIUS": 40,
        "DCGM_FI_DEV_GPU_UTIL_RATIO": 0.5,
        "DCGM_FI_DEV_FB_USED_BYTES": 2**31,
        "DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL": 7,
    },
    "1.x": {
        "dcgm_gpu_temp": 40,
        "dcgm_gpu_utilization": 50,
        "dcgm_fb_used": 2048,
        "dcgm_total_energy_consumption": 7000,
    },
}
REAL_PAGES = {
    "a100-gpu-and-mig-docs-excerpt": (1, 1),
    "a100-mig-3-instances": (3, 3),
    "a100-mig-disabled": (1, 0),
    "a100-mig-enabled-no-instances": (1, 0),
    "h100-8gpu-one-pod-excerpt": (8, 0),
    "l4-idle-driver580": (1, 0),
}


@pytest.mark.parametrize("generation", GENERATIONS)
def test_every_generation_gives_the_same_readings(generation):
    text = page([["a"]], GENERATIONS[generation])
    if generation == "1.x":
        text = text.replace("UUID=", "uuid=").replace("namespace=", "pod_namespace=").replace("pod=", "pod_name=")
    series = scrape_of(text).devices["GPU-0", None]
    assert (series.pods, series.readings) == (
        {"ml/a"},
        {"temperature_c": 40, "utilisation": 0.5, "memory_used_mib": 2048, "energy_j": 7},
    )


def test_a_devices_own_row_is_its_value_and_sharers_are_not_added():
    text = page([["a", "b"]], {"DCGM_FI_DEV_GPU_TEMP": 40, "DCGM_FI_DEV_GPU_UTIL": 45}) + page(
        [[]], {"DCGM_FI_DEV_GPU_UTIL": 90}
    )
    assert scrape_of(text).devices["GPU-0", None].readings == {"temperature_c": 40, "utilisation": 0.9}


@pytest.mark.parametrize(
    ("value", "impossible"),
    [
        (2147483631, True),
        (2147483632, False),
        (2147483635, False),
        (2147483636, True),
        (140737488355328, False),
        (140737488355331, False),
        (9223372036854775794, False),
    ],
)
def test_dcgms_codes_for_no_value_are_neither_readings_nor_impossible(value, impossible):
    series = scrape_of(page([[]], {"DCGM_FI_DEV_GPU_TEMP": value})).devices["GPU-0", None]
    assert (series.readings, bool(series.impossible)) == ({}, impossible)


def test_a_pod_label_cannot_pose_as_another_device():
    text = 'DCGM_FI_DEV_GPU_TEMP{note="x\\",UUID=\\"GPU-1\\"} 99",UUID="GPU-0",gpu="0"} 40 1700000000\r\n'
    assert {key: series.readings for key, series in scrape_of(text).devices.items()} == {
        ("GPU-0", None): {"temperature_c": 40}
    }


@pytest.mark.parametrize("label", ["Hostname", "hostname", "node"])
def test_a_series_tells_its_node_in_any_spelling(label):
    assert scrape.by_device([{"UUID": "GPU-0", "instance": "10.0.0.1:9400", label: "n1"}])["GPU-0", None].places == {
        "10.0.0.1",
        "n1",
    }


def test_every_real_page_is_listed_here(captures):
    assert {path.stem for path in (captures / "dcgm-metrics").glob("*.prom")} == set(REAL_PAGES)


@pytest.mark.parametrize("name", REAL_PAGES)
def test_a_real_page_is_read_and_raises_no_alarm(captures, name):
    parsed = scrape_of((captures / f"dcgm-metrics/{name}.prom").read_text())
    assert (len(parsed.devices), sum(instance is not None for _, instance in parsed.devices)) == REAL_PAGES[name]
    assert all(20 < series.readings["temperature_c"] < 90 for series in parsed.devices.values())
    pods = [pod(name.partition("/")[2]) for series in parsed.devices.values() for name in series.pods]
    for item in pods:
        item["metadata"]["namespace"] = "dynamo-workload"
    unread = Gap("skipped", "not read")
    given = evidence(
        host=unread, stored=unread, scrape=parsed, live=pods, node=node(gpus=len(parsed.devices)), own_plugin=False
    )
    assert [check for check in findings_of(given).checks if check.status not in ("pass", "skipped")] == []


@pytest.mark.parametrize(
    "name", ["default-counters-4.8.2", "default-counters-4.9.0-active-rows", "1.x-compatibility-metrics-4.8.2"]
)
def test_upstreams_default_counters_have_the_main_readings(captures, name):
    fields = {
        line.partition(",")[0].strip() for line in (captures / f"dcgm-counters/{name}.csv").read_text().splitlines()
    }
    roles = ("temperature_c", "power_w", "utilisation", "engine_activity", "memory_used_mib", "energy_j", "xid")
    assert [role for role in roles if not fields & set(names.READINGS[role].names)] == []
