#!/usr/bin/python3 -I
"""Stands in for `nvidia-ctk runtime configure` and `nvidia-ctk config`, as of toolkit 1.20."""

import argparse
import copy
import json
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Table = dict[str, Any]


def lines_of(table: Table, path: tuple[str, ...] = ()) -> Iterator[str]:
    if path:
        yield "\n[" + ".".join(json.dumps(key) if "." in key else key for key in path) + "]"
    yield from (f"{key} = {json.dumps(value)}" for key, value in table.items() if not isinstance(value, dict))
    for key, value in table.items():
        if isinstance(value, dict):
            yield from lines_of(value, (*path, key))


def load(path: Path) -> Table:
    return tomllib.loads(path.read_text()) if path.exists() else {}


def save(path: Path, table: Table) -> None:
    """Like the original, it drops the file's comments."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines_of(table)) + "\n")


def configure(options: argparse.Namespace) -> None:
    main = load(options.config) or {"version": 2}
    plugin = "io.containerd.grpc.v1.cri" if main["version"] == 2 else "io.containerd.cri.v1.runtime"
    # containerd replaces a plugin's whole section by that of a drop-in.
    section = copy.deepcopy(main.get("plugins", {}).get(plugin, {}))
    containerd = section.setdefault("containerd", {})
    runtimes = containerd.setdefault("runtimes", {})
    runtimes["nvidia"] = copy.deepcopy(runtimes.get("runc", {"runtime_type": "io.containerd.runc.v2"}))
    runtimes["nvidia"].setdefault("options", {})["BinaryName"] = "/usr/bin/nvidia-container-runtime"
    if options.set_as_default:
        containerd["default_runtime_name"] = "nvidia"
    elif containerd.get("default_runtime_name") == "nvidia":
        del containerd["default_runtime_name"]
    save(options.drop_in_config, {"version": main["version"], "plugins": {plugin: section}})
    save(
        options.config,
        {**main, "imports": list(dict.fromkeys([*main.get("imports", []), f"{options.drop_in_config.parent}/*.toml"]))},
    )


def config(options: argparse.Namespace) -> None:
    settings = {name: value == "true" for name, _, value in (setting.partition("=") for setting in options.set)}
    save(
        options.config_file,
        {**settings, **{name: value for name, value in load(options.config_file).items() if name not in settings}},
    )


def main() -> None:
    parser = argparse.ArgumentParser(allow_abbrev=False)
    commands = parser.add_subparsers(required=True)
    runtime = commands.add_parser("runtime")
    runtime.add_argument("action", choices=["configure"])
    runtime.add_argument("--runtime", choices=["containerd"], required=True)
    runtime.add_argument("--config", type=Path, default="/etc/containerd/config.toml")
    runtime.add_argument("--drop-in-config", type=Path, default="/etc/containerd/conf.d/99-nvidia.toml")
    runtime.add_argument("--set-as-default", action="store_true")
    runtime.set_defaults(act=configure)
    own = commands.add_parser("config")
    own.add_argument("--config-file", type=Path, default="/etc/nvidia-container-runtime/config.toml")
    own.add_argument("--in-place", action="store_true", required=True)
    own.add_argument("--set", action="append", default=[])
    own.set_defaults(act=config)
    options = parser.parse_args()
    options.act(options)


if __name__ == "__main__":
    main()
