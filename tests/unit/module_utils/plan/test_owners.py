import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import owners
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import pool_owners

from tests.support.evidence import node

PLUGINS = [{"hostPath": {"path": "/var/lib/kubelet/device-plugins"}}]


def daemon_set(image, **spec):
    template = {"metadata": {}, "spec": {"containers": [{"name": "main", "image": image}], **spec}}
    return {"metadata": {"name": "theirs", "namespace": "gpu"}, "spec": {"template": template}}


@pytest.mark.parametrize(
    ("found", "items", "external"),
    [
        (node(gpus=0), [], []),
        (node(gpus=0), [daemon_set("nvcr.io/nvidia/k8s-device-plugin:v1", volumes=PLUGINS)], ["plugin", "mig"]),
        (node(gpus=0), [daemon_set("nvcr.io/nvidia/k8s-device-plugin:v1")], []),
        (node(gpus=0), [daemon_set("mellanox/k8s-rdma-shared-dev-plugin", volumes=PLUGINS)], []),
        (node(gpus=0), [daemon_set("dcgm-exporter", nodeSelector={"elsewhere": "yes"})], []),
        (node(gpus=8), [], ["plugin", "mig"]),
        (node(gpus=0, labels={"kubernetes.azure.com/dcgm-exporter": "enabled"}), [], ["mig"]),
        (node(gpus=0, labels={"nvidia.com/mig.config": "all-disabled"}), [], ["mig"]),
    ],
)
def test_what_runs_already_is_left_to_its_owner(found, items, external):
    resolved = pool_owners.resolve(Pool("p", {}), [found], list(filter(None, map(owners.runner_of, items))), {})
    assert [part for part, owner in resolved.items() if owner == "external"] == external
