"""Reading a dashboard's queries as Grafana does."""

import re

from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring.dashboards import by_file

DASHBOARDS = by_file()
VARIABLE = re.compile(r"\$\{(\w+)[^}]*\}|\$(\w+)")


def variables_in(text):
    return {braced or bare for braced, bare in VARIABLE.findall(text)}


def variables(dashboard):
    return {variable["name"]: variable for variable in dashboard["templating"]["list"]}


def variable_query(variable):
    """The selector and the label of label_values(selector, label)."""
    return re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()


def queries(dashboard):
    listed = [variable_query(variable)[0] for variable in variables(dashboard).values() if variable["type"] == "query"]
    return [*listed, *(target["expr"] for panel in dashboard["panels"] for target in panel["targets"])]


def filled(text, dashboard, **chosen):
    """With each variable as chosen, or as the dashboard opens."""
    opening = {
        name: variable.get("allValue") or variable.get("current", {}).get("value", "")
        for name, variable in variables(dashboard).items()
    }
    values = {"__range": "10s", "__interval": "2s", "__rate_interval": "8s", **opening, **chosen}
    return VARIABLE.sub(lambda found: values[found[1] or found[2]], text)
