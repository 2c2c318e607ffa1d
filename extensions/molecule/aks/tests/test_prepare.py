import re

from tests.support import aks, lab


def test_enforced_safeguards_are_refused_before_any_write_and_the_command_mends_that(fleet):
    """The rest of the scenario runs under the safeguards, with the exclusions of that command."""
    lab.ctl("azure", "safeguards", "Enforce", "theirs")
    before = lab.writes()
    output = fleet.play("site", ok=False).text
    assert (aks.writes(), lab.writes()) == ([], before)
    excluded = re.search(r"az aks safeguards update .*? --excluded-ns ((?:theirs|gpufleet-\w+| )+)", output)[1].split()
    assert excluded == ["theirs", "gpufleet-system", "gpufleet-monitoring"]
    lab.ctl("azure", "safeguards", "Enforce", *excluded)
    assert "individual nodes" in lab.kubectl("label", "nodes", "--all", "team=vision", ok=False)
