"""The roles' READMEs and argument specs: current, complete, and with no effect on a run."""

import re
import subprocess
import sys
from pathlib import Path

import jinja2
import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description, variables

from tools import roles_doc
from tools.roles_doc import CHECKOUT

ROLES = roles_doc.roles()
each_role = pytest.mark.parametrize("role", ROLES, ids=lambda role: role.name)
# What Ansible evaluates before a role starts, under any --tags. No variable may join these.
EVALUATED = """
    name pools aks monitoring images kubeconfig context only_pools only_nodes agent rollout_timeout operator admission
    admission_confirm tenants quota_confirm report_dir checks waivers prometheus_url verify_save_evidence verify_probe
    verify_from_evidence verify_amd_load verify_fail_on verify_settle verify_probe_timeout verify_nvml_timeout
"""
# The variable behind each part of `fleet_plan` that has one.
PLANNED = {
    "pools": "pools",
    "agent": "agent",
    "aks": "aks",
    "operator": "operator",
    "only_nodes": "only_nodes",
    "rollout_timeout": "rollout_timeout",
    "upgrade.max_unavailable": "upgrade_max_unavailable",
    **{f"images.{key}": f"images.{key}" for key in variables.IMAGES},
    **{f"monitoring.{key}": f"monitoring.{key}" for key in variables.MONITORING},
}


def entry_points(role):
    return yaml.safe_load((role.folder / "meta/argument_specs.yml").read_text())["argument_specs"]


def documented(role):
    options = [option for entry in entry_points(role).values() for option in entry["options"].items()]
    return {name for name, __ in options} | {
        f"{name}.{key}" for name, spec in options for key in spec.get("options", {})
    }


def items(node):
    """Every key and value, at any depth."""
    if isinstance(node, dict):
        yield from node.items()
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from items(child)


def names_read(path):
    sources = []
    for key, value in items(yaml.safe_load(path.read_text())):
        texts = [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)]
        sources += [f"{{{{ {text} }}}}" if key in ("when", "failed_when", "until") else text for text in texts]
    return {name.name for text in sources for name in jinja2.Environment().parse(text).find_all(jinja2.nodes.Name)}


def names_set(path):
    content = yaml.safe_load(path.read_text())
    found = set(content) if path.parent.name == "vars" else set()
    for key, value in items(content):
        if key in ("register", "loop_var"):
            found.add(value)
        elif key in ("vars", "ansible.builtin.set_fact"):
            found |= set(value)
    return found


def ansible(program, *arguments):
    command = [Path(sys.executable).with_name(program), *arguments]
    done = subprocess.run(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_role_is_documented():
    assert [role.name for role in ROLES] == sorted(path.name for path in CHECKOUT.glob("roles/*"))


@each_role
def test_the_readme_and_the_spec_are_fresh(role):
    assert [path.name for path, text in role.files().items() if path.read_text() != text] == [], "Run `make docs`"


@each_role
def test_a_readme_has_every_section_and_says_whether_the_role_is_internal(role):
    assert re.findall(r"^## (.+)", role.page, re.M) == ["Requirements", "Example", "Variables", "Results", "Limits"]
    summary = next(iter(entry_points(role).values()))["short_description"]
    assert summary.startswith("Internal") == ("This role is internal" in role.page)


@each_role
def test_a_variable_that_a_roles_tasks_read_is_in_its_spec(role):
    files = [path for folder in ("tasks", "vars", "defaults") for path in role.folder.glob(f"{folder}/*.yml")]
    read = {name for path in files for name in names_read(path) if not name.startswith("ansible_")}
    own = {name for path in files for name in names_set(path)}
    # What one role leaves for another is a result, and no input.
    results = {name for path in CHECKOUT.glob("roles/*/*/*.yml") for name in names_set(path)}
    inputs = {name for other in ROLES for name in documented(other)}
    magic = {"hostvars", "groups", "inventory_hostname", "item", "omit", "lookup", "query", "dict"}
    assert read - own - (results - inputs) - magic - documented(role) == set()


@each_role
def test_a_setting_that_a_role_takes_from_the_plan_is_in_its_spec(role):
    text = "".join(path.read_text() for folder in ("tasks", "templates") for path in role.folder.glob(f"{folder}/*"))
    read = {f"gpufleet_{name}" for part, name in PLANNED.items() if re.search(rf"fleet_plan\.{part}\b", text)}
    assert read - documented(role) == set()


@each_role
def test_a_spec_has_the_defaults_of_its_role(role):
    path = role.folder / "defaults/main.yml"
    defaults = yaml.safe_load(path.read_text()) if path.exists() else {}
    options = {name: spec for entry in entry_points(role).values() for name, spec in entry["options"].items()}
    own = {name: spec for name, spec in options.items() if not name.startswith("gpufleet_")}
    assert {name: spec["default"] for name, spec in own.items() if "default" in spec} == {
        name: value for name, value in defaults.items() if "{{" not in str(value)
    }


def test_each_variable_is_in_a_spec_unless_its_playbook_has_no_role():
    named = {name for role in ROLES for name in documented(role)}
    left = {name for name in variables.ALL if f"gpufleet_{name}" not in named}
    assert left == {*variables.USAGE, "teardown_confirm"}


def test_the_specs_add_no_task_and_evaluate_no_further_variable(tmp_path):
    undefined = {f"gpufleet_{name}": "{{ set_by_a_skipped_task }}" for name in variables.ALL}
    given = undefined | {f"gpufleet_{name}": ["any", "type"] for name in EVALUATED.split()}
    roles = [f"gpufleet.cluster.{role.name}" for role in ROLES]
    play = {"hosts": "localhost", "gather_facts": False, "vars": given, "roles": roles}
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    output = ansible("ansible-playbook", tmp_path / "play.yml", "--tags", "other")
    validated = set(re.findall(r"TASK \[gpufleet\.cluster\.(\w+) : Validating", output))
    assert {role.name for role in ROLES} - validated == {"fleet", "node_agent", "node_driver", "node_setup"}


def test_no_other_entry_point_gains_a_task():
    plain = {
        (role.name, name)
        for role in ROLES
        for name in entry_points(role)
        if (role.folder / f"tasks/{name}.yml").exists()
    }
    assert {entry for entry in plain if entry[1] != "main"} == {("maintenance", "plan"), ("maintenance", "finish")}


def test_the_examples_are_valid_descriptions_and_playbooks(tmp_path):
    playbooks = []
    for role in ROLES:
        for number, text in enumerate(role.examples):
            content = yaml.safe_load(text)
            if isinstance(content, dict):
                assert {name.removeprefix("gpufleet_") for name in content} <= set(variables.ALL)
                description.parse({name.removeprefix("gpufleet_"): value for name, value in content.items()})
            elif {"hosts", "ansible.builtin.import_playbook"} & set(content[0]):
                playbooks.append(tmp_path / f"{role.name}-{number}.yml")
                playbooks[-1].write_text(text)
    assert len(playbooks) == len(ROLES)
    ansible("ansible-playbook", "--syntax-check", *playbooks)


def test_ansible_doc_shows_each_roles_example():
    output = ansible("ansible-doc", "--type", "role", *(f"gpufleet.cluster.{role.name}" for role in ROLES))
    assert [role.name for role in ROLES if role.examples[-1].strip() not in output] == []
