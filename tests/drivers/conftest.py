"""These tests share one lab of lab/shapes/drivers.yml, with every node brought up. Each puts back what it changes."""

import os

import pytest

from tests.support import drivers, lab


@pytest.fixture(scope="session", autouse=True)
def brought_up(tmp_path_factory):
    lab.require_lab()
    keep = os.environ.get("GPUFLEET_KEEP_LAB")
    if not keep:
        lab.ctl("down")
    try:
        lab.ctl("up", "--shape", "lab/shapes/drivers.yml")
        lab.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "jobs"}})
        for playbook in ("site", "upgrade"):
            drivers.Fleet(tmp_path_factory.mktemp("fleet")).play(playbook, drivers.NO_VERDICT)
        yield
    finally:
        if not keep:
            lab.ctl("down")


@pytest.fixture
def fleet(tmp_path):
    yield drivers.Fleet(tmp_path)
    lab.kubectl("delete", "--namespace=jobs", "pods", "--all")
    for node in drivers.NODES:
        lab.ctl("heal", node)
