import subprocess

import pytest

from tests.support import lab

SCENARIOS = sorted(path.parent.name for path in (lab.CHECKOUT / "extensions/molecule").glob("*/molecule.yml"))


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(scenario):
    lab.require_lab()
    assert (
        subprocess.run(
            [lab.BIN / "molecule", "test", "--scenario-name", scenario],
            cwd=lab.CHECKOUT,
            stdin=subprocess.DEVNULL,
            check=False,
        ).returncode
        == 0
    )
