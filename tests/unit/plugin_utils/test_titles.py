"""What the tasks of a maintenance print."""

import re

import yaml

from tests.support import lab


def test_no_title_holds_a_hosts_own_name():
    files = [*lab.CHECKOUT.glob("roles/*/tasks/*.yml"), *lab.CHECKOUT.glob("playbooks/**/*.yml")]
    named = re.compile(r"- name: .*\{\{ *(\w+_node|inventory_hostname)\b")
    assert files
    assert [file.name for file in files if named.search(file.read_text())] == []


def test_upgrade_ends_by_showing_the_versions_as_plain_lines():
    plays = yaml.safe_load((lab.CHECKOUT / "playbooks/upgrade.yml").read_text())
    *__, summary = (play for play in plays if "tasks" in play)
    assert "gpufleet.cluster.show_result" in summary["tasks"][-1]["always"][-1]
