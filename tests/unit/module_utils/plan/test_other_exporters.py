import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description
from ansible_collections.gpufleet.cluster.plugins.module_utils._model import owners
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan import monitoring_plan
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.gpu_operator import Operator
from ansible_collections.gpufleet.cluster.plugins.module_utils._plan.survey import Survey

from tests.support.evidence import node

DEPLOY = "nvidia.com/gpu.deploy.dcgm-exporter"
OPERATOR = Operator(
    {"kind": "ClusterPolicy", "metadata": {"name": "main"}, "spec": {}, "status": {"namespace": "gpu-operator"}}
)


def exporter(namespace, selector):
    spec = {"containers": [{"name": "main", "image": "dcgm-exporter"}], "nodeSelector": selector}
    template = {"metadata": {"labels": {"app": "exporter"}}, "spec": spec}
    return owners.runner_of({"metadata": {"name": "exporter", "namespace": namespace}, "spec": {"template": template}})


@pytest.mark.parametrize(
    ("keys", "labels", "scraped"),
    [
        ({}, [{DEPLOY: "true"}], ["gpu-operator"]),
        ({}, [{DEPLOY: "paused-for-driver-upgrade"}], ["gpu-operator"]),
        ({}, [{}], ["gpu-operator"]),
        ({}, [], ["gpu-operator"]),
        ({}, [{DEPLOY: "false"}], []),
        ({}, [{DEPLOY: "false", "team": "theirs"}], ["theirs"]),
        ({"vendor": "amd"}, [{}], []),
        ({"owners": {"exporter": "external"}}, [], ["gpu-operator", "theirs"]),
        ({"owners": {"exporter": "external"}, "vendor": "amd"}, [], []),
    ],
)
def test_an_exporter_is_scraped_also_while_it_is_paused_or_its_pool_has_no_node(keys, labels, scraped):
    fleet = description.parse({"name": "prod", "pools": [{"name": "gpu", "selector": {"a": "b"}, **keys}]})
    runners = [exporter("gpu-operator", {DEPLOY: "true"}), exporter("theirs", {"team": "theirs"})]
    found = Survey(fleet, {}, [node(labels={"a": "b", **each}) for each in labels], runners, OPERATOR)
    assert [job["namespace"] for job in monitoring_plan.of_exporters(found).exporter_pods] == scraped
