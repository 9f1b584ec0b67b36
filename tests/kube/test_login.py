"""Credentials that change while a daemon runs, against a TLS server on loopback."""

import asyncio
import contextlib
import json
import os
import ssl
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
import trustme
import yaml

from simulator.sandbox.servers import free_port
from superpod.api.go_yaml import first_document
from superpod.kube.api import Api
from superpod.kube.auth import login
from superpod.kube.auth.kubeconfig import store_provider_config
from superpod.kube.client import connect
from superpod.kube.transport import ApiError, Request
from superpod.runtime.errors import UsageError

CA = trustme.CA()


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Server:
    """Answers with the client's name: its token, else that of its certificate."""

    def __init__(self, folder):
        self.folder, self.refused, self.open = folder, set(), 0
        self.release = asyncio.Event()
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.verify_mode = ssl.CERT_OPTIONAL
        CA.configure_trust(self.tls)
        self.certify(CA)

    def certify(self, authority):
        authority.issue_cert("127.0.0.1").configure_cert(self.tls)
        authority.cert_pem.write_to_path(self.folder / "ca.crt")

    def kubeconfig(self, user, server=None, **top):
        cluster = {"server": server or self.url, "certificate-authority": "ca.crt"}
        config = {
            "current-context": "c",
            "contexts": [{"name": n, "context": {"cluster": "c", "user": n}} for n in "cd"],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "c", "user": user}, {"name": "d", "user": {"token": "other"}}],
        }
        (self.folder / "config").write_text(json.dumps(config | top))
        return str(self.folder / "config")

    def plugin(self, before="", **status):
        """A user whose token is the number of the plugin's runs."""
        answer = json.dumps({"status": {"token": "%s"} | status})
        script = f"cd {self.folder}; echo >>runs; {before}\nprintf '{answer}' $(wc -l <runs)"
        return {"exec": {"apiVersion": "v1", "command": "sh", "args": ["-c", script]}}

    async def __call__(self, reader, writer):
        self.open += 1
        with contextlib.suppress(EOFError, OSError), contextlib.closing(writer):
            while head := (await reader.readuntil(b"\r\n\r\n")).decode():
                token = head.partition("Bearer ")[2].partition("\r")[0]
                name = token or writer.get_extra_info("peercert")["subjectAltName"][0][1]
                status = 401 if name in self.refused else 200
                writer.write(f"HTTP/1.1 {status} -\r\nContent-Length: {len(name)}\r\n\r\n".encode())
                if "/held" in head:
                    await self.release.wait()
                writer.write(name.encode())
        self.open -= 1


@pytest.fixture
async def server(tmp_path):
    server = Server(tmp_path)
    async with await asyncio.start_server(server, "127.0.0.1", 0, ssl=server.tls) as listener:
        server.url = f"https://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        yield server


async def name(transport):
    return (await Api(transport).read("/name")).decode()


async def test_a_new_certificate_is_taken_up_and_open_requests_finish(server, monkeypatch):
    monkeypatch.setattr(login, "_FILE_PERIOD", 0)
    first, second = CA.issue_cert("first"), CA.issue_cert("second")
    first.cert_chain_pems[0].write_to_path(server.folder / "crt")
    first.private_key_pem.write_to_path(server.folder / "key")
    path = server.kubeconfig({"client-certificate": "crt", "client-key": "key"})
    async with connect(path, "test") as transport:
        async with transport.send(Request("GET", "/held")) as held:
            second.cert_chain_pems[0].write_to_path(server.folder / "crt")
            assert await name(transport) == "first"
            second.private_key_pem.write_to_path(server.folder / "key")
            assert await name(transport) == "second"
            server.release.set()
            assert [chunk async for chunk in held.chunks] == [b"first"]
        async with asyncio.timeout(10):
            while server.open > 1:
                await asyncio.sleep(0)


