"""plan.html: the whole plan in one file, with no script. It loads nothing else."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from html import escape
from pathlib import Path
from string import Template

from ...module_utils._runs.plan_report import wording
from ...module_utils._runs.plan_report.document import Gap, Plan
from .._page_common import stylesheet

HERE = Path(__file__).parent


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Every cell is escaped here. A column that is empty in all rows is left out."""
    texts = list(rows)
    columns = [index for index in range(len(head)) if any(row[index] for row in texts)]

    def cells(row: Sequence[str]) -> str:
        return "".join(f'<td class="text" data-label="{head[index]}">{escape(row[index])}</td>' for index in columns)

    titles = "".join(f'<th class="text">{head[index]}</th>' for index in columns)
    body = "".join(f"<tr>{cells(row)}</tr>\n" for row in texts)
    return f'<div class="table stacked"><table><thead><tr>{titles}</tr></thead><tbody>\n{body}</tbody></table></div>\n'


def _note(text: str, classes: str = "") -> str:
    return f'<article class="{classes}"><p>{escape(text)}</p></article>\n'


def _changes(groups: list[wording.Group]) -> str:
    def row(group: wording.Group) -> list[str]:
        count = wording.counted(len(group.names), "node") if group.place == "node" else f"{len(group.names):,}"
        return [f"{group.kind} ({count})", ", ".join(group.names), "; ".join(group.details)]

    return _table(("What", "Names", "Details"), map(row, groups))


def _order(plan: Plan) -> str:
    rows = [
        (f"{number}. {turn['node']}", "yes" if turn["reboot"] else "", str(len(turn["pods"]) or ""))
        for number, turn in enumerate(wording.maintained(plan), 1)
    ]
    if not rows:
        return ""
    return f"<h3>{escape(wording.order_title(plan))}</h3>\n{_table(('Node', 'Reboot', 'Pods to evict'), rows)}"


def _disruptions(plan: Plan) -> str:
    parts = [_order(plan)]
    for effect, entries in wording.by_effect(plan).items():
        parts.append(f"<h3>{escape(wording.effect_title(effect, entries))}</h3>\n")
        if any(entry["details"] for entry in entries):
            parts.append(_table(("Where", "What"), ((item["name"], ", ".join(item["details"])) for item in entries)))
        else:
            parts.append(_note(", ".join(entry["name"] for entry in entries)))
    return "".join(parts)


def _gaps(gaps: list[Gap]) -> str:
    rows = ((", ".join(things), ", ".join(names), why) for things, names, why in wording.grouped_gaps(gaps))
    return _table(("What", "Where", "Why"), rows)


def _sections(plan: Plan) -> dict[str, str]:
    """By heading, the HTML of each section that has something."""
    groups = wording.grouped(plan["changes"])
    failures = wording.failures(plan)
    sections = {wording.WILL_FAIL: _gaps(failures)} if failures else {}
    sections |= {
        f"Will {action}": _changes([group for group in groups if group.action == action])
        for action, count in plan["counts"].items()
        if count
    }
    sections["Will disrupt"] = _disruptions(plan)
    sections |= {heading: _gaps(gaps) for heading, gaps in wording.gap_sections(plan).items()}
    sections["Warnings"] = "".join(_note(warning, "warn") for warning in plan["warnings"])
    return {heading: body for heading, body in sections.items() if body}


def _anchor(heading: str) -> str:
    return heading.lower().replace(" ", "-")


def render(plan: Plan) -> str:
    page = (HERE / "page.html").read_text(encoding="utf-8")
    sections, caveat = _sections(plan), wording.caveat(plan)
    return Template(page).substitute(
        title=escape(wording.title(plan)),
        style=stylesheet(HERE),
        totals=escape(wording.totals(plan).capitalize()),
        caveat=_note(caveat, "caveat fail") if caveat else "",
        time=f"{datetime.fromisoformat(plan['time']):%Y-%m-%d %H:%M} UTC",
        links=" ".join(f'<a href="#{_anchor(heading)}">{heading}</a>' for heading in sections),
        sections="".join(
            f'<section id="{_anchor(heading)}"><h2>{heading}</h2>\n{body}</section>\n'
            for heading, body in sections.items()
        ),
    )
