"""The tour's commands, as they stand in the page."""

import json

import pytest

from lab.host import layout
from tests.support import lab, transcript

TOUR = transcript.steps((lab.CHECKOUT / "docs/tour.md").read_text())


@pytest.fixture
def checkout(tmp_path):
    """A folder that looks like the checkout, so that the tour does not write over a developer's reports."""
    lab.require_lab()
    for path in lab.CHECKOUT.iterdir():
        if path.name != "reports":
            (tmp_path / path.name).symlink_to(path)
    lab.ctl("down")
    yield tmp_path
    lab.ctl("down")


def test_each_step_prints_what_the_tour_shows(checkout):
    for step in TOUR:
        output = transcript.shell(step.commands, checkout, ok=not step.shown.startswith("FAIL"))
        assert transcript.missing(step.shown, output) == [], step.commands

    report = json.loads((checkout / "reports/verify.json").read_text())
    (gpu,) = [gpu for gpu in report["gpus"] if (gpu["node"], gpu["index"]) == ("h100-1", 1)]
    (history,) = [history for history in report["history"] if history["uuid"] == gpu["uuid"]]
    assert {event["kind"] for event in history["events"]} == {"quarantine", "repair", "accept"}
    assert {"accept.html", "usage.html", "verify.html"} <= {path.name for path in (checkout / "reports").iterdir()}
    assert not layout.KUBECONFIG.exists()
