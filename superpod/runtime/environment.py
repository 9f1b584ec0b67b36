"""Supplies the wall clock and randomness, which a simulation replaces.

Delays use the event loop's clock instead.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random


@dataclass(frozen=True)
class Environment:
    now: Callable[[], float] = time.time
    random: Random = field(default_factory=Random)


def monotonic() -> float:
    return asyncio.get_running_loop().time()
