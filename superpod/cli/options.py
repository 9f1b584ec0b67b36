"""Flags with an environment variable of the same name, and errors of one line."""

import functools
import math
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import click
from click.core import ParameterSource

from superpod.api.names import is_namespace, is_object_name
from superpod.output.text import one_line
from superpod.runtime.errors import UsageError
from superpod.runtime.settings import parse_address, parse_boolean, parse_duration

F = TypeVar("F", bound=Callable[..., Any])

CONTEXT = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
_LONGEST_SOCKET_PATH = 107


class Parsed(click.ParamType[Any]):
    """Makes a flag's type from a function that parses its value."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _period(text: str) -> float:
    if (seconds := parse_duration(text)) < 0.001:
        raise ValueError(f"{text!r} is less than 1ms")
    return seconds


def _percent(text: str) -> float:
    try:
        value = float(text.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 <= value <= 100:
        raise ValueError(f"{text!r} is not a percentage from 0 to 100")
    return value


def _name(text: str) -> str:
    if not is_object_name(text):
        raise ValueError(f"{text!r} is not a Kubernetes name: use a-z, 0-9, '-' and '.'")
    return text


def _namespace(text: str) -> str:
    if not is_namespace(text):
        raise ValueError(f"{text!r} is not a namespace: use up to 63 of a-z, 0-9 and '-'")
    return text


def _socket(text: str) -> str:
    if len(os.fsencode(text)) > _LONGEST_SOCKET_PATH:
        raise ValueError(f"a socket's path has at most {_LONGEST_SOCKET_PATH} bytes")
    return text


DURATION = Parsed("duration", parse_duration)
PERIOD = Parsed("duration", _period)
PERCENT = Parsed("percent", _percent)
ADDRESS = Parsed("host:port", parse_address)
NAME = Parsed("name", _name)
NAMESPACE = Parsed("name", _namespace)
SOCKET = Parsed("path", _socket)


class _Option(click.Option):
    def get_error_hint(self, ctx: click.Context | None) -> str:
        """Name the setting the way that it was given."""
        source = ctx.get_parameter_source(self.name or "") if ctx else None
        if source is ParameterSource.COMMANDLINE:
            return self.opts[-1]
        return f"{self.opts[-1]} ({self.envvar})"

    def value_from_envvar(self, ctx: click.Context) -> Any:
        text = self.resolve_envvar_value(ctx)
        if not self.is_flag or text is None:
            return super().value_from_envvar(ctx)
        try:
            return parse_boolean(text)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint=str(self.envvar)) from None


def _shown(seconds: float) -> str:
    return f"{seconds / 60:g}m" if seconds >= 60 and seconds % 60 == 0 else f"{seconds:g}s"


def option(*flags: str, **attributes: Any) -> Callable[[F], F]:
    variable = flags[-1].partition("/")[0].removeprefix("--").replace("-", "_").upper()
    if attributes.get("type") in (DURATION, PERIOD) and "default" in attributes:
        attributes["default"] = _shown(attributes["default"])
    return click.option(
        *flags, cls=_Option, envvar=variable, show_envvar=True, show_default=True, **attributes
    )


def switch(flag: str, description: str, *, default: bool | None = False) -> Callable[[F], F]:
    """Declare a boolean flag with a `--no-` form. Either form overrides the variable."""
    return option(f"{flag}/--no-{flag.removeprefix('--')}", default=default, help=description)


def options(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    return lambda command: functools.reduce(lambda f, add: add(f), decorators[::-1], command)


def log_level(command: F) -> F:
    levels = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
    add = option("--log-level", type=levels, default="info", help="The least that is logged.")
    return add(command)


def output(*formats: str) -> Callable[[F], F]:
    return option(
        "-o", "--output", type=click.Choice(formats), default=formats[0], help="Output format."
    )


def run(command: click.Command, program: str, args: Sequence[str] | None = None) -> NoReturn:
    """Exit with 0 if all is fine, 1 for a finding or a failure, and 2 for bad usage or input."""
    try:
        status = command.main(args, program, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = 2
    except click.ClickException as error:
        status = _complain(program, error.format_message(), error.exit_code)
    except UsageError as error:
        status = _complain(program, str(error), 2)
    except OSError as error:
        status = _complain(program, str(error), 1)
        # Or Python would try a full or closed stdout once more, and complain in its own words.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except click.Abort:
        status = 130
    sys.exit(status or 0)


def _complain(program: str, message: str, status: int) -> int:
    click.echo(f"{program}: {one_line(' '.join(message.splitlines()))}", err=True)
    return status
