"""The kr8s adapter against a small HTTP server on loopback."""

import asyncio
import contextlib
import json
import sys
import tempfile

import pytest
import trustme

from superpod.kube import client
from superpod.kube.api import Api
from superpod.kube.auth import exec_plugin, login
from superpod.kube.transport import ApiError, Request
from superpod.runtime.errors import UsageError


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Stub:
    def __init__(self):
        self.accepted = {"first"}
        self.seen = []
        self.answer = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"

    async def __call__(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        self.seen.append(head.partition("Bearer ")[2].partition("\r")[0])
        refusal = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n"
        answer = self.answer if self.seen[-1] in self.accepted else refusal
        writer.write(answer.replace(b"\r\n", b"\r\nConnection: close\r\n", 1))
        writer.close()


@pytest.fixture
async def stub():
    stub = Stub()
    async with await asyncio.start_server(stub, "127.0.0.1", 0) as stub.server:
        stub.url = f"http://127.0.0.1:{stub.server.sockets[0].getsockname()[1]}"
        yield stub


@pytest.fixture
def kubeconfig(stub, tmp_path):
    def write(user, **cluster):
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": stub.url} | cluster}],
            "users": [{"name": "u", "user": user}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return str(tmp_path / "config")

    return write


@pytest.mark.parametrize("kind", ["file", "inline", "plugin"])
async def test_a_rotated_token_is_taken_up_after_one_refusal(stub, kubeconfig, tmp_path, kind):
    def issue(token):
        (tmp_path / "token").write_text(token)
        script = f"print({json.dumps({'status': {'token': token}})!r})"
        runner = {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable}
        users = {
            "file": {"tokenFile": "token"},
            "inline": {"token": token},
            "plugin": {"exec": runner | {"args": ["-c", script]}},
        }
        stub.accepted = {token}
        return kubeconfig(users[kind])

    async with client.connect(issue("first"), "test") as transport:
        await Api(transport).read("/api/v1/nodes")
        issue("second")
        await Api(transport).read("/api/v1/nodes")
    assert stub.seen == ["first", "first", "second"]


async def test_a_token_file_is_reread_before_it_is_refused(stub, kubeconfig, tmp_path, monkeypatch):
    monkeypatch.setattr(login, "_FILE_PERIOD", 0)
    stub.accepted = {"first", "second"}
    (tmp_path / "token").write_text("first")
    async with client.connect(kubeconfig({"tokenFile": "token"}), "test") as transport:
        for token in ("second", ""):  # the second is a file caught in mid-write
            (tmp_path / "token").write_text(token)
            await Api(transport).read("/api/v1/nodes")
    assert stub.seen == ["second", "second"]


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (b"", "no connection to the API server"),
        (b"SSH-2.0\r\n\r\n", "no connection to the API server"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{", "no connection to the API server"),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\nnot gzip", "no connection"),
        (b"HTTP/1.1 502 Bad\r\n\r\nupstream is down", "502 Bad Gateway: upstream is down"),
    ],
)
async def test_a_broken_answer_is_an_api_error(stub, kubeconfig, answer, cause):
    stub.answer = answer
    async with client.connect(kubeconfig({"token": "first"}), "test") as transport:
        with pytest.raises(ApiError, match=cause):
            await Api(transport).read("/api/v1/nodes")


async def test_a_refused_token_and_a_closed_port_are_named(stub, kubeconfig):
    async with client.connect(kubeconfig({"token": "wrong"}), "test") as transport:
        with pytest.raises(ApiError, match="401 Unauthorized"):
            await Api(transport).read("/api/v1/nodes")
        stub.server.close()
        with pytest.raises(ApiError, match=f"{stub.url}: Connection refused"):
            await Api(transport).read("/api/v1/nodes")


@pytest.mark.parametrize(
    ("user", "cluster"),
    [
        ({"client-key-data": "LS0tLS0=", "client-certificate-data": "LS0tLS0="}, {}),
        ({}, {"server": "https://127.0.0.1", "certificate-authority-data": "not base64"}),
        ({}, {"server": "https://127.0.0.1", "tls-server-name": "a..b"}),
        ({}, {"server": "https://127.0.0.256"}),
        ({"token": "two\nlines"}, {}),
        ({"username": "admin", "password": "x", "token": "first"}, {}),
        ({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "./absent"}}, {}),
    ],
)
async def test_unusable_credentials_are_refused_and_leave_no_key_behind(
    kubeconfig, tmp_path, monkeypatch, user, cluster
):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    with pytest.raises(UsageError, match="kubeconfig "):
        async with client.connect(kubeconfig(user, **cluster), "test"):
            pass
    assert list((tmp_path / "tmp").iterdir()) == []


async def test_a_key_is_loaded_without_a_folder_to_write_in(kubeconfig, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", "/absent")
    pem = trustme.CA().issue_cert("a").private_key_and_cert_chain_pem.bytes().decode()
    user = {"client-certificate-data": pem, "client-key-data": pem}
    async with client.connect(kubeconfig(user), "test") as transport:
        assert transport.credentials.user.key


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("sleep 600 & wait", "did not finish within 1s"),
        (
            'echo "$KUBERNETES_EXEC_INFO $A" >&2; exit 3',
            'exited with 3: .*"interactive":false}} b',
        ),
        ("echo {}", "printed no ExecCredential"),
        ("yes", "printed more than 1 MiB"),
    ],
)
async def test_a_failing_plugin_is_stopped_and_named(kubeconfig, monkeypatch, script, cause):
    monkeypatch.setattr(exec_plugin, "_TIMEOUT", 1)
    settings = {"command": "sh", "args": ["-c", script], "env": [{"name": "A", "value": "b"}]}
    path = kubeconfig({"exec": {"apiVersion": "client.authentication.k8s.io/v1"} | settings})
    with pytest.raises(UsageError, match=f"exec plugin sh {cause}"):
        async with client.connect(path, "test"):
            pass


async def test_requests_share_a_connection_while_many_watches_are_open(kubeconfig):
    async def serve(reader, writer):
        connections.append(writer)
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = 100 if b"watch" in head else 2
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n{}" % length)
        writer.close()

    connections = []
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with (
            client.connect(kubeconfig({"token": "any"}, server=url), "test") as transport,
            contextlib.AsyncExitStack() as watches,
        ):
            for _ in range(30):
                await watches.enter_async_context(transport.send(Request("GET", "/watch")))
            for _ in range(5):
                await Api(transport).read("/version")
    # On a busy machine, one connection may expire between two requests.
    assert len(connections) <= 32
