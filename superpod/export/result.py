"""What an export gives, and how it is written as YAML."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import yaml

# Kubernetes and Slurm take more words for numbers and booleans than PyYAML does.
_PLAIN = re.compile(r"(?!(y|n|yes|no|on|off|true|false|null|nan|inf|infinity)\Z)[a-z]", re.I)


class Export(NamedTuple):
    text: str
    warnings: list[str]


class ExportError(Exception):
    """The cluster cannot be written in this format as it is."""


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if _PLAIN.match(text) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def as_yaml(documents: Iterable[object]) -> str:
    """Write the documents so that every reader takes each string for a string."""
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False)
