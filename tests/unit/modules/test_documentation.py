import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.doc_fragments.cluster import ModuleDocFragment
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import credentials
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import aks, pools, tenancy, variables
from ansible_collections.gpufleet.cluster.plugins.plugin_utils._controller import ControllerAction

from tools import runtime_meta, variables_doc

CHECKOUT = Path(__file__).parents[3]
RUNTIME = yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())
MODULES = sorted(path.stem for path in (CHECKOUT / "plugins/modules").glob("*.py"))


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_documentation_matches_its_arguments(name):
    module = importlib.import_module(f"ansible_collections.gpufleet.cluster.plugins.modules.{name}")
    documentation = yaml.safe_load(module.DOCUMENTATION)
    documented, arguments = documentation.get("options", {}), dict(module.ARGUMENTS)
    for fragment in set(documentation.get("extends_documentation_fragment", [])) - {"gpufleet.cluster.internal"}:
        part = fragment.removeprefix("gpufleet.cluster.cluster").lstrip(".").upper() or "DOCUMENTATION"
        documented |= yaml.safe_load(getattr(ModuleDocFragment, part))["options"]
        arguments |= credentials.ARGUMENTS if part == "DOCUMENTATION" else {}

    def essence(option):
        return {
            key: list(value) if key == "choices" else value
            for key, value in option.items()
            if key not in ("description", "no_log", "version_added")
        }

    assert {key: essence(option) for key, option in documented.items()} == {
        key: essence(option) for key, option in arguments.items()
    }
    assert (name in RUNTIME["action_groups"]["cluster"]) == ("kubeconfig" in arguments)


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_action_gives_it_what_it_takes(name):
    routed = RUNTIME["plugin_routing"]["modules"].get(name, {}).get("action_plugin", name).rpartition(".")[2]
    assert (CHECKOUT / f"plugins/action/{name}.py").exists() == (routed == name)
    action = importlib.import_module(f"ansible_collections.gpufleet.cluster.plugins.action.{routed}").ActionModule
    arguments = importlib.import_module(f"ansible_collections.gpufleet.cluster.plugins.modules.{name}").ARGUMENTS
    if issubclass(action, ControllerAction):
        assert action.takes_settings == ("settings" in arguments)
        assert action.takes_readings == ("readings" in arguments)


def test_the_groups_and_routes_are_fresh():
    assert runtime_meta.FILE.read_text(encoding="utf-8") == runtime_meta.text(), "Run `make docs`"


def test_module_defaults_reach_only_their_own_module_where_an_action_is_shared(tmp_path):
    def refused(name):
        return {f"gpufleet.cluster.{name}": {}, "register": name, "ignore_errors": True}

    defaults = {
        "group/gpufleet.cluster.cluster": {"settings": {"name": "of the group!"}},
        "gpufleet.cluster.teardown": {"settings": {"name": "of the module!"}},
    }
    shown = {"ansible.builtin.debug": {"msg": "{{ fleet_info.msg }}|{{ teardown.msg }}|{{ tenants.msg }}"}}
    tasks = [*map(refused, ("fleet_info", "teardown", "tenants")), shown]
    play = {"hosts": "localhost", "gather_facts": False, "module_defaults": defaults, "tasks": tasks}
    (tmp_path / "play.yml").write_text(yaml.safe_dump([play]))
    command = [Path(sys.executable).with_name("ansible-playbook"), tmp_path / "play.yml"]
    done = subprocess.run(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True)
    sources = re.findall(r"of\s+the\s+(\w+)!", done.stdout.partition("TASK [ansible.builtin.debug]")[2])
    assert sources == ["group", "module", "group"]


def test_the_reference_of_the_variables_is_fresh_and_whole():
    page = variables_doc.PAGE.read_text()
    assert page == variables_doc.refreshed(page), "Run `make docs`"
    names = [*(f"gpufleet_{name}" for name in variables.ALL), *pools.KEYS, *variables.MONITORING, *variables.IMAGES]
    assert [name for name in names if f"| `{name}` |" not in page] == []


def test_the_roles_name_only_known_variables():
    specs = [
        yaml.safe_load(path.read_text())["argument_specs"] for path in CHECKOUT.glob("roles/*/meta/argument_specs.yml")
    ]
    names = {
        name
        for spec in specs
        for entry in spec.values()
        for name in entry.get("options", {})
        if name.startswith("gpufleet_")
    }
    assert "gpufleet_pools" in names
    assert names <= {f"gpufleet_{name}" for name in variables.ALL}


def test_the_guides_name_every_key():
    assert [
        name for name in (*aks.KEYS, *aks.POOL_KEYS) if f"`{name}`" not in (CHECKOUT / "docs/aks.md").read_text()
    ] == []
    assert [
        name
        for name in (*tenancy.KEYS, *tenancy.ADMISSION_KEYS)
        if f"`{name}`" not in (CHECKOUT / "docs/tenants.md").read_text()
    ] == []
