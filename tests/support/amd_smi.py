"""A synthetic amd-smi, as a program that prints what a test gives it."""

import json

from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import amd


def answers(count=2, partitions=1, running=None):
    """`running` has a pid for some of amd-smi's indices."""
    found = {"list": [], "static": [], "metric": [], "process": []}
    for index in range(count * partitions):
        card, partition = divmod(index, partitions)
        process = (
            {"pid": running[index], "memory_usage": {"vram_mem": {"value": 2**30, "unit": "B"}}}
            if index in (running or {})
            else None
        )
        board = {
            "usage": {"gfx_activity": {"value": 90, "unit": "%"}},
            "power": {"socket_power": "500 W"},
            "temperature": {"edge": "N/A", "hotspot": 70},
        }
        found["list"].append(
            {
                "gpu": index,
                "bdf": f"0000:{card:02X}:00.{partition}",
                "uuid": f"u-{card}",
                "node_id": 2 + index,
                "partition_id": partition,
            }
        )
        found["static"].append(
            {
                "gpu": index,
                "asic": {"market_name": "AMD Instinct MI300X"},
                "driver": {"version": "6.12.12"},
                "partition": "N/A",
            }
        )
        memory = {"total_vram": {"value": 196592, "unit": "MB"}, "used_vram": {"value": 1024, "unit": "MB"}}
        found["metric"].append(
            {"gpu": index, "mem_usage": memory, "ecc": "N/A", **(dict.fromkeys(board, "N/A") if partition else board)}
        )
        found["process"].append(
            {"gpu": index, "process_list": [{"process_info": process or "No running processes detected"}]}
        )
    return found


def install(folder, monkeypatch, given, rocm=7, loaded=True):
    """With no answers, the node has no amd-smi."""
    monkeypatch.setattr(amd, "SYS", folder / "sys")
    monkeypatch.setattr(amd, "ROCM", str(folder))
    monkeypatch.setenv("PATH", "/nonexistent")
    if loaded:
        (folder / "sys/module/amdgpu").mkdir(parents=True)
    for name, rows in (given or {}).items():
        document = {"gpu_data": rows} if rocm == 7 and name in ("static", "metric") else rows
        (folder / name).write_text(
            f"[WARNING] User is missing the following required groups: render\n{json.dumps(document, indent=4)}\n"
        )
    if given is not None:
        (folder / "amd-smi").write_text(f'#!/bin/sh\nexec /bin/cat "{folder}/$1"\n')
        (folder / "amd-smi").chmod(0o755)
