import asyncio
import threading

import pytest

from superpod.runtime.environment import monotonic


async def test_timers_fire_by_time_and_then_in_the_order_in_which_they_were_set():
    loop, fired = asyncio.get_running_loop(), []
    timers = [loop.call_at(2 - number % 2, fired.append, number) for number in range(500)]
    for timer in timers[::3]:
        timer.cancel()
    await asyncio.sleep(3)
    assert fired == [n for n in (*range(1, 500, 2), *range(0, 500, 2)) if n % 3]


@pytest.mark.parametrize("start", [0, 7 * 86400, 1e9])
async def test_a_timer_is_never_early_and_at_most_a_microsecond_late(start):
    await asyncio.sleep(start)
    for delay in (1e-7, 0.1, 1 / 3, 0.002):
        due = monotonic() + delay
        await asyncio.sleep(delay)
        assert -1e-9 <= monotonic() - due <= 1.2e-6


async def test_a_failed_callback_is_reported_and_the_loop_goes_on():
    loop, errors = asyncio.get_running_loop(), []
    loop.set_exception_handler(lambda _, context: errors.append(type(context["exception"])))
    loop.call_soon(lambda: 1 / 0)
    await asyncio.sleep(1)
    assert errors == [ZeroDivisionError]


async def test_a_loop_without_timers_waits_for_a_thread():
    loop, done = asyncio.get_running_loop(), asyncio.Event()
    threading.Thread(target=loop.call_soon_threadsafe, args=[done.set]).start()
    await done.wait()
    assert monotonic() == 0
