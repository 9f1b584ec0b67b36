"""The benchmarks are run seldom, so this notices when a change takes away what they import."""

import importlib

import pytest

from benchmarks.parts import PARTS


@pytest.mark.parametrize("part", PARTS)
def test_each_part_can_be_imported(part):
    assert callable(importlib.import_module(f"benchmarks.{part}").measure)
