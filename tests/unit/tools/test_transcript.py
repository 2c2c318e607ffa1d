import pytest

from tests.support import transcript

SHOWN = "FAIL gpu.xid on h100-1: 2 times (…)"


def test_figures_spaces_and_what_the_page_leaves_out_may_differ():
    assert transcript.missing(SHOWN, "recap\nFAIL  gpu.xid on h100-1: 17 times (a fault)\n") == []


@pytest.mark.parametrize("output", ["", "WARN gpu.xid on h100-1: 2 times (a fault)", f"{SHOWN} and more"])
def test_words_may_not(output):
    assert transcript.missing(SHOWN, output) == [SHOWN]
