"""Retries the reads of a one-shot command. A daemon has its own retries, which never end."""

import asyncio
from collections.abc import Mapping

from superpod.kube.api import Api
from superpod.kube.transport import JSON, ApiError, DroppedError

_RETRIES = 10


class RetryingApi(Api):
    """Repeats a read as kubectl does: when the server asks for that, or drops the connection."""

    # A command soon ends, so fewer requests are worth more to it than less memory.
    page_size = 1000

    async def read(
        self, path: str, params: Mapping[str, str] | None = None, accept: str = JSON
    ) -> bytes:
        for _ in range(_RETRIES):
            try:
                return await self.exchange("GET", path, params or {}, accept=accept)
            except ApiError as error:
                asked = error.status == 429 or (error.status >= 500 and error.retry_after > 0)
                if not (asked or isinstance(error, DroppedError)):
                    raise
                await asyncio.sleep(error.retry_after or 1.0)
        return await self.exchange("GET", path, params or {}, accept=accept)
