"""The Azure modules against the stand-in, with no cluster.

Every body that they send is judged by the service SDK's models.
"""

import functools

import pytest

from lab.azure.server import running
from tests.support import arm


@pytest.fixture
def azure(tmp_path):
    with running(tmp_path / "azure") as started:
        started.module = functools.partial(arm.run, settings=started.settings)
        started.writes = lambda: [request for request in started.requests if request["method"] != "GET"]
        yield started
        assert [fault for request in started.writes() if request["body"] for fault in arm.faults_of(request)] == []


@pytest.fixture
def pool(azure):
    return lambda **arguments: azure.module("aks_node_pool", **{"name": "gpu", "may_disrupt": True, **arguments})
