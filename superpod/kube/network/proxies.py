"""Chooses the proxy for a URL, by the rules of Go's HTTP client."""

import contextlib
import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from superpod.runtime.errors import UsageError
from superpod.runtime.settings import Address

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
_WITH_PORT = re.compile(r"\[(.*)\]:([^:]*)|([^:]*):([^:]*)")


@dataclass(frozen=True)
class Proxy:
    scheme: str
    address: Address
    login: tuple[str, str] | None = field(repr=False)
    given: str = field(repr=False)

    def __str__(self) -> str:
        """Give the proxy's URL without its user name and password."""
        return f"{self.scheme}://{self.address}"


def parse_proxy(text: str) -> Proxy:
    """Parse a proxy's URL. The ValueError does not quote it, since it may hold a password."""
    with contextlib.suppress(ValueError):
        url = urlsplit(text)
        if url.scheme in _PORTS and url.hostname:
            name, password = url.username, url.password or ""
            login = None if name is None else (unquote(name), unquote(password))
            address = Address(url.hostname, url.port or _PORTS[url.scheme])
            return Proxy(url.scheme, address, login, text)
    raise ValueError("is not an http, https or socks5 URL")


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def choose_proxy(url: str, configured: Proxy | None) -> Proxy | None:
    """Choose the proxy for a URL. That of a kubeconfig comes before the environment's, always."""
    if configured:
        return configured
    target = urlsplit(url)
    variable = f"{target.scheme.upper()}_PROXY"
    host, port = target.hostname or "", target.port or _PORTS.get(target.scheme)
    if not (text := _setting(variable)) or is_loopback(host):
        return None
    entries = (entry.strip().lower() for entry in _setting("NO_PROXY").split(","))
    if any(_exempts(entry, host, str(port)) for entry in entries):
        return None
    return _from_variable(variable, text)


def _setting(variable: str) -> str:
    return os.environ.get(variable) or os.environ.get(variable.lower(), "")


def _from_variable(variable: str, text: str) -> Proxy:
    scheme, separator, rest = text.partition("://")
    try:
        # Go speaks HTTP to a proxy whose scheme is missing or unknown.
        known = separator and scheme.lower() in _PORTS
        return parse_proxy(text if known else f"http://{rest or text}")
    except ValueError as error:
        raise UsageError(f"{variable} {error}") from None


def _exempts(entry: str, host: str, port: str) -> bool:
    """Tell whether this entry of NO_PROXY covers the host. No name is resolved for that."""
    if entry == "*":
        return True
    address = _address(host)
    if "/" in entry:
        with contextlib.suppress(ValueError):
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        return False
    if match := _WITH_PORT.fullmatch(entry):
        entry = match[1] or match[3] or ""
        if (match[2] or match[4] or port) != port:
            return False
    if address or _address(entry) or not entry:
        return address is not None and address == _address(entry)
    with contextlib.suppress(UnicodeError):
        host = host.encode("idna").decode()
    with contextlib.suppress(UnicodeError):
        entry = ".".join(label.encode("idna").decode() for label in entry.split("."))
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return f".{host}".endswith(f".{entry}")


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
