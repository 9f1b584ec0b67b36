"""The base of the types that the commands print as JSON, and how they write times."""

from datetime import datetime

import msgspec


class Record(msgspec.Struct, frozen=True, rename="camel"):
    """Has camelCase keys, and keeps every key even if its value is the default."""


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")
