"""What the released commit stored opens whole.

The files in stored/ are from the fleet of tests/e2e/takeover, with the disk renamed.
"""

import json
import shutil

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure import pool_marks
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.aks_pool import DesiredPool
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance import budget
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records import (
    driver_record,
    ledger_record,
    maintenance_record,
    marks,
    pod_security,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.usage import formats
from ansible_collections.gpufleet.cluster.plugins.modules import verify
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _page, _usage_page
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import applied
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.cache import steps as cache
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.install import record as driver

from tests.support import release
from tests.support.evidence import node

STORED = release.GOLDEN / "stored"
GPU_TAINT = {"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}


def text(name):
    return (STORED / name).read_text()


def stored(name):
    return json.loads(text(name))


@pytest.fixture
def on_node(tmp_path, monkeypatch):
    def place(name, module, constant):
        monkeypatch.setattr(module, constant, tmp_path / name)
        shutil.copy(STORED / name, tmp_path)

    return place


def test_saved_evidence_is_judged_as_the_release_judged_it(tmp_path):
    verify.work(
        {"settings": {"verify_from_evidence": str(STORED / "evidence.json"), "report_dir": str(tmp_path)}}, False
    )
    today, released = json.loads((tmp_path / "verify.json").read_text()), stored("verify.json")

    def verdicts(report):
        return {(check["id"], check["node"], check["status"]) for check in report["checks"]}

    assert (today["status"], today["devices"]) == (released["status"], released["devices"])
    assert verdicts(released) - verdicts(today) == set()
    assert set(released) <= set(today)
    assert set(released["checks"][0]) <= set(today["checks"][0])


def test_the_reports_still_make_their_pages_and_tables():
    assert "vision/server" in _page.render(stored("verify.json"))
    assert "vision" in _usage_page.render(stored("usage.json"))
    assert formats.as_csv(stored("usage.json")).splitlines()[1].startswith("vision,0.0248,0.0236,0.0012,")


def test_a_nodes_marks_are_undone():
    labels = {"gpufleet/pool": "training", "team": "research"}
    patch = marks.patch_for(
        node(labels=labels, taints=[GPU_TAINT], annotations={"gpufleet/marks": text("marks.json")}), marks.Marks()
    )
    assert (patch["metadata"]["labels"], patch["spec"]["taints"]) == ({"gpufleet/pool": None, "team": "physics"}, [])


def test_a_failed_maintenance_keeps_its_place_in_the_budget_and_its_cordon_is_ours():
    failed = node("t4-1", cordoned=True, annotations={"gpufleet/maintenance": text("maintenance.json")})
    assert (budget.is_out(failed), maintenance_record.read(failed)["failure"]) == (True, "the flash failed")
    assert maintenance_record.lift(failed)["spec"] == {"unschedulable": None}


def test_the_ledgers_halt_stops_an_earlier_run_and_not_a_later_one():
    ledger = stored("ledger.json")
    earlier, later = (budget.Run("other", ledger["halt"]["time"] + offset) for offset in (-1, 1))
    assert "t4-1 failed" in budget.halted(ledger, earlier).why
    assert (budget.halted(ledger, later), ledger_record.live_slots(ledger, later.started)) == (None, {})


def test_a_namespaces_earlier_level_is_known():
    assert (
        pod_security.replaced(
            {"metadata": {"name": "gpufleet-system", "annotations": {"gpufleet/replaced": text("namespace.json")}}}
        )
        == "baseline"
    )


def test_a_failed_driver_version_is_remembered():
    waiting = node("n1", annotations={"gpufleet/driver": '{"format":1,"waits":"595.91.07"}'})
    failed = node("n2", annotations={"gpufleet/driver": '{"failed":{"595.91.07":"CUDA does not run"},"format":1}'})
    assert "driver 595.91.07 failed on n2" in driver_record.unproven([waiting, failed], "n1", [])


def test_an_aks_pools_tag_still_tells_our_label_from_anothers():
    properties = {"nodeLabels": {"team": "research", "rack": "r12"}, "tags": {"gpufleet-keys": "1 e42c13"}}
    assert pool_marks.merge(properties, DesiredPool("gpu", labels={}))["nodeLabels"] == {"rack": "r12"}


def test_a_nodes_layout_and_the_one_that_it_replaced(on_node):
    on_node("applied.json", applied, "RECORD")
    assert applied.read() == stored("applied.json")
    assert applied.plugin_config(applied.read(), [{"1g.10gb": 7}])["flags"]["migStrategy"] == "single"


def test_a_nodes_cache(on_node):
    on_node("cache.json", cache, "RECORD")
    assert cache.recorded_cache() == stored("cache.json")["wish"]


def test_a_nodes_driver_record_loses_nothing_when_it_is_written_again(on_node):
    on_node("driver.json", driver, "PATH")
    driver.update()
    assert stored("driver.json").items() <= driver.read().items()
