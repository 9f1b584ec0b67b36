"""Parsers for the flags that describe pods and labels. Each raises ValueError."""

import re

from superpod.api.names import LABEL_VALUE_PATTERN, is_namespace, is_object_name
from superpod.api.pod import Toleration
from superpod.api.quantity import thousandths

_KEY = r"(?:[a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-A-Za-z0-9_.]*"


def parse_pairs(text: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for part in text.split(","):
        key, sign, value = (piece.strip() for piece in part.partition("="))
        if not (sign and re.fullmatch(_KEY, key)):
            raise ValueError(f"{part!r} is not NAME=VALUE")
        if pairs.setdefault(key, value) != value:
            raise ValueError(f"{key} is given twice")
    return pairs


def parse_labels(text: str) -> dict[str, str]:
    return {key: _label_value(value) for key, value in parse_pairs(text).items()}


def _label_value(text: str) -> str:
    if not re.match(LABEL_VALUE_PATTERN, text):
        raise ValueError(f"{text!r} is not a label value: use up to 63 of A-Z a-z 0-9 - _ .")
    return text


def parse_requests(text: str) -> dict[str, int]:
    requests = {name: thousandths(value) for name, value in parse_pairs(text).items()}
    for name, amount in requests.items():
        if "/" in name and amount % 1000:
            raise ValueError(f"{name} takes a whole number")
        if not re.fullmatch(r"cpu|memory|ephemeral-storage|hugepages-\w+|.+/.+", name):
            raise ValueError(f"{name!r} is not a resource such as cpu, memory or huawei.com/npu")
    if not any(requests.values()):
        raise ValueError("pods that request nothing escape Volcano's topology constraints")
    return {name: amount for name, amount in requests.items() if amount}


def parse_toleration(text: str) -> Toleration:
    effects = "NoSchedule|NoExecute|PreferNoSchedule"
    if not (match := re.fullmatch(rf"({_KEY})(?:=([-\w.]*))?(?::({effects}))?", text)):
        raise ValueError(f"{text!r} is not KEY[=VALUE][:EFFECT]")
    key, value, effect = match.groups()
    return Toleration(key, "Exists" if value is None else "Equal", value or "", effect or "")


def parse_move(text: str) -> tuple[str, str]:
    target, sign, value = text.partition("=")
    node, colon, label = target.partition(":")
    if not (sign and is_object_name(node)) or (colon and not re.fullmatch(_KEY, label)):
        raise ValueError(f"{text!r} is not NODE=ID or NODE:LABEL=VALUE")
    return target, _label_value(value)


def parse_key(text: str) -> str:
    namespace, _, name = text.partition("/")
    if not (is_namespace(namespace) and is_object_name(name)):
        raise ValueError(f"{text!r} is not NAMESPACE/NAME")
    return text
