"""This module lets a webhook's replicas make a certificate, share it in a Secret and renew it.

There is no leader: each replica follows these rules, and each write is conditional.

1. A Secret without a good certificate gets a new one.
2. The caBundle holds the Secret's certificate, and the one that this replica serves.
3. The replica serves the Secret's certificate once the API servers have had time to trust it.
4. Others leave the caBundle once every replica has had time to change over.
"""

import asyncio
import contextlib
import dataclasses
import logging
import math
from collections.abc import Iterator
from random import Random
from typing import Any

from superpod.api.meta import to_time
from superpod.api.resources import T
from superpod.kube.api import Api
from superpod.kube.informer import Informer
from superpod.kube.transport import ApiError
from superpod.runtime.backoff import Backoff
from superpod.runtime.environment import monotonic
from superpod.runtime.logs import FailureLog
from superpod.webhook import self_signed
from superpod.webhook.objects import (
    CONFIGURATIONS,
    SECRET_ANNOTATION,
    SECRETS,
    Configuration,
    Secret,
)
from superpod.webhook.self_signed import RENEW_BEFORE, Certificate
from superpod.webhook.tls import CertificateSource

log = logging.getLogger(__name__)

# Each API server learns of a new caBundle through a watch of its own.
TRUST_DELAY = 5.0
# An old certificate stays trusted for longer than a replica can go on believing a dead watch.
OVERLAP = 600.0
_LONGEST_WAIT = 60.0


class _NotOursError(Exception):
    """The cluster lacks an object, or does not leave it to us."""


