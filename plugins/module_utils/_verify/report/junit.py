"""The report as JUnit XML: a suite for each pool, and a case for each check."""

from __future__ import annotations

import re
from collections import defaultdict
from xml.etree import ElementTree

from ..._base.types import Json

ELEMENTS = {"fail": "failure", "unknown": "error", "skipped": "skipped"}
NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _totals(checks: list[Json]) -> dict[str, str]:
    statuses = [check["status"] for check in checks]
    return {
        "tests": str(len(checks)),
        **{
            name: str(statuses.count(status))
            for name, status in (("failures", "fail"), ("errors", "unknown"), ("skipped", "skipped"))
        },
    }


def render(report: Json) -> str:
    pools = defaultdict(list)
    for check in report["checks"]:
        pools[check["pool"] or "fleet"].append(check)
    root = ElementTree.Element("testsuites", {"name": report["fleet"] or "gpufleet", **_totals(report["checks"])})
    for pool, checks in pools.items():
        suite = ElementTree.SubElement(
            root, "testsuite", {"name": pool, "timestamp": report["time"].rstrip("Z"), **_totals(checks)}
        )
        for check in checks:
            case = ElementTree.SubElement(
                suite,
                "testcase",
                classname=check["node"] or pool,
                name=" ".join(filter(None, (check["id"], check["device"]))),
            )
            if check["status"] in ELEMENTS:
                ElementTree.SubElement(case, ELEMENTS[check["status"]], message=check["message"]).text = check["remedy"]
            elif check["status"] == "warn":
                ElementTree.SubElement(
                    case, "system-out"
                ).text = f"Warning: {check['message']}. {check['waiver'] or check['remedy'] or ''}"
    return NOT_XML.sub("\ufffd", ElementTree.tostring(root, encoding="unicode")) + "\n"
