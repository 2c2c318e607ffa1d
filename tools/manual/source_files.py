"""Plain pages for the source files and folders that the guides link to. They are left out of the search."""

import os
from html import escape
from pathlib import Path
from urllib.parse import quote

from tools.manual.pages import CHECKOUT, source_page

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title}</title>
<body style="margin: 2em; font-family: sans-serif; line-height: 1.5">
<a href="{home}">gpufleet.cluster manual</a>
<h1 style="font-size: 1.3em; overflow-wrap: anywhere">{title}</h1>
{content}
</body>
</html>
"""


def _children(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.name != "__pycache__" and not path.name.startswith("."))


def _item(path: Path) -> str:
    label = f"{path.name}/" if path.is_dir() else path.name
    return f'<li><a href="{quote(path.parent.name)}/{quote(path.name)}.html">{escape(label)}</a></li>'


def _content(path: Path) -> str:
    if path.is_file():
        return f'<pre style="overflow-x: auto">{escape(path.read_text(encoding="utf-8", errors="replace"))}</pre>'
    return f"<ul>{''.join(map(_item, _children(path)))}</ul>"


def write(paths: set[Path], site: Path) -> None:
    for path in paths:
        page = site / source_page(path)
        if page.exists():
            continue
        page.parent.mkdir(parents=True, exist_ok=True)
        title, home = escape(str(path.relative_to(CHECKOUT))), os.path.relpath(site / "index.html", page.parent)
        page.write_text(PAGE.format(title=title, home=home, content=_content(path)), encoding="utf-8")
        if path.is_dir():
            write(set(_children(path)), site)
