"""The safety promises, against one bare API server. tests/support/simulation stands in for the machines and the
controllers.
"""

import pytest

from tests.support import lab
from tests.support.simulation import api
from tests.support.simulation.cluster import Cluster


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    lab.require_lab()
    with api.running(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.fixture
def cluster(server, monkeypatch):
    """With no node and no namespace yet."""
    yield Cluster(server, monkeypatch)
    server.wipe()
