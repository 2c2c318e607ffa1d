from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube.objects import requested_gpus
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records import marks
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.marks import Marks
from hypothesis import given
from hypothesis import strategies as st

from tests.support.evidence import node

VALUES = st.dictionaries(st.sampled_from("abc"), st.sampled_from(["", "1", "2"]))


def taints(values):
    return [{"key": key, "value": value, "effect": "NoSchedule"} for key, value in values.items()]


def marked(before, wanted):
    patch = marks.patch_for(before, wanted)
    if not patch:
        return before
    merged = {
        part: {
            key: value
            for key, value in {**before["metadata"][part], **patch["metadata"][part]}.items()
            if value is not None
        }
        for part in patch["metadata"]
    }
    return node(**merged, taints=patch["spec"]["taints"])


def state(item):
    return item["metadata"], {taint["key"]: taint["value"] for taint in item["spec"]["taints"]}


@given(VALUES, VALUES, st.lists(st.tuples(VALUES, VALUES), min_size=1, max_size=3))
def test_any_series_of_descriptions_is_idempotent_and_can_be_undone(labels, found_taints, series):
    current = found = node(labels=labels, taints=taints(found_taints))
    for wanted_labels, wanted_taints in series:
        wanted = Marks("pool", wanted_labels, taints(wanted_taints), take_over=True)
        current = marked(current, wanted)
        assert current["metadata"]["labels"] == {**labels, **wanted_labels, "gpufleet/pool": "pool"}
        assert state(current)[1] == {**found_taints, **wanted_taints}
        assert marks.patch_for(current, wanted) is None
    assert state(marked(current, Marks())) == state(found)


def test_a_gpu_in_an_init_container_makes_a_pod_a_gpu_pod():
    def container(count, **more):
        return {"resources": {"limits": {"nvidia.com/mig-1g.10gb": count, "cpu": "1"}}, **more}

    assert requested_gpus({"spec": {"containers": [container("0")], "initContainers": [container("2")]}}) == {
        "nvidia.com/mig-1g.10gb": 2
    }
    assert requested_gpus(
        {"spec": {"containers": [container("1")], "initContainers": [container("2", restartPolicy="Always")]}}
    ) == {"nvidia.com/mig-1g.10gb": 3}
