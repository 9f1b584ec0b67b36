"""The recorded replies of the complete UBS Engine daemon, served on unix sockets.

Nothing here models the daemon or uses the product's codec. A request's bytes select a reply's
bytes. Each situation was recorded on one node, so `answers` derives the rest:

- The cluster, the cables, the node list and the link list come from the master. They are served
  as recorded to every node on that side of the situation.
- The local node, the NUMA statistics and the node state get the slot number, host name and address
  of the node that they are about.
- A node that is alone is its own master, so its cluster and node list are renumbered too.
  A reply about one lost peer stands for all its peers.
- A call that a situation lacks is answered from the next situation named, and at last from
  `healthy` or `not-ai-mode`.

`renamed`, `with_id` and `without_cables` make the hardware of which there is no recording.
"""

import asyncio
import contextlib
import errno
import re
import socketserver
import struct
import tempfile
import threading
from collections import Counter, defaultdict
from pathlib import Path
from types import SimpleNamespace

from testing.vectors import STATE_CASES

SLOTS = (1, 2, 3, 4)
_HEADER = 17
"""The length of a request's header, and of a reply's. In both, bytes 5 to 8 are the body's."""
_NUMA_ROW, _LINK_ROW = 68, 24
_IPV4 = b"\2\0\0\0\x0a\x08\0"
_CASES = {(case["name"], case["call"]): case for case in STATE_CASES}
_FROM_THE_MASTER = ("node_list", "link_list", "cluster_info", "cable_list")
_UNCHANGED = ("numa_borrows", "fd_borrows", "shm_list", "urma_devices", "npu_probe")
_ABOUT_ANY_PEER = {
    "isolated-no-master": "isolated-no-master-slot1",
    "isolated-own-master": "isolated-own-master-slot1",
    "isolated-ex-master": "peer-dead-slot4",
    "clos": "clos-slot1",
    "clos-memory-frozen": "clos-slot1",
    "clos-memory-frozen-5min": "clos-slot1",
    "clos-after-port-notice": "clos-slot1",
}


def _u32(number):
    return struct.pack("<I", number)


def _requests():
    """The read-only requests, each with its call and the slot that it asks about."""
    known = {}
    for call in ("local_node", "node_state", *_FROM_THE_MASTER, *_UNCHANGED):
        case = _CASES.get(("healthy", call)) or _CASES["not-ai-mode", call]
        known[bytes.fromhex(case["request_hex"])] = call, None
    numa, state = (
        bytes.fromhex(_CASES["healthy-slot4", call]["request_hex"])
        for call in ("numa_stats", "node_state")
    )
    for slot in SLOTS:
        known[numa[:_HEADER] + _u32(slot)] = "numa_stats", slot
        known[state.replace(b"4\0", b"%d\0" % slot)] = "node_state", slot
    return known


_REQUESTS = _requests()


def answers(slot, *situations):
    """What the daemon in this slot replies, by call and by the slot asked about."""

    def first(call, names=situations):
        names = (*names, "healthy", "not-ai-mode")
        return next(_CASES[name, call] for name in names if (name, call) in _CASES)

    def about(other, case):
        recorded = case["args"].get("slot_id", case["asked_slot"])
        return _renumbered(case["call"], bytes.fromhex(case["response_hex"]), recorded, other)

    replies = {(call, None): about(slot, first(call)) for call in ("local_node", "node_state")}
    for call in (*_FROM_THE_MASTER, *_UNCHANGED):
        case = first(call)
        alone = case["name"] in ("isolated-own-master", "clos")
        replies[call, None] = about(slot, case) if alone else bytes.fromhex(case["response_hex"])
    for call in ("numa_stats", "node_state"):
        for other in SLOTS:
            names = [
                name
                for situation in situations
                for name in (f"{situation}-slot{other}", _ABOUT_ANY_PEER.get(situation), situation)
            ]
            replies[call, other] = about(other, first(call, situations if other == slot else names))
    return replies


def _renumbered(call, reply, old, new):
    """The reply with two slots exchanged."""
    body = reply[_HEADER:]
    if old == new or not body:
        return reply
    if call == "numa_stats":
        rows = [_u32(new) + row[4:] for row in _rows(body, _NUMA_ROW)]
        return _with_body(reply, body[:4] + b"".join(rows))
    if call in ("local_node", "node_list"):
        at = 4 * (call == "node_list")
        body = body[:at] + _u32(new) + body[at + 4 :]
        body = body.replace(_IPV4 + bytes([old]), _IPV4 + bytes([new]))
    swap = bytes.maketrans(b"%d%d" % (old, new), b"%d%d" % (new, old))
    places = rb"(?<=node)\d|(?<=\()\d(?=\))|(?<=:0)\d(?=00:0000\0)"
    body = re.sub(places, lambda digit: digit[0].translate(swap), body)
    if call == "cluster_info":
        count, *items = _items(body)
        rows = [b"".join(items[at : at + 4]) for at in range(0, len(items), 4)]
        body = _stream([count, *sorted(rows, key=lambda row: re.search(rb"\(\d\)", row)[0])])
    return _with_body(reply, body)


def _with_body(reply, body):
    return reply[:5] + _u32(len(body)) + reply[9:_HEADER] + body


def _rows(body, size):
    return [body[at : at + size] for at in range(4, len(body), size)]


def _items(stream):
    items, at = [], 12
    while at < len(stream):
        size = int.from_bytes(stream[at : at + 3], "little")
        items.append(stream[at : at + 4 + size + -size % 4])
        at += len(items[-1])
    return items


def _stream(items):
    payload = b"".join(items)
    return struct.pack("<3I", 255, 3, 12 + len(payload)) + payload


