"""MIG layouts, in our forms and in mig-parted's, turned into the rules that a node applies.

A rule has `devices` (`all` or indexes), `filters` (PCI ids) and `layout` (counts by profile, or None for MIG off).
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from .._base import user_files, values
from .._base.errors import FleetError
from .._base.text import suggestion
from .._base.types import Json
from .._base.values import Section

PROFILE = re.compile(r"(?:([0-9]+)c\.)?(([0-9]+)g\.[0-9]+gb)(?:([+-])([a-z][a-z0-9.]*(?:,[a-z][a-z0-9.]*)*))?")


def _profile(name: object, where: str) -> str:
    found = PROFILE.fullmatch(values.word(name))
    if not found or not 0 < int(found[1] or found[3]) <= int(found[3]):
        raise FleetError(f"{where}: {name!r} is not a MIG profile. Write it like 1g.10gb or 1g.10gb+me.")
    # 3c.3g.40gb is the long name of 3g.40gb.
    return found[0][found.start(2) :] if found[1] == found[3] else found[0]


def resource_of(profile: str) -> str:
    """A slice's name under the strategy mixed. The node program has a copy, since it can import nothing from here.

    NVIDIA's plugin writes a dot for the plus. It knows no profile with two attributes, and a comma is not valid in a resource's name.
    """
    return "nvidia.com/mig-" + profile.replace("+", ".").replace(",", ".")


def slice_resources(all_rules: list[Json]) -> set[str]:
    return {resource_of(profile) for rule in all_rules for profile in rule["layout"] or ()}


def _counts(value: object, where: str) -> dict[str, int]:
    if not isinstance(value, Mapping):
        raise FleetError(f"{where} must be a map of profiles to counts, such as {{1g.10gb: 7}}.")
    counts: dict[str, int] = {}
    spellings: dict[str, object] = {}
    for name, count in value.items():
        profile = _profile(name, where)
        if spellings.setdefault(values.word(name), name) != name:
            raise FleetError(
                f"{where}: {values.word(name)} is given twice, as {spellings[values.word(name)]!r} and {name!r}. Remove"
                " one."
            )
        counts[profile] = counts.get(profile, 0) + values.whole_number(0)(count, f"{where}.{name}")
    if counts and not any(counts.values()):
        raise FleetError(f"{where}: every count is 0. Give one above 0, or turn MIG off.")
    return {name: count for name, count in sorted(counts.items()) if count}


def _devices(value: object, where: str) -> str | list[int]:
    if values.word(value) == "all":
        return "all"
    if not value or not isinstance(value, list):
        raise FleetError(f"{where} must be `all` or a list of GPU indexes, such as [0, 1].")
    return sorted(set(values.list_of(values.whole_number(0))(value, where)))


def _own_layout(value: object, where: str) -> dict[str, int] | None:
    # YAML reads `off` as false.
    if values.word(value) in ("disabled", "off", "false"):
        return None
    if isinstance(value, str):
        raise FleetError(
            f"{where}: {value!r} needs a config_file that has this name. Else write `disabled`, or a map like"
            " {1g.10gb: 7}."
        )
    if not value:
        raise FleetError(f"{where} is empty. Write `disabled`, or a map like {{1g.10gb: 7}}.")
    return _counts(value, where)


def _own_rule(value: object, where: str) -> Json:
    entry = Section(value, where, ("devices", "layout"))
    return {
        "devices": entry.required("devices", _devices),
        "filters": [],
        "layout": entry.required("layout", _own_layout),
        "strict": True,
    }


def _filters(value: object, where: str) -> list[str]:
    entries = value if isinstance(value, list) else [value]
    if not all(isinstance(entry, str) for entry in entries):
        raise FleetError(f'{where}: YAML read a PCI id as a number. Put it in quotes, like "0x233010DE".')
    # On the node, an id that cannot be read would only match no GPU.
    pci_id = values.matching(r"(?i)(0x[0-9a-f]+|[1-9][0-9]*)(:(0x[0-9a-f]+|[1-9][0-9]*))?", '"0x233010DE"')
    return [pci_id(entry, where).upper().replace("X", "x") for entry in entries]


def _parted_rule(value: object, where: str) -> Json:
    entry = Section(value, where, ("devices", "mig-enabled", "mig-devices", "device-filter"))
    if entry.required("mig-enabled", values.boolean):
        layout = entry.required("mig-devices", _counts)
    elif entry.optional("mig-devices", _counts):
        raise FleetError(f"{where} has mig-devices, and mig-enabled is false. Remove one.")
    else:
        layout = None
    return {
        "devices": entry.required("devices", _devices),
        "filters": entry.get("device-filter", _filters, []),
        "layout": layout,
    }


def _load(text: str | bytes, where: str) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """PyYAML would keep the last of two equal keys, such as a layout that was copied and not renamed."""

        def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
            node = super().compose_mapping_node(anchor)
            first: dict[str, yaml.Node] = {}
            for key in (key for key, _value in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"):
                if first.setdefault(key.value.strip(), key) is not key:
                    raise FleetError(
                        f"{where}, line {key.start_mark.line + 1}: {key.value} is given twice. Remove or rename one."
                    )
            return node

    try:
        documents = [document for document in yaml.load_all(text, Loader) if document is not None]
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise FleetError(f"{where} is not valid YAML: {' '.join(str(error).split())[:200]}") from None
    candidates = [item for item in documents if not isinstance(item, dict) or item.get("kind") in (None, "ConfigMap")]
    if len(candidates) != 1:
        raise FleetError(
            f"{where} must hold one mig-parted configuration, plain or in a ConfigMap, and holds {len(candidates)}."
        )
    document = candidates[0]
    if not isinstance(document, dict) or "kind" not in document:
        return document
    data = document["data"] if isinstance(document.get("data"), dict) else {}
    inner = data.get("config.yaml") or (next(iter(data.values())) if len(data) == 1 else None)
    if not isinstance(inner, str):
        raise FleetError(f"{where} is a ConfigMap without the key config.yaml.")
    return _load(inner, f"{where} (in its ConfigMap)")


def _from_file(path: str, name: object, where: str) -> list[Json]:
    content = user_files.read(path, "The MIG config_file", user_files.MIG_CONFIG)
    config = Section(_load(content, path), path, ("version", "mig-configs"), separator=": ")
    config.required("version", values.one_of("v1"))
    named = config.values.get("mig-configs")
    if not named or not isinstance(named, Mapping):
        raise FleetError(f"{path}: mig-configs must be a map of names to lists of entries.")
    layouts = {
        str(key): values.list_of(_parted_rule)(entries, f"{path}: mig-configs.{key}") for key, entries in named.items()
    }
    if empty := next((key for key, rules in layouts.items() if not rules), None):
        raise FleetError(f"{path}: mig-configs.{empty} has no entry.")
    if name is None and len(layouts) == 1:
        return next(iter(layouts.values()))
    alike = [key for key in layouts if key == str(name).strip()] or [
        key for key in layouts if values.word(key) == values.word(name)
    ]
    if len(alike) > 1:
        raise FleetError(f"{where}: {name!r} may be {' or '.join(alike)} of {path}. Write it in the same letter case.")
    if not isinstance(name, (str, int)) or not alike:
        raise FleetError(f"{where} must name a layout of {path}, and is {name!r}. {suggestion(str(name), layouts)}")
    return layouts[alike[0]]


def rules(layout: object, config_file: str | None, where: str) -> list[Json]:
    if config_file:
        return _from_file(config_file, layout, where)
    if layout is None:
        raise FleetError(f"{where} is missing.")
    if not isinstance(layout, list) or not layout:
        return [{"devices": "all", "filters": [], "layout": _own_layout(layout, where), "strict": True}]
    parsed = values.list_of(_own_rule)(layout, where)
    indexes = [index for rule in parsed if rule["devices"] != "all" for index in rule["devices"]]
    if repeated := [index for index in indexes if indexes.count(index) > 1]:
        raise FleetError(f"{where} names GPU {repeated[0]} twice. Give each GPU one layout.")
    # A named GPU is an exception to `all`, wherever it stands in the list.
    return sorted(parsed, key=lambda rule: rule["devices"] != "all")


def _in_force(all_rules: list[Json]) -> list[Json]:
    """A rule for every GPU overrides those before it."""
    start = max(
        (position for position, rule in enumerate(all_rules) if rule["devices"] == "all" and not rule["filters"]),
        default=0,
    )
    return all_rules[start:]


def _alike(some_rules: list[Json]) -> bool:
    return (
        all(rule["layout"] for rule in some_rules)
        and len({name for rule in some_rules for name in rule["layout"]}) == 1
    )


def strategy(all_rules: list[Json], chosen: str | None, where: str) -> str:
    in_force = _in_force(all_rules)
    whole_node = any(rule["devices"] == "all" for rule in in_force)
    if whole_node and all(rule["layout"] is None for rule in in_force):
        return "none"
    # Which filtered rules apply, only the node can tell. It checks again before it changes anything.
    certain = [] if any(rule["filters"] for rule in in_force) else in_force
    if chosen == "single" and certain and not _alike(certain):
        raise FleetError(
            f"{where}: single needs the same one profile on every GPU, and this layout has unlike slices. Use mixed."
        )
    return chosen or ("single" if whole_node and _alike(in_force) else "mixed")
