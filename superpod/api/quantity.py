"""Byte counts as Kubernetes quantities."""

INT64_MAX = 2**63 - 1
_BINARY_SUFFIXES = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")


def format_bytes(count: int) -> str:
    """The exact BinarySI form: the largest suffix that leaves a whole number."""
    count = min(count, INT64_MAX)
    power = 0
    while count and count % 1024 == 0:
        count //= 1024
        power += 1
    return f"{count}{_BINARY_SUFFIXES[power]}"
