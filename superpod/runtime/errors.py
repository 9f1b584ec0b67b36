"""The errors that end a command with one line, and no traceback."""


class UsageError(Exception):
    """Reports bad usage or input. A command prints the message as one line and exits with 2."""


class CannotRunError(Exception):
    """The daemon must not go on, for a reason that needs no traceback."""
