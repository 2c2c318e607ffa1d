"""What playbooks and programs are written against, read from a copy of the collection without running it."""

import ast
import re

import yaml

# What a caller relies on in an option. Its description may change.
BINDING = ("type", "elements", "default", "required", "choices", "aliases")


def _text_constants(path):
    assignments = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.Assign))
    return {node.targets[0].id: node.value.value for node in assignments if isinstance(node.value, ast.Constant)}


def _fragment(collection, name):
    file, __, part = name.removeprefix("gpufleet.cluster.").partition(".")
    (fragments,) = (
        node
        for node in ast.parse((collection / f"plugins/doc_fragments/{file}.py").read_text()).body
        if isinstance(node, ast.ClassDef)
    )
    texts = {node.targets[0].id: node.value.value for node in fragments.body if isinstance(node, ast.Assign)}
    return yaml.safe_load(texts[part.upper() or "DOCUMENTATION"])["options"]


def _options(options):
    return {name: {key: option[key] for key in BINDING if key in option} for name, option in options.items()}


def _returns(values, prefix=""):
    found = {}
    for name, value in values.items():
        found[prefix + name] = value["type"]
        found |= _returns(value.get("contains", {}), f"{prefix}{name}.")
    return found


def _plugin(path):
    texts = _text_constants(path)
    documentation = yaml.safe_load(texts["DOCUMENTATION"])
    return {
        "options": _options(documentation.get("options", {})),
        "returns": _returns(yaml.safe_load(texts.get("RETURN", "")) or {}),
        "fragments": documentation.get("extends_documentation_fragment", []),
    }


def _role(folder):
    specs, defaults = folder / "meta/argument_specs.yml", folder / "defaults/main.yml"
    entries = yaml.safe_load(specs.read_text())["argument_specs"] if specs.exists() else {}
    return {
        "options": _options(entries.get("main", {}).get("options", {})),
        "defaults": yaml.safe_load(defaults.read_text()) if defaults.exists() else {},
        "tasks": sorted(path.stem for path in folder.glob("tasks/*.yml")),
    }


def _named_in(page, pattern):
    return sorted(set(re.findall(pattern, page.read_text(), re.MULTILINE)))


def read(collection):
    """Other tests hold the documentation that this reads against the code."""
    plugins = {
        f"{path.parent.name}/{path.stem}": _plugin(path)
        for kind in ("modules", "connection", "inventory", "lookup")
        for path in sorted(collection.glob(f"plugins/{kind}/*.py"))
    }
    shared = sorted(
        {name for plugin in plugins.values() for name in plugin["fragments"] if name.startswith("gpufleet.")}
    )
    return {
        "plugins": plugins,
        "fragments": {name: {"options": _options(_fragment(collection, name))} for name in shared},
        "roles": {folder.name: _role(folder) for folder in sorted(collection.glob("roles/*"))},
        "playbooks": sorted(path.stem for path in collection.glob("playbooks/*.yml")),
        "variables": _named_in(collection / "docs/variables.md", r"^\| `(\w+)` \|"),
        "checks": _named_in(collection / "docs/checks.md", r"^\| `([a-z]+\.[a-z_]+)` \|"),
        "series": _named_in(collection / "docs/series.md", r"`(gpufleet:\w+:\w+)`"),
        "commands": _named_in(collection / "Makefile", r"^\.PHONY: (\S+)"),
    }
