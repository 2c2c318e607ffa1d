"""Each step starts from what the one before left."""

from pathlib import Path

import pytest
import yaml

from tests.conftest import no_outside_credentials  # noqa: F401
from tests.support import aks

POOLS = yaml.safe_load((Path(__file__).parents[1] / "vars/description.yml").read_text())["gpufleet_pools"]


class Fleet(aks.Fleet):
    def start(self, playbook, *arguments, **variables):
        return super().start(playbook, *arguments, **{"pools": POOLS, **variables})


@pytest.fixture
def fleet(tmp_path):
    return Fleet(tmp_path)
