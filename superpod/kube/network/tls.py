"""Sets up TLS as Go's client does: what is trusted, which name is checked and what we present."""

import contextlib
import os
import re
import ssl
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO

from superpod.runtime.errors import UsageError

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----")
# Distributions keep their roots here. Python's OpenSSL may have been built for another one.
_SYSTEM_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
_SYSTEM_FOLDERS = "/etc/ssl/certs:/etc/pki/tls/certs"
# Level 1 admits the RSA keys of 1,024 bits that Go admits.
_CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20:ECDHE+AES:@SECLEVEL=1"
# OpenSSL gives one of these reasons for a key that is not the certificate's.
_KEY_MISMATCHES = ("KEY_VALUES_MISMATCH", "KEY_TYPE_MISMATCH", "NO_CERTIFICATE_ASSIGNED")


@dataclass(frozen=True)
class Tls:
    authority: bytes | None = None
    """If an authority is given, it replaces the system's roots."""
    insecure: bool = False
    server_name: str = ""
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)


class _Context(ssl.SSLContext):
    """Applies `tls-server-name` in the context, so that it also holds through any kind of proxy."""

    tls = Tls()

    def wrap_bio(
        self,
        incoming: ssl.MemoryBIO,
        outgoing: ssl.MemoryBIO,
        server_side: bool = False,
        server_hostname: str | bytes | None = None,
        session: ssl.SSLSession | None = None,
    ) -> ssl.SSLObject:
        name = (self.tls.server_name or os.fsdecode(server_hostname or "")).removesuffix(".")
        try:
            return super().wrap_bio(incoming, outgoing, server_side, name, session)
        except (ValueError, TypeError):
            raise ssl.SSLError(0, f"{name!r} is not a host name") from None


def new_context(tls: Tls, origin: str) -> ssl.SSLContext:
    context = _Context(ssl.PROTOCOL_TLS_CLIENT)
    context.tls = tls
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(_CIPHERS)
    context.hostname_checks_common_name = False
    # Whatever certificate is given is trusted, also an intermediate one or the server's own.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="localhost")
    except ssl.SSLError:
        raise UsageError(f"{origin}: its tls-server-name is not a host name") from None
    if tls.insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif tls.authority is None:
        _trust(context, b"\n".join(_system_roots()))
    elif not _trust(context, tls.authority):
        raise UsageError(f"{origin}: its certificate authority holds no PEM certificate")
    if tls.certificate:
        _present(context, tls, origin)
    return context


def contexts_for_rotation(context: ssl.SSLContext) -> list[ssl.SSLContext]:
    """Return a context for each authority that shares its name with another, trusting only it.

    The old and the new authority of a rotation share a name. Go tries each, but OpenSSL only the
    first that no key identifier rules out, and older certificates have no such identifiers.
    """
    if not (isinstance(context, _Context) and context.tls.authority):
        return []
    by_name = defaultdict(list)
    for pem in dict.fromkeys(_CERTIFICATE.findall(context.tls.authority)):
        _trust(reader := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), pem)
        for certificate in reader.get_ca_certs():
            by_name[certificate["subject"]].append(pem)
    shared = (pem for group in by_name.values() if len(group) > 1 for pem in group)
    return [new_context(replace(context.tls, authority=pem), "") for pem in shared]


def unnamed_file() -> IO[bytes]:
    """Open a file in memory, so that no key reaches a disk and no folder needs to be writable."""
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("superpod"), "w+b")
    return tempfile.TemporaryFile()


def _trust(context: ssl.SSLContext, pem: bytes) -> bool:
    """Trust the certificates in a PEM file, and tell whether there were any.

    Comments, other blocks and damaged certificates are passed over.
    """
    loaded = False
    for certificate in dict.fromkeys(_CERTIFICATE.findall(pem)):
        with contextlib.suppress(ssl.SSLError):
            context.load_verify_locations(cadata=certificate.decode())
            loaded = True
    return loaded


def _system_roots() -> Iterator[bytes]:
    chosen = os.environ.get("SSL_CERT_FILE")
    paths = [Path(chosen)] if chosen else [p for p in map(Path, _SYSTEM_FILES) if p.exists()][:1]
    for folder in filter(None, (os.environ.get("SSL_CERT_DIR") or _SYSTEM_FOLDERS).split(":")):
        with contextlib.suppress(OSError):
            paths += sorted(Path(folder).iterdir())
    for path in paths:
        with contextlib.suppress(OSError):
            if path.is_file():
                yield path.read_bytes()


def _present(context: ssl.SSLContext, tls: Tls, origin: str) -> None:
    """Load the client's certificate and key."""

    def refuse_to_ask() -> str:
        raise UsageError(f"{origin}: the client key is encrypted")

    # `ssl` reads keys from files only.
    with unnamed_file() as certificate, unnamed_file() as key:
        for file, pem in ((certificate, tls.certificate), (key, tls.key)):
            file.write(pem)
            file.seek(0)
        try:
            paths = f"/dev/fd/{certificate.fileno()}", f"/dev/fd/{key.fileno()}"
            context.load_cert_chain(*paths, password=refuse_to_ask)
        except OSError as error:
            mismatch = isinstance(error, ssl.SSLError) and error.reason in _KEY_MISMATCHES
            cause = "do not belong together" if mismatch else "are not usable PEM files"
            raise UsageError(f"{origin}: the client certificate and its key {cause}") from None
