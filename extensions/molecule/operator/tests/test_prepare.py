import os
from pathlib import Path

from tests.support import lab, operator


def test_the_cluster_has_a_prometheus_and_no_operator_yet():
    # Helm keeps a definition that is there, so the real schema judges everything where it can be had.
    if os.environ.get("GPUFLEET_CAPTURES"):
        lab.kubectl(
            "create", "--filename", Path(os.environ["GPUFLEET_CAPTURES"], "crds/nvidia.com_clusterpolicies.yaml")
        )
    operator.run_their_prometheus()
    assert (operator.query("up"), operator.label("a100-1", "gpu.present")) == ([], None)
