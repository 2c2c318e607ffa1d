from datetime import UTC, datetime

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.azure import quota
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.azure import images

A100 = "Standard_NC48ads_A100_v4"
SEVEN = {"layout": {"1g.10gb": 7}}


def parse(aks=None, **keys):
    pool = {"name": "gpu", "aks": {"vm_size": A100, **(aks or {})}, **keys}
    return description.parse(
        {"name": "prod", "aks": {"resource_group": "ml", "cluster": "prod"}, "pools": [pool]}
    ).pools[0]


def test_the_size_gives_the_expected_gpus_and_disks_unless_the_pool_does():
    pool = parse(cache={"path": "/mnt/cache"})
    assert (pool.expected_gpus, pool.expected_model, pool.cache["disks"], pool.selector) == (
        2,
        "A100",
        2,
        {"gpufleet/pool": "gpu"},
    )
    pool = parse(cache={"path": "/mnt/cache", "disks": 1}, expect={"gpus": 1})
    assert (pool.expected_gpus, pool.cache["disks"], parse({"vm_size": "Standard_NC9_New"}).expected_gpus) == (
        1,
        1,
        None,
    )


def test_a_managed_pool_has_aks_as_its_owner_and_anothers_pool_gets_no_taint():
    assert parse({"management_mode": "managed"}).owners == {
        "driver": "auto",
        "plugin": "external",
        "exporter": "auto",
        "mig": "external",
    }
    pool = parse({"manage": False, "name": "theirs"})
    assert (pool.taints, pool.selector) == ([], {"kubernetes.azure.com/agentpool": "theirs"})


@pytest.mark.parametrize(
    ("size", "layout", "profile"),
    [
        (A100, {"1g.10gb": 7}, "MIG1g"),
        (A100, [{"devices": [0, 1], "layout": {"3g.40gb": 2}}], "MIG3g"),
        (A100, "disabled", None),
        ("Standard_ND96asr_v4", {"2g.10gb": 3}, "MIG2g"),
        ("Standard_ND96isr_H200_v5", {"7g.141gb": 1}, "MIG7g"),
        ("Standard_NC9_New", {"4g.90gb": 1}, "MIG4g"),
    ],
)
def test_a_layout_becomes_a_profile(size, layout, profile):
    assert parse({"vm_size": size}, mig={"layout": layout}).aks["fields"]["gpuInstanceProfile"] == profile


@pytest.mark.parametrize(
    ("aks", "keys", "message"),
    [
        ({}, {"mig": {"layout": {"1g.5gb": 7}}}, "Choose from: {1g.10gb: 7}, {2g.20gb: 3}"),
        ({}, {"mig": {"layout": {"1g.10gb": 2, "3g.40gb": 1}}}, "this is none of them"),
        ({}, {"mig": {"layout": [{"devices": [0], **SEVEN}]}}, "every GPU of a pool the same MIG layout"),
        ({"vm_size": "Standard_NC4as_T4_v3"}, {"mig": SEVEN}, "or use time_slicing"),
        ({"max_count": 2}, {"mig": {**SEVEN, "strategy": "mixed"}}, "the autoscaler does not know"),
        ({"gpu_driver": "none"}, {"mig": SEVEN}, "only with its own driver"),
        ({"management_mode": "managed"}, {"time_slicing": {"replicas": 2}}, "cannot be given time_slicing"),
        ({"management_mode": "managed"}, {"owners": {"plugin": "gpufleet"}}, "AKS already manages its plugin"),
        ({"vm_size": "Standard_NC4as_T4_v3"}, {"cache": {"backend": "container_storage"}}, "no local NVMe disk"),
        ({"manage": False, "count": 2}, {}, "never changes a pool"),
        ({"canary": True}, {}, "Add node_image: latest"),
        ({}, {"name": "my-gpus"}, "aks.name is missing"),
        ({}, {"selector": {"a": "b"}}, "either a selector"),
    ],
)
def test_what_aks_cannot_do_is_refused_with_the_reason(aks, keys, message):
    with pytest.raises(FleetError) as raised:
        parse(aks, **keys)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("properties", "nodes"),
    [
        ({"count": 11}, 2),
        ({"count": 4, "upgradeSettings": {"maxSurge": "50%"}}, 2),
        ({"count": 2, "upgradeSettings": {"maxSurge": "5"}}, 2),
        ({"count": 4, "upgradeSettings": {"maxUnavailable": "1"}}, 0),
        ({"count": 4, "scaleSetPriority": "Spot"}, 0),
        ({"count": 0}, 0),
    ],
)
def test_the_nodes_of_a_surge(properties, nodes):
    assert quota.surge_nodes({"properties": properties}) == nodes


def test_an_images_date_is_read_in_each_spelling():
    names = (
        "AKSUbuntu-1804gen2-2022.11.02",
        "AKSUbuntu-2204gen2containerd-202506.16.0",
        "AKSUbuntu-2204-202410.27.0-2024.12.01",
        "custom",
    )
    assert list(map(images.built_on, names)) == [
        *(datetime(*day, tzinfo=UTC) for day in ((2022, 11, 2), (2025, 6, 16), (2024, 12, 1))),
        None,
    ]


def test_only_an_earlier_image_is_behind():
    latest = "AKSUbuntu-2204gen2containerd-202506.16.1"
    names = (latest[:-1] + "0", latest, f"{latest}-2025.07.01", "AKSUbuntu-2204gen2containerd-202507.02.0")
    assert [images.is_behind(name, latest) for name in names] == [True, False, False, False]
