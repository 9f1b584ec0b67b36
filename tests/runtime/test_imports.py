"""A deferred module is loaded on its first use, and leaves no stand-in behind."""

import sys

from superpod.runtime.imports import deferring


def test_a_module_is_loaded_only_when_it_is_used(tmp_path, monkeypatch):
    (tmp_path / "seldom_used.py").write_text("VALUE = object()")
    monkeypatch.syspath_prepend(tmp_path)
    with deferring("seldom_used", "sys"):
        import seldom_used
    assert "seldom_used" not in sys.modules
    assert sys.modules["sys"] is sys
    assert seldom_used.VALUE is sys.modules.pop("seldom_used").VALUE
