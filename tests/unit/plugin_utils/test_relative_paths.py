"""The playbooks are inside the collection, and users mean a path from the folder that they are in."""

import json
import socket
import sys

import pytest

from tests.support import lab

# A playbook, its environment and its variables, for a file and a server's address.
CERTIFICATES = {
    "cluster": lambda path, url: (
        "verify",
        {"K8S_AUTH_HOST": url, "K8S_AUTH_API_KEY": "t", "K8S_AUTH_SSL_CA_CERT": path},
        {},
    ),
    "prometheus": lambda path, url: (
        "usage",
        {},
        {"gpufleet_prometheus_url": url, "gpufleet_prometheus_ca_cert": path},
    ),
}
FILES = CERTIFICATES | {
    "KUBECONFIG": lambda path, url: ("verify", {"KUBECONFIG": path}, {}),
    "kubeconfig": lambda path, url: ("verify", {}, {"gpufleet_kubeconfig": path}),
    "evidence": lambda path, url: ("verify", {}, {"gpufleet_verify_from_evidence": path}),
}


@pytest.fixture
def closed_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"https://127.0.0.1:{reserved.getsockname()[1]}"


def failure(folder, playbook, environment, variables):
    isolated = {
        "ANSIBLE_COLLECTIONS_PATH": f"{sys.prefix}/collections",
        "KUBECONFIG": "/nonexistent",
        "K8S_AUTH_KUBECONFIG": "",
        "K8S_AUTH_HOST": "",
    }
    command = ["ansible-playbook", "-i", "localhost,", f"gpufleet.cluster.{playbook}", "-e", json.dumps(variables)]
    return lab.finish(lab.start(*command, cwd=folder, env=isolated | environment), ok=False).text


@pytest.mark.parametrize("naming", FILES.values(), ids=FILES)
def test_a_file_is_found_in_the_current_folder(tmp_path, closed_url, naming):
    # The refusal of its size shows that it was found, with no cluster.
    with (tmp_path / "mine").open("w") as file:
        file.truncate(2**30)
    assert "mine is larger than" in failure(tmp_path, *naming("mine", closed_url))


@pytest.mark.parametrize("naming", CERTIFICATES.values(), ids=CERTIFICATES)
def test_a_missing_certificate_is_named_with_its_folder(tmp_path, closed_url, naming):
    assert f"There is no certificate file {tmp_path}/ca.crt" in failure(tmp_path, *naming("ca.crt", closed_url))


@pytest.mark.parametrize("variable", ["maintenance_tasks", "maintenance_undo_tasks"])
def test_a_file_of_tasks_that_would_not_be_found_is_refused_before_any_drain(tmp_path, variable):
    (tmp_path / "tasks.yml").write_text("[]")
    assert "There is no file tasks.yml. Give its full path" in failure(
        tmp_path, "maintain", {}, {"maintenance_reboot": True, variable: "tasks.yml"}
    )
