"""What the pages share: one stylesheet, the start of their scripts, and how their files become one."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from string import Template

HERE = Path(__file__).parent


def _hash_source(source: str) -> str:
    """What a content security policy needs to allow this style or script."""
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _joined(*paths: Path) -> str:
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def stylesheet(folder: Path) -> str:
    """The shared look, and then the page.css in `folder`."""
    return _joined(HERE / "shared.css", folder / "page.css")


def assemble(folder: Path, data: Mapping[str, object], scripts: tuple[str, ...] = ("page.js",)) -> str:
    """One page that draws `data`, from the page.html, page.css and scripts in `folder`."""
    style = stylesheet(folder)
    script = _joined(HERE / "shared.js", *(folder / name for name in scripts))
    return Template(_joined(folder / "page.html")).substitute(
        policy=f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}",
        style=style,
        script=script,
        # Without "<", no name from the cluster can end the script element.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
