"""A MIG profile has one resource name, whoever asks."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.tenancy.placement import rules
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import operator_parts
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.checks import resources
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import applied


def shared_slices(config):
    return [
        entry["name"] for entry in config["sharing"]["timeSlicing"]["resources"] if entry["name"] != "nvidia.com/gpu"
    ]


@pytest.mark.parametrize(
    ("profile", "name"),
    [
        ("1g.10gb", "1g.10gb"),
        ("1g.10gb+me", "1g.10gb.me"),
        ("1g.24gb-me", "1g.24gb-me"),
        ("1g.24gb+me,gfx", "1g.24gb.me.gfx"),
    ],
)
def test_placement_the_operator_verify_and_the_node_agree(profile, name, monkeypatch):
    monkeypatch.setattr(applied.runtime, "is_hardened", lambda: False)
    described = {
        "name": "slices",
        "selector": {"rack": "a"},
        "mig": {"layout": {profile: 1}, "strategy": "mixed"},
        "time_slicing": {"replicas": 2},
    }
    (pool,) = description.parse({"name": "prod", "pools": [described]}).pools
    gpu = {"name": "NVIDIA RTX PRO 6000", "mig_mode": "enabled", "mig_devices": [{"profile": profile}]}
    names = {
        "placement": rules.target_of(pool, set()).resources,
        "operator": shared_slices(operator_parts._plugin_config(pool)),
        "verify": list(resources.unshared([gpu], "mixed")),
        "node": shared_slices(applied.plugin_config({"strategy": "mixed", "replicas": 2}, [{profile: 1}])),
    }
    assert names == {asker: [f"nvidia.com/mig-{name}"] for asker in names}
