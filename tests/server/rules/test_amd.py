"""Synthetic series of AMD's exporter.

The names and units are written out here again, so that a slip in the product's table shows.
"""

import pytest

from tests.server.rules.exporter import GIB, Exporter, on_card, series
from tests.server.rules.test_alerts import AMD_FAULTS, firing
from tests.server.rules.test_series import both, each

TARGET = {"job": "gpu-exporter", "instance": "m1:5000", "node": "m1", "pool": "b"}
MONITOR = {"namespace": "system", "pod": "exporter-x"}
BOARD = {
    "gpu_package_power": 600,
    "gpu_power_usage": 0,
    "gpu_energy_consumed": 5e9,
    "gpu_edge_temperature": 0,
    "gpu_junction_temperature": 70,
}
BOARD |= {"gpu_memory_temperature": 60, "gpu_ecc_correct_total": 3, "gpu_ecc_uncorrect_total": 0, "gpu_health": 1}


def rows(values, index, prefix="", pod=None, target=None, **more):
    labels = {
        "gpu_id": str(index),
        "hostname": "m1",
        "card_model": "MI300X",
        "serial_number": f"69224700{index}",
        "gpu_partition_id": "0",
    }
    moved = "exported_" if target else ""
    holder = {f"{moved}namespace": "ml", f"{moved}pod": pod} if pod else {}
    return [
        series(
            prefix + name,
            {**labels, "gpu_compute_partition_type": "spx", **TARGET, **(target or {}), **holder, **more},
            value,
        )
        for name, value in values.items()
    ]


def card(uuid, gpu, **more):
    return {"node": "m1", "pool": "b", "uuid": uuid, "gpu": str(gpu), "model": "MI300X", **more}


def mixed_fleet(**scrape):
    """Card 0 is whole and held, 1 is free and has no serial number, and 2 is in two partitions, of which the second is
    held.
    """
    memory = {"gpu_used_vram": 1024, "gpu_free_vram": 3072}
    halves = {"gpu_compute_partition_type": "dpx", "serial_number": "692247002", **scrape}
    nvidia = Exporter()
    return [
        *nvidia.up(),
        *nvidia.rows({"watts": 300, "util": 0.5, "used": GIB, "free": GIB, "heat": 50, "joules": 7}, pod="ml/cuda"),
        series("up", {**TARGET, **(scrape["target"] or {})}, 1),
        *rows({**BOARD, **memory, "gpu_gfx_activity": 80}, 0, pod="whole", gpu_uuid="u-0", **scrape),
        *rows(
            {**BOARD, **memory, "gpu_gfx_activity": 0},
            1,
            serial_number="N/A",
            gpu_partition_id="NA",
            gpu_compute_partition_type="none",
            **scrape,
        ),
        *rows({**BOARD, **memory, "gpu_gfx_activity": 30}, 2, gpu_uuid="u-2", **halves),
        *rows(
            {**dict.fromkeys(BOARD, 999), **memory, "gpu_health": 1, "gpu_gfx_activity": 0},
            3,
            pod="half",
            gpu_uuid="u-3",
            gpu_partition_id="1",
            **halves,
        ),
        *rows({"gpu_gfx_busy_instantaneous": 0}, 2, xcc_index="0", gpu_uuid="u-2", **halves),
        *rows(
            {"gpu_gfx_busy_instantaneous": 50},
            3,
            pod="half",
            xcc_index="0",
            gpu_uuid="u-3",
            gpu_partition_id="1",
            **halves,
        ),
        *rows(
            {"gpu_gfx_busy_instantaneous": 70},
            3,
            pod="half",
            xcc_index="1",
            gpu_uuid="u-3",
            gpu_partition_id="1",
            **halves,
        ),
        # Another program's metric of the same name.
        series("gpu_used_vram", {"job": "game", "namespace": "ml", "pod": "game"}, 1),
    ]


CARDS = [on_card(), card("u-0", 0), card("m1/1", 1), card("692247002", 2)]
DEVICES = [*CARDS[:3], *({**CARDS[3], "slice": number, "profile": "dpx"} for number in "01")]
HOLDERS = [
    {**DEVICES[at], "namespace": "ml", "pod": pod, "workload": "training"}
    for at, pod in ((0, "cuda"), (1, "whole"), (4, "half"))
]
EXPECTED = {
    "gpu:info": each(CARDS, 1),
    "gpu:utilisation_ratio": each(CARDS, 0.5, 0.8, 0, 0.3),
    "gpu:power_watts": each(CARDS, 300, 600, 600, 600),
    "gpu:energy_joules_total": each(CARDS, 7, 5000, 5000, 5000),
    "gpu:temperature_celsius": each(CARDS, 50, 70, 70, 70),
    "gpu:memory_temperature_celsius": each(CARDS[1:], 60),
    "gpu:ecc_corrected_total": each(CARDS[1:], 3),
    "gpu:ecc_uncorrected_total": each(CARDS[1:], 0),
    "gpu:healthy": each(CARDS[1:], 1),
    "gpu:impossible_samples": [],
    "device:size_gpus": each(DEVICES, 1, 1, 1, 0.5, 0.5),
    "device:utilisation_ratio": each(DEVICES, 0.5, 0.8, 0, 0, 0.6),
    "device:memory_used_bytes": each(DEVICES, GIB),
    "device:memory_total_bytes": each(DEVICES, 2 * GIB, *[4 * GIB] * 4),
    "pod:allocated_gpus": each(HOLDERS, 1, 1, 0.5),
    "pod:busy_gpus": each(HOLDERS, 0.5, 0.8, 0.3),
    "pod:utilisation_ratio": each(HOLDERS, 0.5, 0.8, 0.6),
    "pod:memory_used_bytes": each(HOLDERS, GIB),
    "pod:power_watts": each(HOLDERS, 300, 600, 300),
    "node:visible_gpus": [({"node": "n1", "pool": "a"}, 1), ({"node": "m1", "pool": "b"}, 3)],
}


@pytest.mark.parametrize(("prefix", "target"), [("", None), ("amd_", None), ("", MONITOR)])
def test_every_series_of_a_mixed_fleet(tool, prefix, target):
    for name, samples in EXPECTED.items():
        both(tool, name, samples, {"ml": "training"})
    tool.run(mixed_fleet(prefix=prefix, target=target), {"ml": "training"})


@pytest.mark.parametrize(("fault", "alert", "severity"), AMD_FAULTS)
def test_a_fault_fires_one_alert_and_clears(tool, fault, alert, severity):
    sound = {**BOARD, "gpu_gfx_activity": 0, "gpu_umc_activity": 65535}
    firing(tool, 0)
    firing(tool, 20, ("m1", alert, severity, 1))
    firing(tool, 25)
    tool.run(rows({name: [value, *[fault.get(name, value)] * 4, value] for name, value in sound.items()}, 0), step=5)
