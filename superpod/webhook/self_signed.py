"""This module makes a self-signed certificate, and reads one back.

The API server trusts the certificate itself, so there is no issuer's key to guard or renew.
Only making one loads `cryptography`, which would cost each replica 9 MB for as long as it runs.
"""

import contextlib
import functools
import ipaddress
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from superpod.api.meta import to_time
from superpod.webhook.tls import load_context

_DAY = 86400
LIFETIME = 365 * _DAY
RENEW_BEFORE = 120 * _DAY
# A certificate starts in the past, in case an API server's clock is behind.
_BACKDATED = _DAY
# This is OpenSSL's X509_V_FLAG_NO_CHECK_TIME. The dates are judged by the API server's clock.
_AT_ANY_TIME = 0x200000
_ROUND_TRIPS = 3

Name = str | ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True)
class Certificate:
    pem: bytes
    names: frozenset[Name]
    starts: float
    ends: float
    context: ssl.SSLContext

    def is_valid(self, hosts: Iterable[str], now: float) -> bool:
        return self.names.issuperset(map(_name, hosts)) and self.starts <= now < self.ends


def _name(host: str) -> Name:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return host


def issue(hosts: Iterable[str], now: float) -> tuple[bytes, bytes]:
    """Return a new certificate for these host names and IP addresses, and its key, as PEM."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

    names = (
        x509.DNSName(n) if isinstance(n, str) else x509.IPAddress(n) for n in map(_name, hosts)
    )
    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    # OpenSSL tries only one of the trusted certificates that share a subject.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"superpod-{serial:x}")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial)
        .not_valid_before(to_time(now - _BACKDATED))
        .not_valid_after(to_time(now + LIFETIME))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    return certificate.public_bytes(pem), private


@functools.lru_cache(maxsize=2)
def read(pem: bytes, key: bytes) -> Certificate | None:
    """Parse a certificate and its key.

    The result is None unless they match, and a client that trusts the certificate accepts it.
    """
    try:
        context = load_context(pem, key)
        client = _connect(context, trusted=pem.decode("ascii", "ignore"))
        fields: Any = client.getpeercert()
        names = fields.get("subjectAltName", ())
        return Certificate(
            pem=ssl.DER_cert_to_PEM_cert(client.getpeercert(binary_form=True) or b"").encode(),
            names=frozenset(
                [name for kind, name in names if kind == "DNS"]
                + [_name(name) for kind, name in names if kind == "IP Address"]
            ),
            starts=ssl.cert_time_to_seconds(fields["notBefore"]),
            ends=ssl.cert_time_to_seconds(fields["notAfter"]),
            context=context,
        )
    except (ValueError, ssl.SSLError):
        return None


def _connect(context: ssl.SSLContext, trusted: str) -> ssl.SSLObject:
    """Shake hands in memory and return the client, since `ssl` parses only a peer's certificate."""
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trust.check_hostname = False
    trust.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN | _AT_ANY_TIME
    trust.load_verify_locations(cadata=trusted)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = trust.wrap_bio(down, up), context.wrap_bio(up, down, server_side=True)
    for side in (client, server) * _ROUND_TRIPS:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return client
