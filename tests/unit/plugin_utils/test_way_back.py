import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import mig_layout
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import applied, cdi, mig, partition
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.install import record, runtime_setup, steps


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    for module, name in (
        (applied, "RECORD"),
        (applied, "RUN"),
        (applied, "PLUGIN_CONFIG"),
        (partition, "OUTCOME"),
        (record, "PATH"),
    ):
        monkeypatch.setattr(module, name, tmp_path / name)
    monkeypatch.setattr(cdi, "SPECIFICATIONS", [])


def test_the_layout_that_was_replaced_comes_back_and_is_not_restored_again(machine):
    machine.fit("a100-80")
    mig.converge(mig_layout.rules({"3g.40gb": 2}, None, "layout"), False)
    applied.write({"mig": None, "strategy": None, "replicas": 1, "replaced": None})
    assert not partition.own_layout()["layout"]
    partition.change(
        {"mig": mig_layout.rules({"1g.10gb": 7}, None, "layout"), "strategy": None, "replicas": None, "owns_mig": True},
        False,
    )
    assert partition.own_layout() == {"layout": True, "layout_obstacle": None, "lost_profiles": ["1g.10gb"]}
    partition.put_back()
    assert ([job.found for job in mig.plan([])], partition.own_layout()["layout"], applied.read()["mig"]) == (
        [{"3g.40gb": 2}],
        False,
        None,
    )


def test_a_busy_node_keeps_the_record_of_its_settings_and_an_edit_is_never_undone(tmp_path, monkeypatch):
    ours, edited = tmp_path / "ours.toml", tmp_path / "edited.toml"
    ours.write_text("new")
    edited.write_text("theirs")
    monkeypatch.setattr(runtime_setup.runtime, "TOOLKIT_CONFIG", ours)
    record.update(
        replaced={str(ours): "old", str(edited): "old"},
        written=dict.fromkeys((str(ours), str(edited)), record.digest("new")),
    )
    steps.perform({"step": "forget", "idle": False})
    assert (runtime_setup.to_undo(), ours.read_text()) == (([str(ours)], [str(edited)]), "new")
    steps.perform({"step": "forget", "idle": True})
    assert (runtime_setup.to_undo()[0], ours.read_text(), edited.read_text()) == ([], "old", "theirs")
