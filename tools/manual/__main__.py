"""Build the manual: the guides, the roles' READMEs and the reference, as one static site in manual/.

It needs no network, and fails on a link or an anchor that leads nowhere.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.manual import links, navigation, pages, source_files
from tools.manual.pages import CHECKOUT

SITE = CHECKOUT / "manual"


def _run(*command: str | Path) -> None:
    if subprocess.run(command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, check=False).returncode:
        sys.exit(f"{command[0]} has failed, as it says above.")


def _write_reference(folder: Path) -> None:
    folder.mkdir(mode=0o700)
    options = ("--use-current", "--squash-hierarchy", "--fail-on-error", "--no-indexes", "--no-breadcrumbs")
    antsibull = ("antsibull-docs", "--config-file", "tools/manual/antsibull.cfg")
    _run(*antsibull, "collection", *options, "--dest-dir", folder, "gpufleet.cluster")


def _write_pages(folder: Path) -> set[Path]:
    """Returns the source files and folders that the pages link to."""
    names = pages.find(CHECKOUT)
    linked: set[Path] = set()
    for path, name in names.items():
        text, sources = pages.for_site(path, names)
        linked |= sources
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    for picture in (path for path in CHECKOUT.glob("docs/**/*") if path.suffix in pages.PICTURES):
        copy = folder / picture.relative_to(CHECKOUT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(picture, copy)
    with (folder / "index.md").open("a", encoding="utf-8") as home:
        home.write(navigation.toctrees([name.removesuffix(".md") for name in names.values()]))
    return linked


def main() -> None:
    shutil.rmtree(SITE, ignore_errors=True)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        _write_reference(folder / "reference")
        linked = _write_pages(folder)
        options = ("--quiet", "--fail-on-warning", "--conf-dir", "tools/manual", "--doctree-dir", folder / ".doctrees")
        _run("sphinx-build", *options, folder, SITE)
    source_files.write(linked, SITE)
    if broken := links.broken(SITE):
        sys.exit("\n".join(broken))
    print(f"The manual is {SITE / 'index.html'}")


if __name__ == "__main__":
    main()
