"""The end of `repair`: each named node's outcome, in one line. No I/O."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NotRequired, TypedDict

from ..._base.reports import printable
from ..._model.checks import advice
from .new_nodes import Arrival
from .plan import Entry

# Only the first three leave a node in service. `closed` is for one that waits for a person.
Outcome = Literal["healthy", "repaired", "replaced", "rejected", "closed", "skipped", "failed"]
GOOD: tuple[Outcome, ...] = ("healthy", "repaired", "replaced")
LONGEST_LINE = 1500
DONE = {"reset": "It was reset", "reboot": "It was rebooted", "test": "No step was needed"}
PREDICTED = {
    "reset": "It would be reset, and tested",
    "reboot": "It would be rebooted, and tested",
    "replace": "Its machine would be deleted, and the new one tested",
    "resume": "Its replacement would be finished, and the new node tested",
    "test": "It would be tested",
}


class TurnEnd(TypedDict):
    """What a turn's last task answered. It has an `action` if that was node_repair, and else an `outcome`."""

    msg: str
    action: NotRequired[str]
    outcome: NotRequired[str]
    bundle: NotRequired[str]
    ticket: NotRequired[str]
    evicted: NotRequired[list[str]]


class Told(TypedDict):
    """One node in the output gpufleet_repair."""

    outcome: Outcome
    # The step that was taken, or is called for.
    action: str
    bundle: str | None
    ticket: str | None
    evicted: list[str]
    line: str


def _sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def replaced(entries: Mapping[str, Entry], turns: Mapping[str, TurnEnd]) -> list[str]:
    """The nodes that a new one takes the place of in this run."""
    resumed = [name for name, entry in entries.items() if entry["action"] == "resume"]
    return resumed + [name for name, turn in turns.items() if turn.get("action") == "replace"]


@dataclass(frozen=True)
class Summary:
    """The mappings are by node. `tests` has the new nodes too."""

    entries: Mapping[str, Entry]
    turns: Mapping[str, TurnEnd]
    tests: Mapping[str, TurnEnd]
    arrivals: Mapping[str, Arrival]
    check_mode: bool

    def _after_test(self, name: str, passed: Outcome) -> tuple[Outcome, str]:
        test = self.tests[name]
        if test["outcome"] == "accepted":
            return passed, f"{name} has passed its test, and {test['msg']}"
        if test["outcome"] == "rejected":
            return "rejected", f"{name} has failed its test: {test['msg']}. Run repair on it for the next step"
        return "failed", f"{name} could not be tested: {test['msg']}. Fix the cause, and run repair again"

    def _after_replacement(self, arrival: Arrival) -> tuple[Outcome, str]:
        new = arrival["node"]
        if not new:
            return "failed", arrival["msg"]
        if not arrival["closed"]:
            return "replaced", f"{new} has taken its place, and was not tested, since {arrival['msg']}"
        outcome, text = self._after_test(new, "replaced")
        return outcome, f"{new} has taken its place. {text}"

    def _of_action(self, name: str, action: str, why: str) -> tuple[Outcome, str]:
        if action == "none":
            return "healthy", why
        if action == "skip":
            return "skipped", why
        if action in ("service", "confirm"):
            stays = "would be" if self.check_mode else "is"
            mended = f"Once it is repaired, `{advice.command('accept', name)}` returns it to service"
            if action == "service":
                drain = f"kubectl drain {name} --ignore-daemonsets"
                mended = f"Before any work on the machine, move its pods off with `{drain}`. {mended}"
            return "closed", f"{why}. The node {stays} quarantined. {mended}"
        if self.check_mode:
            return "replaced" if action in ("replace", "resume") else "repaired", f"{why}. {PREDICTED[action]}"
        if name in self.arrivals:
            outcome, text = self._after_replacement(self.arrivals[name])
            return outcome, f"{why}. {text}"
        outcome, text = self._after_test(name, "repaired")
        return outcome, f"{why}. {DONE[action]}. {text}"

    def _outcome(self, name: str) -> tuple[Outcome, str]:
        entry, turn = self.entries[name], self.turns.get(name)
        if not turn:
            return self._of_action(name, entry["action"], entry["msg"])
        if "action" in turn:
            return self._of_action(name, turn["action"], turn["msg"])
        if turn["outcome"] == "failed":
            return "failed", f"{entry['msg']}. {_sentence(turn['msg'].rstrip('.'))}"
        return "skipped", f"{entry['msg']}. Nothing was done, since {turn['msg']}"

    def of(self, name: str) -> Told:
        entry, turn = self.entries[name], self.turns.get(name) or TurnEnd(msg="")
        outcome, text = self._outcome(name)
        path, evicted = turn.get("bundle") or entry["bundle"], turn.get("evicted", [])
        is_forecast = self.check_mode and outcome in ("repaired", "replaced", "closed")
        parts = [f"{name} {'would be ' if is_forecast else ''}{outcome}: {printable(text, LONGEST_LINE)}."]
        if evicted:
            parts.append(f"{'It would evict' if self.check_mode else 'Evicted:'} {', '.join(evicted)}.")
        if path:
            parts.append(f"Bundle: {path}")
        action = turn.get("action") or entry["action"]
        ticket = turn.get("ticket") or entry["ticket"]
        return Told(outcome=outcome, action=action, bundle=path, ticket=ticket, evicted=evicted, line=" ".join(parts))
