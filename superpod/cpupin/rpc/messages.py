"""This module makes the message classes that the .proto files in this folder describe.

`python -m tools.protos` compiles those files into descriptors.binpb. Unlike generated Python code,
that file does not tie us to one release of protobuf, and loading it needs no compiler.
"""

from importlib import resources
from types import SimpleNamespace
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool
from google.protobuf.message_factory import GetMessageClass

_POOL = descriptor_pool.DescriptorPool()
_COMPILED = (resources.files("superpod.cpupin.rpc") / "descriptors.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_COMPILED).file:
    _POOL.Add(_file)


def _message_classes(file: str) -> SimpleNamespace:
    types = _POOL.FindFileByName(file).message_types_by_name
    return SimpleNamespace(**{name: GetMessageClass(kind) for name, kind in types.items()})


device_plugin = _message_classes("device_plugin.proto")
pod_resources = _message_classes("pod_resources.proto")
hook_info = _message_classes("hook_info.proto")
hook_callbacks = _message_classes("hook_callbacks.proto")


class Signature(NamedTuple):
    """Holds the message classes of a gRPC method, and whether it streams its responses."""

    request: Any
    response: Any
    streams: bool


def signature_of(method: str) -> Signature:
    """Look up a method by its name on the wire, which is PACKAGE.SERVICE/METHOD."""
    found = _POOL.FindMethodByName(method.replace("/", "."))
    request, response = GetMessageClass(found.input_type), GetMessageClass(found.output_type)
    return Signature(request, response, found.server_streaming)
