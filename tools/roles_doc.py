"""Write each role's meta/argument_specs.yml, and the section Variables of its README.

The prose and the example come from the README, the role's own options from role_specs.yml,
and the meanings of the gpufleet_* variables from their definition.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from tools.variables_doc import keys

CHECKOUT = Path(__file__).resolve().parent.parent
SOURCE = CHECKOUT / "tools/role_specs.yml"
PREFIX = "gpufleet_"
# The variables whose keys have a table of their own.
KEY_TABLES = {"pools": "POOL", "monitoring": "MONITORING", "images": "IMAGES"}
LINK = re.compile(r"\[([^]]+)\]\(([^)]+)\)")
SPEC_HEADER = (
    "# `make docs` writes this file from the role's README and tools/role_specs.yml, which explains its layout.\n"
)
SECTION_HEADER = "## Variables\n\n<!-- `make docs` writes this section from tools/role_specs.yml. -->\n"

Spec = dict[str, Any]


def _flat(names: list[Any]) -> Iterator[str]:
    for name in names:
        yield from _flat(name) if isinstance(name, list) else [name]


def _expanded(name: str) -> list[str]:
    if name.isupper():
        return list(keys(name))
    variable, __, key = name.partition(".")
    return [f"{variable}.{each}" for each in keys(KEY_TABLES[variable])] if key == "*" else [name]


def _definition(name: str) -> Any:
    variable, __, key = name.partition(".")
    return keys(KEY_TABLES[variable])[key] if key else keys("ALL")[name]


def _linked_from_role(text: str) -> str:
    """A definition's links start from docs/variables.md."""

    def moved(link: re.Match[str]) -> str:
        if "://" in link[2]:
            return link[0]
        if link[2].startswith("#"):
            return f"[{link[1]}](../../docs/variables.md{link[2]})"
        return f"[{link[1]}](../../docs/{link[2]})"

    return LINK.sub(moved, text)


def _ansible_markup(markdown: str) -> str:
    """ansible-doc cannot follow a link, so it gets the page's path in the collection."""

    def spelt_out(link: re.Match[str]) -> str:
        if not link[2].startswith("../../"):
            return link[1]
        return f"{link[1]} ({link[2].removeprefix('../../').partition('#')[0]})"

    text = LINK.sub(spelt_out, " ".join(markdown.split()))
    return re.sub(r"\*\*(.+?)\*\*", r"B(\1)", re.sub(r"`([^`]+)`", r"C(\1)", text))


def _unset(definition: Any) -> str:
    """Some roles work with no description."""
    return "required in a fleet's description" if definition.unset == "required" else str(definition.unset)


def _variable_option(name: str) -> Spec:
    """The type is raw, since the collection's own parser takes more spellings, and explains a mistake better."""
    definition = _definition(name)
    text = f"{definition.meaning}."
    if not definition.default and definition.unset != "none":
        text += f" Default: {_unset(definition)}.".replace("Default: required", "It is required")
    option = {"type": "raw", "description": _ansible_markup(_linked_from_role(text))}
    return option | {"default": definition.default} if definition.default else option


def _checked_option(name: str) -> Spec:
    """The released options have no default, so it goes into the description."""
    option = _variable_option(name)
    if default := option.pop("default", None):
        option["description"] += f" Default: C({default})."
    return option


def _variable_options(names: list[str]) -> Spec:
    options: Spec = {}
    for name in names:
        variable, __, key = name.partition(".")
        option = options.setdefault(PREFIX + variable, _variable_option(variable))
        if key:
            option |= {"type": "list", "elements": "dict"} if variable == "pools" else {"type": "dict"}
            option.setdefault("options", {})[key] = _variable_option(name)
    return options


def _variable_row(name: str) -> str:
    definition = _definition(name)
    default = f"`{definition.default}`" if definition.default else _unset(definition)
    return _linked_from_role(f"| `{PREFIX}{name.replace('pools.', 'pools[].')}` | {default} | {definition.meaning} |")


def _option_row(name: str, option: Spec) -> str:
    default = option.get("default", False if option["type"] == "bool" else "")
    shown = "none" if default in ("", [], {}) else f"`{str(default).lower()}`"
    return f"| `{name}` | {shown} | {option['description'].removesuffix('.')} |"


