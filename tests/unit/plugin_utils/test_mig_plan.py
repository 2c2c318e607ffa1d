import pytest
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.common import NodeError
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node.mig_plan import Instance, Profile, rule_for, solve
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.geometry import ARRANGEMENTS, LAYOUTS, TABLE, counts

PROFILES = {
    name: Profile(name, number, slices, most, size, tuple(starts))
    for number, (name, (slices, most, size, starts)) in enumerate(TABLE.items())
}
WAYS = {tuple(layout.items()): [way for way in ARRANGEMENTS if counts(way) == layout] for layout in LAYOUTS}


def instances(arrangement, busy=()):
    return [
        Instance(PROFILES[name], start, (PROFILES[name].slices,), start in busy) for name, start in sorted(arrangement)
    ]


def places(some):
    return {(instance.profile.name, instance.start) for instance in some}


@settings(max_examples=1500)
@given(st.sampled_from(ARRANGEMENTS), st.sampled_from(LAYOUTS), st.sets(st.integers(0, 6), max_size=2))
def test_no_other_plan_destroys_fewer(present, layout, busy):
    in_use = {place for place in present if place[1] in busy}
    ways = [way for way in WAYS[tuple(layout.items())] if in_use <= way]
    if not ways:
        with pytest.raises(NodeError, match="in use"):
            solve(instances(present, busy), layout, PROFILES)
        return
    plan = solve(instances(present, busy), layout, PROFILES)
    assert (present - places(plan.destroy)) | places(plan.create) in ways
    assert not in_use & places(plan.destroy)
    assert len(plan.destroy) == min(len(present - way) for way in ways)


@given(st.dictionaries(st.sampled_from(sorted(TABLE)), st.integers(1, 8), min_size=1, max_size=4))
def test_a_layout_is_refused_exactly_when_it_cannot_exist(layout):
    if layout in LAYOUTS:
        assert counts(places(solve([], layout, PROFILES).create)) == layout
    else:
        with pytest.raises(NodeError, match=r"does not fit.*7 x 1g.10gb \(1\)"):
            solve([], layout, PROFILES)


def test_seven_small_to_five_small_and_one_double_destroys_two():
    plan = solve(instances({("1g.10gb", start) for start in range(7)}), {"1g.10gb": 5, "2g.20gb": 1}, PROFILES)
    assert (len(plan.destroy), [instance.profile.name for instance in plan.create]) == (2, ["2g.20gb"])


def test_compute_instances_share_a_gpu_instance():
    plan = solve([], {"1c.3g.40gb": 4, "2c.3g.40gb": 1}, PROFILES)
    assert sorted(instance.computes for instance in plan.create) == [(1, 1, 1), (2, 1)]


@pytest.mark.parametrize(
    ("filters", "matches"),
    [
        ([], True),
        (["0x233010DE"], True),
        (["0x233010de:0x16C110DE"], True),
        (["0x233010DE:0x1"], False),
        (["nonsense"], False),
        (["0x1", "0x233010DE"], True),
    ],
)
def test_the_last_rule_that_passes_its_filter_wins(filters, matches):
    rules = [{"devices": "all", "filters": []}, {"devices": [0], "filters": filters}, {"devices": [1], "filters": []}]
    assert rule_for(rules, 0, 0x233010DE, 0x16C110DE) is rules[matches]
