"""The recorded series as the dashboards' variables narrow them, and the sums that several dashboards need."""

CLUSTER = 'cluster=~"$cluster"'
IN_POOLS = f'{CLUSTER}, pool=~"$pool"'
ON_NODES = f'{IN_POOLS}, node=~"$node"'
IN_NAMESPACES = f'{ON_NODES}, namespace=~"$namespace"'
IN_WORKLOADS = f'{IN_NAMESPACES}, workload=~"$workload"'
OF_PODS = f'{IN_WORKLOADS}, pod=~"$pod"'
POD, POD_LEGEND = "namespace, pod, node", "{{namespace}}/{{pod}} on {{node}}"


def node(name: str) -> str:
    return f"gpufleet:node:{name}{{{ON_NODES}}}"


def card(name: str) -> str:
    return f"gpufleet:gpu:{name}{{{ON_NODES}}}"


def device(name: str) -> str:
    return f"gpufleet:device:{name}{{{ON_NODES}}}"


def holder(name: str, matchers: str = ON_NODES) -> str:
    return f"gpufleet:pod:{name}{{{matchers}}}"


def total(query: str, by: str = "") -> str:
    return f"sum by ({by}) ({query})"


def highest(query: str, by: str) -> str:
    return f"max by ({by}) ({query})"


def weighted_mean(values: str, weights: str, by: str = "", on: str = "uuid, slice") -> str:
    """The mean of the values by weight. Only what has a value has a weight, so an unknown does not count as 0."""
    weighted_sum = total(f"{weights} * on ({on}) group_left {highest(values, on)}", by)
    known_weight = total(f"{weights} and on ({on}) {values}", by)
    return f"{weighted_sum} / {known_weight}"


def top(query: str, by: str, rank: str = "") -> str:
    """The highest lines, chosen once for the whole range. A plain topk chooses at each step, and breaks the lines."""
    return f"({query}) and on ({by}) topk($top, max_over_time(({rank or query})[$__range:$__interval] @ end()))"


def idle(matchers: str = ON_NODES) -> str:
    return f"{holder('allocated_gpus', matchers)} - {holder('busy_gpus', matchers)}"


def held_utilisation(by: str, matchers: str = OF_PODS) -> str:
    busy = holder("busy_gpus", matchers)
    return f"{total(busy, by)} / {total(holder('allocated_gpus', matchers) + ' and ' + busy, by)}"


def fleet_utilisation(by: str = "") -> str:
    return weighted_mean(device("utilisation_ratio"), device("size_gpus"), by)


def allocated(by: str = "") -> str:
    """The GPUs that pods hold: 0 where GPUs report and no pod holds one, and nothing where none reports."""
    return f"({total(holder('allocated_gpus'), by)} or 0 * {total(card('info'), by)})"


def unallocated(by: str = "") -> str:
    return f"clamp_min({total(card('info'), by)} - {allocated(by)}, 0)"


def not_reporting(by: str = "") -> str:
    physical = total(node("physical_gpus"), by)
    return f"clamp_min({physical} - ({total(node('visible_gpus'), by)} or 0 * {physical}), 0)"
