import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._maintenance import budget
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records import maintenance_record

from tests.support.evidence import node

RUN = budget.Run("mine", started=100)
PROVEN = {"z": {"run": "mine", "work": "w", "time": 150}}
NODES = [node(name) for name in "abc"]


def slot(run, expires=300):
    return {"run": run, "expires": expires}


@pytest.mark.parametrize(
    ("ledger", "nodes", "allowed", "outcome"),
    [
        ({}, NODES, "1", "go"),
        ({"slots": {"b": slot("theirs")}}, NODES, "1", "waiting"),
        ({"slots": {"b": slot("theirs")}}, NODES, "2", "go"),
        ({"slots": {"b": slot("theirs")}}, NODES, "50%", "waiting"),
        ({"slots": {"b": slot("mine")}}, NODES, "3", "waiting"),
        ({"slots": {"b": slot("mine")}, "done": PROVEN}, NODES, "2", "go"),
        ({}, [node("a"), node("b", cordoned=True)], "1", "skipped"),
        ({}, [node("a"), node("b", ready=False)], "1", "skipped"),
        ({}, [node("a", cordoned=True), node("b", ready=False)], "1", "go"),
        ({"slots": {"b": slot("killed", 150)}}, [node("a"), node("b", cordoned=True)], "1", "skipped"),
        ({"slots": {"a": slot("killed", 150)}}, [node("a", cordoned=True)], "1", "go"),
        ({"slots": {"a": slot("theirs")}}, NODES, "3", "waiting"),
        ({"done": {"a": {"run": "theirs", "work": "w", "time": 150}}}, NODES, "1", "skipped"),
        ({"done": {"a": {"run": "theirs", "work": "other", "time": 150}}}, NODES, "1", "go"),
        ({"halt": {"run": "theirs", "node": "b", "time": 150}}, NODES, "3", "stopped"),
        ({"halt": {"run": "theirs", "node": "b", "time": 50}}, NODES, "3", "go"),
    ],
)
def test_who_may_go(ledger, nodes, allowed, outcome):
    assert (
        budget.decide({"slots": {}, "done": {}, "halt": None, **ledger}, nodes, "a", RUN, "w", allowed, now=200).outcome
        == outcome
    )


@pytest.mark.parametrize("cordoned", [True, False])
def test_only_our_own_cordon_is_lifted(cordoned):
    patch = maintenance_record.cordon(node(cordoned=cordoned), "firmware")
    assert patch["spec"] == {"unschedulable": True}
    assert maintenance_record.lift(node(cordoned=True, annotations=patch["metadata"]["annotations"]))["spec"] == (
        {} if cordoned else {"unschedulable": None}
    )
    assert maintenance_record.lift(node(cordoned=True)) is None


def test_a_record_of_a_later_format_is_refused():
    with pytest.raises(FleetError, match="format 2"):
        maintenance_record.lift(node(annotations={maintenance_record.MAINTENANCE: '{"format": 2}'}))
