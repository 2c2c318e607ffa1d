"""What was written against the released commit keeps working: its surface may grow, and never shrink or change."""

import json

import pytest

from tests.support import lab, release, surface

RELEASED = json.loads((release.GOLDEN / "surface.json").read_text())
# Each gives the same result wherever the release worked, and is in the changelog.
CORRECTIONS = {
    # It is still xfs, except on a node without xfsprogs, where the release failed.
    "plugins.modules/nvme_cache.options.filesystem.default was xfs, and is None",
    # Left out, it still means every node. An empty list meant that too, and is now refused.
    "plugins.modules/node_pool.options.only_nodes.default was [], and is None",
}


def losses(released, today, path):
    if isinstance(released, dict) and isinstance(today, dict):
        return [loss for key, value in released.items() for loss in losses(value, today.get(key), f"{path}.{key}")]
    if isinstance(released, list) and isinstance(today, list) and not path.endswith(".default"):
        return [f"{path} has lost {entry}" for entry in released if entry not in today]
    return [] if released == today else [f"{path} was {released}, and is {today}"]


@pytest.fixture(scope="module")
def today():
    return surface.read(lab.CHECKOUT)


@pytest.mark.parametrize("part", RELEASED)
def test_nothing_that_was_released_is_gone_or_changed(today, part):
    assert set(losses(RELEASED[part], today[part], part)) - CORRECTIONS == set()


@pytest.mark.parametrize("part", ["plugins", "fragments", "roles"])
def test_no_option_has_become_required(today, part):
    def required(read):
        return {
            (name, option)
            for name in RELEASED[part]
            for option, spec in read[part][name]["options"].items()
            if spec.get("required")
        }

    assert required(today) <= required(RELEASED)


def test_the_golden_file_is_the_releases_surface(tmp_path):
    assert surface.read(release.install(tmp_path)) == RELEASED
