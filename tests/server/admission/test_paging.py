"""A list that outlives a compaction of the real etcd."""

import http.client
import json
import socket

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import client as kube

from lab.host import api_server
from tests.support import lab

CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"


def compact(folder, revision):
    etcd = http.client.HTTPConnection("etcd")
    with socket.socket(socket.AF_UNIX) as etcd.sock:
        etcd.sock.connect(str(folder / api_server.ETCD.removeprefix("unix://")))
        etcd.request("POST", "/v3/kv/compaction", json.dumps({"revision": revision, "physical": True}))
        assert etcd.getresponse().status == 200


def test_a_list_that_expires_has_every_object_once(tmp_path_factory, monkeypatch):
    lab.require_lab()
    monkeypatch.setattr(kube, "PAGE", 2)
    # Later versions serve the next page from memory.
    with api_server.running(tmp_path_factory.mktemp("server"), "1.30") as server:
        client = kube.Client({"kubeconfig": str(server.kubeconfig)})

        def create(name):
            return client.request("POST", CONFIG_MAPS, {"metadata": {"name": name}})["metadata"]["resourceVersion"]

        for name in "abcde":
            create(name)
        token = client.request("GET", CONFIG_MAPS, limit=2)["metadata"]["continue"]
        items = client.each(CONFIG_MAPS)
        first = next(items)
        compact(server.kubeconfig.parent, create("f"))
        with pytest.raises(kube.ApiError, match="too old"):
            client.request("GET", CONFIG_MAPS, limit=2, **{"continue": token})
        assert [item["metadata"]["name"] for item in (first, *items)] == list("abcdef")
