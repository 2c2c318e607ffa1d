"""From the cluster's objects to the iptables rules inside one pod. Nothing here touches the machine."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv4Network

from ...azure.web import Json
from ..layout import GATEWAY

Labels = dict[str, str]
Ports = tuple[str, int, int]
EVERY_PORT = ("all", 0, 0)


@dataclass(frozen=True)
class Pod:
    namespace: str
    address: str
    labels: Labels = field(default_factory=dict)
    ports: list[Json] = field(default_factory=list)


@dataclass(frozen=True)
class Cluster:
    namespaces: dict[str, Labels]
    pods: list[Pod]
    policies: list[Json]


# The lab's CoreDNS is no pod. To a policy it looks like the one that other clusters have.
DNS = Pod(
    "kube-system",
    GATEWAY,
    {"k8s-app": "kube-dns"},
    [
        {"name": "dns", "protocol": "UDP", "containerPort": 53},
        {"name": "dns-tcp", "protocol": "TCP", "containerPort": 53},
    ],
)


def selects(selector: Json, labels: Labels) -> bool:
    def holds(expression: Json) -> bool:
        present, listed = expression["key"] in labels, labels.get(expression["key"]) in expression.get("values", [])
        return {"In": listed, "NotIn": not listed, "Exists": present, "DoesNotExist": not present}[
            expression["operator"]
        ]

    return selector.get("matchLabels", {}).items() <= labels.items() and all(
        map(holds, selector.get("matchExpressions", []))
    )


def _networks(block: Json) -> list[IPv4Network]:
    if ":" in block["cidr"]:
        return []
    left = [IPv4Network(block["cidr"], strict=False)]
    for hole in (IPv4Network(text, strict=False) for text in block.get("except", [])):
        left = [
            part
            for whole in left
            if not whole.subnet_of(hole)
            for part in (whole.address_exclude(hole) if hole.subnet_of(whole) else [whole])
        ]
    return left


def _peers(cluster: Cluster, namespace: str, peers: list[Json]) -> Iterator[tuple[str, Pod | None]]:
    """Each address or network, with the pod that has it."""
    for peer in peers or [{"ipBlock": {"cidr": "0.0.0.0/0"}}]:
        if "ipBlock" in peer:
            for network in _networks(peer["ipBlock"]):
                yield str(network), None
                # A port's name has a meaning only on a pod.
                yield from ((pod.address, pod) for pod in (*cluster.pods, DNS) if IPv4Address(pod.address) in network)
            continue
        for pod in (*cluster.pods, DNS):
            near = (
                selects(peer["namespaceSelector"], cluster.namespaces.get(pod.namespace, {}))
                if "namespaceSelector" in peer
                else pod.namespace == namespace
            )
            if near and selects(peer.get("podSelector", {}), pod.labels):
                yield pod.address, pod


def _ports(entries: list[Json], target: Pod | None) -> list[Ports]:
    found = [] if entries else [EVERY_PORT]
    for entry in entries:
        protocol, port = entry["protocol"], entry.get("port")
        if isinstance(port, str):
            numbers = [
                own["containerPort"]
                for own in (target.ports if target else [])
                if (own.get("name"), own["protocol"]) == (port, protocol)
            ]
            found += [(protocol, number, number) for number in numbers]
        else:
            found.append((protocol, port or 0, entry.get("endPort") or port or 65535))
    if target is DNS:
        # The API server has the same address, and must not be opened with it.
        return [
            (own, 53, 53)
            for own in ("UDP", "TCP")
            if any(ports == EVERY_PORT or (ports[0] == own and ports[1] <= 53 <= ports[2]) for ports in found)
        ]
    return found


def allowed(cluster: Cluster, pod: Pod, direction: str) -> list[str] | None:
    """The iptables matches that policies open for Ingress or Egress. None if no policy isolates the pod that way."""
    own = (policy["spec"] for policy in cluster.policies if policy["metadata"]["namespace"] == pod.namespace)
    specs = [
        spec for spec in own if direction in spec["policyTypes"] and selects(spec.get("podSelector", {}), pod.labels)
    ]
    key, flag = ("from", "-s") if direction == "Ingress" else ("to", "-d")
    matches = set()
    for rule in (rule for spec in specs for rule in spec.get(direction.lower(), [])):
        for address, peer in _peers(cluster, pod.namespace, rule.get(key, [])):
            for protocol, first, last in _ports(rule.get("ports", []), pod if direction == "Ingress" else peer):
                matches.add(
                    f"{flag} {address}"
                    + ("" if protocol == "all" else f" -p {protocol.lower()} --dport {first}:{last}")
                )
    return sorted(matches) if specs else None


def filters(cluster: Cluster, pod: Pod, own_node: list[str]) -> Iterator[str]:
    for direction, chain, always in (
        ("Ingress", "INPUT", ["-i lo", *(f"-s {address}" for address in own_node)]),
        ("Egress", "OUTPUT", ["-o lo", f"-d {pod.address}"]),
    ):
        if (matches := allowed(cluster, pod, direction)) is not None:
            yield from (
                f"-A {chain} {match} -j ACCEPT"
                for match in ("-m conntrack --ctstate ESTABLISHED,RELATED", *always, *matches)
            )
            yield f"-A {chain} -j DROP"


def translations(services: list[Json], slices: list[Json]) -> Iterator[str]:
    """Policies are about the pods at both ends, which kube-proxy would hide.

    So a pod picks a Service's endpoint itself.
    """
    backends: dict[tuple[str, str, str], list[str]] = {}
    for part in (part for part in slices if part["addressType"] == "IPv4"):
        service = part["metadata"]["namespace"], part["metadata"].get("labels", {}).get("kubernetes.io/service-name")
        ready = [
            endpoint["addresses"][0]
            for endpoint in part.get("endpoints") or []
            if endpoint.get("conditions", {}).get("ready", True)
        ]
        for port in (port for port in part.get("ports") or [] if "port" in port):
            backends.setdefault((*service, port.get("name", "")), []).extend(
                f"{address}:{port['port']}" for address in ready
            )
    for metadata, spec in (
        (item["metadata"], item["spec"]) for item in services if item["spec"].get("clusterIP", "None") != "None"
    ):
        for port in spec["ports"]:
            targets = backends.get((metadata["namespace"], metadata["name"], port.get("name", "")), [])
            for index, target in enumerate(targets):
                share = f"-m statistic --mode random --probability {1 / (len(targets) - index):.5f}"
                yield (
                    f"-A OUTPUT -d {spec['clusterIP']} -p {port['protocol'].lower()} --dport {port['port']} {share} -j"
                    f" DNAT --to-destination {target}"
                )
