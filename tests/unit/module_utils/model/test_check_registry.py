import ast
from pathlib import Path
from typing import get_args

from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks import registry

from tools import checks_doc


def test_every_id_has_an_entry_and_an_area():
    assert sorted(registry.REGISTRY) == sorted(get_args(registry.CheckId))
    assert set(map(registry.area_of, registry.REGISTRY)) == set(registry.AREAS)
    assert all(entry.meaning and entry.remedy for entry in registry.REGISTRY.values())


def test_some_code_names_every_id():
    """mypy refuses an id that the registry lacks. This is the other direction."""
    source = Path(registry.__file__).resolve()
    others = [path for path in source.parents[2].rglob("*.py") if path != source and path.name != "causes.py"]
    nodes = (node for path in others for node in ast.walk(ast.parse(path.read_bytes())))
    named = {node.value for node in nodes if isinstance(node, ast.Constant)}
    assert set(registry.REGISTRY) - named == set()


def test_the_manual_lists_exactly_the_checks_that_exist():
    assert checks_doc.PAGE.read_text(encoding="utf-8") == checks_doc.page(), "Run `make docs`"
