"""Serves the requests to one UBS Engine, with its limit on requests and its injected faults."""

import asyncio
import contextlib
import errno
import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from simulator.hardware.ubse import wire
from simulator.hardware.ubse.answers import FabricAnswers
from simulator.hardware.ubse.sessions import Pipe, Session, Sessions
from superpod.ubse import codec
from superpod.ubse.codec import Call
from superpod.ubse.errors import Status, UbseProtocolError, UbseStatusError
from superpod.ubse.exchange import Reader, Writer
from superpod.ubse.stream import StreamReader

MOST_IN_PROGRESS = 8
_CALLS = {call.value: call for call in Call}
_WORK_TIME = 0.002
MASTER_TIMEOUT = 60.0

Answer = Callable[[Call, int | None], bytes]


@dataclass(eq=False)
class EngineFault:
    """Makes one call fail, be slow or be garbled. If `call` is None, it applies to every call."""

    call: Call | None = None
    status: int = 0
    delay: float = 0.0
    garbled: bool = False


_NO_FAULT = EngineFault()


class Engine:
    """Serves one server's calls. All callers count as one user, as a host's root processes do."""

    def __init__(self, answers: FabricAnswers) -> None:
        self.answers = answers
        self.answer: Answer = answers
        self.faults: list[EngineFault] = []
        self.running = True
        self.hung = False
        self.on_state: Callable[[], None] = lambda: None
        """This tells the election of each start, exit and hang."""
        self.on_switch: Callable[[], None] = lambda: None
        """This tells the socket of each start and exit."""
        self.requests = Counter[tuple[int, int]]()
        """This counts the requests by module and operation."""
        self.most_in_progress = 0
        self._sessions = Sessions(self._begin)
        self._work: dict[Session, asyncio.TimerHandle] = {}
        self._held: list[Callable[[], None]] = []

    @property
    def in_progress(self) -> int:
        return len(self._work)

    def switch(self, *, running: bool) -> None:
        """Start or stop the daemon."""
        self.running = running
        if not running:
            while self._work:
                self._work.popitem()[1].cancel()
            self._sessions.drop_all()
            self._held.clear()
        self.on_state()
        self.on_switch()

    def hang(self, *, hung: bool) -> None:
        """A hung daemon keeps its connections, and answers nobody until it goes on."""
        self.hung = hung
        self.on_state()
        held, self._held = self._held, []
        for go_on in held:
            go_on()

    async def accept(self, reader: asyncio.StreamReader, writer: Writer) -> None:
        session = self._sessions.open(writer.write, writer.close)
        with contextlib.closing(session), contextlib.suppress(ConnectionError):
            while data := await reader.read(1 << 16):
                session.write(data)

    async def connect(self) -> tuple[Reader, Writer]:
        """Open a connection within this process, which also works in virtual time."""
        if not self.running or self.answers.until_socket_opens():
            raise OSError(errno.ECONNREFUSED, "the daemon is down")
        replies = Pipe()
        return replies, self._sessions.open(replies.write, replies.close)

    def _begin(self, session: Session, code: tuple[int, int], body: bytes, number: int) -> None:
        if self.hung:
            self._held.append(functools.partial(self._begin, session, code, body, number))
            return
        if session not in self._sessions.deadlines:
            return
        self.requests[code] += 1
        if (others := len(self._work)) >= MOST_IN_PROGRESS:
            session.reply(wire.reply(Status.BUSY, request_id=number))
            return
        call, fault = _CALLS.get(code), _NO_FAULT
        if self.faults:
            fault = _combined([fault for fault in self.faults if fault.call in (None, call)])
        waits = call is not None and not fault.status and self.answers.goes_to_silent_master(call)
        answer = self.answers.after_silence if waits else self.answer

        def finish() -> None:
            del self._work[session]
            session.reply(_reply(answer, call, body, fault, number))

        # A request keeps its place until it is done, even if its client has left.
        delay = max(MASTER_TIMEOUT if waits else _WORK_TIME, fault.delay)
        self._work[session] = asyncio.get_running_loop().call_later(delay, self._go_on, finish)
        if others >= self.most_in_progress:
            self.most_in_progress = others + 1

    def _go_on(self, work: Callable[[], None]) -> None:
        if self.hung:
            self._held.append(functools.partial(self._go_on, work))
        else:
            work()


def _combined(faults: list[EngineFault]) -> EngineFault:
    return EngineFault(
        status=next((fault.status for fault in faults if fault.status), 0),
        delay=max((fault.delay for fault in faults), default=0.0),
        garbled=any(fault.garbled for fault in faults),
    )


def _reply(
    answer: Answer, call: Call | None, request: bytes, fault: EngineFault, request_id: int
) -> bytes:
    try:
        if call is None:
            raise UbseStatusError(Status.NOT_READY)
        if fault.status:
            raise UbseStatusError(fault.status)
        body = answer(call, _slot_in(call, request))
    except UbseStatusError as error:
        return wire.reply(error.status, request_id=request_id)
    if fault.garbled:
        # There is no checksum, so only a cut is certain to be noticed.
        body = body[: len(body) // 2]
    if len(body) > codec.MAX_BODY:
        return wire.reply(Status.REPLY_TOO_LARGE)
    return wire.reply(0, body, request_id)


def _slot_in(call: Call, request: bytes) -> int | None:
    """Return the slot that the request asks about, or raise `UbseStatusError` for a bad body."""
    if not request and call in (Call.URMA_DEVICES, Call.CLUSTER_INFO):
        raise UbseStatusError(Status.EMPTY_REQUEST)
    if call is Call.NUMA_STATS:
        if len(request) < codec.U32.size:
            raise UbseStatusError(Status.SHORT_REQUEST)
        return int.from_bytes(request[: codec.U32.size], "little")
    if request and call is Call.NODE_STATE:
        try:
            return int(StreamReader(request).text())
        except (UbseProtocolError, ValueError):
            raise UbseStatusError(Status.SHORT_REQUEST) from None
    return None
