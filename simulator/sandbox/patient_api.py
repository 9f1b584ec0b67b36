"""Holds the requests of steps back while another step keeps the API server away."""

import asyncio
from typing import Any

from superpod.kube.api import Api
from superpod.kube.transport import ApiError, Transport


class PatientApi(Api):
    def __init__(self, transport: Transport, is_up: asyncio.Event) -> None:
        super().__init__(transport)
        self._is_up = is_up

    async def exchange(self, *arguments: Any, **options: Any) -> bytes:
        while True:
            await self._is_up.wait()
            try:
                return await super().exchange(*arguments, **options)
            except ApiError as error:
                if error.status or self._is_up.is_set():
                    raise