def _table(rows: list[str]) -> str:
    return "\n".join(["| Variable | Default | Meaning |", "|---|---|---|", *rows])


class _Dumper(yaml.SafeDumper):
    """Writes YAML as yamllint wants it, and an example as a block."""

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


@dataclass(frozen=True)
class Role:
    name: str
    source: Mapping[str, Any]

    @property
    def folder(self) -> Path:
        return CHECKOUT / "roles" / self.name

    @cached_property
    def page(self) -> str:
        return (self.folder / "README.md").read_text(encoding="utf-8")

    @property
    def variables(self) -> list[str]:
        names = (name for listed in _flat(self.source["variables"]) for name in _expanded(listed))
        return list(dict.fromkeys(names))

    @property
    def examples(self) -> list[str]:
        return re.findall(r"^```yaml\n(.*?)^```", self._section("Example"), re.MULTILINE | re.DOTALL)

    def _section(self, title: str) -> str:
        return self.page.partition(f"\n## {title}\n")[2].partition("\n## ")[0]

    def _items(self, title: str) -> list[str]:
        return [_ansible_markup(item) for item in self._section(title).split("\n- ")[1:]]

    def _entry_point(self, given: Spec) -> Spec:
        entry = {
            "short_description": given.get("short_description"),
            "description": _ansible_markup(given.get("description", "Run it on `localhost`, as the playbook does.")),
        }
        options = {
            name: option | {"description": _ansible_markup(option["description"])}
            for name, option in given.get("options", {}).items()
        }
        return entry | {"options": options}

    def _first_entry_point(self, given: Spec) -> Spec:
        meta = yaml.safe_load((self.folder / "meta/main.yml").read_text(encoding="utf-8"))
        introduction = self.page.partition("\n## ")[0].strip().split("\n\n")[1:]
        entry = self._entry_point(given)
        checked = {PREFIX + name: _checked_option(name) for name in _flat(self.source.get("checked", []))}
        return {
            "short_description": meta["galaxy_info"]["description"],
            **({"version_added": given["version_added"]} if "version_added" in given else {}),
            "description": [
                *map(_ansible_markup, introduction),
                *(f"Needs: {item}" for item in self._items("Requirements")),
                *(f"Limit: {item}" for item in self._items("Limits")),
                "The C(gpufleet_*) variables that the role uses are listed below, under C(variables).",
            ],
            "options": entry["options"] | checked,
            "examples": "---\n".join(self.examples),
        }

    def spec(self) -> str:
        (first, given), *others = self.source["entry_points"].items()
        entries = {first: self._first_entry_point(given)} | {name: self._entry_point(each) for name, each in others}
        entries["variables"] = {
            "short_description": "The inventory variables that the role uses",
            "description": "This is a list for reference, and not a file of tasks. Set the variables in "
            "C(group_vars/all), or with C(-e). The collection checks them itself, before it changes anything.",
            "options": _variable_options(self.variables),
        }
        document = {"argument_specs": entries}
        return "---\n" + SPEC_HEADER + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=120)

    def _variables_section(self) -> Iterator[str]:
        for name, entry in self.source["entry_points"].items():
            if options := entry.get("options"):
                stem = name.removesuffix(".yml")
                yield "The role's own variables:" if stem == "main" else f"With `tasks_from: {stem}`:"
                yield _table([_option_row(*option) for option in options.items()])
        yield "Set these in `group_vars/all`, or with `-e`. [Variables](../../docs/variables.md) lists them all."
        yield _table([_variable_row(name) for name in self.variables])

    def readme(self) -> str:
        before, __, rest = self.page.partition("## Variables\n")
        after = rest.partition("\n## ")[2]
        return before + SECTION_HEADER + "".join(f"\n{part}\n" for part in self._variables_section()) + f"\n## {after}"

    def files(self) -> dict[Path, str]:
        return {self.folder / "README.md": self.readme(), self.folder / "meta/argument_specs.yml": self.spec()}


def roles() -> list[Role]:
    return [Role(*role) for role in yaml.safe_load(SOURCE.read_text(encoding="utf-8"))["roles"].items()]


if __name__ == "__main__":
    for role in roles():
        for path, text in role.files().items():
            path.write_text(text, encoding="utf-8")
