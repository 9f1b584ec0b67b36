"""The benchmarks are run seldom, so this notices when a change takes away what they import."""

import subprocess
import sys

from testing.backends.base import ROOT


def test_each_part_can_be_imported():
    files = sorted((ROOT / "benchmarks").glob("*.py"))
    parts = [f"benchmarks.{file.stem}" for file in files if "\ndef measure(" in file.read_text()]
    assert "benchmarks.page" in parts
    command = [sys.executable, "-c", f"import {', '.join(parts)}"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
