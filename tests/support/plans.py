"""Plans of a fleet of any size, made from the records that the modules return."""

from ansible_collections.gpufleet.cluster.plugins.module_utils._model import predictions
from ansible_collections.gpufleet.cluster.plugins.module_utils._runs.plan_report import document

NO_LIMITS = {"pools": [], "nodes": [], "tags": [], "skip_tags": []}
HEADING = {
    "playbook": "site",
    "fleet": "prod",
    "time": "2027-01-02T03:04:05Z",
    "limits": NO_LIMITS,
    "maintenance_tasks": None,
}


def step(node, state, outcome="go", **more):
    usual = {"changed": True, "reason": "", "pods": [], "budgets": [], "blockers": [], "max_unavailable": "5%"}
    return {"type": "step", "name": node, "state": state, "outcome": outcome, **usual, **more}


def turn(node, **drained):
    steps = [step(node, "claimed"), step(node, "drained", **drained), step(node, "paused")]
    return [*steps, step(node, "released", "done")]


def plan(found, has_ended=True, warnings=(), **heading):
    record = document.record_of("a task", {"predictions": found, "warnings": warnings})
    return document.build({**HEADING, **heading}, [record], has_ended)


def everything(size, name="gpu"):
    """Every effect and every section, with nothing that two nodes share."""
    found = []
    for number in range(size):
        node = f"{name}-{number}"
        found += turn(node, pods=[f"{name}/web-{number}"], budgets=[f"{name}/guard-{number}"])
        for action in ("add", "change", "remove"):
            found.append(predictions.on_node(f"{name} part {number % 3}", node, [f"{name} {number}"], action))
            found.append(predictions.change(action, "cluster", f"Kind{number % 40}", f"{name}/{number}", [node]))
        found += [predictions.disruption(effect, node, [f"{name}{number}"]) for effect in predictions.Effect.__args__]
        found += [gap(name, node, f"{name} {number} " * 40) for gap in (predictions.skipped, predictions.unknown)]
        found.append(step(f"bad-{node}", "failed", "failed", reason=f"{name} {number}"))
    return plan(found, warnings=[name], fleet=name)
