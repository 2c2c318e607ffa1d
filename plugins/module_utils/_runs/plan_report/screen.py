"""The plan on one screen, whatever the fleet's size, and its summary for AWX. No I/O."""

from __future__ import annotations

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TypedDict, get_args

from ..._base.reports import printable
from ..._model.predictions import Action, Effect
from . import wording
from .document import Change, Disruption, Gap, Plan, Status
from .wording import Group, counted

WIDTH = 120
# The rows that the three actions share, and the least that each gets.
CHANGE_ROWS, LEAST_CHANGE_ROWS = 15, 3
GAP_ROWS = 3
# A reason's end often says what to do, so the rows of a section share this many lines.
GAP_LINES = 6
DISK_ROWS = 4
# With these goes what they hold.
HOLDING_KINDS = ("Namespace", "PersistentVolumeClaim", "PersistentVolume")
LONGEST_NAMES = 45
INDENT = "  "


class Summary(TypedDict):
    """The artifact gpufleet_plan. Its size does not grow with the fleet."""

    playbook: str
    status: Status
    changed: bool
    counts: dict[Action, int]
    nodes_to_drain: int
    disruptions: dict[str, int]
    lines: list[str]
    report: str
    page: str


def _fitted(names: Sequence[str], room: int) -> str:
    """As many of the names as fit, and the number of the others. At least the start of the first."""

    def text(shown: int) -> str:
        rest = f" and {len(names) - shown:,} more" if shown < len(names) else ""
        return ", ".join(names[:shown]) + rest

    shown = 1
    while shown < len(names) and len(text(shown + 1)) <= room:
        shown += 1
    if len(names) <= room and len(text(len(names))) <= room:
        shown = len(names)
    if shown > 1 or len(text(1)) <= room:
        return text(shown)
    rest = text(1).removeprefix(names[0])
    return printable(names[0], max(room - len(rest), 20)) + rest


def _row(start: str, names: Sequence[str]) -> str:
    """One line: its start, and then the names that fit."""
    return INDENT + printable(start + _fitted(names, WIDTH - len(INDENT) - len(start)), WIDTH - len(INDENT))


def _group_row(group: Group) -> str:
    start = f"{wording.SIGNS[group.action]} {group.kind}"
    if group.place == "node":
        start += " on"
    elif len(group.names) > 1:
        start += f" ({len(group.names):,})"
    if not group.details:
        return _row(f"{start} ", group.names)
    return _row(f"{start} {_fitted(group.names, LONGEST_NAMES)}: ", group.details)


def _change_rows(changes: list[Change], most: int) -> list[str]:
    """With too many rows, the cluster's objects lose their details, then all do, and then kinds are only counted."""
    objects = [change for change in changes if change["place"] == "cluster"]
    others = [change for change in changes if change["place"] != "cluster"]
    objects.sort(key=lambda change: change["kind"] not in HOLDING_KINDS)
    brief_objects = wording.grouped(objects, with_details=False)
    detailed_others = wording.grouped(others)
    groups = wording.grouped(changes)
    if len(groups) > most:
        fits = len(detailed_others) < most
        groups = (detailed_others if fits else wording.grouped(others, with_details=False)) + brief_objects
    if len(groups) <= most:
        return list(map(_group_row, groups))
    rest = groups[most - 1 :]
    start = f"{wording.SIGNS[rest[0].action]} {sum(len(group.names) for group in rest):,} more: "
    kinds = [f"{group.kind} ({len(group.names):,})" for group in rest]
    return [*map(_group_row, groups[: most - 1]), _row(start, kinds)]


