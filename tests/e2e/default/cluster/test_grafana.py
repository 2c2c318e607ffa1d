"""verify asks Grafana about its data source, as far as its credentials reach."""

import json

import pytest

from tests.e2e.default.cluster import test_faults
from tests.support import lab

auditor = test_faults.auditor
IN_MONITORING = "--namespace=gpufleet-monitoring"


def verdict(ansible, **options):
    ansible.play("verify", ok=None, verify_probe="none", verify_settle=8, **options)
    (check,) = (check for check in ansible.report()["checks"] if check["id"] == "monitoring.grafana")
    return f"{check['status']}: {check['message']}"


@pytest.fixture
def restart(ansible):
    def restart(*change):
        lab.kubectl(IN_MONITORING, *change)
        lab.kubectl(IN_MONITORING, "delete", "pods", "--selector=app.kubernetes.io/name=grafana")
        lab.kubectl(IN_MONITORING, "rollout", "status", "deployment/grafana")

    yield restart
    ansible.play("site", "--tags=grafana")
    restart("get", "deployment/grafana")


def test_only_credentials_that_can_ask_the_data_source_pass_it(ansible, auditor):
    assert verdict(ansible) == "pass: Grafana answers, and its data source is healthy"
    assert verdict(ansible, **auditor).startswith("skipped: Grafana answers, and its data source was not checked")


def test_a_lost_plugin_fails_also_for_the_auditor(ansible, auditor, restart):
    restart("set", "env", "deployment/grafana", "GF_PLUGINS_PREINSTALL_AUTO_UPDATE=true")
    for credentials in ({}, auditor):
        assert verdict(ansible, **credentials).startswith(
            "fail: Grafana answers, but it has lost its Prometheus plugin"
        )


def test_a_data_source_that_does_not_reach_prometheus_fails(ansible, restart):
    sources = lab.get(IN_MONITORING, "configmap/grafana")["data"]["datasources.yml"]
    unreachable = sources.replace("prometheus.gpufleet-monitoring.svc:9090", "127.0.0.1:9090")
    restart("patch", "configmap/grafana", "--patch", json.dumps({"data": {"datasources.yml": unreachable}}))
    assert verdict(ansible).startswith("fail: Grafana answers, but its data source is not healthy")
