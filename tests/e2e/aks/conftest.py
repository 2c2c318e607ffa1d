"""What the scenario `aks` has no time for. These tests share one lab, and each starts from what the one before left."""

import pytest

from tests.support import aks, lab


@pytest.fixture(scope="session", autouse=True)
def cluster():
    with lab.running("aks"):
        yield


@pytest.fixture
def fleet(tmp_path):
    return aks.Fleet(tmp_path)
