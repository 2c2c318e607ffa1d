"""Giving containerd the NVIDIA runtime, hardening it, and putting the files back."""

from __future__ import annotations

import time
from collections.abc import Collection
from pathlib import Path
from typing import TypedDict

from .. import commands, runtime
from ..common import NodeError, boot_id, require_room, write_text
from . import record

DROP_IN = Path("/etc/containerd/conf.d/99-nvidia.toml")
# k3s and RKE2 write containerd's configuration at each start, with every runtime that they find on the PATH.
SERVICES = ("k3s", "k3s-agent", "rke2-server", "rke2-agent", "containerd")
# The content by path. None is a file that does not exist.
Files = dict[str, "str | None"]


class RuntimeFacts(TypedDict):
    # As in `Runtime`.
    toolkit: bool
    handler: str | None
    named_nvidia: bool
    # The unit that runs containerd.
    service: str | None
    hardened: bool
    # Whether containerd runs with other settings than its files have, or should have.
    outdated: bool


def service() -> str | None:
    return next(iter(commands.active(*SERVICES)), None)


def rancher_drop_in(unit: str) -> Path:
    return Path("/etc/rancher", unit.partition("-")[0], "config.yaml.d/90-gpufleet.yaml")


def _contents(paths: Collection[str | Path]) -> Files:
    return {str(path): Path(path).read_text() if Path(path).exists() else None for path in paths}


def _containerd_files() -> list[Path]:
    unit = service() or "containerd"
    return [runtime.containerd_config(), DROP_IN] if unit == "containerd" else [rancher_drop_in(unit)]


def snapshot() -> Files:
    return _contents([*_containerd_files(), runtime.TOOLKIT_CONFIG])


def _edited_by_others(paths: Collection[str | Path]) -> list[str]:
    written = record.read()["written"]
    digests = {path: record.digest(content) for path, content in _contents(paths).items()}
    return [path for path, digest in digests.items() if path in written and written[path] != digest]


def read() -> RuntimeFacts:
    # Before containerd 2.1 the drop-in replaces the whole CRI section.
    # So it is a copy, and hides later edits of the main file.
    shadows = DROP_IN.exists() and bool(_edited_by_others([runtime.containerd_config()]))
    return {
        **runtime.read(),
        "service": service(),
        "hardened": runtime.is_hardened(),
        "outdated": shadows or record.is_due("restart"),
    }


def _put(files: Files) -> None:
    present = _contents(files)
    for name, content in files.items():
        if content is None:
            Path(name).unlink(missing_ok=True)
        elif content != present[name]:
            write_text(Path(name), content)


def _written_but(paths: Collection[str | Path]) -> dict[str, str]:
    """The digests without those of files that we are about to change, or a killed run's work would pass for an edit."""
    return {path: digest for path, digest in record.read()["written"].items() if path not in map(str, paths)}


def _remember(paths: Collection[Path], needs_restart: bool = False) -> None:
    """Records the files before they change."""
    # NVIDIA's tool writes them in place, so a full disk would leave them cut off.
    for path in paths:
        if path.parent.exists():
            require_room(path)
    noted = record.read()
    edited = _edited_by_others(paths)
    kept = {path: content for path, content in noted["replaced"].items() if path not in edited}
    record.update(
        replaced={**_contents(paths), **kept},
        written=_written_but(paths),
        restart=boot_id() if needs_restart else noted["restart"],
    )


def note_written() -> None:
    """Records the digests of the files that we have changed, so that a later edit by someone else shows."""
    noted = record.read()
    changed = _contents([path for path in noted["replaced"] if path not in noted["written"]])
    if changed:
        digests = {path: record.digest(content) for path, content in changed.items()}
        record.update(written={**noted["written"], **digests})


def _configure_containerd(default: bool) -> None:
    main = runtime.containerd_config()
    dump = ("containerd", "--config", str(main), "config", "dump")
    DROP_IN.unlink(missing_ok=True)
    others = runtime.other_settings(commands.run(*dump))
    commands.run(
        "nvidia-ctk",
        "runtime",
        "configure",
        "--runtime=containerd",
        f"--config={main}",
        *(["--set-as-default"] if default else []),
    )
    status, effective = commands.attempt(*dump)
    if status:
        raise NodeError(f"containerd refuses its new configuration: {commands.gist(effective)}")
    if runtime.parse(effective) != {"toolkit": True, "handler": None if default else "nvidia", "named_nvidia": True}:
        raise NodeError(
            f"containerd's effective configuration is not what was set: {main} or another drop-in overrides {DROP_IN}"
        )
    if lost := sorted(others - runtime.other_settings(effective)):
        raise NodeError(
            f"the drop-in would hide containerd's setting {lost[0][1]}, which comes from another file."
            f" Move that setting into {main}"
        )


def configure(default: bool) -> None:
    """Gives containerd the NVIDIA runtime, from its next restart."""
    unit = service() or "containerd"
    paths = _containerd_files()
    earlier = _contents(paths)
    noted = record.read()
    _remember(paths, needs_restart=True)
    try:
        if unit == "containerd":
            _configure_containerd(default)
        else:
            _put({str(paths[0]): "default-runtime: nvidia\n" if default else None})
    except NodeError:
        # containerd must still start after a reboot.
        _put(earlier)
        record.update(**noted)
        raise
    note_written()


def harden(wanted: bool) -> None:
    _remember([runtime.TOOLKIT_CONFIG])
    settings = [f"--set={name}={str(value == wanted).lower()}" for name, value in runtime.HARDENED.items()]
    commands.run("nvidia-ctk", "config", "--in-place", *settings)
    note_written()


def _await_toolkit() -> None:
    """Waits for containerd's configuration, which k3s or RKE2 may write a little after it counts as started."""
    for __ in range(60):
        if runtime.read()["toolkit"]:
            return
        time.sleep(1)


def restart_if_due() -> None:
    if not record.is_due("restart"):
        return
    unit = service() or "containerd"
    commands.run("systemctl", "restart", unit)
    if unit != "containerd":
        _await_toolkit()
    record.update(restart=None)


def go_back(files: Files) -> bool:
    """Puts the files back, and returns whether any differed."""
    present = _contents(files)
    changed = {path: content for path, content in files.items() if content != present[path]}
    if changed:
        needs_restart = set(changed) - {str(runtime.TOOLKIT_CONFIG)}
        record.update(written=_written_but(changed), restart=boot_id() if needs_restart else record.read()["restart"])
    _put(changed)
    note_written()
    return bool(changed)


def to_undo() -> tuple[list[str], list[str]]:
    """The files that we changed: those that can be put back, and those that someone has edited since."""
    replaced = record.read()["replaced"]
    edited = _edited_by_others(replaced)
    changed = [path for path, content in _contents(replaced).items() if content != replaced[path]]
    # Where a run was cut off before the restart, containerd still has our settings.
    pending = replaced if record.is_due("restart") else changed
    return sorted(set(pending) - set(edited)), sorted(set(changed) & set(edited))


def undo() -> None:
    replaced = record.read()["replaced"]
    go_back({path: replaced[path] for path in to_undo()[0]})
    restart_if_due()
