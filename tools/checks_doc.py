"""Write docs/checks.md from the registry of checks."""

from importlib import import_module
from pathlib import Path

PAGE = Path(__file__).resolve().parent.parent / "docs/checks.md"
HEAD = (
    "# Checks\n\n"
    "<!-- `make docs` writes this page from plugins/module_utils/_model/checks/registry.py. -->\n\n"
    "Each finding in a report has its own remedy, which is more exact than the one here."
    " [Verification](verify.md) explains the statuses.\n\n"
    "| Id | Meaning | Remedy |\n"
    "|---|---|---|\n"
)


def page() -> str:
    registry = import_module("ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks.registry")
    rows = (f"| `{check_id}` | {entry.meaning} | {entry.remedy} |\n" for check_id, entry in registry.REGISTRY.items())
    return HEAD + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
