"""What verify says of an upgrade that failed, and of a maintenance that has not ended."""

import json
from typing import get_args

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.pools import Pool
from ansible_collections.gpufleet.cluster.plugins.module_utils._model.records.maintenance_record import Phase
from ansible_collections.gpufleet.cluster.plugins.module_utils._verify.checks import driver_checks, node_checks

from tests.support.evidence import evidence, node


def annotated(name, **record):
    found = node()
    found["metadata"]["annotations"] = {f"gpufleet/{name}": json.dumps({"format": 1, **record})}
    return found


def test_a_version_that_failed_once_is_told_as_history_and_may_be_tried_again():
    reason = "n1 does not pass gpu.remapping: GPU 2 could not remap a bad memory row. Replace the GPU."
    pool = Pool("p", {}, driver={"version": "595.1"})
    checks = driver_checks.of_node(evidence(node=annotated("driver", failed={"595.1": reason}), pool=pool))
    [check] = [check for check in checks if check.id == "driver.version"]
    assert check.status == "fail"
    assert check.message.endswith(f"The last attempt to install it here failed: {reason.partition('. ')[0]}")
    assert "run the upgrade playbook with -e gpufleet_only_nodes=n1" in check.remedy


@pytest.mark.parametrize("phase", get_args(Phase))
def test_each_phase_of_a_maintenance_is_told_in_words(phase):
    check = node_checks.readiness(evidence(node=annotated("maintenance", reason="upgrade", phase=phase)))
    assert check.message.startswith("its maintenance is unfinished: ")
