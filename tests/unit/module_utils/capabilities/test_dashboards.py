import copy
import enum
import itertools
import json
import re
import subprocess
import sys
import types
import typing

import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring import rules
from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring.dashboards.queries import (
    ALERT_NAMES,
)
from grafana_foundation_sdk.cog import variants
from grafana_foundation_sdk.models import dashboard as schema
from grafana_foundation_sdk.models import prometheus, stat, table, timeseries

from tests.support.dashboards import DASHBOARDS, filled, queries, variables, variables_in
from tests.support.prometheus import promtool

PLUGINS = {"stat": stat, "table": table, "timeseries": timeseries}
GRAFANAS_OWN = {"__range", "__interval", "__rate_interval", "__url_time_range", "__value"}
RULES = [rule for group in rules.groups({}, 30) for rule in group["rules"]]
each_dashboard = pytest.mark.parametrize("dashboard", DASHBOARDS.values(), ids=DASHBOARDS)


def fields(model):
    """The JSON keys of one of the SDK's models, with their types.

    Its own from_json lets unknown keys and wrong values through.
    """
    hints = typing.get_type_hints(model, vars(sys.modules[model.__module__]))
    return {
        re.sub(r"_(.)", lambda letter: letter[1].upper(), name.removesuffix("_val")): kind
        for name, kind in hints.items()
    }


def violations(value, kind, path="") -> list[str]:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    wrong = [f"{path}: {value!r} does not fit {kind}"]
    if origin in (typing.Union, types.UnionType):
        return min((violations(value, one, path) for one in arguments if one is not type(None)), key=len)
    if origin is typing.Literal:
        return [] if value in arguments else wrong
    if origin is list:
        return (
            [found for index, item in enumerate(value) for found in violations(item, arguments[0], f"{path}/{index}")]
            if type(value) is list
            else wrong
        )
    if origin is dict:
        return (
            [found for key, item in value.items() for found in violations(item, arguments[1], f"{path}/{key}")]
            if type(value) is dict
            else wrong
        )
    if kind is object:
        return []
    if kind in (str, bool, int, float):
        return [] if type(value) is kind or (kind, type(value)) == (float, int) else wrong
    if issubclass(kind, enum.Enum):
        return [] if value in [member.value for member in kind] else wrong
    if type(value) is not dict:
        return wrong
    known = fields(prometheus.Dataquery if kind is variants.Dataquery else kind)
    found = [
        found
        for key in value
        for found in (
            violations(value[key], known[key], f"{path}/{key}") if key in known else [f"{path}/{key} is unknown"]
        )
    ]
    if kind is schema.Panel:
        plugin = PLUGINS[value["type"]]
        found += violations(value["options"], plugin.Options, f"{path}/options")
        if custom := value["fieldConfig"]["defaults"].get("custom"):
            found += violations(custom, plugin.FieldConfig, f"{path}/custom")
    return found


@each_dashboard
def test_it_fits_grafanas_schema(dashboard):
    assert violations(json.loads(json.dumps(dashboard)), schema.Dashboard) == []


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("tittle", "x"),
        ("graphTooltip", 7),
        ("templating/list/0/type", "source"),
        ("panels/1/gridPos/w", "8"),
        ("panels/1/targets/0/legend", "x"),
        ("panels/1/targets/0/format", "series"),
        ("panels/1/options/legend/placement", "above"),
        ("panels/1/fieldConfig/defaults/custom/stacking/mode", "on"),
        ("panels/0/options/header", True),
    ],
)
def test_the_schema_check_catches_an_unknown_key_or_a_wrong_value(path, value):
    place = broken = copy.deepcopy(DASHBOARDS["node.json"])
    *steps, key = path.split("/")
    for step in steps:
        place = place[int(step) if step.isdigit() else step]
    place[key] = value
    (found,) = violations(broken, schema.Dashboard)
    assert key in found


@each_dashboard
def test_panels_fill_the_grid_without_overlapping(dashboard):
    boxes = [panel["gridPos"] for panel in dashboard["panels"]]
    cells = [
        cell
        for box in boxes
        for cell in itertools.product(range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"]))
    ]
    assert sorted(cells) == list(itertools.product(range(24), range(max(box["y"] + box["h"] for box in boxes))))
    assert (
        len({panel["id"] for panel in dashboard["panels"]})
        == len({panel["title"] for panel in dashboard["panels"]})
        == len(boxes)
    )


@each_dashboard
def test_variables_are_defined_before_they_are_used_and_all_are_used(dashboard):
    defined = set()
    for name, variable in variables(dashboard).items():
        assert variables_in(json.dumps(variable)) - {"__all", "__range"} <= defined
        defined.add(name)
    used = variables_in(json.dumps([dashboard["panels"], queries(dashboard)]))
    assert used - GRAFANAS_OWN == defined


@each_dashboard
def test_it_names_no_data_source_and_keeps_to_the_chosen_cluster(dashboard):
    assert set(re.findall(r'"datasource": (\{.*?"\})', json.dumps(dashboard))) == {
        '{"type": "prometheus", "uid": "${datasource}"}'
    }
    _, *others = (filled(query, dashboard, cluster="prod") for query in queries(dashboard))
    for query in others:
        assert all('cluster=~"prod"' in matchers for matchers in re.findall(r"\{(.*?)\}", query))
        assert not re.search(r'(?<!")gpufleet:[\w:]+(?![\w:{])', query)


@each_dashboard
def test_every_series_is_recorded(dashboard):
    used = {name for query in queries(dashboard) for name in re.findall(r"([\w:]+)(?:\{|$)", filled(query, dashboard))}
    assert "gpufleet:pod:allocated_gpus" in used
    assert used - {"ALERTS", "up"} <= {rule["record"] for rule in RULES if "record" in rule}


def test_the_table_of_alerts_leaves_none_out():
    alerts = {rule["alert"] for rule in RULES if "alert" in rule}
    assert alerts
    assert {name for name in alerts if not re.fullmatch(ALERT_NAMES, name)} == set()


def test_links_lead_to_a_dashboard_that_has_the_variable():
    by_uid = {dashboard["uid"]: dashboard for dashboard in DASHBOARDS.values()}
    links = set(re.findall(r'"/d/([\w-]+)\?[^"]*&var-(\w+)=', json.dumps(DASHBOARDS)))
    assert (len(by_uid), len(links)) == (4, 4)
    assert all(name in variables(by_uid[uid]) for uid, name in links)


@pytest.mark.parametrize(
    "chosen", [{"metric": "tokens_total"}, {"job": "", "metric": ""}], ids=["a metric", "nothing scraped"]
)
def test_every_query_parses(tmp_path, chosen):
    expressions = [
        filled(query, dashboard, **chosen) for dashboard in DASHBOARDS.values() for query in queries(dashboard)
    ]
    group = {
        "name": "panels",
        "rules": [{"record": f"query_{index}", "expr": expression} for index, expression in enumerate(expressions)],
    }
    (tmp_path / "rules.json").write_text(json.dumps({"groups": [group]}))
    checked = subprocess.run(
        [promtool(), "check", "rules", tmp_path / "rules.json"], capture_output=True, text=True, check=False
    )
    assert f"SUCCESS: {len(expressions)} rules found" in checked.stdout, checked.stderr
