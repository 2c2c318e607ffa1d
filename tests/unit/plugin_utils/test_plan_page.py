from ansible_collections.gpufleet.cluster.plugins.plugin_utils import _plan_page

from tests.support.plans import everything, plan

HOSTILE = "</td><img src=x onerror=alert(1)>$style"


def test_names_stay_text_and_a_phone_needs_no_scrolling_sideways(open_html):
    page = open_html(_plan_page.render(everything(2, HOSTILE)))
    page.set_viewport_size({"width": 360, "height": 700})
    assert (page.locator("img").count(), HOSTILE in page.title()) == (0, True)
    assert [section for section in page.locator("section").all_inner_texts() if HOSTILE not in section] == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_page_has_every_node_and_says_when_it_is_incomplete():
    text = _plan_page.render(everything(300))
    assert [number for number in range(300) if f">{2 * number + 1}. gpu-{number}<" not in text] == []
    assert ("failed before its end" in text, "failed before" in _plan_page.render(plan([], False))) == (False, True)
    assert text.partition("<section ")[2].startswith('id="will-fail"')
