"""One lab, a copy of the collection as the execution environment installs it, and an account with only the maintainer's
role.
"""

import base64
import json

import pytest
import yaml

from lab.host import layout
from tests.support import awx, lab
from tests.support.gateway import gateway  # noqa: F401


@pytest.fixture(scope="session")
def calls(tmp_path_factory):
    return awx.configure(tmp_path_factory.mktemp("configure"), **awx.SETTINGS)[1]


@pytest.fixture(scope="session")
def server(tmp_path_factory, calls):
    folder = tmp_path_factory.mktemp("awx")
    with lab.running("default"):
        lab.ctl("network-policy", "on")
        for role in ("maintainer", "auditor"):
            lab.kubectl("apply", "--filename", lab.CHECKOUT / f"extensions/{role}.yml")
        lab.run(
            "ansible-galaxy",
            "collection",
            "install",
            "--force",
            "--offline",
            "-p",
            folder / "installed",
            awx.build_collection(folder),
        )
        yield awx.Awx(folder, calls, folder / "installed")


@pytest.fixture(scope="session")
def description():
    described = yaml.safe_load((lab.INVENTORY / "group_vars/all.yml").read_text())
    del described["gpufleet_kubeconfig"]
    return {**described, "gpufleet_monitoring": {"interval": 2}}


@pytest.fixture(scope="session")
def token(server):
    return lab.kubectl("create", "token", "--namespace=gpufleet-system", "gpufleet-maintainer").strip()


@pytest.fixture(scope="session")
def bearer(token):
    cluster = json.loads(layout.KUBECONFIG.read_text())["clusters"][0]["cluster"]
    return awx.BEARER, {
        "host": cluster["server"],
        "bearer_token": token,
        "ssl_ca_cert": base64.b64decode(cluster["certificate-authority-data"]).decode(),
    }


@pytest.fixture(scope="session")
def kubeconfig(token):
    config = json.loads(layout.KUBECONFIG.read_text())
    config["users"][0]["user"]["token"] = token
    del config["current-context"]
    return awx.KUBECONFIG, {"kubeconfig": yaml.safe_dump(config), "context": "lab"}


@pytest.fixture(scope="session")
def first_site(server, description, bearer):
    """The jobs of the workflow on a new cluster, and the nodes that were marked when it asked for approval."""
    server.describe(description)
    jobs = {}
    for name, job in server.workflow(
        "gpufleet site with approval", [bearer], {"gpufleet_verify_probe": "none", "gpufleet_only_pools": ""}
    ):
        jobs[name] = lab.get("nodes", "--selector=gpufleet/pool")["items"] if name == "approve" else job
    return jobs


@pytest.fixture(scope="session")
def secrets(first_site, token):
    stored = lab.get("secret", "--namespace=gpufleet-monitoring", "grafana-admin")["data"]["password"]
    return token, stored, base64.b64decode(stored).decode()
