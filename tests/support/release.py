"""The released commit, against which the collection's two promises are tested."""

import subprocess

import pytest

from tests.support import lab

COMMIT = "de7f13e"
GOLDEN = lab.CHECKOUT / "tests/golden"


def install(collections):
    """Unpacks it into a collections path, and returns its folder."""
    if subprocess.run(["git", "cat-file", "-e", COMMIT], cwd=lab.CHECKOUT, capture_output=True, check=False).returncode:
        pytest.skip(f"this clone lacks the released commit {COMMIT}. Fetch the whole history.")
    folder = collections / "ansible_collections/gpufleet/cluster"
    folder.mkdir(parents=True)
    lab.run("git", "archive", f"--output={collections}/release.tar", COMMIT)
    lab.run("tar", "--extract", f"--file={collections}/release.tar", f"--directory={folder}")
    return folder
