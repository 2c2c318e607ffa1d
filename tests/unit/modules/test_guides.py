"""The descriptions in the manual and in inventories/, through the parser that a run uses."""

import re
from pathlib import Path

import pytest
import yaml
from ansible_collections.gpufleet.cluster.plugins.module_utils._description import description

CHECKOUT = Path(__file__).parents[3]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
BLOCKS = {
    f"{page.name}:{page.read_text().count(chr(10), 0, found.start()) + 1}": found[1]
    for page in PAGES
    for found in re.finditer(r"^```yaml\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    if re.search(r"^gpufleet_", found[1], re.MULTILINE)
}
EXAMPLES = ("inventories/aks", "inventories/bare-metal")


def settings(text):
    """A run lets unknown variables pass, since they may be the user's own. A guide has none."""
    found = {name.removeprefix("gpufleet_"): value for name, value in yaml.safe_load(text).items()}
    assert set(found) <= set(description.VARIABLES)
    return found


@pytest.mark.parametrize("place", BLOCKS)
def test_a_guides_example_is_read(place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("counters.csv").write_text(
        re.findall(r"```csv\n(.*?)```", (CHECKOUT / "docs/input.md").read_text(), re.DOTALL)[0]
    )
    # A guide leaves out the fleet's name, and nothing else.
    description.parse({"name": "prod", **settings(BLOCKS[place])})


@pytest.mark.parametrize("folder", EXAMPLES)
def test_an_example_inventory_is_read(folder):
    assert description.parse(settings((CHECKOUT / folder / "group_vars/all.yml").read_text())).pools


def test_the_manual_names_only_variables_that_exist():
    named = {name for page in PAGES for name in re.findall(r"-e '?gpufleet_(\w+)=", page.read_text())}
    assert "teardown_confirm" in named
    assert named <= set(description.VARIABLES)


@pytest.mark.parametrize("page", sorted({*PAGES, *CHECKOUT.glob("*.md")}), ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    # The changelog escapes all punctuation.
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text().replace("\\", "")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], path
