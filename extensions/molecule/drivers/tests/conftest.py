"""Each step starts from what the one before left."""

import pytest

from tests.conftest import no_outside_credentials  # noqa: F401
from tests.support import drivers, lab


@pytest.fixture
def fleet(tmp_path):
    lab.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "jobs"}})
    yield drivers.Fleet(tmp_path)
    lab.kubectl("delete", "--namespace=jobs", "pods", "--all")
