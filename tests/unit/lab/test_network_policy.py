"""The rules that the lab's stand-in makes of a NetworkPolicy."""

import pytest

from lab.host.network_policy.rules import Cluster, Pod, allowed, selects, translations

WEB = Pod("a", "10.78.1.2", {"app": "web"}, [{"name": "http", "protocol": "TCP", "containerPort": 8080}])
JOB = Pod("a", "10.78.1.3", {"app": "job"})
OTHER = Pod("b", "10.78.2.2", {"app": "web"}, [{"name": "http", "protocol": "TCP", "containerPort": 80}])
NAMESPACES = {"a": {"team": "a"}, "b": {"team": "b"}, "kube-system": {"team": "system"}}
OF_WEB, OF_B = {"podSelector": {"matchLabels": {"app": "web"}}}, {"namespaceSelector": {"matchLabels": {"team": "b"}}}
HTTP = [{"protocol": "TCP", "port": "http"}]


def under(direction, *rules):
    policy = {
        "metadata": {"namespace": "a"},
        "spec": {**OF_WEB, "policyTypes": [direction], direction.lower(): list(rules)},
    }
    return Cluster(NAMESPACES, [WEB, JOB, OTHER], [policy])


def test_a_policy_isolates_only_its_own_pods_in_its_own_direction():
    cluster = under("Ingress")
    assert [allowed(cluster, pod, "Ingress") for pod in (WEB, JOB, OTHER)] == [[], None, None]
    assert allowed(cluster, WEB, "Egress") is None


@pytest.mark.parametrize(
    ("operator", "expected"),
    [("In", "yes no no"), ("NotIn", "no yes yes"), ("Exists", "yes yes no"), ("DoesNotExist", "no no yes")],
)
def test_expressions(operator, expected):
    selector = {"matchExpressions": [{"key": "k", "operator": operator, "values": ["v"]}]}
    assert ["yes" if selects(selector, labels) else "no" for labels in ({"k": "v"}, {"k": "w"}, {})] == expected.split()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"to": [OF_WEB | OF_B]}, ["-d 10.78.2.2"]),
        ({"to": [OF_WEB, OF_B]}, ["-d 10.78.1.2", "-d 10.78.2.2"]),
        (
            {"to": [{"ipBlock": {"cidr": "10.0.0.0/22", "except": ["10.0.1.0/24", "10.0.1.0/25"]}}]},
            ["-d 10.0.0.0/24", "-d 10.0.2.0/23"],
        ),
        ({"to": [OF_B], "ports": [{"protocol": "UDP", "port": 5, "endPort": 9}]}, ["-d 10.78.2.2 -p udp --dport 5:9"]),
        ({"ports": HTTP}, ["-d 10.78.1.2 -p tcp --dport 8080:8080", "-d 10.78.2.2 -p tcp --dport 80:80"]),
        (
            {"to": [{"namespaceSelector": {"matchLabels": {"team": "system"}}}]},
            ["-d 10.77.0.1 -p tcp --dport 53:53", "-d 10.77.0.1 -p udp --dport 53:53"],
        ),
    ],
)
def test_egress(rule, expected):
    assert allowed(under("Egress", rule), WEB, "Egress") == expected


def test_a_named_port_of_ingress_is_the_receivers():
    assert allowed(under("Ingress", {"from": [OF_B], "ports": HTTP}), WEB, "Ingress") == [
        "-s 10.78.2.2 -p tcp --dport 8080:8080"
    ]


def test_a_service_leads_to_its_ready_endpoints():
    service = {
        "metadata": {"namespace": "a", "name": "web"},
        "spec": {"clusterIP": "10.96.0.9", "ports": [{"protocol": "TCP", "port": 80}]},
    }
    endpoints = [{"addresses": [pod.address], "conditions": {"ready": pod is WEB}} for pod in (WEB, JOB)]
    metadata = {"namespace": "a", "labels": {"kubernetes.io/service-name": "web"}}
    (rule,) = translations(
        [service],
        [{"metadata": metadata, "addressType": "IPv4", "endpoints": endpoints, "ports": [{"name": "", "port": 8080}]}],
    )
    assert rule.startswith("-A OUTPUT -d 10.96.0.9 -p tcp --dport 80 ")
    assert rule.endswith(" 10.78.1.2:8080")
