"""Defines the error that ends a sandbox."""


class SandboxError(Exception):
    """The sandbox cannot start or go on, for a reason that needs no traceback."""