def renamed(replies, prefix):
    """Another rack: four other letters take the place of `node` in each host name."""
    assert len(prefix) == 4
    return {key: reply.replace(b"node", prefix.encode()) for key, reply in replies.items()}


def with_id(replies, super_pod_id):
    """A daemon that appends the SuperPod id, which the recorded version does not."""
    return replies | {
        key: _with_body(reply, reply[_HEADER:] + struct.pack("<H", super_pod_id))
        for key in (("local_node", None), ("node_list", None))
        if (reply := replies[key])[_HEADER:]
    }


def without_cables(replies, one, other):
    """Both cables of a pair are gone from both lists, as the one is in `cable-cut`."""
    links, cables = replies["link_list", None], replies["cable_list", None]
    rows = [r for r in _rows(links[_HEADER:], _LINK_ROW) if {r[0], r[12]} != {one, other}]
    count, *items = _items(cables[_HEADER:])
    items = [i for i in items if not (b"(%d)" % one in i and b"(%d)" % other in i)]
    count = count[:4] + struct.pack("<Q", len(items))
    return replies | {
        ("link_list", None): _with_body(links, _u32(len(rows)) + b"".join(rows)),
        ("cable_list", None): _with_body(cables, _stream([count, *items])),
    }


def side(*situations, slots=SLOTS):
    """The replies of these daemons, by slot."""
    return {slot: answers(slot, *situations) for slot in slots}


HEALTHY = side("healthy")
PEER_DEAD = side("peer-dead") | {4: None}
PEER_DAEMON_DEAD = side("peer-daemon-dead") | {4: None}
NEVER_STARTED = side("peer-never-started") | {4: None}
EX_MASTER_CUT_OFF = side("master-isolated") | side("isolated-ex-master", slots=[1])
BOOTED_CUT_OFF = side("master-isolated") | side("isolated-own-master", slots=[1])
PAIR_CUT = {slot: without_cables(HEALTHY[slot], 2, 3) for slot in SLOTS}
WITHOUT_MASTER = {
    "master-silent-60s": side("master-silent-60s", "isolated-no-master") | {1: None},
    "master-daemon-just-killed": side("master-daemon-just-killed", "isolated-no-master")
    | {1: None},
    "starting": side("starting"),
    "starting-without-itself": {
        slot: replies | {("local_node", None): HEALTHY[slot]["local_node", None]}
        for slot, replies in side("starting-without-itself", "starting").items()
    },
}
SITUATIONS = WITHOUT_MASTER | {
    "healthy": HEALTHY,
    "role-topo": side("role-topo"),
    "empty-body": side("empty-body", "bad-body"),
    "peer-never-started": NEVER_STARTED,
    "peer-daemon-dead": PEER_DAEMON_DEAD,
    "peer-dead": PEER_DEAD,
    "cable-cut": side("cable-cut"),
    "cable-cut-one-end-knows": side("cable-cut-one-end-knows"),
    "both-cables-cut": PAIR_CUT,
    "new-master-first-2s": side("new-master-first-2s", "isolated-no-master") | {1: None},
    "isolated-no-master": PEER_DEAD | side("isolated-no-master", slots=[4]),
    "isolated-own-master": PEER_DEAD | side("isolated-own-master", slots=[4]),
    "isolated-ex-master": EX_MASTER_CUT_OFF,
    "master-isolated": BOOTED_CUT_OFF,
    "clos": side("clos"),
    "clos-memory-frozen": side("clos-memory-frozen", "clos"),
    "clos-memory-frozen-5min": side("clos-memory-frozen-5min", "clos"),
    "clos-after-port-notice": side("clos-after-port-notice", "clos"),
    "ai-mode": side("ai-mode"),
}
"""Each recorded situation on a whole rack, and a pair that has lost both cables."""


class RecordedEngine:
    """One daemon within this process, for virtual time. Without replies it does not run."""

    def __init__(self, replies):
        self.replies = replies

    async def connect(self):
        if not (replies := self.replies):
            raise ConnectionRefusedError(errno.ECONNREFUSED, "Connection refused")
        reader = asyncio.StreamReader()
        return reader, SimpleNamespace(
            write=lambda request: reader.feed_data(replies[_REQUESTS[request]]),
            close=reader.feed_eof,
        )


class RecordedHardware(contextlib.ExitStack):
    """A socket for each node, whose replies can be exchanged while daemons read it."""

    def __init__(self):
        super().__init__()
        self.calls = defaultdict(Counter)
        """The requests so far, by node and then by call and slot."""
        self.unknown_requests = []
        # pytest's own folders can be too long for a socket.
        self._folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._replies, self._servers = {}, {}
        self.callback(lambda: self.play(dict.fromkeys(self._servers)))

    def socket(self, node):
        return self._folder / f"{node}.sock"

    def play(self, replies_by_node):
        """Switch these nodes at once. None stands for a daemon that does not run."""
        self._replies |= {node: replies for node, replies in replies_by_node.items() if replies}
        for node, replies in replies_by_node.items():
            if replies and node not in self._servers:
                self._servers[node] = self._listen(node)
            elif not replies and (server := self._servers.pop(node, None)):
                self.socket(node).unlink()
                server.shutdown()
                server.server_close()

    def _listen(self, node):
        def answer(connection, _address, _server):
            with contextlib.suppress(ConnectionError), connection.makefile("rb") as stream:
                while header := stream.read(_HEADER):
                    request = header + stream.read(int.from_bytes(header[5:9], "little"))
                    if not (key := _REQUESTS.get(request)):
                        self.unknown_requests.append(request.hex())
                        return
                    self.calls[node][key] += 1
                    connection.sendall(self._replies[node][key])

        server = socketserver.ThreadingUnixStreamServer(str(self.socket(node)), answer)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        return server
