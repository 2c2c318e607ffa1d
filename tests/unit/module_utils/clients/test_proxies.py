import pytest
from ansible_collections.gpufleet.cluster.plugins.module_utils._base.errors import FleetError
from ansible_collections.gpufleet.cluster.plugins.module_utils._clients.kube import proxies

PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("server", "no_proxy", "direct"),
    [
        ("api.prod.example", "", False),
        ("api.prod.example", "other.example,,", False),
        ("api.prod.example", "a.example, PROD.example", True),
        ("api.prod.example", ".prod.example", True),
        ("api.prod.example", "*.prod.example", True),
        ("prod.example", ".prod.example", False),
        ("preprod.example", "prod.example", False),
        ("api.example", "api.example:443", True),
        ("api.example:6443", "api.example:443", False),
        ("192.0.2.7:6443", "192.0.2.0/24", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7:6443", "192.0.2.70,198.51.100.0/24,2001:db8::/32", False),
        ("[2001:db8::1]:6443", "2001:db8::/32", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("127.0.0.1:6443", "", True),
        ("localhost:6443", "", True),
    ],
)
def test_no_proxy_is_read_as_kubectl_reads_it(server, no_proxy, direct):
    chosen = proxies.choose(f"https://{server}", None, {"HTTPS_PROXY": PROXY, "no_proxy": no_proxy})
    assert chosen == (None if direct else PROXY)


@pytest.mark.parametrize(
    ("environment", "chosen"),
    [
        ({"HTTP_PROXY": PROXY}, None),
        ({"HTTPS_PROXY": "proxy.example:3128"}, PROXY),
        ({"HTTPS_PROXY": PROXY, "https_proxy": "http://other.example"}, PROXY),
        ({"HTTPS_PROXY": "", "https_proxy": PROXY}, PROXY),
    ],
)
def test_the_variable_follows_the_servers_scheme(environment, chosen):
    assert proxies.choose("https://api.example", None, environment) == chosen


@pytest.mark.parametrize("login", ["ops:s3cr3t/x", "ops:123#s3cr3t", "ops:[s3cr3t"])
def test_a_login_that_breaks_the_url_is_refused_and_not_quoted(login):
    with pytest.raises(FleetError, match="HTTPS_PROXY is not a proxy's URL") as raised:
        proxies.choose("https://api.example", None, {"HTTPS_PROXY": f"http://{login}@proxy.example:3128"})
    assert "s3cr3t" not in str(raised.value)


def test_an_unknown_kind_of_proxy_is_refused():
    with pytest.raises(FleetError, match="proxy-url is not a proxy's URL"):
        proxies.choose("https://api.example", "ftp://proxy.example:21", {})
