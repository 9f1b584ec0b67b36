"""Implements a kubeconfig's `oidc` auth-provider, which renews an ID token by a refresh token."""

import asyncio
import base64
import json
import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus

from superpod.kube.auth.credentials import basic_authorization, checked_token
from superpod.kube.auth.exec_plugin import IssuedCredentials
from superpod.kube.auth.kubeconfig import Fields, store_provider_config
from superpod.kube.network.session import FAILURES, cause_of, new_session
from superpod.kube.network.tls import Tls, new_context
from superpod.runtime.errors import UsageError

log = logging.getLogger(__name__)

_TIMEOUT = 30.0
# A token is renewed this long before it expires.
_MARGIN = 10.0


class Oidc:
    def __init__(self, config: Fields, user: str) -> None:
        self._config, self._user = config, user
        self._subject = f"kubeconfig {config.file}: its oidc provider"

    async def issue(self) -> IssuedCredentials:
        if not self._config.has("id-token") or self._stored().expires <= time.time():
            await self._renew()
        return self._stored()

    def _stored(self) -> IssuedCredentials:
        token = checked_token(self._config.text("id-token"), self._subject)
        try:
            _, claims, _ = token.split(".")
            expires = float(json.loads(base64.urlsafe_b64decode(f"{claims}=="))["exp"])
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise UsageError(f"{self._subject}: the id-token is no JWT with an expiry") from None
        return IssuedCredentials(token, expires=expires - _MARGIN)

    async def _renew(self) -> None:
        for key in ("refresh-token", "idp-issuer-url", "client-id"):
            if not self._config.has(key):
                raise UsageError(f"{self._subject} has no valid id-token, and no {key} to get one")
        try:
            async with asyncio.timeout(_TIMEOUT):
                answer = await self._exchange()
        except TimeoutError:
            raise UsageError(f"{self._subject} did not answer within {_TIMEOUT:g}s") from None
        except FAILURES as error:
            raise UsageError(f"{self._subject} cannot be reached: {cause_of(error)}") from None
        if not answer.get("id_token"):
            cause = answer.get("error_description") or answer.get("error") or "it sent no id_token"
            raise UsageError(f"{self._subject} did not renew the token: {str(cause)[:200]}")
        given = {"id-token": answer["id_token"], "refresh-token": answer.get("refresh_token")}
        tokens = {key: str(value) for key, value in given.items() if value}
        self._config = replace(self._config, values={**self._config.values, **tokens})
        try:
            # The old refresh token may now be void, for kubectl as well.
            store_provider_config(self._config.file, self._user, tokens)
        except UsageError as error:
            log.warning("the renewed oidc tokens are not stored: %s", error)

    async def _exchange(self) -> Mapping[str, Any]:
        config = self._config
        authority = config.pem("idp-certificate-authority")
        tls = new_context(Tls(authority.read() if authority else None), self._subject)
        issuer = config.text("idp-issuer-url").removesuffix("/")
        client, secret = config.text("client-id"), config.text("client-secret")
        grant = {"grant_type": "refresh_token", "refresh_token": config.text("refresh-token")}
        async with new_session(tls, None) as session:
            page = await session.get(f"{issuer}/.well-known/openid-configuration")
            if not (endpoint := str(_object(page.content).get("token_endpoint") or "")):
                raise UsageError(f"{self._subject} names no token_endpoint ({page.status_code})")
            # Some providers want the client in a header, and the others in the form.
            header = {"Authorization": basic_authorization(quote_plus(client), quote_plus(secret))}
            answer = await session.post(endpoint, data=grant, headers=header)
            if not answer.is_success:
                grant |= {"client_id": client} | ({"client_secret": secret} if secret else {})
                answer = await session.post(endpoint, data=grant)
        return _object(answer.content)


def _object(body: bytes) -> Mapping[str, Any]:
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
