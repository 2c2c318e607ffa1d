"""The layouts in a configuration file of NVIDIA's mig-parted, plain or in a ConfigMap."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from .._base import user_files, values
from .._base.errors import FleetError
from .._base.text import suggestion
from .._base.values import Section
from .._model.node.partition import MigRule
from . import mig_syntax


def _filters(value: object, where: str) -> list[str]:
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        raise FleetError(f'{where}: YAML read a PCI id as a number. Put it in quotes, like "0x233010DE".')
    # On the node, an id that cannot be read would only match no GPU.
    pci_id = values.matching(r"(?i)(0x[0-9a-f]+|[1-9][0-9]*)(:(0x[0-9a-f]+|[1-9][0-9]*))?", '"0x233010DE"')
    return [pci_id(entry, where).upper().replace("X", "x") for entry in entries]


def _rule(value: object, where: str) -> MigRule:
    entry = Section(value, where, ("devices", "mig-enabled", "mig-devices", "device-filter"))
    if entry.required("mig-enabled", values.boolean):
        layout = entry.required("mig-devices", mig_syntax.counts)
    elif entry.optional("mig-devices", mig_syntax.counts):
        raise FleetError(f"{where} has mig-devices, and mig-enabled is false. Remove one.")
    else:
        layout = None
    return MigRule(
        devices=entry.required("devices", mig_syntax.devices),
        filters=entry.get("device-filter", _filters, []),
        layout=layout,
    )


def _documents(text: str | bytes, where: str) -> list[object]:
    import yaml

    class Loader(yaml.SafeLoader):
        """Refuses two equal keys, such as a layout that was copied and not renamed. PyYAML would keep the last."""

        def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
            node = super().compose_mapping_node(anchor)
            first: dict[str, yaml.Node] = {}
            keys = [key for key, __ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"]
            for key in keys:
                if first.setdefault(key.value.strip(), key) is not key:
                    raise FleetError(
                        f"{where}, line {key.start_mark.line + 1}: {key.value} is given twice. Remove or rename one."
                    )
            return node

    try:
        return [document for document in yaml.load_all(text, Loader) if document is not None]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = " ".join(str(error).split())[:200]
        raise FleetError(f"{where} is not valid YAML: {cause}") from None


def _configuration(text: str | bytes, where: str) -> object:
    documents = _documents(text, where)
    candidates = [item for item in documents if not isinstance(item, dict) or item.get("kind") in (None, "ConfigMap")]
    if len(candidates) != 1:
        raise FleetError(
            f"{where} must hold one mig-parted configuration, plain or in a ConfigMap, and holds {len(candidates)}."
        )
    document = candidates[0]
    if not isinstance(document, dict) or "kind" not in document:
        return document
    data = document["data"] if isinstance(document.get("data"), dict) else {}
    only_value = next(iter(data.values())) if len(data) == 1 else None
    inner = data.get("config.yaml") or only_value
    if not isinstance(inner, str):
        raise FleetError(f"{where} is a ConfigMap without the key config.yaml.")
    return _configuration(inner, f"{where} (in its ConfigMap)")


def _layouts(path: str) -> dict[str, list[MigRule]]:
    content = user_files.read(path, "The MIG config_file", user_files.MIG_CONFIG)
    config = Section(_configuration(content, path), path, ("version", "mig-configs"), separator=": ")
    config.required("version", values.one_of("v1"))
    named = config.values.get("mig-configs")
    if not named or not isinstance(named, Mapping):
        raise FleetError(f"{path}: mig-configs must be a map of names to lists of entries.")
    layouts = {str(key): values.list_of(_rule)(entries, f"{path}: mig-configs.{key}") for key, entries in named.items()}
    if empty := next((key for key, entries in layouts.items() if not entries), None):
        raise FleetError(f"{path}: mig-configs.{empty} has no entry.")
    return layouts


def _matching_names(name: object, names: Collection[str]) -> list[str]:
    """The name as it is written, or else all that differ from it only in letter case."""
    if str(name).strip() in names:
        return [str(name).strip()]
    return [other for other in names if values.word(other) == values.word(name)]


def rules(path: str, name: object, where: str) -> list[MigRule]:
    """The rules of the named layout. A file with only one needs no name."""
    layouts = _layouts(path)
    if name is None and len(layouts) == 1:
        return next(iter(layouts.values()))
    found = _matching_names(name, layouts)
    if len(found) > 1:
        raise FleetError(f"{where}: {name!r} may be {' or '.join(found)} of {path}. Write it in the same letter case.")
    if not isinstance(name, (str, int)) or not found:
        raise FleetError(f"{where} must name a layout of {path}, and is {name!r}. {suggestion(str(name), layouts)}")
    return layouts[found[0]]
