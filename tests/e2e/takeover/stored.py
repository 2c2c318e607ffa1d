"""What a fleet has stored, by the names of the files in tests/golden/stored."""

import json

from tests.support import lab

ANNOTATIONS = {
    "marks.json": ("node/h100-1", "gpufleet/marks"),
    "setup.json": ("node/h100-1", "gpufleet/setup"),
    "maintenance.json": ("node/t4-1", "gpufleet/maintenance"),
    "namespace.json": ("namespace/gpufleet-system", "gpufleet/replaced"),
}
CONFIG_MAPS = {"fleet.json": "gpufleet", "ledger.json": "gpufleet-maintenance"}
NODE_FILES = {"applied.json": "a100-1", "cache.json": "h100-1", "driver.json": "h100-1"}
REPORTS = ("verify.json", "evidence.json", "usage.json")


def collect(report_folder):
    texts = {name: lab.get(item)["metadata"]["annotations"][key] for name, (item, key) in ANNOTATIONS.items()}
    texts |= {
        name: lab.get("configmap", item, "--namespace=gpufleet-system")["data"][name]
        for name, item in CONFIG_MAPS.items()
    }
    texts |= {name: lab.ctl("shell", node, "cat", f"/var/lib/gpufleet/{name}") for name, node in NODE_FILES.items()}
    texts |= {name: (report_folder / name).read_text() for name in REPORTS}
    return {name: json.loads(text) for name, text in texts.items()}
