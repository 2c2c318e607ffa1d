import importlib
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.doc_fragments.cluster import ModuleDocFragment
from ansible_collections.gpufleet.cluster.plugins.module_utils._fleet import aks, description, monitoring, pools, tenancy
from ansible_collections.gpufleet.cluster.plugins.module_utils._kube import credentials

CHECKOUT = Path(__file__).parents[3]
MODULES = sorted(path.stem for path in (CHECKOUT / "plugins/modules").glob("*.py"))


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_documentation_matches_its_arguments(name):
    module = importlib.import_module(f"ansible_collections.gpufleet.cluster.plugins.modules.{name}")
    documentation = yaml.safe_load(module.DOCUMENTATION)
    documented, arguments = documentation.get("options", {}), dict(module.ARGUMENTS)
    for fragment in documentation["extends_documentation_fragment"]:
        part = fragment.removeprefix("gpufleet.cluster.cluster").lstrip(".").upper() or "DOCUMENTATION"
        documented |= yaml.safe_load(getattr(ModuleDocFragment, part))["options"]
        arguments |= credentials.ARGUMENTS if part == "DOCUMENTATION" else {}

    def essence(option):
        return {key: list(value) if key == "choices" else value for key, value in option.items() if key not in ("description", "no_log")}

    assert {key: essence(option) for key, option in documented.items()} == {key: essence(option) for key, option in arguments.items()}
    assert (CHECKOUT / f"plugins/action/{name}.py").exists()
    grouped = yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["action_groups"]["cluster"]
    assert (name in grouped) == ("kubeconfig" in arguments)


def test_the_manual_names_every_variable_and_key():
    manual = (CHECKOUT / "docs/variables.md").read_text()
    names = [*(f"gpufleet_{name}" for name in description.VARIABLES), *pools.KEYS, *pools.NODE_OVERRIDES, *monitoring.KEYS, *monitoring.IMAGES]
    assert [name for name in names if f"`{name}`" not in manual] == []
    assert [name for name in (*aks.KEYS, *aks.POOL_KEYS) if f"`{name}`" not in (CHECKOUT / "docs/aks.md").read_text()] == []
    assert [name for name in (*tenancy.KEYS, *tenancy.ADMISSION_KEYS) if f"`{name}`" not in (CHECKOUT / "docs/tenants.md").read_text()] == []
