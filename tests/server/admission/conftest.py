"""Placement and tenants against bare API servers: two versions, each with and without the plugin that AKS runs."""

import pytest

from lab.host import api_server
from tests.support import admission, lab

SERVERS = [(version, plugins) for version in ("1.30", "1.34") for plugins in ((), ("ExtendedResourceToleration",))]


@pytest.fixture(scope="session", params=SERVERS, ids=lambda server: server[0] + "-like-aks" * len(server[1]))
def cluster(request, tmp_path_factory):
    lab.require_lab()
    version, plugins = request.param
    with api_server.running(tmp_path_factory.mktemp("server"), version, plugins) as server:
        started = admission.Cluster(server.kubeconfig, version, bool(plugins))
        started.prepare()
        yield started
