import pynvml
import pytest
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import binding


@pytest.mark.parametrize(
    ("codes", "prefix"), [(binding.Code, "NVML_ERROR_"), (binding.Fabric, "NVML_GPU_FABRIC_STATE_")]
)
def test_the_codes_are_nvmls(codes, prefix):
    assert {code.name: code.value for code in codes} == {
        code.name: getattr(pynvml, prefix + code.name) for code in codes
    }
