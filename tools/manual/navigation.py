"""The site's sidebar."""


def _guides(names: str) -> list[str]:
    return [f"docs/{name}" for name in names.split()]


REFERENCE = "reference/index"
SECTIONS = {
    "Start here": _guides("tour variables input access plan platforms glossary"),
    "Check a cluster": _guides("verify report checks hardware acceptance gate load vendor-tests"),
    "Set up nodes": _guides("pools aks drivers mig power cache operator amd dra allocators tenants"),
    "Operate": _guides("maintenance incidents bundle usage ownership teardown awx"),
    "Monitor": _guides("monitoring alerts receivers dashboards series sizing managed-stores"),
    "Reference": [REFERENCE, *_guides("security limits tested benchmarks"), "CHANGELOG"],
    "Develop": [*_guides("architecture development lab gpu-test"), "CONTRIBUTING"],
}


def _toctree(caption: str, entries: list[str]) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", f":caption: {caption}", "", *entries, "```", ""])


def _entry(name: str) -> str:
    if name == REFERENCE:
        return f"Modules, plugins and roles <{name}>"
    return f"{name.split('/')[1]} <{name}>" if name.startswith("roles/") else name


def sections(pages: list[str]) -> dict[str, list[str]]:
    """Each page once. One that SECTIONS does not name goes under More, so that none is lost."""
    named = {caption: [name for name in names if name in (*pages, REFERENCE)] for caption, names in SECTIONS.items()}
    named["Roles"] = [name for name in pages if name.startswith("roles/")]
    placed = {"index", *(name for names in named.values() for name in names)}
    named["More"] = [name for name in pages if name not in placed]
    return {caption: names for caption, names in named.items() if names}


def toctrees(pages: list[str]) -> str:
    return "".join(_toctree(caption, list(map(_entry, names))) for caption, names in sections(pages).items())
