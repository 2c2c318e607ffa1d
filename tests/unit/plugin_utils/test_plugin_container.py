"""The real ctr is met in the lab's test of faults."""

import pytest
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._node import plugin_container


@pytest.mark.parametrize(
    ("ctr", "sees"),
    [("exit 0", True), ("exit 255", False), ("exec /bin/sleep 60", False), (None, False)],
    ids=["works", "fails", "hangs", "no ctr"],
)
def test_only_a_good_end_of_nvidia_smi_counts(tmp_path, monkeypatch, ctr, sees):
    monkeypatch.setenv("PATH", str(tmp_path))
    if ctr:
        (tmp_path / "ctr").write_text(f"#!/bin/sh\n{ctr}\n")
        (tmp_path / "ctr").chmod(0o755)
    if ctr and "sleep" in ctr:
        monkeypatch.setattr(plugin_container, "SECONDS", 0.1)
    assert plugin_container.sees_gpus("ab" * 32) == sees
