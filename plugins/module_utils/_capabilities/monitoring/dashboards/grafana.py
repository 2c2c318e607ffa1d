"""Grafana's JSON: panels, variables, and their layout."""

from string import ascii_uppercase
from typing import NamedTuple

from ...._base.types import Json

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
GRID_WIDTH = 24
# Of a line. Grafana would ask for one to each pixel, and a query costs by the point.
MOST_POINTS = 360
HEIGHTS = {"stat": 4, "timeseries": 8, "table": 9}
NODE_UID, PODS_UID = "gpufleet-node", "gpufleet-gpus-by-pod"
# A table's cell in one of these columns leads to the dashboard about it.
DRILL_DOWNS = {"node": NODE_UID, "namespace": PODS_UID, "workload": PODS_UID, "pod": PODS_UID}


class Column(NamedTuple):
    title: str
    query: str
    unit: str = "none"


def _panel(kind: str, title: str, description: str, queries: dict[str, str], defaults: Json, options: Json) -> Json:
    instant = kind != "timeseries"
    shape = {
        "datasource": SOURCE,
        "instant": instant,
        "range": not instant,
        "format": "table" if kind == "table" else "time_series",
    }
    return {
        "type": kind,
        "title": title,
        "description": description,
        "datasource": SOURCE,
        "targets": [
            {"refId": ascii_uppercase[index], "expr": query, "legendFormat": legend, **shape}
            for index, (legend, query) in enumerate(queries.items())
        ],
        "fieldConfig": {"defaults": defaults, "overrides": []},
        "options": options,
    }


def stat(title: str, query: str, unit: str = "none", description: str = "") -> Json:
    """A panel with the value now. The last value of a range would outlive the exporter that gave it."""
    options = {"colorMode": "none", "graphMode": "none", "reduceOptions": {"calcs": ["last"]}}
    return _panel("stat", title, description, {title: query}, {"unit": unit, "noValue": "Unknown"}, options)


def graph(
    title: str, by_legend: dict[str, str], unit: str = "none", description: str = "", stacked: bool = False
) -> Json:
    custom = {
        "spanNulls": False,
        "fillOpacity": 50 if stacked else 0,
        "stacking": {"mode": "normal" if stacked else "none"},
        "axisSoftMin": 0,
    }
    if unit == "percentunit":
        custom["axisSoftMax"] = 1
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom"},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    defaults = {"unit": unit, "color": {"mode": "palette-classic"}, "custom": custom}
    return {**_panel("timeseries", title, description, by_legend, defaults, options), "maxDataPoints": MOST_POINTS}


def _override(column: str, setting: str, value: object) -> Json:
    return {"matcher": {"id": "byName", "options": column}, "properties": [{"id": setting, "value": value}]}


def _drill_down(label: str) -> Json:
    carried = "${__url_time_range}&${datasource:queryparam}&${cluster:queryparam}"
    return {
        "title": f"Show this {label}",
        "url": f"/d/{DRILL_DOWNS[label]}?{carried}&var-{label}=${{__value.raw:percentencode}}",
    }


def table(title: str, labels: str, columns: list[Column], description: str = "", largest_first: str = "") -> Json:
    """A panel with a row for each value of the labels. Every column's query must give exactly those labels."""
    names = labels.split(", ")
    options = {"showHeader": True, "sortBy": [{"displayName": largest_first or names[0], "desc": bool(largest_first)}]}
    queries = {column.title: column.query for column in columns}
    panel = _panel("table", title, description, queries, {"custom": {"filterable": True}}, options)
    # Grafana puts the query's letter in a column's name only where there are several.
    titles = {
        f"Value #{target['refId']}" if len(columns) > 1 else "Value": target["legendFormat"]
        for target in panel["targets"]
    }
    order = {name: index for index, name in enumerate([*names, *titles])}
    panel["transformations"] = [
        {"id": "merge", "options": {}},
        {"id": "organize", "options": {"excludeByName": {"Time": True}, "indexByName": order, "renameByName": titles}},
    ]
    panel["fieldConfig"]["overrides"] = [
        *(_override(column.title, "unit", column.unit) for column in columns),
        *(_override(name, "links", [_drill_down(name)]) for name in names if name in DRILL_DOWNS),
    ]
    return panel


def _variable(name: str, query: str, regex: str, settings: Json) -> Json:
    """The values are read again when the time range changes."""
    common = {"type": "query", "datasource": SOURCE, "refresh": 2, "sort": 1}
    return {"name": name, "query": query, "regex": regex, **common, **settings}


def choice(name: str, series: str, **settings: object) -> Json:
    """A variable that holds one value of a label.

    Azure Monitor answers label_values only for a selector with no regular expression.
    """
    query = f"query_result(group by ({name}) (last_over_time({series}[$__range])))"
    return _variable(name, query, f'/{name}="([^"]+)"/', settings)


def metric_choice(name: str, regex: str, **settings: object) -> Json:
    """A variable that holds a metric's name. Managed stores list names only for the whole store."""
    return _variable(name, "metrics(.+)", regex, settings)


def label_filter(name: str, series: str) -> Json:
    """A variable that holds any values of a label. Its "All" also matches a series that lacks the label."""
    return choice(name, series, multi=True, includeAll=True, allValue=".*", current={"text": "All", "value": "$__all"})


def shortlist(name: str, label: str, query: str) -> Json:
    """A hidden variable with the label's values in the query's answer, so that a graph reads only their series."""
    settings = {"multi": True, "includeAll": True, "current": {"text": "All", "value": "$__all"}, "hide": 2}
    return _variable(name, f"query_result(group by ({label}) ({query}))", f'/{label}="([^"]+)"/', settings)


def computed(name: str, query: str, at_first: str) -> Json:
    """A hidden variable with the label `value` of the query's one row. In a link it would go stale."""
    settings = {"current": {"text": at_first, "value": at_first}, "hide": 2, "skipUrlSync": True}
    return _variable(name, f"query_result({query})", '/value="([^"]+)"/', settings)


def limit(name: str, label: str, description: str, counts: tuple[int, ...], chosen: int) -> Json:
    return {
        "type": "custom",
        "name": name,
        "label": label,
        "description": description,
        "query": ",".join(map(str, counts)),
        "options": [{"text": str(count), "value": str(count), "selected": count == chosen} for count in counts],
        "current": {"text": str(chosen), "value": str(chosen)},
    }


def _common_variables(lines: int) -> list[Json]:
    about_lines = "The maximum number of lines in a graph. The top-ranked ones are shown."
    return [
        {"type": "datasource", "name": "datasource", "label": "data source", "query": "prometheus", "refresh": 1},
        label_filter("cluster", "gpufleet:rules:info"),
        limit("top", "most lines", about_lines, (10, 20, 60, 200), lines),
    ]


def _laid_out(rows: list[list[Json]]) -> list[Json]:
    panels: list[Json] = []
    top = 0
    for row in rows:
        width = GRID_WIDTH // len(row)
        height = max(HEIGHTS[panel["type"]] for panel in row)
        for index, panel in enumerate(row):
            position = {"x": index * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": position, **panel})
        top += height
    return panels


def dashboard(uid: str, title: str, variables: list[Json], rows: list[list[Json]], lines: int = 20) -> Json:
    return {
        "uid": uid,
        "title": title,
        "tags": ["gpufleet"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-3h", "to": "now"},
        "links": [
            {"type": "dashboards", "title": "GPU fleet", "tags": ["gpufleet"], "includeVars": True, "keepTime": True}
        ],
        "templating": {"list": [*_common_variables(lines), *variables]},
        "panels": _laid_out(rows),
    }
