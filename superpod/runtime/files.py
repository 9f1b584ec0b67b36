"""Reads the small files that a command is given."""

from pathlib import Path

from superpod.runtime.errors import UsageError


def read_if_present(path: Path, limit: int) -> bytes | None:
    """Return None for a missing file.

    An unreadable one, or one of more than `limit` bytes, raises `UsageError`.
    """
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit // 1024} KiB")
    return content
