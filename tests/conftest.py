import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.browser import browser, open_html  # noqa: F401
from tests.support.turns import pytest_addoption, pytest_collection_modifyitems, pytest_runtest_setup  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def no_outside_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("K8S_AUTH_", "AZURE_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KUBECONFIG", "/nonexistent")


@pytest.fixture
def captures():
    """Real scrapes and configurations, which are not part of the project."""
    if not os.environ.get("GPUFLEET_CAPTURES"):
        pytest.skip("GPUFLEET_CAPTURES is not set")
    return Path(os.environ["GPUFLEET_CAPTURES"], "gpu")
