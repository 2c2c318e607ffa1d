from typing import get_args

from ansible_collections.gpufleet.cluster.plugins.module_utils._model.checks import registry

from tools import checks_doc


def test_every_id_has_an_entry_and_an_area():
    assert sorted(registry.REGISTRY) == sorted(get_args(registry.CheckId))
    assert set(map(registry.area_of, registry.REGISTRY)) == set(registry.AREAS)
    assert all(entry.meaning and entry.remedy for entry in registry.REGISTRY.values())


def test_the_manual_lists_exactly_the_checks_that_exist():
    assert checks_doc.PAGE.read_text(encoding="utf-8") == checks_doc.page(), "Run `make docs`"