async def test_a_new_authority_is_taken_up(server, monkeypatch):
    async with connect(server.kubeconfig({"token": "t"}), "test") as transport:
        server.certify(trustme.CA())
        with pytest.raises(ApiError, match="TLS: "):
            await name(transport)
        monkeypatch.setattr(login, "_FILE_PERIOD", 0)
        assert await name(transport) == "t"


async def test_a_reload_follows_neither_another_context_nor_another_server(
    server, monkeypatch, caplog
):
    monkeypatch.setattr(login, "_GAP", 0)
    async with connect(server.kubeconfig({"token": "first"}), "test") as transport:
        server.refused = {"first"}
        server.kubeconfig({"token": "second"}, **{"current-context": "d"})
        assert await name(transport) == "second"
        server.refused = {"second"}
        server.kubeconfig({"token": "third"}, f"https://127.0.0.1:{free_port()}")
        with pytest.raises(ApiError, match="401"):
            await name(transport)
    assert "restart to use that server" in caplog.text


async def test_many_refusals_run_a_plugin_once(server):
    server.refused = {"1"}
    async with connect(server.kubeconfig(server.plugin()), "test") as transport:
        assert await asyncio.gather(*(name(transport) for _ in range(10))) == ["2"] * 10


async def test_a_plugin_runs_at_the_expiry_and_outlasts_a_request(server, monkeypatch):
    os.mkfifo(gate := server.folder / "gate")
    now = time.time()
    expiry = datetime.fromtimestamp(now + 600, UTC).isoformat()
    user = server.plugin("test $(wc -l <runs) = 1 || read x <gate", expirationTimestamp=expiry)
    async with connect(server.kubeconfig(user), "test") as transport:
        assert await name(transport) == "1"
        with gate.open("r+b", buffering=0) as opener:
            with monkeypatch.context() as later:
                later.setattr(time, "time", lambda: now + 601)
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(name(transport), 0.05)
            opener.write(b"\n")
            server.refused = {"1"}
            assert await name(transport) == "2"


async def test_a_kubeconfig_from_a_pipe_still_gets_new_tokens(server):
    text = json.loads(Path(server.kubeconfig(server.plugin())).read_text())
    text["clusters"][0]["cluster"]["certificate-authority"] = str(server.folder / "ca.crt")
    source, sink = os.pipe()
    with os.fdopen(source), os.fdopen(sink, "w") as file:
        json.dump(text, file)
        file.close()
        async with connect(f"/dev/fd/{source}", "test") as transport:
            server.refused = {"1"}
            assert await name(transport) == "2"


async def test_a_malformed_proxy_variable_is_named_without_its_password(server, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://me:s3cret@127.0.0.1:port")
    monkeypatch.setenv("NO_PROXY", "other")
    with pytest.raises(UsageError, match=r"^HTTPS_PROXY is not an http, https or socks5 URL$"):
        async with connect(server.kubeconfig({}, "https://0.0.0.0"), "test"):
            pass


def test_storing_tokens_changes_nothing_else_and_respects_the_lock(tmp_path):
    (tmp_path / "target").write_text(
        "x: [y, 'y', 1e3, '1e3', 010, '010', true, 'true', '', null]\nusers:\n"
        "- {name: a, user: &u {auth-provider: {name: oidc, config: {id-token: old}}}}\n"
        "- {name: b, user: *u}\n"
    )
    (path := tmp_path / "config").symlink_to("target")
    store_provider_config(path, "b", {"id-token": "new"})
    users = yaml.safe_load(path.read_text())["users"]
    assert [u["user"]["auth-provider"]["config"]["id-token"] for u in users] == ["old", "new"]
    assert first_document(path.read_text())["x"] == [
        *(True, "y", 1000.0, "1e3", 8, "010", True, "true", "", None)
    ]
    assert path.is_symlink()
    (tmp_path / "config.lock").touch()
    with pytest.raises(UsageError, match=r"config\.lock: File exists"):
        store_provider_config(path, "b", {"id-token": "newer"})
    assert (tmp_path / "config.lock").exists()
