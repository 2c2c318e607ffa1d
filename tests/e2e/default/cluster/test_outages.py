"""The API server restarts, throttles or is cut off while `site` changes the fleet."""

import re

import pytest
import yaml

from lab.host import layout
from lab.host.system import wait_until
from tests.support import gate, lab

pytestmark = pytest.mark.slow
FLOWS = "flowcontrol.apiserver.k8s.io/v1"
CHANGED = {
    "pools": lab.pools(training={"labels": {"shift": "night"}}, inference={"mig": {"layout": {"3g.40gb": 2}}}),
    "monitoring": {"interval": 3, "scrape_namespaces": "jobs"},
    "verify_probe": "none",
}


@pytest.fixture(autouse=True)
def _put_back(ansible):
    yield
    ansible.play("site", "--skip-tags=verify")


def reach(process, task):
    for line in process.stdout:
        print(line, end="")
        if line.startswith("TASK") and task in line:
            return
    pytest.fail(f"The run ended before: {task}")


def assert_converged(ansible):
    assert "changed=0" in ansible.play("site", **CHANGED).text
    assert [row["profile"] for row in ansible.report()["devices"] if row["node"] == "a100-1"] == ["3g.40gb"] * 4
    assert (ansible.report()["status"], lab.cordoned()) == ("pass", [])


def test_site_outlasts_restarts_of_the_api_server(ansible):
    process = ansible.start("site", **CHANGED)
    for task in (
        "Label and taint each pool",
        "Plan the layout",
        "Run the exporter",
        "Check the GPUs and their metrics",
    ):
        reach(process, task)
        lab.ctl("restart-api")
    assert "WARNING]: The MIG" not in lab.finish(process).text
    assert_converged(ansible)


def test_a_run_that_is_cut_off_with_a_node_in_hand_says_so_and_the_next_one_finishes(ansible):
    with gate.running(ansible.folder / "kubeconfig") as way:
        process = ansible.start("site", **CHANGED, kubeconfig=str(ansible.folder / "kubeconfig"), retry_for="3s")
        wait_until(lambda: lab.cordoned() == ["a100-1"], "the cordon", 120, 0.1)
        way.is_open = False
        output = lab.finish(process, ok=False).text
    assert "cannot be reached" in output
    assert "Traceback" not in output
    assert lab.cordoned() == ["a100-1"]
    ansible.play("site", **CHANGED)
    assert_converged(ansible)


@pytest.fixture
def throttle(ansible):
    """Returns the kubeconfig of an administrator who has so many of the API server's shares.

    What exceeds them gets 429.
    """
    account = {"kind": "ServiceAccount", "name": "slowed", "namespace": "jobs"}
    everything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": True}
    rule = {
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"name": account["name"], "namespace": "jobs"}}],
        "resourceRules": [everything],
    }
    flow = {"priorityLevelConfiguration": {"name": "slowed"}, "matchingPrecedence": 2, "rules": [rule]}
    lab.kubectl("create", "serviceaccount", "slowed", "--namespace=jobs")
    lab.kubectl("create", "clusterrolebinding", "slowed", "--clusterrole=cluster-admin", "--serviceaccount=jobs:slowed")
    content = yaml.safe_load(layout.KUBECONFIG.read_text())
    content["users"][0]["user"] = {"token": lab.kubectl("create", "token", "slowed", "--namespace=jobs").strip()}

    def throttle(shares):
        limited = {"nominalConcurrencyShares": shares, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}}
        lab.apply(
            {
                "apiVersion": FLOWS,
                "kind": "PriorityLevelConfiguration",
                "metadata": {"name": "slowed"},
                "spec": {"type": "Limited", "limited": limited},
            },
            {"apiVersion": FLOWS, "kind": "FlowSchema", "metadata": {"name": "slowed"}, "spec": flow},
        )
        return str(ansible.file("kubeconfig", content))

    yield throttle
    lab.kubectl(
        "delete",
        "flowschema,prioritylevelconfiguration,clusterrolebinding,serviceaccount",
        "slowed",
        "--namespace=jobs",
    )


def test_site_converges_while_it_is_throttled(ansible, throttle):
    ansible.play("site", **CHANGED, kubeconfig=throttle(shares=1))
    refused = re.findall(
        r'rejected_requests_total\{flow_schema="slowed".*\} (\d+)', lab.kubectl("get", "--raw=/metrics")
    )
    print(f"The API server answered 429 so often: {refused}")
    assert sum(map(int, refused)) > 0
    assert_converged(ansible)
