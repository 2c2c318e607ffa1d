import time

import pytest

from lab.host import cache, layout


@pytest.fixture
def part(tmp_path, monkeypatch):
    """Asks for a version of one part, as the named lab on the given day."""
    monkeypatch.setattr(layout, "CACHE", tmp_path / "cache")
    today = time.time()

    def ask(version, lab, day=0):
        monkeypatch.setattr(layout, "RUN", tmp_path / lab)
        monkeypatch.setattr(cache.time, "time", lambda: today + day * 24 * 3600)
        return cache.cached("images", [version], lambda folder: folder.mkdir())

    return ask


def test_a_rebuild_leaves_the_version_that_a_running_lab_uses(part, tmp_path):
    theirs = part("1", "first")
    (tmp_path / "first").mkdir()
    assert part("2", "second", day=30) != theirs
    assert theirs.exists()


def test_a_rebuild_leaves_the_version_of_a_lab_that_is_starting(part):
    theirs = part("1", "first")
    part("2", "second")
    assert theirs.exists()


def test_a_rebuild_removes_a_version_that_no_lab_uses(part):
    old = part("1", "first")
    new = part("2", "second", day=2)
    assert {path.stem for path in old.parent.iterdir()} == {new.name}
