"""Reading a dashboard's queries as Grafana does."""

import re

from ansible_collections.gpufleet.cluster.plugins.module_utils._capabilities.monitoring.dashboards import by_file

DASHBOARDS = by_file()
VARIABLE = re.compile(r"\$\{(\w+)[^}]*\}|\$(\w+)")


def variables_in(text):
    return {braced or bare for braced, bare in VARIABLE.findall(text)}


def variables(dashboard):
    return {variable["name"]: variable for variable in dashboard["templating"]["list"]}


def is_a_menu(variable):
    """Whether Prometheus fills it, and the user chooses from it."""
    return variable["type"] == "query" and not variable.get("hide")


def variable_query(variable):
    """The PromQL of query_result(...), or None for another kind of variable."""
    found = re.fullmatch(r"query_result\((.+)\)", variable["query"])
    return found and found[1]


def queries(dashboard):
    listed = filter(None, map(variable_query, variables(dashboard).values()))
    return [*listed, *(target["expr"] for panel in dashboard["panels"] for target in panel["targets"])]


def _as_text(row):
    labels = ", ".join(f'{label}="{value}"' for label, value in row["metric"].items())
    return f"{{{labels}}} {row['value'][1]} {row['value'][0] * 1000:.0f}"


def choices(ask, dashboard, variable, **chosen):
    """What a variable offers. `ask` takes a route of Prometheus's API and its parameters, and gives the data."""
    if promql := variable_query(variable):
        texts = map(_as_text, ask("query", query=filled(promql, dashboard, **chosen))["result"])
    else:
        pattern = re.fullmatch(r"metrics\((.+)\)", variable["query"])[1]
        texts = (name for name in ask("label/__name__/values") if re.search(pattern, name))
    regex, flags = re.fullmatch("/(.*)/(i?)", variable["regex"]).groups()
    return {found[1] for text in texts if (found := re.search(regex, text, re.IGNORECASE if flags else 0))}


def filled(text, dashboard, **chosen):
    """With each variable as chosen, or as the dashboard opens. A shortlist that is not `opened` holds everything."""
    opening = {
        name: ".*" if variable.get("includeAll") else variable.get("current", {}).get("value", "")
        for name, variable in variables(dashboard).items()
    }
    values = {"__range": "10s", "__interval": "2s", "__rate_interval": "8s", **opening, **chosen}
    return VARIABLE.sub(lambda found: values[found[1] or found[2]], text)


def opened(ask, dashboard, **chosen):
    """The values that Grafana finds for the hidden variables, beside those chosen."""
    for name, variable in variables(dashboard).items():
        if variable["type"] != "query":
            continue
        offered = sorted(choices(ask, dashboard, variable, **chosen))
        if variable.get("includeAll") and not variable.get("allValue"):
            chosen.setdefault(name, "(" + "|".join(value.replace(".", r"\\.") for value in offered) + ")")
        elif variable.get("hide"):
            chosen.setdefault(name, offered[0])
    return chosen
