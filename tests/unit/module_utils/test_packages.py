from tests.support.lab import CHECKOUT


def test_every_folder_is_a_package_so_that_import_linter_sees_it():
    folders = {path.parent for path in CHECKOUT.glob("plugins/module_utils/*/**/*.py")}
    assert len(folders) > 9
    assert [folder for folder in folders if not (folder / "__init__.py").exists()] == []
