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
        self._load_if_changed()

    async def run(self) -> None:
        """Reload the files when they change.

        If they are unusable, or only half replaced, the old certificate stays in use.
        """
        troubles, activity = FailureLog(log), "loading the renewed certificate"
        while True:
            await asyncio.sleep(_POLL)
            try:
                if self._load_if_changed():
                    log.info("loaded the renewed certificate")
            except UsageError as error:
                troubles.report(activity, error)
            else:
                troubles.forget(activity)

    def _load_if_changed(self) -> bool:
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