class ManagedCertificate(CertificateSource):
    def __init__(self, api: Api, random: Random, namespace: str, name: str, secret: str) -> None:
        """`name` is that of the Service and of the MutatingWebhookConfiguration.

        The Secret must exist, since RBAC cannot limit `create` to one name.
        """
        super().__init__()
        self._api, self._name, self._secret_name = api, name, secret
        self._service_host, self._secret_key = f"{name}.{namespace}.svc", f"{namespace}/{secret}"
        self._changed = asyncio.Event()
        wake: dict[str, Any] = {"on_change": self._wake, "on_state": self._wake}
        secrets = dataclasses.replace(SECRETS, namespace=namespace)
        self._secrets = Informer(api, secrets, random, name=secret, **wake)
        self._configurations = Informer(api, CONFIGURATIONS, random, name=name, **wake)
        self._backoff, self._failure_log = Backoff(random, 10.0), FailureLog(log)
        self._failures: list[str] = []
        self._served: Certificate | None = None
        self._bundles: list[frozenset[bytes]] = []
        self._bundles_since = 0.0

    async def run(self) -> None:
        # After a pause, the certificate is still served, but the caches may be out of date.
        self._secrets.relist()
        self._configurations.relist()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._secrets.run())
            tasks.create_task(self._configurations.run())
            while True:
                self._changed.clear()
                wait = _LONGEST_WAIT if self._why_not_current() else await self._reconcile()
                with contextlib.suppress(TimeoutError):
                    # It is better to wake a little late than a rounding error early.
                    async with asyncio.timeout(wait + 0.001):
                        await self._changed.wait()

    def why_not_ready(self) -> str | None:
        if self._served and self._served.is_valid(self._hosts(), self._api.now()):
            return None
        cause = self._why_not_current() or "; ".join(self._failures)
        return f"no certificate: {cause or 'the API server is about to trust it'}"

    def _hosts(self) -> list[str]:
        """Return the names by which an API server may call the webhook."""
        configuration = self._configurations.items.get(self._name)
        return sorted({self._service_host, *(configuration.url_hosts() if configuration else ())})

    def _wake(self, *_: object) -> None:
        self._changed.set()

    def _why_not_current(self) -> str | None:
        return self._secrets.why_not_current() or self._configurations.why_not_current()

    async def _reconcile(self) -> float:
        """Apply the rules once, and return the time until something is due."""
        failures: list[str] = []
        wait = _LONGEST_WAIT
        with self._attempt("renewing the certificate", failures):
            wait = min(wait, await self._renew())
        with self._attempt("keeping the caBundle", failures):
            wait = min(wait, await self._publish())
        self._failures = list(dict.fromkeys(failures))
        if failures:
            return min(wait, self._backoff.next())
        self._backoff.reset()
        return wait

    @contextlib.contextmanager
    def _attempt(self, activity: str, failures: list[str]) -> Iterator[None]:
        """Log a failure of the block and add it to `failures`, in place of raising it."""
        try:
            yield
        except (ApiError, _NotOursError) as error:
            failures.append(str(error))
            # Losing a race with another replica is routine.
            if not (isinstance(error, ApiError) and error.outdated):
                self._failure_log.report(activity, error)
        else:
            self._failure_log.clear(activity)

    async def _renew(self) -> float:
        """Store a new certificate if one is needed, and return the time until the next is due."""
        self._own_configuration()
        if (secret := self._secrets.items.get(self._secret_name)) is None:
            raise _NotOursError(
                f"there is no Secret {self._secret_key}; upgrade the chart, or create it empty"
            )
        now = self._api.now()
        if (stored := self._stored(secret)) and now < (due := stored.ends - RENEW_BEFORE):
            return due - now
        certificate, key = self_signed.issue(self._hosts(), now)
        await self._patch(self._secrets, secret, data={"tls.crt": certificate, "tls.key": key})
        log.info("made a certificate, and stored it in the Secret %s", self._secret_key)
        return math.inf

    async def _publish(self) -> float:
        """Update the caBundle, and serve the stored certificate once it is trusted.

        Return the time until the next step is due.
        """
        configuration = self._own_configuration()
        if (bundles := configuration.bundles()) != self._bundles:
            self._bundles, self._bundles_since = bundles, monotonic()
        steady_for = monotonic() - self._bundles_since
        stored = self._stored(self._secrets.items.get(self._secret_name))
        settled = stored and self._served and stored.pem == self._served.pem
        wanted = {certificate.pem for certificate in (stored, self._served) if certificate}
        if not (settled and steady_for >= OVERLAP):
            wanted = wanted.union(*bundles)
        if any(bundle != wanted for bundle in bundles):
            entries = configuration.trusting(wanted)
            await self._patch(self._configurations, configuration, webhooks=entries)
            log.info("set the caBundle of %s (certificates: %d)", self._name, len(wanted))
        elif stored and not settled:
            if steady_for < TRUST_DELAY:
                return TRUST_DELAY - steady_for
            self._served, self._current = stored, stored.context
            log.info("serving a certificate that is valid until %s", to_time(stored.ends).date())
        return math.inf

    def _own_configuration(self) -> Configuration:
        """Return the configuration, if its annotation names our Secret.

        A webhook that was started by hand must not take the caBundle from the installed one.
        """
        subject = f"{CONFIGURATIONS.kind} {self._name}"
        if (configuration := self._configurations.items.get(self._name)) is None:
            raise _NotOursError(f"there is no {subject}")
        if configuration.metadata.annotations.get(SECRET_ANNOTATION) != self._secret_key:
            raise _NotOursError(
                f"{subject} lacks the annotation {SECRET_ANNOTATION}={self._secret_key}, so its "
                "caBundle is somebody else's"
            )
        return configuration

    def _stored(self, secret: Secret | None) -> Certificate | None:
        data = secret.data if secret else {}
        found = self_signed.read(data.get("tls.crt", b""), data.get("tls.key", b""))
        return found if found and found.is_valid(self._hosts(), self._api.now()) else None

    async def _patch(self, informer: Informer[T], obj: T, **fields: object) -> None:
        patch = {"metadata": {"resourceVersion": obj.metadata.resource_version}, **fields}
        informer.store.assume(await self._api.patch(informer.resource, obj.metadata.name, patch))
