"""ROCm's folder, on an AMD node and in the workload's image."""

from pathlib import Path

from .layout import SOURCE
from .system import write

VERSION, OLD_VERSION = "7.0.0", "6.2.4"
VERSION_FILE = "opt/rocm/.info/version"
AMD_SMI = (
    '#!/usr/bin/python3 -I\nimport sys\nsys.path.insert(0, "/opt/rocm/libexec")\nfrom amdsmi_cli.amd_smi import'
    " main\nmain()\n"
)


def install(root: Path) -> None:
    write(root / VERSION_FILE, f"{VERSION}\n")
    write(root / "opt/rocm/bin/amd-smi", AMD_SMI, 0o755)
    for name in ("amd_smi.py", "amd_gpus.py"):
        write(root / "opt/rocm/libexec/amdsmi_cli" / name, (SOURCE / "images" / name).read_text())
