"""The two objects that hold a webhook's certificate: its Secret and its configuration."""

import base64
import re
from collections.abc import Iterable
from typing import Any

from superpod.api.meta import Model, ObjectMeta
from superpod.api.resources import Resource

SECRET_ANNOTATION = "matrix.openfuyao.cn/certificate-secret"
"""On a configuration, as NAMESPACE/NAME. It hands the caBundle to the owner of that Secret."""
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----\n[^-]+-----END CERTIFICATE-----\n")


class Secret(Model, frozen=True):
    metadata: ObjectMeta
    data: dict[str, bytes] = {}


class Configuration(Model, frozen=True):
    metadata: ObjectMeta
    webhooks: tuple[dict[str, Any], ...] = ()
    """Whole, because a merge patch replaces the list."""

    def bundles(self) -> list[frozenset[bytes]]:
        """The certificates that each entry trusts."""
        texts = (entry["clientConfig"].get("caBundle", "") for entry in self.webhooks)
        return [frozenset(_PEM.findall(base64.b64decode(text))) for text in texts]

    def trusting(self, certificates: Iterable[bytes]) -> list[dict[str, Any]]:
        """Its entries, each with this bundle."""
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
