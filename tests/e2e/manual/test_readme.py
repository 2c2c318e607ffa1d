"""The README's commands, as they stand in the page, in an empty folder and against the lab."""

import json
import os

import pytest
import yaml

from lab.host import layout
from tests.support import lab, transcript

README = (lab.CHECKOUT / "README.md").read_text()
AUDIT, DEMO, INVENTORY, SITE = [step.commands for step in transcript.steps(README)]
(DESCRIPTION,) = [content for language, content in transcript.blocks(README) if language == "yaml"]
# The README links to it.
(AS_AUDITOR,) = [
    step.commands
    for step in transcript.steps((lab.CHECKOUT / "docs/verify.md").read_text())
    if "auditor.yml" in step.commands
]
MOST_LINES_OF_AN_UNCHANGED_RUN = 160


@pytest.fixture
def reader(tmp_path):
    """Runs commands as a reader whose current context is the lab."""
    environment = {
        "CHECKOUT": str(lab.CHECKOUT),
        "KUBECONFIG": str(layout.KUBECONFIG),
        "PATH": f"{os.environ['PATH']}:{layout.PROGRAMS}",
        "KUBECACHEDIR": str(tmp_path / "kubectl"),
        "ANSIBLE_HOME": str(tmp_path / "ansible"),
        "PIP_CONSTRAINT": str(lab.CHECKOUT / "constraints.txt"),
    }
    with lab.running("default"):
        lab.kubectl("label", "nodes", "--selector=accelerator", "rack=r12")
        yield lambda commands, ok=True: transcript.shell(commands, tmp_path, ok, **environment)


def written(folder, name):
    return json.loads((folder / "reports" / name).read_text())


def test_the_audit_and_the_plan_write_nothing_and_site_ends_in_a_fleet_that_passes(reader, tmp_path):
    before = lab.writes()
    # Nothing is installed yet, so the audit has findings.
    reader(AUDIT, ok=False)
    assert (tmp_path / "reports/verify.html").exists()

    reader(INVENTORY)
    (tmp_path / "inventory/group_vars/all.yml").write_text(DESCRIPTION)
    # The lab cannot pull the real images.
    (tmp_path / "inventory/group_vars/ungrouped.yml").write_text(yaml.safe_dump({"gpufleet_images": lab.images()}))
    check, converge = SITE.splitlines()
    assert "\nPlan for site on prod: " in reader(check)
    assert written(tmp_path, "plan.json")["status"] == "complete"
    assert lab.writes() == before

    reader(converge)
    again = reader(converge)
    tasks = [line for line in again.splitlines() if line.startswith("TASK [") and "Validating" not in line]
    assert " changed=0 " in again
    assert len(tasks) == len(set(tasks))
    assert len(again.splitlines()) <= MOST_LINES_OF_AN_UNCHANGED_RUN

    before = lab.writes()
    reader(AUDIT.splitlines()[-1])
    report = written(tmp_path, "verify.json")
    assert {gpu["node"] for gpu in report["gpus"]} == set(lab.GPU_NODES)
    assert lab.writes() == before

    reader(AS_AUDITOR)
    assert [user["name"] for user in yaml.safe_load((tmp_path / "auditor.kubeconfig").read_text())["users"]] == [
        "auditor"
    ]
    denied = [check for check in written(tmp_path, "verify.json")["checks"] if "pods/exec" in check["message"]]
    assert {check["status"] for check in denied} == {"skipped"}


def test_the_other_commands_are_those_of_the_tour_and_of_ci():
    assert [line.partition("#")[0].strip() for line in DEMO.splitlines()] == ["make demo", "make test"]
