"""These tests share one lab, converged once. Each puts back what it changes."""

import pytest

from tests.support import lab


@pytest.fixture(scope="session", autouse=True)
def fleet(tmp_path_factory):
    with lab.running("default"):
        lab.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "jobs"}})
        lab.Ansible(tmp_path_factory.mktemp("fleet")).play(
            "site", verify_probe="none", env={"KUBECONFIG": "/nonexistent"}
        )
        yield


@pytest.fixture
def ansible(tmp_path):
    yield lab.Ansible(tmp_path)
    lab.kubectl(
        "delete", "--namespace=jobs", "deployments,daemonsets,pods,poddisruptionbudgets,configmaps,secrets", "--all"
    )
