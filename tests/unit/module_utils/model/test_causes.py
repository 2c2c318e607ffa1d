"""The words are those of the API server, the kubelet and containerd."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube.client import ApiError
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.kube.causes import Cause

FORBIDDEN = 'pods is forbidden: User "auditor" cannot create resource "pods" in API group "" in the namespace "ml"'


@pytest.mark.parametrize(
    ("status", "words", "causes"),
    [
        (403, FORBIDDEN, {Cause.NO_RIGHT}),
        (403, 'forbidden: User "auditor" cannot get path "/metrics"', {Cause.NO_RIGHT}),
        (403, 'admission webhook "policy" denied the request: a pod cannot run as root', {Cause.WEBHOOK}),
        (400, f'admission webhook "policy" denied the request: {FORBIDDEN}', {Cause.WEBHOOK}),
        (403, 'pods "job" is forbidden: exceeded quota: gpus', {Cause.QUOTA_FULL}),
        (422, "spec.selector: Invalid value: field is immutable", {Cause.IMMUTABLE}),
        (500, "error dialing backend: i/o timeout", {Cause.NO_CONNECTION, Cause.NO_ANSWER}),
        (500, 'exec: "sh": executable file not found in $PATH', {Cause.NO_PROGRAM}),
        (409, "the object has been modified", set()),
    ],
)
def test_an_error_has_the_causes_that_its_words_give(status, words, causes):
    assert ApiError(status, words).causes == causes


def test_an_error_of_our_own_has_its_cause_whatever_its_words():
    assert ApiError(0, "The server is silent.", cause=Cause.NO_ANSWER).causes == {Cause.NO_ANSWER}
