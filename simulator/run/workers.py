"""Spreads simulations over several processes."""

import contextlib
import multiprocessing
import signal
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_POLL = 0.2


def _start(setup: Callable[[], None] | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if setup:
        setup()


@contextlib.contextmanager
def in_processes(
    work: Callable[[T], R],
    tasks: Iterable[T],
    jobs: int,
    setup: Callable[[], None] | None = None,
    on_wait: Callable[[], None] = lambda: None,
) -> Iterator[Iterator[R]]:
    """Give the results in the order of the tasks. Each process calls `setup` first."""
    others = set(multiprocessing.active_children())
    with multiprocessing.get_context("spawn").Pool(jobs, _start, [setup]) as pool:
        workers, pending = set(multiprocessing.active_children()) - others, pool.imap(work, tasks)

        def results() -> Iterator[R]:
            # A pool replaces a worker that has died, and then waits for ever for its result.
            while all(worker.exitcode is None for worker in workers):
                on_wait()
                try:
                    yield pending.next(_POLL)
                except multiprocessing.TimeoutError:
                    continue
                except StopIteration:
                    return
            raise ChildProcessError("a process was killed; if memory is short, try fewer --jobs")

        yield results()
