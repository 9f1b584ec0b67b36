"""This module makes a self-signed certificate, and reads one back.

The API server trusts the certificate itself, so there is no issuer's key to guard or renew.
"""

import functools
import ipaddress
import ssl
from collections.abc import Iterable
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from superpod.api.meta import to_time
from superpod.webhook.tls import load_context

_DAY = 86400
LIFETIME = 365 * _DAY
RENEW_BEFORE = 120 * _DAY
# A certificate starts in the past, in case an API server's clock is behind.
_BACKDATED = _DAY


@dataclass(frozen=True)
class Certificate:
    pem: bytes
    names: frozenset[x509.GeneralName]
    starts: float
    ends: float
    context: ssl.SSLContext

    def is_valid(self, hosts: Iterable[str], now: float) -> bool:
        return self.names.issuperset(map(_name, hosts)) and self.starts <= now < self.ends


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def issue(hosts: Iterable[str], now: float) -> tuple[bytes, bytes]:
    """Return a new certificate for these host names and IP addresses, and its key, as PEM."""
    key, serial = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number()
    # OpenSSL tries only one of the trusted certificates that share a subject.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"superpod-{serial:x}")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial)
        .not_valid_before(to_time(now - _BACKDATED))
        .not_valid_after(to_time(now + LIFETIME))
        .add_extension(x509.SubjectAlternativeName(map(_name, hosts)), critical=False)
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

    The result is None unless they match, and the certificate has alternative names.
    """
    try:
        parsed = x509.load_pem_x509_certificate(pem)
        names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return Certificate(
            pem=parsed.public_bytes(serialization.Encoding.PEM),
            names=frozenset(names),
            starts=parsed.not_valid_before_utc.timestamp(),
            ends=parsed.not_valid_after_utc.timestamp(),
            context=load_context(pem, key),
        )
    except (ValueError, x509.ExtensionNotFound):
        return None
