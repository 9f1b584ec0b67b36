"""The gRPC calls of the kubelet and of KubeVirt's hooks, with the fields that we use.

The message classes are made at import, so no generated code ties us to one protobuf release.
"""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

# gRPC's core would write to stderr in a format of its own. Its failures reach us as errors.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from superpod.runtime.settings import UsageError

# By message and field: the field's number and type. A type in a list is repeated.
_MESSAGES: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Nothing": {},
    "Options": {"pre_start": (1, "bool"), "has_preferences": (2, "bool")},
    "Registration": {
        "version": (1, "string"),
        "endpoint": (2, "string"),
        "resource": (3, "string"),
        "options": (4, "Options"),
    },
    "NumaNode": {"id": (1, "int64")},
    "Affinity": {"nodes": (1, ["NumaNode"])},
    "Device": {"id": (1, "string"), "health": (2, "string"), "affinity": (3, "Affinity")},
    "Devices": {"devices": (1, ["Device"])},
    "Wish": {"available": (1, ["string"]), "required": (2, ["string"]), "size": (3, "int32")},
    "Wishes": {"containers": (1, ["Wish"])},
    "Choice": {"ids": (1, ["string"])},
    "Choices": {"containers": (1, ["Choice"])},
    # On the wire, a map is a list of pairs.
    "Variable": {"name": (1, "string"), "value": (2, "string")},
    "Grant": {"variables": (1, ["Variable"])},
    "Grants": {"containers": (1, ["Grant"])},
    "Holding": {"resource": (1, "string"), "ids": (2, ["string"])},
    "Container": {"allocated": (2, ["Holding"])},
    "Pod": {"containers": (3, ["Container"])},
    "Pods": {"pods": (1, ["Pod"])},
    "HookPoint": {"name": (1, "string")},
    "Hook": {"name": (1, "string"), "points": (3, ["HookPoint"]), "versions": (4, ["string"])},
    "Domain": {"xml": (1, "bytes")},
}
_LONGEST_SOCKET_PATH = 107


def _message_classes() -> SimpleNamespace:
    file = descriptor_pb2.FileDescriptorProto(name="cpupin", package="cpupin", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field_name, (number, kind) in fields.items():
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if isinstance(kind, list) else field.LABEL_OPTIONAL
            kind = kind[0] if isinstance(kind, list) else kind
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".cpupin.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return SimpleNamespace(**{name: classes[f"cpupin.{name}"] for name in _MESSAGES})


messages = _message_classes()


@dataclass(frozen=True)
class Method:
    path: str
    request: Any
    response: Any
    streams: bool = False


_PLUGIN, _CALLBACKS = "/v1beta1.DevicePlugin", "/kubevirt.hooks.v1alpha3.Callbacks"
REGISTER = Method("/v1beta1.Registration/Register", messages.Registration, messages.Nothing)
OPTIONS = Method(f"{_PLUGIN}/GetDevicePluginOptions", messages.Nothing, messages.Options)
WATCH = Method(f"{_PLUGIN}/ListAndWatch", messages.Nothing, messages.Devices, streams=True)
PREFER = Method(f"{_PLUGIN}/GetPreferredAllocation", messages.Wishes, messages.Choices)
ALLOCATE = Method(f"{_PLUGIN}/Allocate", messages.Choices, messages.Grants)
PRE_START = Method(f"{_PLUGIN}/PreStartContainer", messages.Choice, messages.Nothing)
LIST_PODS = Method("/v1.PodResourcesLister/List", messages.Nothing, messages.Pods)
INFO = Method("/kubevirt.hooks.info.Info/Info", messages.Nothing, messages.Hook)
DEFINE = Method(f"{_CALLBACKS}/OnDefineDomain", messages.Domain, messages.Domain)
SHUTDOWN = Method(f"{_CALLBACKS}/Shutdown", messages.Nothing, messages.Nothing)

Context = grpc.aio.ServicerContext[Any, Any]
Handlers = Mapping[Method, Callable[[Any, Context], Any]]


class CallError(Exception):
    pass


def _address(socket: Path) -> str:
    """gRPC reads it as a URL."""
    return f"unix:{quote(os.fsencode(socket))}"


async def call(socket: Path, method: Method, request: Any, timeout: float = 5.0) -> Any:
    # Go servers refuse the default authority, which is the socket's escaped path.
    options = [("grpc.default_authority", "localhost"), ("grpc.use_local_subchannel_pool", 1)]
    async with grpc.aio.insecure_channel(_address(socket), options) as channel:
        send = channel.unary_unary(
            method.path, method.request.SerializeToString, method.response.FromString
        )
        try:
            return await send(request, timeout=timeout)
        except grpc.aio.AioRpcError as error:
            raise CallError(f"{socket}: {error.details()}") from None


@contextlib.asynccontextmanager
async def serving(socket: Path, handlers: Handlers, grace: float = 0.0) -> AsyncIterator[None]:
    if len(os.fsencode(socket)) > _LONGEST_SOCKET_PATH:
        raise UsageError(f"{socket} is too long for a socket: over {_LONGEST_SOCKET_PATH} bytes")
    server = grpc.aio.server()
    for method, handle in handlers.items():
        _, service, name = method.path.split("/")
        wrap: Any = (
            grpc.unary_stream_rpc_method_handler
            if method.streams
            else grpc.unary_unary_rpc_method_handler
        )
        handler = wrap(handle, method.request.FromString, method.response.SerializeToString)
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
