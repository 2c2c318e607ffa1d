import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import cache
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.cache import volume


@pytest.mark.parametrize(
    ("given", "programs", "made"),
    [
        ({}, ["mkfs.xfs", "mkfs.ext4"], "xfs"),
        ({}, ["mkfs.ext4"], "ext4"),
        ({"filesystem": "xfs"}, ["mkfs.ext4"], "xfs"),
        ({"filesystem": "ext4"}, ["mkfs.xfs", "mkfs.ext4"], "ext4"),
    ],
)
def test_only_the_default_gives_way_to_what_the_node_has(given, programs, made, tmp_path, monkeypatch):
    for name in programs:
        (tmp_path / name).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert volume.file_system_for(cache.parse({"path": "/mnt/cache", **given}, "cache")) == made


def test_the_default_wish_is_the_one_that_nodes_have_recorded():
    recorded = {
        "devices": [],
        "models": [],
        "disks": None,
        "filesystem": "xfs",
        "erase": [],
        "namespaces": [],
        "state": "present",
    }
    assert cache.parse({"path": "/mnt/cache"}, "cache") == {"path": "/mnt/cache", **recorded}
