"""Keeps credentials fresh.

Files are read again each minute, issued credentials are renewed when they expire, and both happen
after a 401.
"""

import asyncio
import logging
import ssl
import time
from dataclasses import dataclass, field

from superpod.kube.auth.credentials import Cluster, Credentials, Headers, checked_token
from superpod.kube.auth.exec_plugin import IssuedCredentials, run_plugin
from superpod.kube.auth.kubeconfig import read_file
from superpod.kube.auth.oidc import Oidc
from superpod.kube.network.tls import Tls, new_context
from superpod.runtime.environment import monotonic
from superpod.runtime.errors import UsageError
from superpod.runtime.logs import FailureLog

log = logging.getLogger(__name__)

_FILE_PERIOD = 60.0
# At least this long passes between a refusal or a failure and the next run of a plugin.
_GAP = 1.0


@dataclass(frozen=True)
class Login:
    """Holds all that a request needs at this moment to authenticate."""

    cluster: Cluster
    headers: Headers = field(repr=False)
    tls: Tls
    context: ssl.SSLContext = field(compare=False)


class LoginRenewer:
    """Hands out the current login, and renews it when that is due.

    When a renewal fails, the cause is logged and the last good login stays in use.
    """

    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        self._login: Login | None = None
        self._issued = IssuedCredentials()
        self._oidc: Oidc | None = None
        self._files_read_at = monotonic()
        self._not_before = float("-inf")
        self._renewal: asyncio.Task[None] | None = None
        self._failure_log = FailureLog(log)

    async def first(self) -> Login:
        """Return the first login, or raise `UsageError` if the credentials are unusable."""
        await self._issue()
        self._login = self._assemble()
        return self._login

    async def current(self) -> Login:
        expired = time.time() >= self._issued.expires and monotonic() >= self._not_before
        if expired or monotonic() >= self._files_read_at + _FILE_PERIOD:
            await self._renew(reissue=expired)
        assert self._login
        return self._login

    async def after_refusal(self, refused: Login) -> Login:
        """Return the login to use after a 401. It is the same one if nothing has changed."""
        if self._renewal:
            await asyncio.shield(self._renewal)
        if refused == self._login:
            if reissue := monotonic() >= self._not_before:
                self._not_before = monotonic() + _GAP
            await self._renew(reissue=reissue)
        assert self._login
        return self._login

    async def close(self) -> None:
        if self._renewal:
            self._renewal.cancel()
            await asyncio.wait([self._renewal])

    async def _renew(self, *, reissue: bool) -> None:
        """Start a renewal, or join the one under way.

        It runs to its end even if the caller gives up, since a plugin may take longer than a
        request may wait.
        """
        if self._renewal is None:
            self._renewal = asyncio.create_task(self._try_to_renew(reissue=reissue))
        await asyncio.shield(self._renewal)

    async def _try_to_renew(self, *, reissue: bool) -> None:
        activity = "reloading credentials"
        try:
            if reissue:
                self._read_kubeconfig()
                await self._issue()
            self._login = self._assemble()
        except UsageError as error:
            self._not_before = monotonic() + _GAP
            self._failure_log.report(activity, error)
        else:
            self._failure_log.clear(activity)
        finally:
            self._files_read_at, self._renewal = monotonic(), None

    def _read_kubeconfig(self) -> None:
        activity = "reading the kubeconfig again"
        try:
            found = self.credentials.read_again()
        except UsageError as error:
            self._failure_log.report(activity, error)
            return
        self._failure_log.clear(activity)
        if found.user.oidc != self.credentials.user.oidc:
            self._oidc = None
        self.credentials = found

    async def _issue(self) -> None:
        user = self.credentials.user
        if user.plugin:
            self._issued = await run_plugin(user.plugin, self.credentials.cluster)
        elif user.oidc:
            self._oidc = self._oidc or Oidc(user.oidc, user.name)
            self._issued = await self._oidc.issue()
        else:
            self._issued = IssuedCredentials()

    def _assemble(self) -> Login:
        cluster, user, issued = self.credentials.cluster, self.credentials.user, self._issued
        headers = user.impersonation
        if token := issued.token or self._token():
            headers += (("Authorization", f"Bearer {token}"),)
        elif user.basic:
            headers += (("Authorization", user.basic),)
        tls = Tls(
            cluster.authority.read() if cluster.authority else None,
            cluster.insecure,
            cluster.server_name,
            issued.certificate or user.certificate.read(),
            issued.key or user.key.read(),
        )
        if self._login and self._login.tls == tls:
            return Login(cluster, headers, tls, self._login.context)
        return Login(cluster, headers, tls, new_context(tls, self.credentials.origin))

    def _token(self) -> str:
        """Return the token from the token file, or the inline one while the file is unusable."""
        user = self.credentials.user
        if user.token_file:
            try:
                data = read_file(user.token_file, "cannot read the token file")
                return checked_token(data.decode("utf-8-sig", "replace"), str(user.token_file))
            except UsageError:
                if not user.token:
                    raise
        return user.token and checked_token(user.token, self.credentials.origin)
