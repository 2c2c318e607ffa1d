"""The Markdown pages of the manual, with their links as the site needs them."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
PICTURES = (".png", ".svg", ".jpg", ".gif")
# Code comes first, so that what looks like a link inside it is left alone.
CODE_OR_LINK = re.compile(r"^ *```.*?^ *```|`[^`\n]*`|\]\((?P<path>[^)#:\s]+)(?P<anchor>#[^)]*)?\)", re.M | re.S)


def find(checkout: Path) -> dict[Path, str]:
    """Each page, and its path in the site."""
    paths = [*checkout.glob("*.md"), *checkout.glob("docs/**/*.md"), *checkout.glob("roles/*/README.md")]
    return {path: str(path.relative_to(checkout)) for path in sorted(paths)} | {checkout / "README.md": "index.md"}


def source_page(path: Path) -> str:
    """Where the site shows a file or a folder of the checkout."""
    return f"source/{path.relative_to(CHECKOUT)}.html"


def for_site(page: Path, names: Mapping[Path, str]) -> tuple[str, set[Path]]:
    """The page's text, and the source files and folders that it links to."""
    sources = set()

    def from_here(name: str) -> str:
        return os.path.relpath(CHECKOUT / name, page.parent)

    def rewritten(found: re.Match[str]) -> str:
        if not found["path"] or found["path"].endswith(PICTURES):
            return found[0]
        target = Path(os.path.normpath(page.parent / found["path"]))
        if target in names:
            return f"]({from_here(names[target])}{found['anchor'] or ''})"
        if not target.exists():
            # Sphinx reports it, with its line.
            return found[0]
        sources.add(target)
        return f"](site:{from_here(source_page(target))}{found['anchor'] or ''})"

    return CODE_OR_LINK.sub(rewritten, page.read_text(encoding="utf-8")), sources
