"""This module defines the Secret and the configuration that hold a webhook's certificate."""

import base64
import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

from superpod.api.meta import Model, ObjectMeta
from superpod.api.resources import Resource

SECRET_ANNOTATION = "matrix.openfuyao.cn/certificate-secret"
"""This annotation hands a configuration's caBundle to the owner of the Secret NAMESPACE/NAME."""
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----\n[^-]+-----END CERTIFICATE-----\n")


class Secret(Model, frozen=True):
    metadata: ObjectMeta
    data: dict[str, bytes] = {}


class Configuration(Model, frozen=True):
    metadata: ObjectMeta
    webhooks: tuple[dict[str, Any], ...] = ()
    """The entries keep all their fields, because a merge patch replaces the whole list."""

    def url_hosts(self) -> set[str]:
        """Return the hosts of the entries that the API server calls by a URL, not by a Service."""
        urls = (urlsplit(entry["clientConfig"].get("url", "")) for entry in self.webhooks)
        return {url.hostname for url in urls if url.hostname}

    def bundles(self) -> list[frozenset[bytes]]:
        """Return the certificates that each entry trusts."""
        texts = (entry["clientConfig"].get("caBundle", "") for entry in self.webhooks)
        return [frozenset(_PEM.findall(base64.b64decode(text))) for text in texts]

    def trusting(self, certificates: Iterable[bytes]) -> list[dict[str, Any]]:
        """Return the entries, each with a caBundle of these certificates."""
        bundle = {"caBundle": base64.b64encode(b"".join(sorted(certificates))).decode()}
        return [entry | {"clientConfig": entry["clientConfig"] | bundle} for entry in self.webhooks]


SECRETS = Resource(Secret, "", "v1", "Secret", "secrets")
CONFIGURATIONS = Resource(
    Configuration,
    "admissionregistration.k8s.io",
    "v1",
    "MutatingWebhookConfiguration",
    "mutatingwebhookconfigurations",
)
