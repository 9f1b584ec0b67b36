"""Which route a request takes."""

import pytest

from e2e.kubectl.pairing import CA, OTHER_CA, UNRESOLVED, serving
from e2e.kubectl.peers import HttpProxy, SocksProxy
from simulator.sandbox.servers import free_port

NAME = f"{UNRESOLVED}.api.cluster.test"


def start_proxy(pair, scheme="http", tls=None, **settings):
    handler = SocksProxy if scheme.startswith("socks") else HttpProxy
    tls = tls or (serving() if scheme == "https" else None)
    return pair.start(handler, tls, target=pair.api, **settings)


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
@pytest.mark.parametrize("name", ["127.0.0.1", "::1", "localhost"])
def test_proxy_url_holds_whatever_the_environment_says(pair, scheme, name):
    pair.serve(serving(), name=name)
    proxy = start_proxy(pair, scheme)
    pair.cluster["proxy-url"] = f"{scheme}://127.0.0.1:{proxy.port}"
    pair.variables |= {"NO_PROXY": "*", "HTTPS_PROXY": f"127.0.0.1:{free_port()}"}
    pair.both_work()
    assert len(proxy.seen) == 1


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_a_proxy_with_a_password_and_a_server_name(pair, scheme):
    certificate = CA.issue_cert("kubernetes")
    pair.serve(serving(certificate))
    tls = serving(certificate) if scheme == "https" else None
    proxy = start_proxy(pair, scheme, tls, login="me:secret@/1")
    pair.cluster["tls-server-name"] = "kubernetes"
    pair.cluster["proxy-url"] = f"{scheme}://me:secret%40%2F1@127.0.0.1:{proxy.port}"
    assert pair.both_work()["sni"] == "kubernetes"
    pair.cluster["proxy-url"] = f"{scheme}://me:secret@127.0.0.1:{proxy.port}"
    pair.both_fail(f"through the proxy {scheme}://127.0.0.1:{proxy.port}: ")


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_a_read_is_repeated_when_its_tunnel_is_closed(pair, scheme):
    pair.cluster["proxy-url"] = f"{scheme}://127.0.0.1:{start_proxy(pair, scheme).port}"
    pair.answers = ["close"]
    pair.both_work()
    assert len(pair.api.seen) == 2


def test_the_server_is_verified_through_a_tunnel(pair):
    pair.serve(serving(OTHER_CA.issue_cert("127.0.0.1")))
    pair.cluster["proxy-url"] = f"http://127.0.0.1:{start_proxy(pair).port}"
    assert "TLS: unable to get local issuer certificate" in pair.ours()[0]
    assert pair.api.seen == []


def test_proxies_that_cannot_be_used(pair):
    proxy = start_proxy(pair, "https", serving(OTHER_CA.issue_cert("127.0.0.1")))
    for url, cause in {
        f"https://127.0.0.1:{proxy.port}": "TLS: ",
        f"socks5://127.0.0.1:{free_port()}": "Connection refused",
        f"ftp://me:secret@127.0.0.1:{proxy.port}": "proxy-url is not an http, https or socks5",
    }.items():
        pair.cluster["proxy-url"] = url
        pair.both_fail(cause)


@pytest.mark.parametrize(
    ("variables", "used"),
    [
        ({"HTTPS_PROXY": "http://{}"}, True),
        ({"https_proxy": "{}", "HTTPS_PROXY": ""}, True),
        ({"HTTPS_PROXY": "me:p%C3%A4@{}", "https_proxy": "127.0.0.1:1"}, True),
        ({"HTTPS_PROXY": "socks5://{}"}, True),
        ({"HTTPS_PROXY": "socks5h://{}"}, True),
        ({"HTTP_PROXY": "{}", "ALL_PROXY": "socks://{}"}, False),
        ({"HTTPS_PROXY": "{}", "no_proxy": "*"}, False),
        ({"HTTPS_PROXY": "{}", "no_proxy": "*", "NO_PROXY": "other"}, True),
    ],
    ids=str,
)
def test_variables(pair, variables, used):
    pair.serve(serving(), name="0.0.0.0")
    proxy = start_proxy(pair, "socks5" if "socks5" in str(variables) else "http")
    pair.variables |= {k: v.format(f"127.0.0.1:{proxy.port}") for k, v in variables.items()}
    pair.both_work()
    assert bool(proxy.seen) is used


@pytest.mark.parametrize(
    ("name", "no_proxy", "used"),
    [
        ("127.0.0.1", "", False),
        ("::1", "", False),
        ("localhost", "", False),
        ("0.0.0.0", "fd00::/8,10.0.0.0/8,::/0,[::1],a b,:,/,.0,0.0.0.0:1,0.0.0.0/33", True),
        ("0.0.0.0", "fd00::/8, 0.1.2.3/8 ", False),
        ("0.0.0.0", "0.0.0.0:{}", False),
        ("0.0.0.0", "::ffff:0.0.0.0", False),
        ("::", "fd00::/8,0.0.0.0/0,[::]:1,[::]", True),
        ("::", "::/8", False),
        ("::", "0:0::0", False),
        ("::", "[::]:{}", False),
    ],
)
def test_no_proxy_with_addresses(pair, name, no_proxy, used):
    pair.serve(serving(), "::1" if ":" in name else "127.0.0.1", name)
    proxy = start_proxy(pair)
    pair.variables["HTTPS_PROXY"] = f"127.0.0.1:{proxy.port}"
    pair.variables["NO_PROXY"] = no_proxy.format(pair.api.port)
    pair.both_work()
    assert bool(proxy.seen) is used


@pytest.mark.parametrize(
    ("no_proxy", "used"),
    [
        (f"luster.test,api,.{NAME},*.{NAME},*test,cluster.test:1,http://{NAME}", True),
        (NAME, False),
        ("Cluster.Test", False),
        (".cluster.test", False),
        ("*.cluster.test:{}", False),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_no_proxy_with_names(pair, no_proxy, used):
    pair.serve(None, name=NAME)
    proxy = start_proxy(pair)
    pair.variables["HTTP_PROXY"] = f"127.0.0.1:{proxy.port}"
    pair.variables["NO_PROXY"] = no_proxy.format(pair.api.port)
    pair.both_work() if used else pair.both_fail("no connection")
    assert bool(proxy.seen) is used


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_plain_http_through_a_proxy_carries_no_credentials(pair, scheme):
    pair.serve(None)
    proxy = start_proxy(pair, scheme, login="me:word")
    pair.cluster["proxy-url"] = f"{scheme}://me:word@127.0.0.1:{proxy.port}"
    assert "authorization" not in pair.both_work()
