"""Make the checkout loadable as gpufleet.cluster from .venv, whatever its folder is called."""

import os
import sys
import sysconfig
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
LINKED = ("galaxy.yml", "meta", "plugins", "roles", "playbooks")


def main() -> None:
    collections = Path(sys.prefix) / "collections"
    folder = collections / "ansible_collections" / "gpufleet" / "cluster"
    folder.mkdir(parents=True, exist_ok=True)
    # One link to the whole checkout would contain .venv, and so itself.
    for name in LINKED:
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(os.path.relpath(CHECKOUT / name, folder))
    (Path(sysconfig.get_path("purelib")) / "gpufleet.pth").write_text(f"{collections}\n")


if __name__ == "__main__":
    main()