def _changes(plan: Plan) -> Iterator[list[str]]:
    by_action = {action: [item for item in plan["changes"] if item["action"] == action] for action in get_args(Action)}
    wanted = {action: len(wording.grouped(changes)) for action, changes in by_action.items() if changes}
    # The action that needs the fewest rows takes its share first, and leaves the rest to the others.
    rows, left = {}, CHANGE_ROWS
    for index, action in enumerate(sorted(wanted, key=wanted.__getitem__)):
        rows[action] = min(wanted[action], max(left // (len(wanted) - index), LEAST_CHANGE_ROWS))
        left -= rows[action]
    for action in wanted:
        yield [f"Will {action}:", *_change_rows(by_action[action], rows[action])]


def _effect_rows(effect: Effect, entries: list[Disruption]) -> list[str]:
    title, victims = f"{wording.effect_title(effect, entries)}:", wording.victims(effect, entries)
    row = _row(f"{title} ", victims)
    # A serial number is long, and is what one checks before a disk is erased.
    if effect == "erase_disks" and len(victims) <= DISK_ROWS and not row.endswith(victims[-1]):
        return [INDENT + title, *(2 * INDENT + printable(victim, WIDTH - 2 * len(INDENT)) for victim in victims)]
    return [row]


def _disruptions(plan: Plan) -> list[str]:
    rows = []
    if turns := wording.maintained(plan):
        rows.append(_row(f"{wording.order_title(plan)}: ", [turn["node"] for turn in turns]))
    for effect, entries in wording.by_effect(plan).items():
        rows += _effect_rows(effect, entries)
    if rows:
        return ["Will disrupt:", *rows]
    if not plan["changes"] or plan["maintenance"] or plan["status"] == "failed":
        return []
    return ["No disruption is known so far." if plan["unknown"] else "No node will be drained, and no pod evicted."]


def _gap_rows(gaps: list[Gap]) -> Iterator[str]:
    rows = wording.grouped_gaps(gaps)
    most_lines = GAP_LINES // min(len(rows), GAP_ROWS)
    wrapper = textwrap.TextWrapper(
        WIDTH, INDENT, 2 * INDENT, max_lines=most_lines, placeholder=" …", break_on_hyphens=False
    )
    shown = rows if len(rows) <= GAP_ROWS else rows[: GAP_ROWS - 1]
    for things, names, reason in shown:
        subject = f"{_fitted(names, LONGEST_NAMES)}: " if names else ""
        text = printable(f"{subject}{', '.join(things)} ({reason.rstrip('.')})", 2 * most_lines * WIDTH)
        yield from wrapper.wrap(text)
    if rest := rows[len(shown) :]:
        subjects = dict.fromkeys(name for things, names, __ in rest for name in names or things)
        yield _row("Also, as the full plan says: ", list(subjects))


def _failures(plan: Plan) -> list[str]:
    found = wording.failures(plan)
    if not found:
        return []
    return [f"{wording.WILL_FAIL}:", *_gap_rows(found)]


def lines(plan: Plan, page: str) -> list[str]:
    """A plan with nothing to say is one line."""
    headline = printable(f"{wording.title(plan)}: {wording.totals(plan)}.", 2 * WIDTH)
    gaps = [[f"{heading}:", *_gap_rows(found)] for heading, found in wording.gap_sections(plan).items()]
    sections = [section for section in (_failures(plan), *_changes(plan), _disruptions(plan), *gaps) if section]
    if not sections and plan["status"] != "failed":
        return [headline]
    caveat = wording.caveat(plan)
    warnings = f", with {counted(len(plan['warnings']), 'warning')}" if plan["warnings"] else ""
    ending = [f"The full plan{warnings}: {page}"]
    return [
        headline,
        *([printable(caveat, 2 * WIDTH)] if caveat else []),
        *(line for part in (*sections, ending) for line in ("", *part)),
    ]


def summary(plan: Plan, report: str, page: str) -> Summary:
    return Summary(
        playbook=plan["playbook"],
        status=plan["status"],
        changed=plan["changed"],
        counts=plan["counts"],
        nodes_to_drain=len({turn["node"] for turn in wording.maintained(plan)}),
        disruptions=dict(Counter(entry["effect"] for entry in plan["disruptions"])),
        lines=lines(plan, page),
        report=report,
        page=page,
    )
