"""Sphinx's settings for the manual."""

from docutils.nodes import Element
from sphinx.application import Sphinx

project = "gpufleet.cluster"
extensions = ["myst_parser", "sphinx_antsibull_ext"]
# They would turn --check into a dash.
smartquotes = False
highlight_language = "text"
# The guides' examples have placeholders, which a lexer may not know.
suppress_warnings = ["misc.highlighting_failure"]

myst_heading_anchors = 6
# pages.py writes site:PATH for a page that Sphinx does not make.
myst_url_schemes = {"http": None, "https": None, "mailto": None, "site": "{{path}}#{{fragment}}"}

html_theme = "furo"
html_title = "gpufleet.cluster"
html_static_path = ["static"]
html_css_files = ["manual.css"]
# A page that is opened from a file may not fetch the others' text.
html_show_search_summary = False
html_copy_source = False
html_show_copyright = False
html_show_sphinx = False


def _as_text(_app: Sphinx, _environment: object, reference: Element, text: Element) -> Element | None:
    """The reference also points into Ansible's own manual, which is not part of this site."""
    is_ours = reference["reftype"] == "myst" or "gpufleet" in reference["reftarget"]
    return None if is_ours else text


def setup(app: Sphinx) -> None:
    app.connect("missing-reference", _as_text)
