from datetime import date

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.driver import branches
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import driver
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import driver_notes
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records import driver_record
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.versioned import write_record

from tests.support import lab


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"harden": True}, "driver.version is missing"),
        ({"version": "12.8"}, "not a driver version"),
        ({"version": "580", "modules": "opne"}, "Did you mean open"),
        ({"version": "580", "repository": "https://m.example/x ./\ndeb http://evil"}, "is not valid"),
        ({"version": "580", "repository": "https://ops:secret@m.example"}, "must hold no password"),
        ({"version": "580", "repository_key": "/etc/key"}, "repository is missing"),
        ({"version": "580", "toolkit_version": 1.20}, "Put the version in quotes"),
    ],
)
def test_a_bad_driver_is_refused(given, words):
    with pytest.raises(FleetError, match=words) as refusal:
        driver.parse(given, "driver")
    assert "secret" not in str(refusal.value)


def test_false_is_kept_and_auto_is_as_found():
    assert driver.parse({"version": "580", "harden": "no", "modules": "auto"}, "driver") == {
        "version": "580",
        "harden": False,
    }


@pytest.mark.parametrize(
    ("version", "today", "warns"),
    [
        ("595.91.07", "2027-03-31", False),
        ("595.91.07", "2027-04-01", True),
        ("560", "2026-12-25", True),
        ("700.1", "2026-12-25", False),
    ],
)
def test_a_branch_past_its_end_of_life_warns(version, today, warns):
    assert bool(branches.warning("p", version, date.fromisoformat(today))) == warns


@pytest.mark.parametrize(
    ("label", "wanted", "patched"),
    [(None, True, True), ("no-driver", False, True), ("true", False, False), ("true", True, False)],
)
def test_the_pause_of_a_maintenance_is_left_alone(label, wanted, patched):
    assert (
        bool(
            driver_record.keep_clients_off(
                {"metadata": {"labels": {"gpufleet/paused": label} if label else {}}}, wanted
            )
        )
        == patched
    )


def test_a_failed_version_waits_for_the_node_where_it_failed():
    def node(name, **noted):
        return {
            "metadata": {"name": name, "annotations": {driver_record.DRIVER: write_record({"waits": "595.1", **noted})}}
        }

    nodes = [node("a", failed={"595.1": "no CUDA"}), node("b"), node("c", waits="580.1")]
    assert [bool(driver_record.unproven(nodes, name, [])) for name in "abc"] == [False, True, False]
    assert not driver_record.unproven(nodes, "b", passed=["a"])


def test_the_manual_names_every_key():
    assert [key for key in driver.KEYS if f"| `{key}` |" not in (lab.CHECKOUT / "docs/drivers.md").read_text()] == []


def test_the_plan_says_what_a_note_on_a_node_means():
    record = write_record({"waits": "595.1", "failed": {"595.1": "XID 79"}})
    node = {"metadata": {"name": "a", "annotations": {driver_record.DRIVER: record}}}
    paused = {"metadata": {"name": "a", "labels": {"gpufleet/paused": "no-driver"}}}

    def row(node, patch):
        change = driver_notes.predicted(node, patch)
        return f"{change['action']} {change['kind']}: {'; '.join(change['details'])}"

    assert [
        row(node, driver_record.patch(node, waits=None, failed={})),
        row(node, driver_record.patch(node, failed={"595.1": "XID 79", "595.2": "no module"})),
        row(node, driver_record.keep_clients_off(node, True)),
        row(paused, driver_record.keep_clients_off(paused, False)),
    ] == [
        "change annotation gpufleet/driver: notes that no new driver is due; forgets that 595.1 failed",
        "change annotation gpufleet/driver: notes that 595.2 failed",
        "add label gpufleet/paused: until the node has a driver",
        "remove label gpufleet/paused: the node has a driver now",
    ]
