"""Renders gauges in Prometheus's text format, byte for byte as prometheus-client does.

That library takes ten times as long, and its import adds to the memory of every node.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

Series = Mapping[tuple[str, ...], float]
"""This maps the label values of each series to its value, so no series can appear twice."""


class Gauge(NamedTuple):
    name: str
    description: str
    labels: tuple[str, ...]
    series: Series
    common: tuple[str, ...] = ()
    """All series share these values of the first labels. All values are from `label_value`."""


def label_value(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n").replace('"', r"\"")


def render(gauges: Iterable[Gauge]) -> bytes:
    lines = []
    for name, description, labels, series, common in gauges:
        lines.append(f"# HELP {name} {description}\n# TYPE {name} gauge\n")
        line = _line(name, labels)
        for values, value in series.items():
            lines.append(line.format(*common, *values, _number(value)))
    return "".join(lines).encode()


@functools.cache
def _line(name: str, labels: tuple[str, ...]) -> str:
    """Make the format of a series' line, which takes the labels' values and then the number."""
    pairs = ",".join(f'{label}="{{{labels.index(label)}}}"' for label in sorted(labels))
    return name + ("{{" + pairs + "}}" if labels else "") + f" {{{len(labels)}}}\n"


@functools.lru_cache(maxsize=256)
def _number(value: float) -> str:
    """Write a number that is not negative as Go does, with an exponent from a million on."""
    text = repr(float(value))
    if (digits := text.find(".")) <= 6:
        return text
    mantissa = f"{text[0]}.{text[1:].replace('.', '')}".rstrip("0.")
    return f"{mantissa}e+{digits - 1:02d}"
