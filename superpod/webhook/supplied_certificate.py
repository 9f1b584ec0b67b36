"""This module serves a certificate from files, which somebody else renews."""

import asyncio
import logging
from pathlib import Path

from superpod.runtime.errors import UsageError
from superpod.runtime.files import read_if_present
from superpod.runtime.logs import FailureLog
from superpod.webhook.tls import CertificateSource, load_context

log = logging.getLogger(__name__)

_POLL = 1.0


class SuppliedCertificate(CertificateSource):
    def __init__(self, cert_file: Path, key_file: Path) -> None:
        super().__init__()
        self._files = cert_file, key_file
        self._content: list[bytes] = []
        self._failure = "it has not been read yet"

    async def run(self) -> None:
        """Load the files, and again whenever they change.

        If they are unusable, or only half replaced, the old certificate stays in use.
        """
        troubles = FailureLog(log)
        while True:
            what = "the renewed certificate" if self._current else "the certificate"
            activity = f"loading {what}"
            try:
                if self.load_if_changed():
                    log.info("loaded %s", what)
            except UsageError as error:
                self._failure = str(error)
                troubles.report(activity, error)
            else:
                troubles.forget(activity)
            await asyncio.sleep(_POLL)

    def why_not_ready(self) -> str | None:
        return None if self._current else f"no certificate: {self._failure}"

    def load_if_changed(self) -> bool:
        """Tell whether the files held something new. Raises `UsageError` if it is unusable."""
        if (content := list(map(_read, self._files))) == self._content:
            return False
        try:
            self._current = load_context(*content)
        except ValueError as error:
            raise UsageError(
                f"{self._files[0]} and {self._files[1]} are not a certificate and its unencrypted "
                f"key: {error}"
            ) from None
        self._content = content
        return True


def _read(path: Path) -> bytes:
    if (content := read_if_present(path, 1024 * 1024)) is None:
        raise UsageError(f"there is no file {path}")
    return content
