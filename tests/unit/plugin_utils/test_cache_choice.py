from dataclasses import replace

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import cache
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.cache import choice
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.common import NodeError
from hypothesis import given
from hypothesis import strategies as st

from tests.support import lab


def signature(kind, label=None, uuid="u"):
    return ({"type": kind, "label": label, "uuid": uuid},)


def disk(serial, **more):
    return choice.Disk(f"/dev/{serial}", serial, "Microsoft NVMe Direct Disk", serial, **more)


def member(serial, size=2, uuid="u"):
    return disk(
        serial,
        signatures=signature("linux_raid_member", "gpufleet:cache-v1", uuid),
        array_size=size,
        holders=("md127",),
        busy=True,
    )


def decide(*disks, **settings):
    plan = choice.decide(list(disks), cache.parse({"path": "/mnt/c", **settings}, "cache"))
    return tuple("".join(entry.serial for entry in part) for part in (plan.keep, plan.build, plan.unused))


@pytest.mark.parametrize(
    ("model", "local"),
    [
        ("Microsoft NVMe Direct Disk", True),
        ("Microsoft_NVMe_Direct_Disk_v2   ", True),
        ("Amazon EC2 NVMe Instance Storage", True),
        ("nvme_card", True),
        ("nvme_card12", True),
        ("nvme_card-pd", False),
        ("MSFT NVMe Accelerator v1.0", False),
        ("Amazon Elastic Block Store", False),
        ("SAMSUNG MZQL27T6HBLA-00A07", False),
        ("", False),
    ],
)
def test_only_the_clouds_local_models_are_taken_by_default(model, local):
    assert choice.has_model(model, []) == local


IN_USE = [
    {"mounts": ("/",)},
    {"holders": ("dm-0",)},
    {"busy": True},
    {"unusable": "it cannot be read"},
    {"model": "Amazon Elastic Block Store"},
]
FILLED = [
    {"partitions": ("p1",)},
    {"signatures": signature("LVM2_member")},
    {"signatures": signature("linux_raid_member", "node:kubernetes")},
    {"signatures": signature("xfs", "gpufleet-v2")},
    {"signatures": signature("xfs", "gpufleet-v1") + signature("gpt")},
]


@given(st.lists(st.tuples(st.sampled_from([{}, *IN_USE]), st.sampled_from([{}, *FILLED]), st.booleans()), max_size=5))
def test_a_disk_is_formatted_only_if_it_is_free_and_either_blank_or_listed(kinds):
    disks = [replace(disk(str(number)), **use, **content) for number, (use, content, _) in enumerate(kinds)]
    erase = [str(number) for number, (_, _, listed) in enumerate(kinds) if listed]
    allowed = "".join(
        str(number) for number, (use, content, listed) in enumerate(kinds) if not use and (listed or not content)
    )
    assert decide(disk("z"), *disks, erase=erase) == ("", f"z{allowed}", "")


@pytest.mark.parametrize(
    ("disks", "outcome"),
    [
        ([member("a"), member("b"), disk("c")], ("ab", "", "c")),
        (
            [disk("a", signatures=signature("ext4", "gpufleet-v1"), mounts=("/mnt/c",), busy=True), disk("b")],
            ("a", "", "b"),
        ),
        ([member("a"), disk("b")], ("", "ab", "")),
        ([member("a", uuid="one"), member("b", uuid="two")], ("", "ab", "")),
        ([disk("a", signatures=signature("xfs", "gpufleet-new"))], ("", "a", "")),
        ([disk("a", signatures=signature("jmicron_raid_member") + signature("xfs", "gpufleet-v1"))], ("a", "", "")),
        ([disk("a"), disk("b", wwid="w"), replace(disk("c", wwid="w"), serial="b")], ("", "a", "")),
    ],
)
def test_a_whole_cache_is_kept_and_a_broken_one_is_built_anew(disks, outcome):
    assert decide(*disks) == outcome


@pytest.mark.parametrize(
    ("disks", "settings", "words"),
    [
        ([member("a", 3), disk("b")], {}, "had 3 disks, and 2 are left"),
        ([disk("a")], {"disks": "2"}, "1 usable disks, and 2 are expected"),
        ([disk("a"), disk("b", named=True, busy=True)], {}, r"b \(/dev/b\) is refused: it is in use"),
        ([member("a"), member("b"), disk("c", signatures=signature("xfs", "gpufleet-v1"))], {}, "hold 2 caches"),
        (
            [disk("a", **FILLED[0]), replace(disk("b", **FILLED[0]), serial="a")],
            {"erase": ["a"]},
            "no unique serial number",
        ),
    ],
)
def test_doubt_changes_nothing(disks, settings, words):
    with pytest.raises(NodeError, match=words):
        decide(*disks, **settings)


def test_a_late_member_is_waited_for_although_a_spare_could_replace_it():
    wish = cache.parse({"path": "/mnt/c"}, "cache")
    with pytest.raises(NodeError, match="b has not reappeared yet"):
        choice.decide([member("a"), disk("c")], wish, awaited="abc")
    assert choice.decide([disk("x"), disk("y")], wish, awaited="abc").build


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "/"},
        {"path": "/mnt/../etc"},
        {"path": "cache"},
        {"path": "/dev/shm/c"},
        {"erase": True},
        {"namespaces": ["../x"]},
        {"devices": ["nvme1n1"]},
    ],
)
def test_a_bad_description_is_refused(settings):
    with pytest.raises(FleetError, match=f"cache.{next(iter(settings))}"):
        cache.parse({"path": "/mnt/c", **settings}, "cache")


def test_the_manual_names_every_key():
    assert [key for key in cache.KEYS if f"| `{key}` |" not in (lab.CHECKOUT / "docs/cache.md").read_text()] == []
