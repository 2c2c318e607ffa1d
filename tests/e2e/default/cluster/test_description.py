import json

import pytest
import yaml

from lab.host import layout
from tests.support import lab


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        (
            {"pools": lab.pools(training={"selector": {"accelerator": "h200"}})},
            "no node has the labels accelerator=h200 (the cluster has accelerator=a100",
        ),
        (
            {"pools": lab.pools(inference={"selector": {"kubernetes.io/hostname": "h100-2"}})},
            "training and inference claim the same node, h100-2",
        ),
        (
            {"pools": lab.pools(inference={"taint": []})},
            "gpufleet_pools[1].taint is not a known key. Did you mean taints?",
        ),
        ({"pools": lab.pools(inference={"labels": {"kubernetes.io/arch": "arm64"}})}, "with another owner's value"),
        (
            {"pools": lab.pools(training={"name": "renamed"})},
            "still in the pool training, which is no longer in the description",
        ),
        ({"name": "prod"}, "holds the fleet lab, and gpufleet_name is prod"),
        ({"only_nodes": "h100-3"}, "h100-3 is in no pool of this run"),
    ],
)
def test_a_bad_description_gets_one_line_and_no_write(ansible, variables, message):
    before = lab.writes()
    assert message in ansible.play("site", ok=False, **variables).text
    assert lab.writes() == before


def test_no_description_says_where_it_goes(ansible):
    assert "Describe the fleet in group_vars/all" in ansible.play("site", inventory="localhost,", ok=False).text


@pytest.mark.parametrize("limit", ["h100-1", "localhost"])
def test_limit_is_refused(ansible, limit):
    assert "gpufleet_only_nodes" in ansible.play("site", "-i", "localhost,", "--limit", limit, ok=False).text


@pytest.fixture
def kubeconfig():
    return yaml.safe_load(layout.KUBECONFIG.read_text())


@pytest.mark.slow
def test_awx_credentials_work_and_stay_out_of_the_log(ansible, kubeconfig):
    token = kubeconfig["users"][0]["user"]["token"]
    env = {
        "K8S_AUTH_HOST": kubeconfig["clusters"][0]["cluster"]["server"],
        "K8S_AUTH_API_KEY": token,
        "K8S_AUTH_SSL_CA_CERT": str(layout.RUN / "pki/ca.crt"),
    }
    output = ansible.play(
        "site", "-vvv", "--diff", env={**env, "K8S_AUTH_VERIFY_SSL": "True"}, kubeconfig="", verify_probe="none"
    )
    password = lab.kubectl(
        "get",
        "secret",
        "grafana-admin",
        "--namespace=gpufleet-monitoring",
        "--template={{.data.password | base64decode}}",
    )
    stored = lab.get("secret", "grafana-admin", "--namespace=gpufleet-monitoring")["data"]["password"]
    assert "changed=0" in output.text
    assert len(password) >= 24
    assert not [secret for secret in (token, password, stored) if secret in output.raw]


def test_a_wrong_token_does_not_fall_back_to_the_kubeconfig(ansible, kubeconfig):
    env = {
        "K8S_AUTH_HOST": kubeconfig["clusters"][0]["cluster"]["server"],
        "K8S_AUTH_API_KEY": "wrong",
        "K8S_AUTH_VERIFY_SSL": "False",
    }
    result = ansible.module("fleet_info", {}, env={**env, "KUBECONFIG": str(layout.KUBECONFIG)}, kubeconfig="")
    assert "refused the credentials (401)" in result["msg"]


def test_an_exec_plugin_gives_the_token_and_beats_the_environment(ansible, kubeconfig):
    version = "client.authentication.k8s.io/v1"
    answer = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": kubeconfig["users"][0]["user"]})
    kubeconfig["users"][0]["user"] = {"exec": {"apiVersion": version, "command": "echo", "args": [answer]}}
    path = str(ansible.file("kubeconfig", kubeconfig))
    env = {"K8S_AUTH_HOST": kubeconfig["clusters"][0]["cluster"]["server"], "K8S_AUTH_API_KEY": "wrong"}
    assert len(ansible.module("gpu_info", {}, hosts="h100-1", env=env, kubeconfig=path)["gpus"]) == 8


def test_controller_tasks_ignore_the_inventorys_connection_and_become(ansible):
    hostile = {
        "ansible_connection": "ssh",
        "ansible_ssh_executable": "/bin/false",
        "ansible_become": True,
        "ansible_become_exe": "/bin/false",
    }
    inventory = ansible.file(
        "hosts.yml", {"all": {"hosts": {"localhost": {**hostile, "ansible_python_interpreter": "/nonexistent"}}}}
    )
    assert "changed=0" in ansible.play("site", "-i", inventory, "--tags=node_pools").text
