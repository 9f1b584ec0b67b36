"""Servers on loopback that note what a client sends: an API server, proxies and an OIDC issuer."""

import base64
import contextlib
import json
import select
import socket
import socketserver
import ssl
import struct
import threading
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, urlsplit

VERSION = json.dumps({"major": "1", "minor": "34", "gitVersion": "v1.34.3"}).encode()


class Peer(socketserver.ThreadingTCPServer):
    """It serves from its creation until `close`. `seen` has a dict for each request."""

    daemon_threads = True

    def __init__(self, handler, tls=None, host="127.0.0.1", **settings):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, 0), handler)
        self.port, self.tls, self.settings = self.server_address[1], tls, settings
        self.seen, self.answers = [], []
        if tls:
            tls.sni_callback = lambda connection, name, _: setattr(connection, "asked_for", name)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):
            stream = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            with stream:
                super().finish_request(stream, client_address)

    def close(self):
        self.shutdown()
        self.server_close()


class _Http(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **dict(headers)}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ApiServer(_Http):
    """First gives the peer's `answers`: a status and headers, or a way to drop the connection."""

    def do_GET(self):
        noted = {"path": urlsplit(self.path).path, "host": self.headers["Host"]}
        noted["gzip"] = "gzip" in self.headers.get("Accept-Encoding", "")
        for name in map(str.lower, self.headers):
            if name.startswith("impersonate-") or name.endswith("authorization"):
                noted[name] = ",".join(self.headers.get_all(name)).encode("latin-1").decode()
        if isinstance(self.connection, ssl.SSLSocket):
            noted["sni"] = self.connection.asked_for
            if certificate := self.connection.getpeercert():
                noted["certificate"] = certificate["subjectAltName"][0][1]
        self.server.seen.append(noted)
        answer = self.server.answers.pop(0) if self.server.answers else (200, {})
        if answer == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if answer in ("reset", "close"):
            self.close_connection = True
        else:
            self.answer(answer[0], VERSION if answer[0] == 200 else b"", answer[1])


class HttpProxy(_Http):
    """Whatever is asked for, it connects to the peer `target`. It may demand a `login`."""

    def do_CONNECT(self):
        if self._admit(self.path):
            self.send_response(200)
            self.end_headers()
            _relay(self.connection, self.server.settings["target"])

    def do_GET(self):
        if self._admit(urlsplit(self.path).netloc):
            del self.headers["Proxy-Authorization"]
            lines = [self.requestline, *map(": ".join, self.headers.items()), "", ""]
            _relay(self.connection, self.server.settings["target"], "\r\n".join(lines).encode())

    def _admit(self, target):
        self.close_connection = True
        encoded = self.headers.get("Proxy-Authorization", "").removeprefix("Basic ")
        login = base64.b64decode(encoded).decode()
        self.server.seen.append({"method": self.command, "target": target, "login": login})
        if not (admitted := login == self.server.settings.get("login", login)):
            self.answer(407)
        return admitted


class SocksProxy(socketserver.StreamRequestHandler):
    """The same for SOCKS5."""

    rbufsize = 0

    def handle(self):
        read, write = self.rfile.read, self.wfile.write
        wanted, login = self.server.settings.get("login"), ""
        method = 2 if wanted else 0
        if method not in read(read(2)[1]):
            write(b"\5\xff")
            return
        write(bytes([5, method]))
        if wanted:
            login = f"{read(read(2)[1]).decode()}:{read(read(1)[0]).decode()}"
            write(bytes([1, login != wanted]))
            if login != wanted:
                return
        kind = read(4)[3]
        if kind == 3:
            host = read(read(1)[0]).decode()
        else:
            family, size = {1: (socket.AF_INET, 4), 4: (socket.AF_INET6, 16)}[kind]
            host = socket.inet_ntop(family, read(size))
        target = f"{host}:{int.from_bytes(read(2))}"
        self.server.seen.append({"method": "SOCKS", "target": target, "login": login})
        write(b"\5\0\0\1" + bytes(6))
        _relay(self.connection, self.server.settings["target"])


class Issuer(_Http):
    """Gives `tokens` for the refresh token `old`. With `in_form` it refuses a client's header."""

    def do_GET(self):
        endpoint = f"https://127.0.0.1:{self.server.port}/token"
        self.server.seen.append({"path": self.path})
        self.answer(200, json.dumps({"token_endpoint": endpoint}).encode())

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        self.server.seen.append(form | {"authorization": self.headers["Authorization"]})
        settings = self.server.settings
        if form["refresh_token"] != "old" or (settings["in_form"] and "client_id" not in form):
            self.answer(400, b'{"error": "invalid_grant"}')
        else:
            self.answer(200, json.dumps(settings["tokens"]).encode())


def _relay(near, target, first=b""):
    with socket.create_connection(target.server_address[:2]) as far:
        far.sendall(first)
        other = {near: far, far: near}
        while True:
            for source in select.select(list(other), [], [])[0]:
                if not (data := source.recv(65536)):
                    return
                other[source].sendall(data)
