"""The real command, with a kubeconfig whose server refuses every connection."""

import contextlib
import http.client
import json
import re
import signal
import socket
import subprocess
from urllib.parse import quote, urljoin, urlsplit

import pytest

from testing.processes import SUPERPOD, clean_environment, wait_for


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ui")
    with contextlib.ExitStack() as stack:
        # The port is ours, and nothing listens on it.
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        cluster = {"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": "t"}}],
        }
        (folder / "config").write_text(json.dumps(config))

        def start(*flags):
            command = [*SUPERPOD, "ui", f"--kubeconfig={folder / 'config'}", *flags]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            ui = subprocess.Popen(command, env=clean_environment(folder), **pipes)
            stack.enter_context(ui)
            stack.callback(ui.kill)
            ui.url = ui.stdout.readline()
            return ui

        yield start


@pytest.fixture(scope="module")
def url(start):
    return urlsplit(start().url.strip())


def ask(url, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(url.netloc, timeout=30)) as connection:
        connection.request(method, path, headers=headers)
        answer = connection.getresponse()
        return answer.status, answer.read().decode(), answer.headers


def test_the_page_says_that_it_cannot_reach_the_cluster(url):
    wait_for(lambda: "Cannot reach the cluster" in ask(url, url.path)[1])
    _, page, headers = ask(url, url.path)
    assert "no connection to the API server" in page
    assert "default-src 'none'" in headers["content-security-policy"]
    assert "unsafe" not in headers["content-security-policy"]
    files = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert {name: ask(url, urljoin(url.path, name))[0] for name in files} == dict.fromkeys(
        ["icon.svg", "page.css", "page.js", "./"], 200
    )


@pytest.mark.parametrize("path", ["/", "/page.js", "/update", "/wrong/", "/%ff/", "//"])
def test_nothing_is_served_without_the_secret(url, path):
    status, body, _ = ask(url, path)
    assert (status, body) == (403, "Open the whole address that `superpod ui` has printed.\n")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8480", 200),
        ("[::1]:8480", 200),
        ("127.0.0.1", 200),
        ("other.example", 403),
        ("localhost.example:80", 403),
        ("127.0.0.1:80@other.example", 403),
        ("", 403),
    ],
)
def test_only_a_loopback_host_header_is_served(url, host, status):
    assert ask(url, url.path, Host=host)[0] == status


def test_it_is_read_only_and_serves_no_other_file(url):
    assert ask(url, url.path, "POST")[0] == 405
    assert {ask(url, url.path + name)[0] for name in ("live.html", "../server.py")} == {404}
    assert ask(url, url.path.rstrip("/"))[2]["location"] == url.path


@pytest.mark.parametrize("key", ["q", "superpod"])
def test_what_the_address_asks_for_stays_text(url, key):
    page = ask(url, f"{url.path}?{key}=" + quote('"><b id=x><!-- live -->{{ 7*7 }}\x1b'))[1]
    assert "&#34;&gt;&lt;b id=x&gt;&lt;!-- live --&gt;{{ 7*7 }}\\x1b" in page
    assert "<b id=x" not in page


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_prints_one_new_address_and_ends_on_a_signal_while_connected(start, url, number):
    ui = start("--listen=localhost:0")
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{24}/\n", ui.url)
    own = urlsplit(ui.url.strip())
    assert own.path != url.path
    with socket.create_connection((own.hostname, own.port)) as unfinished:
        unfinished.sendall(b"GET / HT")
        assert ask(own, own.path)[0] == 200
        ui.send_signal(number)
        output, errors = ui.communicate(timeout=10)
    assert (ui.returncode, output) == (0, "")
    assert "Traceback" not in errors
    assert own.path.strip("/") not in errors


@pytest.mark.parametrize("address", [":0", "0.0.0.0:0", "[::]:0", "name.example:0"])
def test_it_refuses_to_listen_beyond_loopback(start, address):
    ui = start(f"--listen={address}")
    assert (ui.wait(30), ui.url) == (2, "")
    assert "is not on loopback" in ui.stderr.read()
