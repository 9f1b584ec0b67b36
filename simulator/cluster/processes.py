"""Runs several daemons as named tasks of one process, and puts those names in their logs."""

import asyncio
import logging
from collections.abc import Coroutine
from contextvars import ContextVar, copy_context
from typing import Any

_NAME = ContextVar("process", default="")


def start_as(name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    context = copy_context()
    context.run(_NAME.set, name)
    return asyncio.create_task(work, name=name, context=context)


def name_process(record: logging.LogRecord) -> bool:
    """Start a log line with the name of the daemon that wrote it. This is a logging filter."""
    if name := _NAME.get():
        record.msg, record.args = f"{name}: {record.getMessage()}", None
    return True
