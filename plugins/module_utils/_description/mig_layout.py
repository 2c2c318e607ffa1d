"""A pool's MIG layout as the rules that a node applies, and the device plugin's strategy for them."""

from __future__ import annotations

from .._base import values
from .._base.errors import FleetError
from .._base.values import Section
from .._model.node.partition import Layout, MigRule, Strategy
from . import mig_parted, mig_syntax


def resource_of(profile: str) -> str:
    """A slice's name under the strategy mixed. The node program has a copy, since it can import nothing from here.

    NVIDIA's plugin writes a dot for the plus. It knows no profile with two attributes,
    and a comma is not valid in a resource's name.
    """
    return "nvidia.com/mig-" + profile.replace("+", ".").replace(",", ".")


def slice_resources(all_rules: list[MigRule]) -> set[str]:
    return {resource_of(profile) for rule in all_rules for profile in rule["layout"] or ()}


def _own_layout(value: object, where: str) -> Layout | None:
    # YAML reads `off` as false.
    if values.word(value) in ("disabled", "off", "false"):
        return None
    if isinstance(value, str):
        raise FleetError(
            f"{where}: {value!r} needs a config_file that has this name."
            " Else write `disabled`, or a map like {1g.10gb: 7}."
        )
    if not value:
        raise FleetError(f"{where} is empty. Write `disabled`, or a map like {{1g.10gb: 7}}.")
    return mig_syntax.counts(value, where)


def _own_rule(value: object, where: str) -> MigRule:
    entry = Section(value, where, ("devices", "layout"))
    return MigRule(
        devices=entry.required("devices", mig_syntax.devices),
        filters=[],
        layout=entry.required("layout", _own_layout),
        strict=True,
    )


def rules(layout: object, config_file: str | None, where: str) -> list[MigRule]:
    if config_file:
        return mig_parted.rules(config_file, layout, where)
    if layout is None:
        raise FleetError(f"{where} is missing.")
    if not isinstance(layout, list) or not layout:
        return [MigRule(devices="all", filters=[], layout=_own_layout(layout, where), strict=True)]
    parsed = values.list_of(_own_rule)(layout, where)
    indexes = [index for rule in parsed if rule["devices"] != "all" for index in rule["devices"]]
    if repeated := [index for index in indexes if indexes.count(index) > 1]:
        raise FleetError(f"{where} names GPU {repeated[0]} twice. Give each GPU one layout.")
    # A named GPU is an exception to `all`, wherever it stands in the list.
    return sorted(parsed, key=lambda rule: rule["devices"] != "all")


def _in_force(all_rules: list[MigRule]) -> list[MigRule]:
    """The rules that can apply. One for every GPU overrides those before it."""
    start = max(
        (position for position, rule in enumerate(all_rules) if rule["devices"] == "all" and not rule["filters"]),
        default=0,
    )
    return all_rules[start:]


def _has_one_profile(some_rules: list[MigRule]) -> bool:
    """Whether every rule cuts its GPUs, and all into the same profile."""
    profiles = {name for rule in some_rules for name in rule["layout"] or ()}
    return all(rule["layout"] for rule in some_rules) and len(profiles) == 1


def strategy(all_rules: list[MigRule], chosen: Strategy | None, where: str) -> Strategy:
    in_force = _in_force(all_rules)
    whole_node = any(rule["devices"] == "all" for rule in in_force)
    if whole_node and all(rule["layout"] is None for rule in in_force):
        return "none"
    # Which filtered rules apply, only the node can tell. It checks again before it changes anything.
    certain = [] if any(rule["filters"] for rule in in_force) else in_force
    if chosen == "single" and certain and not _has_one_profile(certain):
        raise FleetError(f"{where}: single needs one profile on all GPUs, and this layout has several. Use mixed.")
    if chosen:
        return chosen
    return "single" if whole_node and _has_one_profile(in_force) else "mixed"
