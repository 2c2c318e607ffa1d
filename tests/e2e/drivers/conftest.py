"""These tests share one lab of lab/shapes/drivers.yml, with every node brought up. Each puts back what it changes."""

import pytest

from tests.support import drivers, lab


@pytest.fixture(scope="session", autouse=True)
def brought_up(tmp_path_factory):
    with lab.running("drivers"):
        lab.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "jobs"}})
        for playbook in ("site", "upgrade"):
            drivers.Fleet(tmp_path_factory.mktemp("fleet")).play(playbook, drivers.NO_VERDICT)
        yield


@pytest.fixture
def fleet(tmp_path):
    yield drivers.Fleet(tmp_path)
    lab.kubectl("delete", "--namespace=jobs", "pods", "--all")
    for node in drivers.NODES:
        lab.ctl("heal", node)
