"""Checks the links of the finished site, with no network."""

import os
import re
from html import unescape
from pathlib import Path
from urllib.parse import unquote, urlsplit

# Text and code have their `<` escaped, so these find only real tags.
TARGET = re.compile(r'<(\w+)\b[^<>]*?\s(?:href|src)="([^"]*)"')
ID = re.compile(r'<\w[^<>]*?\sid="([^"]*)"')


def broken(site: Path) -> list[str]:
    """One line for each link that leads nowhere, and for each script or picture that a page would download."""
    texts = {str(page): page.read_text(encoding="utf-8") for page in sorted(site.rglob("*.html"))}
    anchors = {page: {"", *map(unescape, ID.findall(text))} for page, text in texts.items()}
    files = set(map(str, site.rglob("*")))

    def problem(page: str, tag: str, address: str) -> str | None:
        url = urlsplit(unescape(address))
        if url.scheme or url.netloc:
            return None if tag == "a" else "needs the network"
        target = os.path.normpath(os.path.join(os.path.dirname(page), unquote(url.path))) if url.path else page
        if target not in files:
            return "is not in the site"
        return None if unquote(url.fragment) in anchors.get(target, {""}) else "has no such anchor"

    return [
        f"{os.path.relpath(page, site)}: {address} {found}"
        for page, text in texts.items()
        for tag, address in sorted(set(TARGET.findall(text)))
        if (found := problem(page, tag, address))
    ]
