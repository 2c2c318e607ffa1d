"""The MIG manager of one node."""

import json
import sys
import time

import yaml

from ..aks.kube import call
from ..layout import LabError, Node
from ..packages import LIBRARIES
from ..system import run, say
from . import driver, labels
from .operands import mig_config_map
from .view import View

APP = labels.APPS["mig-manager"]
STATE = "nvidia.com/mig.config.state"


def _mig_parted(node: Node, action: str, entries: object) -> str:
    root = driver.root_of(node)
    environment = (f"LAB_NVML_DEV={root}/dev", f"LD_LIBRARY_PATH={root}/{driver.ROOT}/{LIBRARIES}:{root}/{LIBRARIES}")
    return run(
        "env", *environment, sys.executable, "-m", f"{__package__}.mig_parted", action, json.dumps(entries)
    ).strip()


def _selected(view: View, name: str) -> object:
    config = yaml.safe_load(
        call("GET", f"/api/v1/namespaces/{view.namespace}/configmaps/{mig_config_map(view)}")["data"]["config.yaml"]
    )
    if set(config) != {"version", "mig-configs"} or config["version"] != "v1":
        raise LabError("the file needs `version: v1` and `mig-configs`, and takes nothing else")
    return config["mig-configs"][name]


def reconfigure(view: View, node: Node, name: str) -> None:
    if STATE in view.labels(node.name):
        time.sleep(2)
    try:
        entries = _selected(view, name)
        # Like the original, it never says `pending` for a layout that is already there.
        if _mig_parted(node, "assert", entries) != "applied":
            labels.put(node.name, {STATE: "pending"})
            with labels.paused(view, node.name, "mig-change", "device-plugin", "dcgm-exporter"):
                _mig_parted(node, "apply", entries)
    except (LabError, KeyError, TypeError, yaml.YAMLError) as error:
        say(f"MIG manager of {node.name}: {name}: {error!r}")
        labels.put(node.name, {STATE: "failed"})
    else:
        labels.put(node.name, {STATE: "success"})
