import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.operator import driver, slices
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import operator_parts
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.gpu_operator import Operator

ALL = {"driver", "toolkit", "plugin", "mig", "exporter"}
HALVES = {"3g.40gb": 2}


def operator(kind="ClusterPolicy", **spec):
    return Operator({"kind": kind, "metadata": {"name": "main"}, "spec": spec})


def node(name="n1", **deploy):
    return {
        "metadata": {
            "name": name,
            "labels": {f"nvidia.com/gpu.deploy.{key.replace('_', '-')}": value for key, value in deploy.items()},
        }
    }


def pool(**keys):
    return description.parse({"name": "prod", "pools": [{"name": "gpu", "selector": {"a": "b"}, **keys}]}).pools[0]


@pytest.mark.parametrize(
    ("found", "labels", "parts"),
    [
        (operator(), {}, ALL),
        (operator(), {"operands": "false"}, set()),
        (operator(), {"driver": "pre-installed", "device_plugin": "paused-for-mig-change"}, ALL - {"driver"}),
        (operator(dcgmExporter={"enabled": False}), {"dcgm_exporter": "true"}, ALL - {"exporter"}),
        (operator("GPUCluster"), {"operands": "false"}, {"plugin"}),
        (operator("GPUCluster", dcgmExporter={}), {"device_plugin": "false"}, {"plugin", "exporter"}),
        (operator("GPUCluster", dcgmExporter={}), {"dra_driver": "false", "dcgm_exporter_dra": "false"}, set()),
    ],
)
def test_a_nodes_parts_follow_the_policy_and_its_labels(found, labels, parts):
    assert found.parts_on(node(**labels)) == parts


@pytest.mark.parametrize(
    ("keys", "nodes", "installed", "message"),
    [
        (
            {"owners": {"driver": "gpufleet"}},
            [node()],
            [],
            "both gpufleet and the GPU Operator (ClusterPolicy main) would run the driver",
        ),
        ({}, [node()], ["exporter"], "set owners: {exporter: external}"),
        ({}, [node(), node("n2", operands="false")], [], "runs the plugin on n1, and gpufleet would on n2"),
        (
            {"driver": {"version": "580.105.08", "modules": "open"}},
            [node()],
            [],
            "driver.modules applies only to a driver that gpufleet installs",
        ),
        (
            {"driver": {"version": "580.105.08"}},
            [node(driver="pre-installed")],
            [],
            "runs the container toolkit and not the driver",
        ),
    ],
)
def test_a_conflict_names_both_owners(keys, nodes, installed, message):
    with pytest.raises(FleetError) as raised:
        operator_parts.parts_of(operator(), pool(**keys), nodes, installed)
    assert message in str(raised.value)


def test_only_what_is_left_to_auto_is_driven_and_dra_drives_only_the_exporter():
    described = pool(
        mig={"layout": HALVES},
        time_slicing={"replicas": 2},
        driver={"version": "580.105.08"},
        owners={"plugin": "external"},
    )
    asked = operator_parts.requests(operator(), described, ALL)
    assert (asked["driven"], asked["sharing"], asked["driver"]) == (["driver", "exporter", "mig"], None, "580.105.08")
    assert operator_parts.requests(operator("GPUCluster"), described, ALL) == {
        "driven": ["exporter"],
        "driver": None,
        "mig": None,
        "sharing": None,
    }


def test_mig_parted_gets_each_gpu_once():
    layout = [{"devices": [1], "layout": HALVES}, {"devices": "all", "layout": "disabled"}]
    assert operator_parts.requests(operator(), pool(mig={"layout": layout}, expect={"gpus": 3}), ALL)["mig"][
        "content"
    ] == [
        {"devices": [0, 2], "mig-enabled": False},
        {"devices": [1], "mig-enabled": True, "mig-devices": HALVES},
    ]
    with pytest.raises(FleetError, match="a layout for every GPU"):
        operator_parts.requests(operator(), pool(mig={"layout": layout}), ALL)


@pytest.mark.parametrize(
    ("version", "image", "same"),
    [
        ("580.1", "r/driver:580.1-ubuntu22.04", True),
        ("580.1", "r/driver:580.105-ubuntu22.04", False),
        ("sha256:ab", "r/driver@sha256:ab", True),
    ],
)
def test_a_drivers_image_is_known_by_tag_or_digest(version, image, same):
    assert driver.has_version({"spec": {"containers": [{"image": image}]}}, version) is same


@pytest.mark.parametrize(
    ("manager", "labels", "cleared"),
    [
        ({}, {}, True),
        ({"config": {"default": ""}}, {}, False),
        ({"config": {"default": ""}}, {"nvidia.com/mig.config": "all-disabled"}, True),
        ({}, {"nvidia.com/mig.config": "all-1g.10gb"}, False),
        ({"enabled": False}, {}, False),
    ],
)
def test_the_mig_manager_clears_a_node_whose_label_names_no_layout(manager, labels, cleared):
    assert slices.would_be_cleared(operator(migManager=manager), {"metadata": {"labels": labels}}) is cleared
