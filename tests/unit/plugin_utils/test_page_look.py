"""What all the pages share: one look, in the dark, on a phone and on paper."""

import json
import re
from pathlib import Path

import pytest
from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _accept_page, _page, _plan_page, _usage_page

from tests.support import release
from tests.support.accept_reports import mixed_fleet
from tests.support.evidence import evidence, judged, node
from tests.support.plans import everything

LONG_NAME = "aks-training-31415926-vmss00000a.internal.cloudapp.net"
PAGES = {
    "verify": lambda: _page.render(judged(evidence([["a"]] * 7, exported=[[]] * 7, sliced=True, node=node(LONG_NAME)))),
    "usage": lambda: _usage_page.render(json.loads((release.GOLDEN / "stored/usage.json").read_text())),
    "accept": lambda: _accept_page.render(mixed_fleet()),
    "plan": lambda: _plan_page.render(everything(2, LONG_NAME)),
}
# A4, less the page's margins.
PAPER = {"width": 703, "height": 1000}
PHONE = {"width": 360, "height": 740}


def is_dark(page):
    of_text = page.evaluate("getComputedStyle(document.body).color")
    return min(map(int, re.findall(r"\d+", of_text))) > 128


def overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth")


def test_only_the_shared_stylesheet_names_a_colour():
    sheets = list(Path(_page.__file__).parent.parent.glob("*/page.css"))
    assert len(sheets) >= len(PAGES)
    assert [sheet for sheet in sheets if re.search(r"[ (:]#[0-9a-f]{3,8}[;, )]|rgba?\(", sheet.read_text())] == []


@pytest.mark.parametrize("name", PAGES)
def test_a_page_fits_a_phone_and_paper_and_is_dark_only_on_a_screen(open_html, name):
    page = open_html(PAGES[name]())
    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    assert (is_dark(page), overflow(page)) == (True, 0)
    page.emulate_media(media="print")
    page.set_viewport_size(PAPER)
    assert (is_dark(page), overflow(page)) == (False, 0)


def test_paper_has_what_was_folded_and_says_what_it_leaves_out(open_html):
    page = open_html(_page.render(judged(*(evidence(exported=[[], []], node=node(f"n{n}")) for n in range(30)))))
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".finding details p").first.is_visible()
    left_out = page.locator("#nodes .more").evaluate("more => getComputedStyle(more, '::after').content")
    assert left_out == '"5 more not printed"'
