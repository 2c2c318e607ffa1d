"""Each plugin's EXAMPLES, held against what the plugin itself accepts. Nothing is run."""

import importlib
import re
from pathlib import Path

import pytest
import yaml
from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible.playbook.play import Play
from ansible.playbook.task import Task
from ansible.plugins.doc_fragments.constructed import ModuleDocFragment as Constructed
from ansible_collections.gpufleet.cluster.plugins.module_utils._base import syntax
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.aks import pool_task
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import (
    aks_channel,
    aks_sign_in,
    cache,
    description,
    driver,
    mig_layout,
)
from ansible_collections.gpufleet.cluster.plugins.module_utils._description.aks_channel import KEYS

PLUGINS = Path(__file__).parents[3] / "plugins"
PREFIX = "gpufleet.cluster."
EMPTY = {"list": [], "dict": {}, "str": "", "bool": False}
# The readers of what an argument spec leaves open. Any other module's `settings` are the fleet's variables.
READERS = {
    "aks_container_storage": lambda _, params: aks_sign_in.of_module(params),
    "aks_node_pool": lambda _, params: (aks_sign_in.of_module(params), pool_task.desired_pool(params)),
    "aks_upgrade_channel": lambda _, params: (
        aks_sign_in.of_module(params),
        aks_channel.parse({key: params[key] for key in KEYS}, ""),
    ),
    "mig": lambda _, params: mig_layout.rules(params["layout"], params["config_file"], "layout"),
    "node_driver": lambda _, params: driver.parse(params["settings"], "settings"),
    "node_pool": lambda _, params: (
        syntax.taints(params["taints"], "taints"),
        syntax.labels(params["selector"], "selector"),
    ),
    "nvme_cache": lambda given, _: cache.parse(given, "nvme_cache"),
}


class Constructing(Exception):
    pass


def plugin(kind, name):
    return importlib.import_module(f"ansible_collections.gpufleet.cluster.plugins.{kind}.{name}")


def names(kind):
    return sorted(path.stem for path in (PLUGINS / kind).glob("*.py"))


def validator(name):
    """With all that the module's main() gives to AnsibleModule, such as required_if."""

    if not hasattr(plugin("modules", name), "main"):
        return ArgumentSpecValidator(plugin("modules", name).ARGUMENTS)

    def stop(_, supports_check_mode, **rules):
        raise Constructing(rules)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Constructing) as stopped:
        patch.setattr(AnsibleModule, "__init__", stop)
        plugin("modules", name).main()
    return ArgumentSpecValidator(**stopped.value.args[0])


def rendered(value, registered):
    """An earlier task's result stands in as an empty value of its documented type."""
    found = re.fullmatch(r"\{\{ (\w+)\.(\w+) \}\}", str(value))
    if not found:
        return value
    assert found[1] in registered, f"no earlier task registers {found[1]}"
    return EMPTY[yaml.safe_load(plugin("modules", registered[found[1]]).RETURN)[found[2]]["type"]]


def check_tasks(tasks):
    registered, used = {}, []
    for task in tasks:
        (action,) = set(task) - set(Task.fattributes)
        assert task["name"]
        used.append(action)
        if action.startswith(PREFIX):
            name = action.removeprefix(PREFIX)
            given = {key: rendered(value, registered) for key, value in (task[action] or {}).items()}
            result = validator(name).validate(given)
            assert result.error_messages == []
            READERS.get(name, lambda _, params: description.parse(params.get("settings") or {}))(
                given, result.validated_parameters
            )
            registered[task.get("register")] = name
    return used


@pytest.mark.parametrize("name", names("modules"))
def test_a_modules_examples_are_valid(name):
    assert PREFIX + name in check_tasks(yaml.safe_load(plugin("modules", name).EXAMPLES))


@pytest.mark.parametrize("name", names("lookup"))
def test_a_lookups_examples_are_valid(name):
    examples = plugin("lookup", name).EXAMPLES
    assert check_tasks(yaml.safe_load(examples))
    assert re.findall(r"lookup\('([\w.]+)'", examples) == [PREFIX + name]


@pytest.mark.parametrize("name", names("inventory"))
def test_an_inventorys_example_is_valid(name):
    found = plugin("inventory", name)
    options = yaml.safe_load(Constructed.DOCUMENTATION)["options"] | yaml.safe_load(found.DOCUMENTATION)["options"]
    spec = {
        key: {part: option[part] for part in ("type", "required", "choices") if part in option}
        for key, option in options.items()
    }
    spec = {key: {**option, "type": option["type"].replace("boolean", "bool")} for key, option in spec.items()}
    assert ArgumentSpecValidator(spec).validate(yaml.safe_load(found.EXAMPLES)).error_messages == []


@pytest.mark.parametrize("name", names("connection"))
def test_a_connections_example_is_valid(name):
    found = plugin("connection", name)
    known = {
        variable["name"]
        for option in yaml.safe_load(found.DOCUMENTATION)["options"].values()
        for variable in option.get("vars", [])
    }
    (play,) = yaml.safe_load(found.EXAMPLES)
    assert set(play) <= set(Play.fattributes)
    assert (play["connection"], set(play["vars"]) - known) == (PREFIX + name, set())
    assert check_tasks(play["tasks"])
