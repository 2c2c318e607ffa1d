import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube.pod_trouble import trouble_of

POD = {"metadata": {"uid": "pod"}, "status": {"phase": "Pending"}}


def event(message, second, count=1, uid="pod", reason="FailedMount"):
    seen = None if second is None else f"2026-12-01T10:00:{second:02}Z"
    return {"involvedObject": {"uid": uid}, "reason": reason, "message": message, "lastTimestamp": seen, "count": count}


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(
    "other",
    [
        event("failed to sync configmap cache", 1),
        event("failed to sync configmap cache", 1, count=9),
        event("failed to sync configmap cache", 16),
        event("failed to sync configmap cache", None),
        event("no such secret", 30, uid="another pod"),
        event("assigned to n1", 30, reason="Scheduled"),
    ],
    ids=["earlier", "earlier and often", "once in the same second", "no time", "another pod's", "no failure"],
)
def test_the_failure_that_goes_on_is_the_one_named(other, order):
    events = list(order([event("/absent is not a directory", 16, count=6), other]))
    assert trouble_of(POD, events) == "/absent is not a directory"


def test_a_failure_is_over_once_the_image_is_pulled():
    assert trouble_of(POD, [event("failed to sync configmap cache", 1), event("pulled", 2, reason="Pulled")]) is None
