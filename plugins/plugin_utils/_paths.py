"""Where the files that the variables name are. Only an action knows the inventory's and the playbook's folders."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from ..module_utils._base import values
from ..module_utils._base.types import Params
from ..module_utils._description import variables

ANY_KEY = "*"


def folder_of(inventory_source: str) -> str:
    return inventory_source if os.path.isdir(inventory_source) else os.path.dirname(inventory_source)


def find_file(path: object, task_vars: Params) -> object:
    """The file in the current folder, beside the inventory, or beside the playbook."""
    if not isinstance(path, str) or not path.strip():
        return path
    inventories = map(folder_of, task_vars.get("ansible_inventory_sources", []))
    candidates = [
        os.path.abspath(os.path.join(folder, os.path.expanduser(path.strip())))
        for folder in (".", *inventories, task_vars["playbook_dir"])
    ]
    return next(filter(os.path.exists, candidates), candidates[0])


def _absolute(path: object) -> object:
    if not isinstance(path, str) or not path.strip():
        return path
    return os.path.abspath(os.path.expanduser(path.strip()))


def _changed(value: Any, keys: tuple[str, ...], change: Callable[[object], object]) -> Any:
    """A value of the wrong shape is left for the description to refuse."""
    if isinstance(value, list):
        return [_changed(entry, keys, change) for entry in value]
    if not keys:
        return change(value)
    if not isinstance(value, Mapping):
        return value
    return {
        key: _changed(entry, keys[1:], change) if keys[0] in (ANY_KEY, values.word(key)) else entry
        for key, entry in value.items()
    }


def resolved(settings: Params, task_vars: Params) -> Params:
    """The settings, with every file's path made absolute."""

    def find_chart(chart: object) -> object:
        is_path = values.word(chart).startswith((".", "~"))
        return find_file(chart, task_vars) if is_path else chart

    for keys in (("pools", "mig", "config_file"), ("monitoring", "dashboards"), ("monitoring", "counters_file")):
        settings = _changed(settings, keys, lambda path: find_file(path, task_vars))
    settings = _changed(settings, ("verify_baseline",), _absolute)
    settings = _changed(settings, ("operator", ANY_KEY, "chart"), find_chart)
    report_dir = str(settings.get("report_dir") or variables.ALL["report_dir"].default)
    return {**settings, "report_dir": os.path.abspath(os.path.expanduser(report_dir))}
