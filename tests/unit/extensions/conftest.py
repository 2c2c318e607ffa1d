import pytest

from tests.support import awx
from tests.support.gateway import gateway  # noqa: F401


@pytest.fixture(scope="session")
def calls(tmp_path_factory):
    return awx.configure(tmp_path_factory.mktemp("configure"), **awx.SETTINGS)[1]


@pytest.fixture
def server(tmp_path, calls):
    return awx.Awx(tmp_path, calls)
