import re
import subprocess
import sys
from pathlib import Path

import yaml

CHECKOUT = Path(__file__).parents[3]


def read(name):
    return (CHECKOUT / name).read_text(encoding="utf-8")


def test_the_changelog_is_fresh(tmp_path):
    command = [Path(sys.executable).with_name("antsibull-changelog"), "generate", "--output", tmp_path / "fresh.md"]
    subprocess.run(command, cwd=CHECKOUT, check=True)
    assert read("CHANGELOG.md") == (tmp_path / "fresh.md").read_text(encoding="utf-8"), "Run `make docs`"


def test_the_version_has_a_changelog_and_is_the_one_that_awx_installs():
    version = yaml.safe_load(read("galaxy.yml"))["version"]
    assert version in yaml.safe_load(read("changelogs/changelog.yaml"))["releases"]
    archives = re.findall(r"gpufleet-cluster-(.+?)\.tar\.gz", read("extensions/awx/execution-environment.yml"))
    assert set(archives) == {version}
