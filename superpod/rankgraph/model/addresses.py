"""This module parses and joins the IP addresses and EIDs of NPUs."""

import re
import socket
from collections.abc import Iterable

_EID = re.compile(r"[0-9a-fA-F]{32}")
_ZEROS = ("0.0.0.0", "::", "0" * 32)
_FAMILIES = {"IPV4": socket.AF_INET, "IPV6": socket.AF_INET6}


def canonical_address(text: str, kind: str) -> str | None:
    """Return the usual spelling of an address, or None if it is not of this kind."""
    if kind == "EID":
        return text.lower() if _EID.fullmatch(text) else None
    try:
        return socket.inet_ntop(_FAMILIES[kind], socket.inet_pton(_FAMILIES[kind], text))
    except (OSError, ValueError):
        return None


def split_addresses(text: str) -> list[str]:
    return text.removesuffix(",").split(",") if text else []


def is_zero_address(address: str | None) -> bool:
    """Tell whether a canonical address is all zeros, which HCCL takes for no address."""
    return address in _ZEROS


def join_addresses(addresses: Iterable[str | None]) -> str | None:
    """Join addresses with commas, as a `Rank` holds them, and leave out empty and zero ones."""
    return ",".join(a for a in addresses if a and not is_zero_address(a)) or None
