"""This module holds the flags of any command that serves admission."""

from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

import click

from superpod.cli.options import ADDRESS, NAME, F, option, options
from superpod.runtime.errors import UsageError

if TYPE_CHECKING:
    from superpod.kube.api import Api
    from superpod.webhook.supplied_certificate import SuppliedCertificate
    from superpod.webhook.tls import CertificateSource

_FILE = click.Path(path_type=Path, readable=False)


def webhook_options(service: str, listen: str | None) -> Callable[[F], F]:
    """Add the flags for the address and the certificate, with these defaults."""
    return options(
        option("--webhook-listen", type=ADDRESS, default=listen, help="Serve admission, over TLS."),
        option(
            "--webhook-service",
            type=NAME,
            default=service,
            help="Names its Service and configuration, and its Secret NAME-certificate.",
        ),
        option(
            "--tls-cert-file",
            type=_FILE,
            metavar="FILE",
            help="PEM; read on change. Without it, the webhook keeps its own in a Secret.",
        ),
        option("--tls-key-file", type=_FILE, metavar="FILE", help="PEM; read on change."),
    )


def supplied_certificate(
    cert_file: Path | None, key_file: Path | None
) -> "SuppliedCertificate | None":
    """Use the files that the flags name. Without them, the webhook must manage its certificate."""
    from superpod.webhook.supplied_certificate import SuppliedCertificate

    if (cert_file is None) != (key_file is None):
        raise UsageError("give both --tls-cert-file and --tls-key-file, or neither")
    return SuppliedCertificate(cert_file, key_file) if cert_file and key_file else None


def managed_certificate(api: "Api", namespace: str, service: str) -> "CertificateSource":
    from superpod.webhook.managed_certificate import ManagedCertificate

    return ManagedCertificate(api, Random(), namespace, service, f"{service}-certificate")
