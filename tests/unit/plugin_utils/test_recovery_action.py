import pynvml
import pytest
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import health


@pytest.mark.parametrize(
    ("fault", "action"), [(("xid", 119), 0), (("xid", 120), 1), (("xid", 154), 2), (("old-driver",), None)]
)
def test_the_driver_is_asked_for_its_recovery_action(machine, fault, action):
    machine.fit("h100")
    machine.fault(0, *fault)
    assert health.read(pynvml.nvmlDeviceGetHandleByIndex(0))["recovery_action"] == action
