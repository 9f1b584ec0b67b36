"""`superpod ubse`."""

from typing import Any

import click
import msgspec

from superpod.cli.oneshot import echo_json
from superpod.cli.options import PERIOD, SOCKET, option, output
from superpod.output.tables import paragraph, screen_width, table
from superpod.runtime import loop
from superpod.runtime.errors import UsageError
from superpod.ubse.client import DEFAULT_SOCKET, UbseClient
from superpod.ubse.codec import Call
from superpod.ubse.errors import UbseError
from superpod.ubse.records import (
    UNUSED,
    CableEnd,
    ClusterNode,
    NodeInfo,
    NodeRef,
    ShmImport,
    UrmaDevice,
)


class _Calls(click.Choice[str]):
    def normalize_choice(self, choice: object, ctx: click.Context | None) -> str:
        return str(choice).lower().replace("_", "-")


class _Probe(msgspec.Struct):
    ai_mode: bool


@click.command()
@click.argument("call", type=_Calls([call.name.lower() for call in Call]))
@option(
    "--slot",
    type=click.IntRange(0, 2**32 - 1),
    help="For numa-stats and node-state. Without it: this node.",
)
@option("--ubse-socket", type=SOCKET, default=DEFAULT_SOCKET, help="UBS Engine's socket.")
@option("--ubse-timeout", type=PERIOD, default=5.0, help="Deadline of one call.")
@output("table", "json")
def ubse(call: str, slot: int | None, ubse_socket: str, ubse_timeout: float, output: str) -> None:
    """Print what this node's UBS Engine answers to one read-only call."""
    if slot is not None and call not in ("numa_stats", "node_state"):
        raise UsageError("--slot is for numa-stats and node-state only")

    async def ask() -> Any:
        client = UbseClient(ubse_socket, timeout=ubse_timeout)
        if call == "numa_stats":
            return await client.numa_stats(
                (await client.local_node()).slot_id if slot is None else slot
            )
        if call == "node_state":
            return await client.node_state(slot)
        if call == "npu_probe":
            return _Probe(await client.ai_mode())
        return await getattr(client, call)()

    try:
        answer = loop.run(ask())
    except UbseError as error:
        raise click.ClickException(str(error)) from None
    if output == "json":
        echo_json(_plain(answer))
    elif answer == []:
        click.echo("The list is empty.", err=True)
    else:
        click.echo(_text(answer if isinstance(answer, list) else [answer]))


def _fields(record: msgspec.Struct) -> dict[str, Any]:
    fields = msgspec.structs.asdict(record)
    if isinstance(record, ClusterNode):
        return fields | {"online": record.online}
    return fields | {"healthy": record.healthy} if isinstance(record, UrmaDevice) else fields


def _plain(value: object) -> object:
    if isinstance(value, msgspec.Struct):
        return {_camel(name): _plain(field) for name, field in _fields(value).items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.hex() if isinstance(value, bytes) else value


def _camel(name: str) -> str:
    first, *others = name.split("_")
    return first + "".join(word[0].upper() + word[1:] for word in others)


def _brief(value: object) -> str:
    if isinstance(value, ShmImport):
        return _brief(value.import_node)
    if isinstance(value, NodeRef) and not isinstance(value, NodeInfo):
        return f"{value.host_name}({value.slot_id})"
    if isinstance(value, CableEnd):
        if value.slot_id is None:
            return "offline"
        port = "down" if value.port_id is None else f"{value.socket_id}/{value.port_id}"
        return f"{value.host_name}({value.slot_id}) {port} {value.interface or ''}".rstrip()
    if isinstance(value, tuple):
        parts = [_brief(item) for item in value if item != UNUSED]
        return ",".join(filter(None, parts[:8])) + (f",+{len(parts) - 8}" if parts[8:] else "")
    if isinstance(value, bytes):
        return value.rstrip(b"\0").hex()
    return "" if value is None else str(value)


def _text(records: list[msgspec.Struct]) -> str:
    """A table, or a block for each record where a table would not fit."""
    headings = [name.upper() for name in _fields(records[0])]
    rows = [list(map(_brief, _fields(record).values())) for record in records]
    needed = sum(max(map(len, column)) + 2 for column in zip(headings, *rows, strict=True))
    if needed <= (screen_width() or needed):
        return table(headings, rows)
    indent = max(map(len, headings)) + 2
    return "\n\n".join(
        "\n".join(paragraph(v or "-", indent, h) for h, v in zip(headings, row, strict=True))
        for row in rows
    )
