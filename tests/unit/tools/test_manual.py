import pytest

from tools.manual import links, navigation, pages, source_files


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    monkeypatch.setattr(pages, "CHECKOUT", tmp_path)
    monkeypatch.setattr(source_files, "CHECKOUT", tmp_path)
    write(tmp_path, {"README.md": "", "roles/mig/tasks/main.yml": '<a href="gone.html">'})
    return tmp_path


def test_a_page_that_the_navigation_does_not_name_is_in_it_anyway():
    found = navigation.sections(["index", "docs/mig", "docs/new", "roles/mig/README"])
    assert found == {
        "Set up nodes": ["docs/mig"],
        "Reference": ["reference/index"],
        "Roles": ["roles/mig/README"],
        "More": ["docs/new"],
    }


def test_links_lead_to_the_sites_pages_and_code_is_left_alone(checkout):
    code = "`[a](../roles)`\n```\n[a](../roles)\n```\n"
    write(checkout, {"docs/a.md": "[`x`](../README.md#top) [y](../roles/mig/) [z](https://a.example/b) " + code})
    text, sources = pages.for_site(checkout / "docs/a.md", pages.find(checkout))
    assert text == "[`x`](../index.md#top) [y](site:../source/roles/mig.html) [z](https://a.example/b) " + code
    assert sources == {checkout / "roles/mig"}


def test_a_linked_folder_can_be_browsed_and_its_files_stay_text(checkout):
    site = checkout / "manual"
    write(site, {"index.html": '<a href="source/roles/mig.html">'})
    source_files.write({checkout / "roles/mig"}, site)
    assert links.broken(site) == []
    assert "&lt;a href=" in (site / "source/roles/mig/tasks/main.yml.html").read_text()


def test_a_missing_page_or_anchor_and_a_download_are_found(tmp_path):
    good = '<a href="../b.html#here"><a href="#"><a class="x" href="https://a.example/">'
    bad = '<a href="../b.html#there"><a href="b.html"><script src="https://a.example/a.js">'
    write(tmp_path, {"docs/a.html": good + bad, "b.html": '<section id="here">'})
    assert links.broken(tmp_path) == [
        "docs/a.html: ../b.html#there has no such anchor",
        "docs/a.html: b.html is not in the site",
        "docs/a.html: https://a.example/a.js needs the network",
    ]
