"""This module provides a server's TLS context, whose certificate can change while it listens."""

import os
import ssl
from abc import ABC, abstractmethod


def load_context(certificate: bytes, key: bytes) -> ssl.SSLContext:
    """Make a context from a certificate and its key as PEM, or raise `ValueError`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # `ssl` reads only files. This one needs no writable folder, and the key reaches no disk.
    with os.fdopen(os.memfd_create("certificate"), "wb", buffering=0) as file:
        file.write(certificate + b"\n" + key)
        try:
            # Without a password, an encrypted key would make OpenSSL prompt for one.
            context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
        except OSError as error:
            cause = getattr(error, "reason", None) or "unreadable PEM"
            # That is OpenSSL's word for a key of another type than the certificate's.
            cause = "key values mismatch" if cause == "NO_CERTIFICATE_ASSIGNED" else cause
            raise ValueError(cause.lower().replace("_", " ")) from None
    return context


class CertificateSource(ABC):
    def __init__(self) -> None:
        self._current: ssl.SSLContext | None = None
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        """The server listens with this.

        Each new connection gets the current certificate, and fails if there is none.
        """
        # Loading into one context again would keep an old certificate with another type of key.
        self.context.sni_callback = self._choose

    @abstractmethod
    async def run(self) -> None:
        """Keep the certificate current until cancelled. It may be called again afterwards."""

    @abstractmethod
    def why_not_ready(self) -> str | None:
        """Tell why there is no certificate to serve."""

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
        if self._current:
            connection.context = self._current
