import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description, mig_layout
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import KEYS as POOL_KEYS
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.metrics.counters import as_csv
from hypothesis import given
from hypothesis import strategies as st

POOL = {"name": "training", "selector": {"rack": "r12"}}
PARTED = "version: v1\nmig-configs:\n  mine:\n  - devices: all\n    mig-enabled: true\n    mig-devices: {1g.10gb: 7}\n"


def parse(pool=None, **settings):
    return description.parse({"name": "prod", "pools": [{**POOL, **(pool or {})}], **settings})


def test_the_smallest_description_gets_the_documented_defaults():
    fleet = parse()
    assert fleet.pools[0].taints == [{"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}]
    assert (fleet.pools[0].mig_rules, fleet.pools[0].replicas, fleet.monitoring.interval) == (None, None, 10)
    assert (fleet.verification.probe, fleet.verification.fail_on) == ("pool", ("unknown", "fail"))
    assert (fleet.upgrade.max_unavailable, fleet.upgrade.wait_for_jobs, fleet.upgrade.evict) == ("1", 0, False)
    assert parse({"taints": []}).pools[0].taints == []


def test_each_tenant_of_a_pool_gets_a_claim_on_its_cache():
    described = [
        {**POOL, "cache": {"path": "/mnt/cache", "namespaces": ["own"]}},
        {"name": "other", "selector": {"rack": "r13"}},
    ]
    fleet = parse(pools=described, tenants=[{"name": "anywhere"}, {"name": "elsewhere", "pools": "other"}])
    assert fleet.pools[0].cache["namespaces"] == ["anywhere", "own"]


def test_strings_are_read_as_a_survey_sends_them():
    pool = {
        "expect": {"gpus": "8"},
        "selector": {"gpu": True, "rack": 12},
        "taints": ["a:NoExecute", {"key": "b", "value": 1, "effect": "NoSchedule"}],
    }
    fleet = parse(
        pool, upgrade_evict="False", upgrade_wait_for_jobs="1h30m", only_nodes="a, b\nc", verify_fail_on="warn"
    )
    assert (fleet.pools[0].expected_gpus, fleet.pools[0].selector) == (8, {"gpu": "true", "rack": "12"})
    assert fleet.pools[0].taints == [
        {"key": "a", "effect": "NoExecute"},
        {"key": "b", "value": "1", "effect": "NoSchedule"},
    ]
    assert (fleet.upgrade.evict, fleet.upgrade.wait_for_jobs, fleet.scope.nodes, fleet.scope.pools) == (
        False,
        5400,
        ("a", "b", "c"),
        None,
    )
    assert fleet.verification.fail_on == ("warn", "unknown", "fail")


@pytest.mark.parametrize(
    ("pool", "settings", "message"),
    [
        ({"selctor": {}}, {}, "gpufleet_pools[0].selctor is not a known key. Did you mean selector?"),
        ({"driver": {"version": 580.10}}, {}, "YAML read 580.1 as a number"),
        ({"taints": ["gpu=yes:NoSchedul"]}, {}, "Did you mean NoSchedule?"),
        ({"taints": ["gpu=yes"]}, {}, "is not a taint"),
        ({"taints": ["a=1:NoSchedule", "a=2:NoSchedule"]}, {}, "twice"),
        ({"labels": {"team": "deep learning"}}, {}, "is not a valid value"),
        ({"labels": {"team": "x\ny"}}, {}, "is not a valid value"),
        ({"labels": {"rack": "r13"}}, {}, "out of the pool's own selector"),
        ({"selector": {}}, {}, "would select every node"),
        ({"name": "Training"}, {}, "is not a valid name"),
        ({"cache": {"path": "/mnt", "backend": "container_storage"}}, {}, "is for a pool with aks"),
        ({"mig": {"layout": {"1g.10gb": 2, "2g.20gb": 1}, "strategy": "single"}}, {}, "this layout has several"),
        ({"mig": {"layout": {"1g.10": 7}}}, {}, "is not a MIG profile"),
        ({"mig": {"layout": [{"devices": [0], "layout": "disabled"}] * 2}}, {}, "names GPU 0 twice"),
        ({"time_slicing": {"replicas": 0}}, {}, "1 or more"),
        ({}, {"tenants": [{"name": "a", "quota": {"nvidia.com/gpu": 1.5}}]}, "must be a whole number"),
        (
            {},
            {"tenants": [{"name": "a", "quota": {"nvida.com/gpu": 1}}]},
            "would limit no GPU. Did you mean nvidia.com/gpu?",
        ),
        ({}, {"tenants": [{"name": "a", "pools": ["trainig"]}]}, "Did you mean training?"),
        ({}, {"tenants": [{"name": "a", "pools": []}]}, "pools is empty"),
        ({}, {"tenants": [{"name": "kube-system"}]}, "is a system namespace"),
        ({}, {"tenants": [{"name": "a", "labels": {"workload": "x"}}]}, "Use the key workload"),
        ({}, {"admission": {"mode": "enforce"}}, "is not a valid choice"),
        ({}, {"only_node": "a"}, "Did you mean gpufleet_only_nodes?"),
        ({}, {"nodes": "a"}, "Did you mean gpufleet_only_nodes?"),
        ({}, {"checks": [{"id": "gpu.x", "that": "a", "pools": ["trainig"]}]}, "Did you mean training?"),
        ({}, {"only_nodes": ","}, "is set but empty"),
        ({}, {"name": None}, "gpufleet_name is missing"),
        ({}, {"pools": [POOL, POOL]}, "two pools named training"),
        ({}, {"monitoring": {"counters": ["DCGM_FI_DEV_XID_ERRORS"]}}, "nothing could be verified"),
    ],
)
def test_a_mistake_gets_one_clear_line(pool, settings, message):
    with pytest.raises(FleetError) as refusal:
        parse(pool, **settings)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
KEYS = (
    st.sampled_from(["layout", "devices", "replicas", "key", "effect", "gpus", "counters", "name", "1g.10gb"])
    | st.integers()
)
ANYTHING = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3), max_leaves=6
)


