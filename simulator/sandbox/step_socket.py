"""Carries one step from `superpod-sim do` to the running sandbox, and its outcome back."""

import asyncio
import contextlib
import os
import select
import socket
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import msgspec

from superpod.runtime.errors import UsageError

# A socket's path may have only 107 bytes, so this one is relative to the sandbox's folder.
_SOCKET = "state/steps.sock"
_LONGEST_STEP = 1024 * 1024
_USUAL_TIME = 5.0


class Outcome(msgspec.Struct, frozen=True):
    status: int
    """This is the exit status of `do`."""
    text: str


ENDED = Outcome(1, "the sandbox has ended")


async def listen(apply: Callable[[list[str]], Awaitable[Outcome]]) -> asyncio.Server:
    """The working directory must be the sandbox's folder."""

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            try:
                words = msgspec.json.decode(await reader.readline(), type=list[str])
            except ValueError as error:
                outcome = Outcome(2, f"the step cannot be read: {error}")
            else:
                outcome = await apply(words)
            writer.write(msgspec.json.encode(outcome))
            await writer.drain()

    return await asyncio.start_unix_server(answer, _SOCKET, limit=_LONGEST_STEP)


def send(folder: Path, words: Sequence[str], on_delay: Callable[[], None]) -> Outcome:
    """The folder stays the working directory, since the user may not be let back into the last."""
    try:
        request = msgspec.json.encode(words) + b"\n"
    except UnicodeEncodeError:
        raise UsageError("the step is not UTF-8") from None
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            os.chdir(folder)
            connection.connect(_SOCKET)
        except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
            cause = (
                f"no sandbox is ready in {folder}; start one with `superpod-sim up`, or give --dir"
            )
            raise UsageError(cause) from None
        connection.sendall(request)
        if not select.select([connection], [], [], _USUAL_TIME)[0]:
            on_delay()
        with connection.makefile("rb") as reply:
            answer = reply.read()
    return msgspec.json.decode(answer, type=Outcome) if answer else ENDED
