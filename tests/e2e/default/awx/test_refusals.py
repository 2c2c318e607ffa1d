"""Jobs that must fail, and show no credential in their -vvv output and events. These tests need no lab."""

import pytest
import yaml

from lab.azure.server import running
from tests.support import arm, awx
from tests.support.gateway import MARKER, kubeconfig

LOCALHOST = {"all": {"hosts": ["localhost"]}, "_meta": {"hostvars": {"localhost": {"ansible_connection": "local"}}}}


@pytest.fixture
def server(tmp_path, calls):
    return awx.Awx(tmp_path, calls)


def test_a_refused_prometheus_credential(server, gateway):
    server.inventory = LOCALHOST
    inputs = {
        "url": gateway.url,
        "token": f"token-{MARKER}",
        "headers": f"X-Api-Key=key-{MARKER}",
        "ca_cert": gateway.ca,
    }
    job = server.launch("gpufleet usage", [(awx.PROMETHEUS, inputs)], ok=False)
    assert gateway.heard[0] == [f"Bearer token-{MARKER}", f"key-{MARKER}"]
    assert ("are not known. Check gpufleet_prometheus_token" in job.text, job.shows(MARKER)) == (True, [])


def test_a_refused_azure_credential(server, tmp_path):
    with running(tmp_path / "azure") as azure:
        given = azure.settings
        cluster = {
            key: value
            for key, value in arm.sign_in(given).items()
            if key in ("resource_group", "cluster", "endpoint", "authority", "ca_bundle")
        }
        server.inventory = {
            **LOCALHOST,
            "all": {"hosts": ["localhost"], "vars": {"gpufleet_aks": {**cluster, "fetch_kubeconfig": "user"}}},
        }
        inputs = {
            "subscription": given["subscription_id"],
            "client": given["client_id"],
            "tenant": given["tenant_id"],
            "secret": MARKER,
        }
        job = server.launch("gpufleet verify", [(awx.AZURE, inputs)], ok=False)
    assert ("sign-in service_principal failed" in job.text, job.shows(MARKER)) == (True, [])


def test_a_refused_kubeconfig(server, gateway, tmp_path):
    credential = (awx.KUBECONFIG, {"kubeconfig": kubeconfig(tmp_path, gateway.url)})
    said = server.update_inventory(credential)
    job = server.launch("gpufleet site", [credential], ok=False)
    assert gateway.heard[-1][0] == f"Bearer {MARKER}"
    assert ["refused the credentials" in " ".join(text.split()) for text in (said, job.text)] == [True, True]
    assert (MARKER in said, job.shows(MARKER)) == (False, [])


def test_a_kubeconfig_given_as_a_map(server, gateway, tmp_path):
    server.inventory = LOCALHOST
    job = server.launch(
        "gpufleet verify",
        [],
        passed_on={"gpufleet_kubeconfig": yaml.safe_load(kubeconfig(tmp_path, gateway.url))},
        ok=False,
    )
    assert ("must be a file's path" in job.text, job.shows(MARKER)) == (True, [])


@pytest.mark.parametrize(
    ("template", "variable"), [("gpufleet reboot", "gpufleet_only_nodes"), ("gpufleet teardown", "gpufleet_only_pools")]
)
def test_a_space_for_an_answer_does_not_mean_the_whole_fleet(server, gateway, tmp_path, template, variable):
    described = yaml.safe_load((awx.PROJECT / "inventory/group_vars/all.yml").read_text())
    server.inventory = {**LOCALHOST, "all": {"hosts": ["localhost"], "vars": described}}
    job = server.launch(
        template,
        [(awx.KUBECONFIG, {"kubeconfig": kubeconfig(tmp_path, gateway.url)})],
        {variable: " "},
        job_type="run",
        ok=False,
    )
    assert (f"{variable} is set but empty" in job.text, gateway.heard) == (True, [])