@given(st.sampled_from(list(POOL_KEYS)), st.sampled_from(description.VARIABLES), ANYTHING)
def test_any_value_is_read_or_refused_without_a_traceback(key, variable, value):
    for arguments in ({"pool": {key: value}}, {variable: value}):
        try:
            assert isinstance(parse(**arguments), description.Fleet)
        except FleetError as refusal:
            assert "gpufleet_" in str(refusal)


def test_a_mirror_replaces_only_the_host_of_default_images():
    images = parse(images={"registry": "mirror.example/gpu/", "agent": "mine:1"}).images
    assert (images["agent"], images["device_plugin"]) == (
        "mine:1",
        "mirror.example/gpu/nvidia/k8s-device-plugin:v0.20.0",
    )


def test_a_help_text_cannot_break_the_counters_file():
    fleet = parse(monitoring={"counters": [{"name": "DCGM_FI_DEV_GPU_TEMP", "help": 'hot, "very"\nhot'}]})
    assert as_csv(fleet.monitoring.counters) == "DCGM_FI_DEV_GPU_TEMP, gauge, hot; 'very' hot\n"


@pytest.mark.parametrize(
    ("layout", "strategy"),
    [
        ({"1g.10gb": 7}, "single"),
        ({"1g.10gb": 2, "2g.20gb": 1}, "mixed"),
        ([{"devices": [0], "layout": {"1g.10gb": 7}}], "mixed"),
        ([{"devices": [0], "layout": "disabled"}, {"devices": "all", "layout": {"1g.10gb": 7}}], "mixed"),
        ("disabled", "none"),
    ],
)
def test_the_strategy_follows_from_the_layout(layout, strategy):
    assert parse({"mig": {"layout": layout}}).pools[0].mig_strategy == strategy


@pytest.mark.parametrize(
    "text", [PARTED, "kind: ConfigMap\ndata:\n  config.yaml: |\n    " + PARTED.replace("\n", "\n    ")]
)
def test_a_mig_parted_file_is_read_plain_or_in_a_config_map(tmp_path, text):
    (tmp_path / "mig.yml").write_text(text)
    assert mig_layout.rules(None, str(tmp_path / "mig.yml"), "layout") == [
        {"devices": "all", "filters": [], "layout": {"1g.10gb": 7}}
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("v1", "v2", "is not a valid choice"),
        ("mig-devices:", "mig-device:", "Did you mean mig-devices?"),
        ("true", "false", "has mig-devices, and mig-enabled is false"),
        (": 7", ": 0", "every count is 0"),
        (": 7", ": -1", "0 or more"),
        ("devices: all", "device-filter: 0x233010DE\n    devices: all", "Put it in quotes"),
        ("1g.10gb", "1g.10gb+me-gfx", "is not a MIG profile"),
        ("mine", "mind", "Did you mean mind?"),
    ],
)
def test_mig_parteds_rules_hold(tmp_path, old, new, message):
    (tmp_path / "mig.yml").write_text(PARTED.replace(old, new))
    with pytest.raises(FleetError) as refusal:
        mig_layout.rules("mine", str(tmp_path / "mig.yml"), "layout")
    assert message in str(refusal.value)


def test_upstreams_own_files_are_read(captures):
    default = str(captures / "mig-parted/config-default.yaml")
    assert mig_layout.strategy(mig_layout.rules("all-1g.10gb", default, "layout"), None, "strategy") == "single"
    assert mig_layout.strategy(mig_layout.rules("all-balanced", default, "layout"), None, "strategy") == "mixed"
    for name in ("example-config.yaml", "custom.configmap.yaml"):
        assert mig_layout.rules("all-disabled", str(captures / "mig-parted" / name), "layout")[0]["layout"] is None
