"""pytest's options with which CI runs a part of a slow suite."""

import time

import pytest


def pytest_addoption(parser):
    parser.addoption(
        "--share", metavar="K/N", help="run the K-th of N parts of the tests, and those marked every_commit"
    )
    parser.addoption(
        "--stop-at", type=float, metavar="EPOCH", help="after this time, start only tests marked every_commit"
    )


def _function(item):
    """A test's cases stay together."""
    return item.nodeid.partition("[")[0]


def pytest_collection_modifyitems(config, items):
    if not config.getoption("share"):
        return
    number, shares = map(int, config.getoption("share").split("/"))
    functions = list(dict.fromkeys(map(_function, items)))
    share = functions[len(functions) * (number - 1) // shares : len(functions) * number // shares]
    chosen = [item for item in items if item.get_closest_marker("every_commit") or _function(item) in share]
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = chosen


def pytest_runtest_setup(item):
    stop_at = item.config.getoption("stop_at")
    if stop_at and time.time() > stop_at and not item.get_closest_marker("every_commit"):
        pytest.skip("the time for this turn is over")
