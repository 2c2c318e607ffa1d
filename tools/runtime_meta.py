"""Write meta/runtime.yml from the modules: their action groups, and the action of each that has none of its own."""

from importlib import import_module
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parent.parent
FILE = CHECKOUT / "meta/runtime.yml"
HEAD = """\
---
# `make docs` writes this file, with tools/runtime_meta.py.
requires_ansible: ">=2.19.0"
"""


def _controller_modules() -> dict[str, dict[str, Any]]:
    """The arguments of each, by its name."""
    found = {}
    for path in sorted(CHECKOUT.glob("plugins/modules/*.py")):
        module = import_module(f"ansible_collections.gpufleet.cluster.plugins.modules.{path.stem}")
        if hasattr(module, "MODULE"):
            found[path.stem] = module.MODULE.argument_spec
    return found


def _shared_action(arguments: dict[str, Any]) -> str:
    """The action of a module that takes the same input."""
    if "kubeconfig" not in arguments:
        return "aks_node_pool" if "subscription_id" in arguments else "upgrade_info"
    if "settings" in arguments:
        return "node_readings" if "readings" in arguments else "fleet_info"
    return "node_setup" if "readings" in arguments else "preflight"


def text() -> str:
    modules = _controller_modules()
    lines = ["action_groups:"]
    for group, argument in (("azure", "subscription_id"), ("cluster", "kubeconfig")):
        lines.append(f"  {group}:")
        lines += [f"    - {name}" for name, arguments in modules.items() if argument in arguments]
    lines += ["plugin_routing:", "  modules:"]
    for name, arguments in modules.items():
        if not (CHECKOUT / f"plugins/action/{name}.py").exists():
            lines.append(f"    {name}: {{action_plugin: gpufleet.cluster.{_shared_action(arguments)}}}")
    return HEAD + "\n".join(lines) + "\n"


if __name__ == "__main__":
    FILE.write_text(text(), encoding="utf-8")
