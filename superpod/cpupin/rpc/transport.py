"""This module calls and serves gRPC methods over Unix sockets.

A method is named as on the wire, PACKAGE.SERVICE/METHOD, and must be in one of the .proto files.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

# gRPC's core would write to stderr in a format of its own. Its failures reach us as errors.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc

from superpod.cpupin.rpc.messages import signature_of
from superpod.runtime.errors import UsageError

_LONGEST_SOCKET_PATH = 107

Context = grpc.aio.ServicerContext[Any, Any]
Handlers = Mapping[str, Callable[[Any, Context], Any]]


class CallError(Exception):
    """A gRPC call failed. The message names the socket and the cause."""


def _address(socket: Path) -> str:
    """Escape the socket's path, because gRPC reads the address as a URL."""
    return f"unix:{quote(os.fsencode(socket))}"


async def call(socket: Path, method: str, request: Any, timeout: float = 5.0) -> Any:
    signature = signature_of(method)
    # Go servers refuse the default authority, which is the socket's escaped path.
    options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(_address(socket), options) as channel:
        send = channel.unary_unary(
            f"/{method}", signature.request.SerializeToString, signature.response.FromString
        )
        try:
            return await send(request, timeout=timeout)
        except grpc.aio.AioRpcError as error:
            raise CallError(f"{socket}: {error.details()}") from None


@contextlib.asynccontextmanager
async def serving(socket: Path, handlers: Handlers, grace: float = 0.0) -> AsyncIterator[None]:
    """Serve the handlers during the block. Calls under way then get `grace` seconds to finish."""
    if len(os.fsencode(socket)) > _LONGEST_SOCKET_PATH:
        raise UsageError(f"{socket} is too long for a socket: over {_LONGEST_SOCKET_PATH} bytes")
    server = grpc.aio.server()
    for method, handle in handlers.items():
        service, name = method.split("/")
        signature = signature_of(method)
        wrap: Any = (
            grpc.unary_stream_rpc_method_handler
            if signature.streams
            else grpc.unary_unary_rpc_method_handler
        )
        handler = wrap(handle, signature.request.FromString, signature.response.SerializeToString)
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(service, {name: handler})]
        )
    try:
        server.add_insecure_port(_address(socket))
    except RuntimeError:
        raise UsageError(f"cannot make the socket {socket}: is its folder writable?") from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(grace)
        socket.unlink(missing_ok=True)
