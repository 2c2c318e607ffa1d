"""The nodes' dashboard: what each card and each MIG slice does, and how healthy it is."""

from ...._base.types import Json
from .grafana import NODE_UID, Column, dashboard, graph, limit, shortlist, table
from .queries import ALERT_NAMES, IN_POOLS, ON_NODES, card, device, highest, node, over_range, top
from .shared import holders_table, node_variables

CARD, CARD_LEGEND = "node, gpu, uuid", "{{node}} GPU {{gpu}}"
DEVICE, DEVICE_LEGEND = f"{CARD}, profile, slice", CARD_LEGEND + " {{profile}} {{slice}}"
# The bits of NVML's clock event reasons that slow a working GPU.
THROTTLES = {
    "power cap": 0x4,
    "hardware slowdown": 0x8,
    "heat (driver)": 0x20,
    "heat (hardware)": 0x40,
    "power brake": 0x80,
}
GRAPHED = f'{IN_POOLS}, node=~"$graphed_nodes"'


def _variables() -> list[Json]:
    alerts = f'count by (node) (ALERTS{{alertstate="firing", alertname=~"{ALERT_NAMES}", {ON_NODES}}})'
    nodes = f"0 * {over_range('last', node('physical_gpus'), 'node')}"
    about = "The maximum number of nodes in the graphs. Nodes with alerts come first. The tables show every node."
    return [
        *node_variables(),
        limit("nodes", "most nodes", about, (10, 50, 200, 1000), 10),
        shortlist("graphed_nodes", "node", f"topk($nodes, {alerts} or {nodes})"),
    ]


def _card(name: str) -> str:
    return card(name, GRAPHED)


def _device(name: str) -> str:
    return device(name, GRAPHED)


def _by_card(title: str, by_suffix: dict[str, str], unit: str, description: str = "") -> Json:
    lines = {f"{CARD_LEGEND} {suffix}".strip(): top(highest(query, CARD), CARD) for suffix, query in by_suffix.items()}
    return graph(title, lines, unit, description)


def _by_device(title: str, query: str, description: str) -> Json:
    return graph(title, {DEVICE_LEGEND: top(highest(query, DEVICE), DEVICE)}, "percentunit", description)


def _traffic(title: str, link: str) -> Json:
    lines = {"sent": _card(f"{link}_transmit_bytes_per_second"), "received": _card(f"{link}_receive_bytes_per_second")}
    return _by_card(title, lines, "Bps")


def _health() -> Json:
    labels = "node, gpu, model, uuid"
    names = {
        "Last XID": "xid",
        "Corrected ECC": "ecc_corrected_total",
        "Uncorrected ECC": "ecc_uncorrected_total",
        "Remap pending": "remap_pending",
        "Remap failed": "remap_failed",
        "Samples dropped": "impossible_samples",
    }
    columns = [
        Column("Reporting", highest(card("info"), labels)),
        *(Column(title, highest(card(name), labels)) for title, name in names.items()),
    ]
    return table(
        "Health",
        labels,
        columns,
        "An empty cell means that the exporter does not report the value."
        " A healthy GPU has XID 0 and no dropped samples.",
    )


def _slices() -> Json:
    def column(title: str, name: str, unit: str) -> Column:
        return Column(title, highest(f'gpufleet:device:{name}{{{ON_NODES}, slice!=""}}', DEVICE), unit)

    columns = [
        column("Size in GPUs", "size_gpus", "none"),
        column("Utilisation", "utilisation_ratio", "percentunit"),
        column("Memory used", "memory_used_bytes", "bytes"),
        column("Memory", "memory_total_bytes", "bytes"),
    ]
    return table("MIG slices", "node, gpu, profile, slice, uuid", columns)


def build() -> Json:
    throttled = {reason: f"floor({_card('clock_events')} / {bit}) % 2 > 0" for reason, bit in THROTTLES.items()}
    errors = {
        kind: f"rate({_card(f'ecc_{kind}_total')}[$__rate_interval]) * 60" for kind in ("corrected", "uncorrected")
    }
    rows = [
        [holders_table(with_free=True)],
        [
            _by_card(
                "Utilisation by card",
                {"": _card("utilisation_ratio")},
                "percentunit",
                "MIG slices are weighted by their size.",
            ),
            _by_device(
                "Utilisation by device", _device("utilisation_ratio"), "A device is a whole GPU or a MIG slice."
            ),
            _by_device(
                "Memory used",
                f"{_device('memory_used_bytes')} / ({_device('memory_total_bytes')} > 0)",
                "As a percentage of the GPU's or MIG slice's memory.",
            ),
        ],
        [
            _by_device(
                "SM activity",
                _device("sm_activity_ratio"),
                "The percentage of time that a streaming multiprocessor (SM) has work, averaged over all SMs.",
            ),
            _by_device(
                "SM occupancy",
                _device("sm_occupancy_ratio"),
                "Active warps, as a percentage of the most that an SM can hold.",
            ),
        ],
        [
            _by_device(
                "Tensor core activity",
                _device("tensor_activity_ratio"),
                "The percentage of cycles in which the tensor cores are active.",
            ),
            _by_device(
                "Memory bandwidth",
                _device("memory_bandwidth_ratio"),
                "The percentage of cycles in which GPU memory is read or written.",
            ),
        ],
        [_traffic("PCIe", "pcie"), _traffic("NVLink", "nvlink")],
        [
            _by_card("Power", {"": _card("power_watts")}, "watt"),
            _by_card(
                "Temperature",
                {"core": _card("temperature_celsius"), "memory": _card("memory_temperature_celsius")},
                "celsius",
            ),
            _by_card("SM clock", {"": _card("sm_clock_hertz")}, "hertz"),
        ],
        [
            _by_card(
                "Throttling", throttled, "bool_yes_no", "Why a GPU's clock is reduced. Empty when no GPU is throttled."
            ),
            _by_card("ECC errors per minute", errors, "none"),
        ],
        [_health()],
        [_slices()],
    ]
    # Enough lines for eight cards of seven slices.
    return dashboard(NODE_UID, "GPUs by node", _variables(), rows, lines=60)
