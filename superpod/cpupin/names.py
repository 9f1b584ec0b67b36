"""This module holds the names that the plugin, the webhook and the hook share."""

import re

SERVICE = "superpod-cpupin"
"""The webhook's Service and its MutatingWebhookConfiguration both have this name."""
GUEST = "VirtualMachineInstance"
RESOURCE = "matrix.openfuyao.cn/cores"
LABEL = "matrix.openfuyao.cn/cpu-pinning"
SOCKETS_ANNOTATION = "matrix.openfuyao.cn/cpu-sockets"
CACHE_ANNOTATION = "matrix.openfuyao.cn/cpu-cache-mode"
CACHE_MODES = ("auto", "passthrough", "emulate", "disable", "none")
VARIABLE = "PINNED_CPUS"
SOCKET_VARIABLE_PREFIX = f"{VARIABLE}_SOCKET_"


def resource_of(socket: int | None) -> str:
    return RESOURCE if socket is None else f"{RESOURCE}-socket-{socket}"


def is_core_resource(resource: str) -> bool:
    return re.fullmatch(rf"{re.escape(RESOURCE)}(-socket-[0-9]+)?", resource) is not None
